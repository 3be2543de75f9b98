// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Keeps a session from using what lies outside it: other processes, their unix sockets, and the
 * disks beneath the store. Landlock does part of this where the kernel has its scopes; the security
 * hooks serve the kernels that lack them, and also see sockets that appear after the session began.
 */
#include <linux/errno.h>

#include "event.h"

#define SUN_PATH_MAX 108

static __always_inline struct pc_session *guarded_session(void)
{
	struct pc_session *session = pc_session_current();

	return session && session->guarded ? session : NULL;
}

__noinline int pc_cgroup_is_within(__u64 cgroup, __u64 ancestor_id)
{
	__u32 level = BPF_CORE_READ((struct cgroup *)cgroup, level);

	for (__u32 i = 1; i <= PC_SESSION_LEVEL_MAX && i <= level; i++)
		if (pc_cgroup_ancestor_id((void *)cgroup, i) == ancestor_id)
			return true;
	return false;
}

static __always_inline bool task_is_off_limits(struct task_struct *task)
{
	struct pc_session *session = guarded_session();

	return session &&
	       !pc_cgroup_is_within((__u64)BPF_CORE_READ(task, cgroups, dfl_cgrp), session->cgroup);
}

SEC("fmod_ret/security_task_kill")
int BPF_PROG(guard_signal, struct task_struct *task)
{
	return task_is_off_limits(task) ? -EPERM : 0;
}

/* Also covers /proc/PID/root, /proc/PID/fd and pidfd_getfd. */
SEC("fmod_ret/security_ptrace_access_check")
int BPF_PROG(guard_ptrace, struct task_struct *task)
{
	return task_is_off_limits(task) ? -EPERM : 0;
}

static __always_inline void report_socket(const struct pc_session *session, struct unix_sock *peer)
{
	struct pc_work *work __work = pc_work_claim(session);
	struct unix_address *addr = BPF_CORE_READ(peer, addr);
	char *path = (char *)addr + bpf_core_field_offset(struct unix_address, name) +
		     bpf_core_field_offset(struct sockaddr_un, sun_path);

	if (!work)
		return;
	pc_event_begin_current(work, PC_EVENT_CONNECT);
	work->event.verdict = PC_VERDICT_DENY;
	work->event.reason = PC_REASON_HELPER_SOCKET;
	work->event.net.proto = PC_PROTO_UNIX;
	pc_event_append(work, PC_PART_SUBJECT, path,
			pc_cap(BPF_CORE_READ(addr, len) - sizeof(short), SUN_PATH_MAX));
	pc_event_submit(work);
}

static __always_inline bool socket_is_off_limits(struct sock *peer)
{
	struct pc_session *session = guarded_session();
	struct unix_sock *unix_peer = (void *)peer;
	struct pc_inode_key key;

	/* A peer with no address is one end of a pair, which only the caller can have handed in. */
	if (!session || !BPF_CORE_READ(unix_peer, addr) ||
	    pc_cgroup_is_within((__u64)BPF_CORE_READ(peer, sk_cgrp_data.cgroup), session->cgroup))
		return false;
	key.session = session->id;
	key.inode = pc_inode_of(BPF_CORE_READ(unix_peer, path.dentry, d_inode));
	if (bpf_map_lookup_elem(&open_sockets, &key))
		return false;
	report_socket(session, unix_peer);
	return true;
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
	if (kern || family == AF_UNIX || family == AF_INET || family == AF_INET6 ||
	    family == AF_NETLINK)
		return 0;
	return guarded_session() ? -EAFNOSUPPORT : 0;
}

SEC("cgroup/dev")
int block_devices(struct bpf_cgroup_dev_ctx *ctx)
{
	struct pc_session *session = pc_session_attached();

	return !(ctx->access_type & BPF_DEVCG_DEV_BLOCK) || (session && !session->guarded);
}
