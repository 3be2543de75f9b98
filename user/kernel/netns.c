// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kernel/netns.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/socket.h>

static int cookie_of(int fd, uint64_t *cookie)
{
	if (fd < 0 ||
	    getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, cookie, &(socklen_t){ sizeof(*cookie) }))
		return pc_fail_errno("cannot open a socket in the network namespace");
	return 0;
}

int pc_netns_cookie(uint64_t *cookie)
{
	__close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	return cookie_of(fd, cookie);
}

static int socket_beside(pid_t pid, int family, int type, int protocol)
{
	__free char *path = pc_format("/proc/%d/ns/net", pid);
	__close int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	__close int away = open(path, O_RDONLY | O_CLOEXEC);
	int fd;

	if (home < 0 || away < 0 || setns(away, CLONE_NEWNET))
		return -1;
	fd = socket(family, type, protocol);
	if (setns(home, CLONE_NEWNET)) {
		pc_say("cannot return to our own network namespace: %m");
		_exit(PC_EXIT_FAILURE);
	}
	return fd;
}

int pc_netns_socket(uint64_t cookie, pid_t pid, int family, int type, int protocol)
{
	__close int fd = -1;
	uint64_t found = 0;

	PC_TRY(pc_netns_cookie(&found));
	type |= SOCK_CLOEXEC;
	fd = found == cookie ? socket(family, type, protocol) :
			       socket_beside(pid, family, type, protocol);
	PC_TRY(cookie_of(fd, &found));
	if (found != cookie)
		return pc_fail(ESRCH, "process %d has left its network namespace", pid);
	return pc_take_fd(&fd);
}
