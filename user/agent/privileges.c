// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/privileges.h"

#include <sys/capability.h>
#include <sys/prctl.h>

#include "base/memory.h"

static const cap_value_t needed[] = {
	CAP_BPF,
	CAP_PERFMON,	     /* tracing programs, and their reads of kernel memory */
	CAP_NET_ADMIN,	     /* cgroup programs, and ending refused connections */
	CAP_NET_RAW,	     /* replies to denied DNS questions */
	CAP_SYS_ADMIN,	     /* entering a session's namespaces, and fanotify */
	CAP_SYS_CHROOT,	     /* seeing its files from its own root */
	CAP_SYS_PTRACE,	     /* opening the namespaces of another user's process */
	CAP_DAC_OVERRIDE,    /* volumes and cgroups that are another user's */
	CAP_DAC_READ_SEARCH, /* finding a volume by its handle */
	CAP_CHOWN,	     /* the store's files, where a group may read them */
};

static bool is_needed(cap_value_t capability, bool changes_users)
{
	if (capability == CAP_SETUID || capability == CAP_SETGID)
		return changes_users;
	for (size_t i = 0; i < PC_COUNT(needed); i++)
		if (needed[i] == capability)
			return true;
	return false;
}

int pc_privileges_drop(bool changes_users)
{
	cap_t sets = pc_must(cap_get_proc());
	int failed =
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || cap_clear_flag(sets, CAP_INHERITABLE);

	/* Shrinking the bounding set takes CAP_SETPCAP. Without it, no_new_privs is what holds. */
	for (cap_value_t cap = 0; !failed && cap < cap_max_bits(); cap++) {
		if (is_needed(cap, changes_users))
			continue;
		cap_drop_bound(cap);
		failed = cap_set_flag(sets, CAP_EFFECTIVE, 1, &cap, CAP_CLEAR) ||
			 cap_set_flag(sets, CAP_PERMITTED, 1, &cap, CAP_CLEAR);
	}
	failed = failed || cap_set_proc(sets);
	cap_free(sets);
	return failed ? pc_fail_errno("cannot drop capabilities") : 0;
}
