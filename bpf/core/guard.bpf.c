// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Keeps a session from using what lies outside it: other processes, their unix sockets, and the
 * disks beneath the store. Landlock does part of this where the kernel has its scopes; the security
 * hooks serve the kernels that lack them, and also see sockets that appear after the session began.
 */
#include <linux/errno.h>
#include <linux/magic.h>

#include "core/event.h"
#include "core/path.h"
#include "core/stray.h"

#define SUN_PATH_MAX 108
#define SYSRQ_TRIGGER "sysrq-trigger"

__noinline bool pc_guard_task(__u64 task)
{
	struct pc_session *session;

	pc_each_current_session(session) {
		__u64 cgroup;

		if (!session->guarded)
			continue;
		cgroup = (__u64)BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp);
		if (!pc_session_holds(session, cgroup) || pc_session_is_owned_by(session, task))
			return true;
	}
	return false;
}

/* A runtime that cannot reach its container tries to kill it, and then waits for it in silence. */
SEC("fmod_ret/security_task_kill")
int BPF_PROG(guard_signal, struct task_struct *task, void *info, int number)
{
	if (!pc_guard_task(pc_address(task)))
		return 0;
	if (number == SIGKILL)
		pc_stray_report(pc_address(task));
	return -EPERM;
}

/* Also covers /proc/PID/root, /proc/PID/fd and pidfd_getfd. */
SEC("fmod_ret/security_ptrace_access_check")
int BPF_PROG(guard_ptrace, struct task_struct *task)
{
	return pc_guard_task(pc_address(task)) ? -EPERM : 0;
}

static __always_inline char *path_of(struct unix_address *addr)
{
	return (char *)addr + bpf_core_field_offset(struct unix_address, name) +
	       bpf_core_field_offset(struct sockaddr_un, sun_path);
}

/* libc tries these at any lookup of a host or a user, and goes on to the next source. */
__noinline bool pc_is_lookup_socket(__u64 addr)
{
	char path[48] = "";

	bpf_probe_read_kernel_str(path, sizeof(path), path_of((void *)addr));
	return pc_equals(path, "/run/nscd/socket") || pc_equals(path, "/var/run/nscd/socket") ||
	       pc_equals(path, "/run/systemd/resolve/io.systemd.Resolve") ||
	       pc_equals(path, "/run/systemd/io.systemd.NamespaceResource") ||
	       pc_begins_with(path, "/run/systemd/userdb/");
}

static __always_inline void report_socket(const struct pc_session *session, struct unix_sock *peer)
{
	struct pc_work *work __work = pc_work_claim(session);
	struct unix_address *addr = BPF_CORE_READ(peer, addr);

	if (!work)
		return;
	pc_event_begin_current(work, PC_EVENT_CONNECT);
	work->event.verdict = PC_VERDICT_DENY;
	work->event.reason = PC_REASON_HELPER_SOCKET;
	work->event.net.proto = PC_PROTO_UNIX;
	pc_event_append(work, PC_PART_SUBJECT, path_of(addr),
			pc_cap(BPF_CORE_READ(addr, len) - sizeof(short), SUN_PATH_MAX));
	pc_event_submit(work);
}

__noinline bool pc_guard_socket(const struct pc_session *session, __u64 address)
{
	struct unix_sock *peer = (void *)address;
	struct pc_inode_key key;

	/* A peer with no address is one end of a pair, which only the caller can have handed in. */
	if (!session || !session->guarded || !BPF_CORE_READ(peer, addr) ||
	    pc_session_holds(session,
			     (__u64)BPF_CORE_READ((struct sock *)peer, sk_cgrp_data.cgroup)))
		return false;
	key.session = pc_policy_key(session);
	key.inode = pc_inode_of(BPF_CORE_READ(peer, path.dentry, d_inode));
	if (bpf_map_lookup_elem(&open_sockets, &key))
		return false;
	if (!pc_is_lookup_socket((__u64)BPF_CORE_READ(peer, addr)))
		report_socket(session, peer);
	return true;
}

static __always_inline bool socket_is_off_limits(struct sock *peer)
{
	struct pc_session *session;

	pc_each_current_session(session)
		if (pc_guard_socket(session, pc_address(peer)))
			return true;
	return false;
}

SEC("fmod_ret/security_unix_stream_connect")
int BPF_PROG(guard_unix_connect, struct sock *sock, struct sock *peer)
{
	return socket_is_off_limits(peer) ? -EPERM : 0;
}

SEC("fmod_ret/security_unix_may_send")
int BPF_PROG(guard_unix_send, struct socket *sock, struct socket *peer)
{
	return socket_is_off_limits(BPF_CORE_READ(peer, sk)) ? -EPERM : 0;
}

/* The system call filter says the same, but does not see the sockets that io_uring makes. */
SEC("fmod_ret/security_socket_create")
int BPF_PROG(guard_family, int family, int type, int protocol, int kern)
{
	struct pc_session *session;

	if (kern || family == AF_UNIX || family == AF_INET || family == AF_INET6 ||
	    family == AF_NETLINK)
		return 0;
	pc_each_current_session(session)
		if (session->guarded)
			return -EAFNOSUPPORT;
	return 0;
}

/* This and block_sysctls stand in for read-only mounts in a /proc that the session has mounted. */
SEC("fmod_ret/security_file_open")
int BPF_PROG(guard_sysrq, struct file *file)
{
	char name[sizeof(SYSRQ_TRIGGER) + 1] = "";
	struct pc_session *session;

	if (!(file->f_mode & FMODE_WRITE) || file->f_inode->i_sb->s_magic != PROC_SUPER_MAGIC)
		return 0;
	bpf_probe_read_kernel_str(name, sizeof(name),
				  BPF_CORE_READ(file, f_path.dentry, d_name.name));
	if (!pc_equals(name, SYSRQ_TRIGGER))
		return 0;
	pc_each_current_session(session)
		if (session->guarded && session->kind == PC_SESSION_RUN)
			return -EPERM;
	return 0;
}

SEC("cgroup/sysctl")
int block_sysctls(struct bpf_sysctl *ctx)
{
	return pc_verdict(!ctx->write);
}

SEC("cgroup/dev")
int block_devices(struct bpf_cgroup_dev_ctx *ctx)
{
	struct pc_session *session = pc_session_attached();

	return !(ctx->access_type & BPF_DEVCG_DEV_BLOCK) || (session && !session->guarded);
}
