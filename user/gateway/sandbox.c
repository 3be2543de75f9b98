// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/sandbox.h"

#include <grp.h>
#include <linux/bpf.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "gateway/limits.h"

/* Distributions give this id to nobody, not even to `nobody`, which a session may run as. */
#define UNUSED_ID 65533
#define SPARE_DESCRIPTORS 32
#define LOG_MAX (64 << 20)

/* The sanitizers map terabytes, and read /proc for their reports. */
#ifndef PC_SANITIZED
#define PC_SANITIZED 0
#endif

static const int plain_calls[] = {
	SCMP_SYS(accept4),	 SCMP_SYS(brk),
	SCMP_SYS(clock_gettime), SCMP_SYS(close),
	SCMP_SYS(connect),	 SCMP_SYS(epoll_create1),
	SCMP_SYS(epoll_ctl),	 SCMP_SYS(epoll_pwait),
	SCMP_SYS(epoll_pwait2),	 SCMP_SYS(epoll_wait),
	SCMP_SYS(exit_group),	 SCMP_SYS(futex),
	SCMP_SYS(getpeername),	 SCMP_SYS(getpid),
	SCMP_SYS(getsockname),	 SCMP_SYS(getrandom),
	SCMP_SYS(getsockopt),	 SCMP_SYS(gettimeofday),
	SCMP_SYS(madvise),	 SCMP_SYS(mremap),
	SCMP_SYS(munmap),	 SCMP_SYS(pipe2),
	SCMP_SYS(pread64),	 SCMP_SYS(read),
	SCMP_SYS(recvfrom),	 SCMP_SYS(restart_syscall),
	SCMP_SYS(rt_sigreturn),	 SCMP_SYS(setsockopt),
	SCMP_SYS(shutdown),	 SCMP_SYS(time),
	SCMP_SYS(write),	 SCMP_SYS(writev),
};

static int allow_tcp(scmp_filter_ctx filter, int family)
{
	return seccomp_rule_add(
		filter, SCMP_ACT_ALLOW, SCMP_SYS(socket), 3, SCMP_A0(SCMP_CMP_EQ, family),
		SCMP_A1(SCMP_CMP_EQ, SOCK_STREAM | SOCK_NONBLOCK), SCMP_A2(SCMP_CMP_EQ, 0));
}

static int allow_calls(scmp_filter_ctx filter)
{
	for (size_t i = 0; i < PC_COUNT(plain_calls); i++)
		PC_TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, plain_calls[i], 0));
	PC_TRY(allow_tcp(filter, AF_INET));
	PC_TRY(allow_tcp(filter, AF_INET6));
	PC_TRY(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(bpf), 1,
				SCMP_A0(SCMP_CMP_EQ, BPF_PROG_TEST_RUN)));
	return seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
				SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
}

static int filter_calls(void)
{
	scmp_filter_ctx filter = pc_must(seccomp_init(SCMP_ACT_ERRNO(EPERM)));
	int result = allow_calls(filter) ?: seccomp_load(filter);

	seccomp_release(filter);
	return result ? pc_fail(-result, "cannot filter its system calls") : 0;
}

static int set_limit(int resource, rlim_t most)
{
	struct rlimit now;

	if (getrlimit(resource, &now))
		return -1;
	now.rlim_cur = now.rlim_max = most < now.rlim_max ? most : now.rlim_max;
	return setrlimit(resource, &now);
}

/* The host agent cannot change users. Its gateways stay user 0, which gives them nothing. */
static int drop_privileges(void)
{
	cap_t none = pc_must(cap_init());
	int failed;

	for (cap_value_t cap = 0; cap < cap_max_bits(); cap++)
		cap_drop_bound(cap);
	failed = (!setgroups(0, NULL) && (setgid(UNUSED_ID) || setuid(UNUSED_ID))) ||
		 cap_set_proc(none) || prctl(PR_SET_DUMPABLE, 0) ||
		 prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	cap_free(none);
	return failed ? pc_fail_errno("cannot drop its privileges") : 0;
}

unsigned int pc_sandbox_limit_connections(void)
{
	struct rlimit files;

	set_limit(RLIMIT_NOFILE, 2 * PC_CONNECTIONS_MAX + SPARE_DESCRIPTORS);
	if (getrlimit(RLIMIT_NOFILE, &files) || files.rlim_cur < SPARE_DESCRIPTORS)
		return 0;
	return (files.rlim_cur - SPARE_DESCRIPTORS) / 2;
}

int pc_sandbox_enter(void)
{
	prctl(PR_SET_NAME, "portcullis-gw");
	if (PC_SANITIZED)
		return 0;
	if (set_limit(RLIMIT_DATA, PC_MEMORY_MAX) || set_limit(RLIMIT_FSIZE, LOG_MAX) ||
	    set_limit(RLIMIT_CORE, 0))
		return pc_fail_errno("cannot limit its resources");
	return drop_privileges() ?: filter_calls();
}

int pc_sandbox_enter_as_reader(void)
{
	cap_t kept = pc_must(cap_from_text("cap_dac_read_search=ep"));
	int failed;

	prctl(PR_SET_NAME, "portcullis-cred");
	failed = cap_set_proc(kept) || prctl(PR_SET_DUMPABLE, 0) ||
		 prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || set_limit(RLIMIT_CORE, 0);
	cap_free(kept);
	return failed ? pc_fail_errno("cannot drop its privileges") : 0;
}
