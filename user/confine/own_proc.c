// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/own_proc.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include "base/file.h"

/* The model can be chosen at boot, and only debugfs tells which one was. */
static bool preempts_dynamically(void)
{
	__close int debugfs = fsopen("debugfs", FSOPEN_CLOEXEC), root = -1;
	__free char *models = NULL;

	if (debugfs >= 0 && !fsconfig(debugfs, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		root = fsmount(debugfs, FSMOUNT_CLOEXEC, 0);
	return root < 0 || pc_file_read(root, "sched/preempt", SIZE_MAX, &models, NULL) ||
	       !(strstr(models, "(none)") || strstr(models, "(voluntary)"));
}

/* A hook is skipped on a CPU where another run of it has been preempted. */
static bool may_skip_hooks(void)
{
	struct utsname system;

	uname(&system);
	if (strstr(system.version, "PREEMPT_DYNAMIC"))
		return preempts_dynamically();
	return strstr(system.version, "PREEMPT");
}

bool pc_own_proc_is_safe(bool has_hooks)
{
	bool never_root = prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;

	return never_root || (access("/proc/sysrq-trigger", F_OK) && errno == ENOENT) ||
	       (has_hooks && !may_skip_hooks());
}

/*
 * It has no link and no state: like the mounts, it stays as it is for as long as the cgroup does.
 */
static int close_sysctls(const struct pc_session_cgroup *cg)
{
	__close int program = pc_instance_get(cg->instance, "core", "block_sysctls");

	PC_TRY(program);
	if (bpf_prog_attach(program, cg->fd, BPF_CGROUP_SYSCTL, BPF_F_ALLOW_MULTI))
		return pc_fail_errno("cannot attach a sysctl program");
	return 0;
}

void pc_own_proc_permit(struct pc_confinement *c, const struct pc_session_cgroup *cg, uid_t user)
{
	if (!c->active || !user || !pc_own_proc_is_safe(c->has_hooks))
		return;
	c->has_spare_proc = !close_sysctls(cg);
	if (!c->has_spare_proc)
		pc_say("warning: a sandbox in the session will not be able to mount /proc: %s",
		       pc_error_message());
}
