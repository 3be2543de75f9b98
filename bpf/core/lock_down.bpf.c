// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Keeps root in a locked-down job from undoing its policy through the kernel. A job has no mounts
 * and no system call filter of its own, so these hooks do what those do for `run`. The guard hooks
 * see to other processes and their sockets.
 */
#include <linux/capability.h>
#include <linux/errno.h>
#include <linux/magic.h>

#include "core/event.h"
#include "core/path.h"

#define MAY_ACCESS 0x10 /* the call only asks */
#define CONFIGFS_MAGIC 0x62656570

#define BIT(number) (1ULL << (number))
#define REFUSED_CAPABILITIES                                                                \
	(BIT(CAP_SYS_ADMIN) | BIT(CAP_BPF) | BIT(CAP_PERFMON) | BIT(CAP_NET_ADMIN) |        \
	 BIT(CAP_SYS_MODULE) | BIT(CAP_SYS_BOOT) | BIT(CAP_SYS_RAWIO) | BIT(CAP_SYS_TIME) | \
	 BIT(CAP_DAC_READ_SEARCH) /* which opens a file by its handle, past its directory */)

static __always_inline bool is_locked(const struct pc_session *session)
{
	return bpf_map_lookup_elem(&locked_down, &(__u64){ session->id });
}

/* Returns whether the current task is locked down, and then reports it if there is a @target. */
__noinline bool pc_lock_refuses(__u64 target)
{
	struct pc_session *session;

	pc_each_current_session(session) {
		if (!is_locked(session))
			continue;
		if (target)
			pc_event_report_escape(session, PC_REASON_LOCKED_DOWN, target);
		return true;
	}
	return false;
}

/*
 * Ordinary programs ask for these and get by without, so there is no event. A runtime needs them
 * to finish a container that has become a member, and the container itself is given none.
 */
SEC("fmod_ret/security_capable")
int BPF_PROG(lock_capability, const struct cred *cred, struct user_namespace *ns, int capability)
{
	struct pc_session *session;

	if (!(REFUSED_CAPABILITIES >> (capability & 63) & 1) || ns->level)
		return 0;
	/* overlayfs reads its own attributes with the credentials of whoever mounted it. */
	if (capability == CAP_SYS_ADMIN &&
	    pc_address(cred) !=
		    (__u64)BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), real_cred))
		return 0;
	pc_each_current_session(session)
		if (cgroup_ == session->cgroup && is_locked(session))
			return -EPERM;
	return 0;
}

/* What is pinned or open can be changed with no capability. */
SEC("fmod_ret/security_bpf")
int lock_bpf(void *ctx)
{
	static const char call[] = "bpf";

	return pc_lock_refuses(pc_address(call)) ? -EPERM : 0;
}

static __always_inline bool steers_kernel(unsigned long magic)
{
	return magic == SYSFS_MAGIC || magic == DEBUGFS_MAGIC || magic == TRACEFS_MAGIC ||
	       magic == SECURITYFS_MAGIC || magic == BINFMTFS_MAGIC || magic == CONFIGFS_MAGIC;
}

static __always_inline bool is_state_directory(struct inode *inode)
{
	struct pc_inode *state = bpf_map_lookup_elem(&locked_state, &(__u32){ 0 });

	return state && inode && state->ino == inode->i_ino && state->dev == inode->i_sb->s_dev;
}

/* It is asked for each directory on a path, and for `cgroup.procs` when clone3 names a cgroup. */
SEC("fmod_ret/security_inode_permission")
int BPF_PROG(lock_inode, struct inode *inode, int mask)
{
	static const char cgroups[] = "cgroupfs";
	unsigned long magic = inode->i_sb->s_magic;
	bool is_refused = false;

	if (magic == CGROUP2_SUPER_MAGIC && (mask & MAY_WRITE))
		is_refused = pc_lock_refuses(mask & MAY_ACCESS ? 0 : pc_address(cgroups));
	else if (magic == BPF_FS_MAGIC || ((mask & MAY_WRITE) && steers_kernel(magic)) ||
		 is_state_directory(inode))
		is_refused = pc_lock_refuses(0);
	return is_refused ? -EACCES : 0;
}

/* Within one directory, a rename asks for no permission on what it moves or replaces. */
SEC("fmod_ret/security_inode_rename")
int BPF_PROG(lock_rename, struct inode *from, struct dentry *old, struct inode *to,
	     struct dentry *new)
{
	return (is_state_directory(old->d_inode) || is_state_directory(new->d_inode)) &&
			       pc_lock_refuses(0) ?
		       -EACCES :
		       0;
}

/* Most of these name a program for the kernel to run. Other sysctls are the job's to set. */
SEC("fmod_ret/security_file_open")
int BPF_PROG(lock_sysctl, struct file *file)
{
	const void *address = BPF_CORE_READ(file, f_path.dentry, d_name.name);
	char name[16] = "";

	if (!(file->f_mode & FMODE_WRITE) || file->f_inode->i_sb->s_magic != PROC_SUPER_MAGIC)
		return 0;
	bpf_probe_read_kernel_str(name, sizeof(name), address);
	if (pc_equals(name, "core_pattern") || pc_equals(name, "modprobe") ||
	    pc_equals(name, "poweroff_cmd") || pc_equals(name, "hotplug") ||
	    pc_equals(name, "ftrace_enabled") || pc_equals(name, "sysrq-trigger"))
		return pc_lock_refuses((__u64)address) ? -EPERM : 0;
	return 0;
}
