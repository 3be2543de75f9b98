// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Workloads for the benchmark, and their servers.
 *
 *     load serve                       closes connections to port 7000, and drains those to 7001
 *     load dns RESOLVER NAME
 *     load connect NAME [PROXY]
 *     load upload NAME [PROXY]         one HTTP request, of as many MiB as it is told
 *     load create DIRECTORY
 *     load truncate DIRECTORY          the same file, again and again
 *     load names DIRECTORY             makes names in the directory itself, and removes them
 *     load list DIRECTORY              up to its first names
 *     load read FILE                   its first byte
 *     load append FILE
 *
 * A workload reads a count from each line of its input, does that much, and prints the seconds.
 */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <netdb.h>
#include <resolv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define CLOSING_PORT "7000"
#define DRAINING_PORT "7001"
#define PROXY_PORT "3129"
#define PER_DIRECTORY 1000

static char buffer[1 << 20];
static const char *subject, *detail;

static long must(long result, const char *what)
{
	if (result < 0)
		err(1, "%s", what);
	return result;
}

static struct addrinfo *find(const char *host, const char *port, int type)
{
	struct addrinfo *found, hints = { .ai_family = AF_INET, .ai_socktype = type };

	if (getaddrinfo(host, port, &hints, &found))
		errx(1, "cannot resolve %s", host);
	return found;
}

static int dial(const struct addrinfo *to)
{
	int fd = (int)must(socket(AF_INET, to->ai_socktype, 0), "socket");

	must(connect(fd, to->ai_addr, to->ai_addrlen), "connect");
	return fd;
}

/* With a socket for each query, as the C library has. */
static void dns(long count)
{
	struct addrinfo *resolver = find(subject, "53", SOCK_DGRAM);
	unsigned char query[NS_PACKETSZ];
	long len = res_mkquery(QUERY, detail, C_IN, T_A, NULL, 0, NULL, query, sizeof(query));

	while (count--) {
		int fd = dial(resolver);

		must(send(fd, query, len, 0), "send");
		if (must(recv(fd, buffer, NS_PACKETSZ, 0), "recv") <= len)
			errx(1, "the answer is empty");
		close(fd);
	}
	freeaddrinfo(resolver);
}

static struct addrinfo *first_hop(const char *port)
{
	return detail ? find(detail, PROXY_PORT, SOCK_STREAM) : find(subject, port, SOCK_STREAM);
}

static int reach(const struct addrinfo *hop, const char *port)
{
	int fd = dial(hop);

	if (!detail)
		return fd;
	must(dprintf(fd, "CONNECT %s:%s HTTP/1.0\r\n\r\n", subject, port), "write");
	if (!memmem(buffer, must(read(fd, buffer, BUFSIZ), "read"), " 200 ", 5))
		errx(1, "the proxy refused");
	return fd;
}

static void await_close(int fd)
{
	while (must(read(fd, buffer, sizeof(buffer)), "read"))
		;
	close(fd);
}

static void connects(long count)
{
	struct addrinfo *hop = first_hop(CLOSING_PORT);

	while (count--)
		await_close(reach(hop, CLOSING_PORT));
	freeaddrinfo(hop);
}

static void upload(long count)
{
	struct addrinfo *hop = first_hop(DRAINING_PORT);
	int fd = reach(hop, DRAINING_PORT);

	must(dprintf(fd, "POST / HTTP/1.1\r\nHost: %s\r\nContent-Length: %ld\r\n\r\n", subject,
		     count << 20),
	     "write");
	while (count--)
		if (write(fd, buffer, sizeof(buffer)) != sizeof(buffer))
			err(1, "write");
	shutdown(fd, SHUT_WR);
	await_close(fd);
	freeaddrinfo(hop);
}

static void create(long count)
{
	static long made;

	for (; count--; made++) {
		snprintf(buffer, sizeof(buffer), "%s/%ld", subject, made / PER_DIRECTORY);
		if (made % PER_DIRECTORY == 0)
			must(mkdir(buffer, 0700), buffer);
		snprintf(buffer, sizeof(buffer), "%s/%ld/%ld", subject, made / PER_DIRECTORY, made);
		close((int)must(open(buffer, O_WRONLY | O_CREAT | O_EXCL, 0600), buffer));
	}
}

static void truncate_file(long count)
{
	snprintf(buffer, sizeof(buffer), "%s/truncated", subject);
	while (count--)
		close((int)must(open(buffer, O_WRONLY | O_CREAT | O_TRUNC, 0600), buffer));
}

static void make_names(long count)
{
	snprintf(buffer, sizeof(buffer), "%s/new", subject);
	while (count--) {
		close((int)must(open(buffer, O_WRONLY | O_CREAT | O_EXCL, 0600), buffer));
		must(unlink(buffer), buffer);
	}
}

static void list(long count)
{
	while (count--) {
		int fd = (int)must(open(subject, O_RDONLY | O_DIRECTORY), subject);

		must(getdents64(fd, buffer, 512), subject);
		close(fd);
	}
}

static void read_file(long count)
{
	while (count--) {
		int fd = (int)must(open(subject, O_RDONLY), subject);

		must(read(fd, buffer, 1), subject);
		close(fd);
	}
}

static void append(long count)
{
	while (count--) {
		int fd = (int)must(open(subject, O_WRONLY | O_APPEND), subject);

		must(write(fd, "x", 1), subject);
		close(fd);
	}
}

static void serve(void)
{
	pid_t drains = (pid_t)must(fork(), "fork");
	struct addrinfo *at = find("0.0.0.0", drains ? DRAINING_PORT : CLOSING_PORT, SOCK_STREAM);
	int listener = (int)must(socket(AF_INET, SOCK_STREAM, 0), "socket");

	must(bind(listener, at->ai_addr, at->ai_addrlen), "bind");
	must(listen(listener, SOMAXCONN), "listen");
	for (;;) {
		int fd = accept(listener, NULL, NULL);

		while (drains && read(fd, buffer, sizeof(buffer)) > 0)
			;
		close(fd);
	}
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static int repeat(void (*workload)(long))
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		double start = now();

		workload(strtol(line, NULL, 10));
		dprintf(STDOUT_FILENO, "%.9f\n", now() - start);
	}
	return 0;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(long);
	} workloads[] = {
		{ "dns", dns },	      { "connect", connects },	     { "upload", upload },
		{ "create", create }, { "truncate", truncate_file }, { "names", make_names },
		{ "list", list },     { "read", read_file },	     { "append", append },
	};

	if (argc == 2 && !strcmp(argv[1], "serve"))
		serve();
	for (size_t i = 0; argc > 2 && i < sizeof(workloads) / sizeof(*workloads); i++) {
		if (strcmp(argv[1], workloads[i].name) != 0)
			continue;
		subject = argv[2];
		detail = argv[3];
		return repeat(workloads[i].run);
	}
	errx(2, "no such workload");
}
