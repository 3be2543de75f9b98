// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/netns.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <sched.h>
#include <sys/stat.h>

#include "sys/cgroup.h"

static int cookie_of(int fd, uint64_t *cookie)
{
	PC_TRY(fd);
	if (getsockopt(fd, SOL_SOCKET, SO_NETNS_COOKIE, cookie, &(socklen_t){ sizeof(*cookie) }))
		return pc_fail_errno("cannot identify the network namespace");
	return 0;
}

int pc_netns_visit(pid_t pid, pc_netns_visitor *visit, void *context)
{
	__free char *path = pc_format("/proc/%d/ns/net", pid);
	__close int home = -1, away = -1;
	int result;

	if (!pid || pc_process_shares(pid, "ns/net"))
		return visit(context);
	home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	away = open(path, O_RDONLY | O_CLOEXEC);
	if (home < 0 || away < 0 || setns(away, CLONE_NEWNET))
		return pc_fail(errno == ENOENT ? ESRCH : errno,
			       "cannot enter the network namespace of process %d: %m", pid);
	result = visit(context);
	if (setns(home, CLONE_NEWNET)) {
		pc_say("cannot return to our own network namespace: %m");
		_exit(PC_EXIT_FAILURE);
	}
	return result;
}

static int make_socket(void *context)
{
	const int *kind = context;
	int fd = socket(kind[0], kind[1] | SOCK_CLOEXEC, kind[2]);

	return fd < 0 ? pc_fail_errno("cannot open a socket in the network namespace") : fd;
}

int pc_netns_socket_beside(pid_t pid, int family, int type, int protocol)
{
	return pc_netns_visit(pid, make_socket, (int[]){ family, type, protocol });
}

int pc_netns_cookie(pid_t pid, uint64_t *cookie)
{
	__close int fd = pc_netns_socket_beside(pid, AF_UNIX, SOCK_DGRAM, 0);

	return cookie_of(fd, cookie);
}

int pc_netns_socket(uint64_t cookie, pid_t pid, int family, int type, int protocol)
{
	__close int fd = -1;
	uint64_t found = 0;

	PC_TRY(pc_netns_cookie(0, &found));
	fd = pc_netns_socket_beside(found == cookie ? 0 : pid, family, type, protocol);
	PC_TRY(cookie_of(fd, &found));
	if (found != cookie)
		return pc_fail(ESRCH, "process %d has left its network namespace", pid);
	return pc_take_fd(&fd);
}

static int list_addresses(void *addresses)
{
	struct ifaddrs *interfaces;
	struct pc_addr addr;

	if (getifaddrs(&interfaces))
		return pc_fail_errno("cannot list the network's own addresses");
	for (struct ifaddrs *i = interfaces; i; i = i->ifa_next)
		if (pc_addr_from_sockaddr(i->ifa_addr, &addr) && !pc_addr_is_loopback(&addr))
			pc_vec_push((pc_addrs *)addresses, addr);
	freeifaddrs(interfaces);
	return 0;
}

int pc_netns_addresses(pid_t pid, pc_addrs *addresses)
{
	return pc_netns_visit(pid, list_addresses, addresses);
}

void pc_netns_sample(const char *cgroup_path, pc_pids *samples)
{
	__vec pc_pids pids = { 0 };
	__vec PC_VEC(ino_t) seen = { 0 };

	pc_cgroup_collect_pids(cgroup_path, &pids);
	pc_vec_each(pid, &pids) {
		__free char *path = pc_format("/proc/%d/ns/net", *pid);
		struct stat namespace;
		bool is_new = !stat(path, &namespace);

		pc_vec_each(known, &seen)
			is_new = is_new && *known != namespace.st_ino;
		if (is_new) {
			pc_vec_push(&seen, namespace.st_ino);
			pc_vec_push(samples, *pid);
		}
	}
}
