// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/seccomp.h"

#include <fcntl.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/memory.h"

/* The kernel ignores the upper half of an int argument, so a filter must too. */
#define INT_IS(arg, value)                                 \
	{                                                  \
		arg, SCMP_CMP_MASKED_EQ, UINT32_MAX, value \
	}

static const struct {
	int call;
	unsigned int count;
	struct scmp_arg_cmp args[2];
} refused[] = {
	{ SCMP_SYS(bpf) },
	/* Typing into the caller's terminal. */
	{ SCMP_SYS(ioctl), 1, { INT_IS(1, TIOCSTI) } },
	{ SCMP_SYS(ioctl), 1, { INT_IS(1, TIOCLINUX) } },
	/* Two ways to kill another process of the same user that pass no check on signals. */
	{ SCMP_SYS(prlimit64), 2, { { 0, SCMP_CMP_NE, 0 }, { 2, SCMP_CMP_NE, 0 } } },
	{ SCMP_SYS(fcntl), 2, { INT_IS(1, F_SETSIG), INT_IS(2, SIGKILL) } },
	{ SCMP_SYS(fcntl), 2, { INT_IS(1, F_SETSIG), INT_IS(2, SIGSTOP) } },
	{ SCMP_SYS(fcntl64), 2, { INT_IS(1, F_SETSIG), INT_IS(2, SIGKILL) } },
	{ SCMP_SYS(fcntl64), 2, { INT_IS(1, F_SETSIG), INT_IS(2, SIGSTOP) } },
};

/*
 * These ioctls, by type and number, would change a file or fill a volume with no label to show it.
 */
static const unsigned int unlabelled_changes[] = {
	'f' << 8 | 15,	/* EXT4_IOC_MOVE_EXT */
	'X' << 8 | 109, /* XFS_IOC_SWAPEXT */
	'f' << 8 | 4,	/* EXT4_IOC_SETVERSION */
	'v' << 8 | 2,	/* FS_IOC_SETVERSION */
	0x94 << 8 | 1,	/* BTRFS_IOC_SNAP_CREATE */
	0x94 << 8 | 23, /* BTRFS_IOC_SNAP_CREATE_V2 */
};

/* A user's keyring outlasts the session, and can hold any text. */
static const int keyring_calls[] = { SCMP_SYS(add_key), SCMP_SYS(keyctl), SCMP_SYS(request_key) };

/* Only IP sockets pass the cgroup's programs. Unix and netlink ones do not leave the host. */
static int limit_families(scmp_filter_ctx filter)
{
	const uint32_t refuse = SCMP_ACT_ERRNO(EAFNOSUPPORT);

	for (int family = 0; family < AF_NETLINK; family++)
		if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
			PC_TRY(seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1,
						SCMP_A0(SCMP_CMP_EQ, family)));
	PC_TRY(seccomp_rule_add(filter, refuse, SCMP_SYS(socket), 1,
				SCMP_A0(SCMP_CMP_GT, AF_NETLINK)));
	return seccomp_rule_add(filter, refuse, SCMP_SYS(socketpair), 1,
				SCMP_A0(SCMP_CMP_NE, AF_UNIX));
}

static int load(scmp_filter_ctx filter, bool has_volumes, bool has_filesystem)
{
	uint32_t native = seccomp_arch_native();

	PC_TRY(seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, 0));
	PC_TRY(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS)));
	if (native == SCMP_ARCH_X86_64 || native == SCMP_ARCH_AARCH64)
		PC_TRY(seccomp_arch_add(filter, native == SCMP_ARCH_X86_64 ? SCMP_ARCH_X86 :
									     SCMP_ARCH_ARM));
	for (size_t i = 0; i < PC_COUNT(refused); i++)
		PC_TRY(seccomp_rule_add_array(filter, SCMP_ACT_ERRNO(EPERM), refused[i].call,
					      refused[i].count, refused[i].args));
	for (size_t i = 0; has_volumes && i < PC_COUNT(unlabelled_changes); i++)
		PC_TRY(seccomp_rule_add(
			filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ioctl), 1,
			SCMP_A1(SCMP_CMP_MASKED_EQ, 0xffff, unlabelled_changes[i])));
	for (size_t i = 0; has_filesystem && i < PC_COUNT(keyring_calls); i++)
		PC_TRY(seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), keyring_calls[i], 0));
	PC_TRY(limit_families(filter));
	return seccomp_load(filter);
}

int pc_seccomp_install(bool has_volumes, bool has_filesystem)
{
	scmp_filter_ctx filter = pc_must(seccomp_init(SCMP_ACT_ALLOW));
	int result = load(filter, has_volumes, has_filesystem);

	seccomp_release(filter);
	if (result)
		return pc_fail(
			-result,
			"cannot install the system call filter: %s; the kernel needs CONFIG_SECCOMP_FILTER",
			strerror(-result));
	return 0;
}
