// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Looks a name up with libc, and prints the outcome and the milliseconds it took. */
#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <time.h>

#ifdef WITH_ARES
#include <ares.h>
#include <sys/select.h>

static void done(void *found, int status, int timeouts, struct ares_addrinfo *result)
{
	*(int *)found = status == ARES_SUCCESS;
	if (result)
		ares_freeaddrinfo(result);
}

static int resolve(const char *name)
{
	struct ares_addrinfo_hints hints = { .ai_socktype = SOCK_STREAM };
	ares_channel channel;
	int found = 0;

	if (ares_library_init(ARES_LIB_INIT_ALL) || ares_init(&channel))
		return 0;
	ares_getaddrinfo(channel, name, NULL, &hints, done, &found);
	for (;;) {
		fd_set readers = { 0 }, writers = { 0 };
		int count = ares_fds(channel, &readers, &writers);
		struct timeval wait;

		if (!count)
			return found;
		select(count, &readers, &writers, NULL, ares_timeout(channel, NULL, &wait));
		ares_process(channel, &readers, &writers);
	}
}
#else
static int resolve(const char *name)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *result;

	if (getaddrinfo(name, NULL, &hints, &result))
		return 0;
	freeaddrinfo(result);
	return 1;
}
#endif

static double milliseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		double start = milliseconds();
		int found = resolve(argv[i]);

		printf("%s %.1f\n", found ? "found" : "failed", milliseconds() - start);
	}
	return 0;
}
