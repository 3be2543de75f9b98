/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Whether a session may reach an address and port, and what it has learned from DNS. */
#pragma once

#include <linux/errno.h>
#include <linux/in.h>

#include "net/eviction.h"
#include "net/rules.h"

#define PC_CALLER_NS (120 * NSEC_PER_SEC)

/*
 * Decides in work->decision; work->name is the name that led to the address, if any. The reason
 * PC_REASON_LOOPBACK_OWN is provisional until pc_check_listener has run. Grants count if they had
 * not expired by @now.
 */
pc_void pc_judge_destination_at(struct pc_work *work, const struct pc_endpoint *to, __u32 proto,
				__u64 now);

static __always_inline void pc_judge_destination(struct pc_work *work, const struct pc_endpoint *to,
						 __u32 proto)
{
	pc_judge_destination_at(work, to, proto, bpf_ktime_get_boot_ns());
}

/* The same for a datagram, which may also answer someone who wrote to the socket. */
pc_void pc_judge_datagram(struct pc_work *work, const struct pc_socket *sock,
			  const struct pc_endpoint *to);

/*
 * Adds work->grant to @map and work->queuing to its queue, or has the answer's event say why not.
 * False if @key is taken.
 */
static __always_inline bool pc_learn_anew(struct pc_work *work, void *map, const void *key,
					  void *queue, enum pc_quota_table table)
{
	struct pc_queuing *queuing = &work->queuing;
	struct pc_learning *added =
		table == PC_QUEUE_GRANTS ? &work->new_grants : &work->new_aliases;
	int error = (int)bpf_map_update_elem(map, key, &work->grant, BPF_NOEXIST);
	__u32 length = 0;

	if (error == -EEXIST)
		return false;
	if (!error)
		length = pc_queue_push(queue, &queuing->place, work->session.id, table,
				       &queuing->grant);
	work->effort += PC_EFFORT_ENTRY;
	if (length > added->quota)
		pc_owe_eviction(work, added, length);
	if (length) {
		added->count++;
		return true;
	}
	if (!error)
		bpf_map_delete_elem(map, key);
	work->event.reason = PC_REASON_ANSWERS_FULL;
	return true;
}

/* Records that work->grant's name led to @addr. */
pc_void pc_learn(struct pc_work *work, const struct pc_addr *addr);

/* The socket that would receive a packet, which the caller has to release; or NULL. */
static __always_inline struct bpf_sock *pc_find_receiver(void *ctx, const struct pc_endpoint *from,
							 __u32 from_port,
							 const struct pc_endpoint *to, __u32 proto)
{
	struct bpf_sock_tuple tuple = { 0 };
	__u32 size;

	if (pc_addr_is_v4(&to->addr)) {
		tuple.ipv4.saddr = from->addr.words[3];
		tuple.ipv4.daddr = to->addr.words[3];
		tuple.ipv4.sport = bpf_htons(from_port);
		tuple.ipv4.dport = bpf_htons(to->port);
		size = sizeof(tuple.ipv4);
	} else {
		__builtin_memcpy(tuple.ipv6.saddr, from->addr.words, sizeof(from->addr));
		__builtin_memcpy(tuple.ipv6.daddr, to->addr.words, sizeof(to->addr));
		tuple.ipv6.sport = bpf_htons(from_port);
		tuple.ipv6.dport = bpf_htons(to->port);
		size = sizeof(tuple.ipv6);
	}
	return proto == PC_TCP ? bpf_sk_lookup_tcp(ctx, &tuple, size, BPF_F_CURRENT_NETNS, 0) :
				 bpf_sk_lookup_udp(ctx, &tuple, size, BPF_F_CURRENT_NETNS, 0);
}

/* One that is older than the session has no record until it is used. */
static __always_inline bool pc_socket_is_own(const struct pc_session *session, struct bpf_sock *sk)
{
	struct pc_socket *record = bpf_sk_storage_get(&sockets, sk, NULL, 0);

	if (record && record->session == session->id)
		return !record->exempt;
	return pc_session_has_older_sockets(session) &&
	       pc_session_holds(session, (__u64)BPF_CORE_READ((struct sock *)pc_address(sk),
							      sk_cgrp_data.cgroup));
}

/* Once the session is tainted, neither `loopback` nor an allow rule alone would mend it. */
static __always_inline void pc_deny_local(struct pc_work *work, enum pc_reason reason)
{
	pc_decide(work, false,
		  pc_is_tainted(&work->session) ? pc_taint_reason(&work->session) : reason, 0);
}

/* Settles `loopback: own`: the socket that would receive the packet must be the session's. */
static __always_inline void pc_check_listener(void *ctx, struct pc_work *work,
					      const struct pc_endpoint *from,
					      const struct pc_endpoint *to, __u32 proto)
{
	struct bpf_sock *sk = pc_find_receiver(ctx, from, from->port, to, proto);

	/* An earlier connection in TIME_WAIT hides the listener. No connection has port 0. */
	if (!sk && proto == PC_TCP)
		sk = pc_find_receiver(ctx, from, 0, to, PC_TCP);
	if (!sk) {
		pc_decide(work, false, PC_REASON_NO_LISTENER, 0);
		return;
	}
	if (!pc_socket_is_own(&work->session, sk))
		pc_deny_local(work, PC_REASON_LOOPBACK_FOREIGN);
	bpf_sk_release(sk);
}
