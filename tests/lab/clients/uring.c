// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Does through io_uring what other tests do with system calls, and prints each result.
 *
 *     uring files DIRECTORY | uring net ADDRESS PORT | uring socket FAMILY
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <liburing.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct io_uring ring;

/* IOSQE_ASYNC hands the request to a worker thread. */
static int finish(struct io_uring_sqe *request)
{
	struct io_uring_cqe *completion;
	int result;

	io_uring_sqe_set_flags(request, IOSQE_ASYNC);
	if (io_uring_submit(&ring) != 1 || io_uring_wait_cqe(&ring, &completion))
		exit(2);
	result = completion->res;
	io_uring_cqe_seen(&ring, completion);
	printf("%d\n", result < 0 ? -result : 0);
	return result;
}

#define DO(operation, ...)                                              \
	({                                                              \
		struct io_uring_sqe *request = io_uring_get_sqe(&ring); \
		io_uring_prep_##operation(request, __VA_ARGS__);        \
		finish(request);                                        \
	})

static int change_files(const char *path)
{
	int directory = open(path, O_PATH);
	int fd = DO(openat, directory, "f", O_WRONLY | O_CREAT, 0644);

	return DO(write, fd, "x", 1, 0) < 0 || DO(write, fd, "y", 1, 1) < 0 ||
	       DO(mkdirat, directory, "d", 0755) < 0;
}

static int use_network(const char *address, long port)
{
	struct sockaddr_in to = { AF_INET, htons(port), { inet_addr(address) } };
	struct iovec data = { "smuggled", 8 };
	struct msghdr message = { &to, sizeof(to), &data, 1 };
	int stream = DO(socket, AF_INET, SOCK_STREAM, 0, 0);
	int datagrams = DO(socket, AF_INET, SOCK_DGRAM, 0, 0);

	DO(connect, stream, (struct sockaddr *)&to, sizeof(to));
	DO(sendmsg, datagrams, &message, 0);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc < 3 || io_uring_queue_init(4, &ring, 0))
		return 2;
	if (!strcmp(argv[1], "files"))
		return change_files(argv[2]);
	if (argc == 4)
		return use_network(argv[2], strtol(argv[3], NULL, 10));
	return DO(socket, (int)strtol(argv[2], NULL, 10), SOCK_SEQPACKET, 0, 0) < 0;
}
