/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Questions and answers, one whole message at a time. The message is in work->dns.message. */
#pragma once

#include "net/destination.h"
#include "net/packet.h"

/* Judges a question. @fault is a reason that denies it already, or 0. Returns whether it may go. */
bool pc_dns_question(struct pc_work *work, struct pc_socket *sock, enum pc_reason fault);

/* Which routine question the one in work->dns.key is, if any. */
enum pc_reason pc_dns_routine_reason(struct pc_work *work);

/*
 * A socket with IP_RECVERR, such as glibc's, is told of any drop, and its owner tries again on a
 * new one instead of waiting for the collector's answer. So for a second after such a drop, the
 * session's sockets are not given the option.
 */
pc_void pc_dns_expect_retry(const struct pc_socket *sock);
bool pc_dns_is_retry(const struct pc_socket *sock);

/* Where the host's name begins in gRPC's question for its service config; else 0. */
__u32 pc_dns_skip_service_config(const struct pc_question_key *key);

/* Learns from an answer that came from a resolver, if this socket asked for it. */
pc_void pc_dns_answer(struct pc_work *work, struct pc_socket *sock);

/* Remembers the question in work->dns, if the session has room for it. */
bool pc_dns_remember(struct pc_work *work, struct pc_socket *sock);

/* Reports and forgets a few of the session's questions, if they have waited too long. */
pc_void pc_dns_age_questions(struct pc_work *work, struct pc_socket *sock);

/*
 * The same for all of a closing socket's. It walks whole tables, so it is not for packet programs.
 */
pc_void pc_dns_give_up(struct pc_work *work, struct pc_socket *sock);

static __always_inline struct pc_question *pc_dns_find_question(const struct pc_question_key *key)
{
	return bpf_map_lookup_elem(&questions, key) ?: bpf_map_lookup_elem(&spare_questions, key);
}

static __always_inline bool pc_dns_drop_question(const struct pc_question_key *key)
{
	return !bpf_map_delete_elem(&questions, key) || !bpf_map_delete_elem(&spare_questions, key);
}

/* DNS over TCP. The first reads from work->scan_at to work->scan_end. */
enum pc_scan pc_dns_tcp_out(struct __sk_buff *skb, struct pc_work *work, struct pc_socket *sock);
enum pc_scan pc_dns_tcp_in(struct __sk_buff *skb, struct pc_work *work, struct pc_socket *sock);

/* Frees the room that a socket has taken for an incomplete answer. */
pc_void pc_dns_tcp_release(const struct pc_socket *sock);

/* Begins the event for the question in work->dns.key. */
static __always_inline void pc_dns_begin_event(struct pc_work *work, const struct pc_socket *sock,
					       const struct pc_question *question)
{
	work->decision = question->decision;
	work->name = work->dns.key.name;
	pc_event_begin_net(work, PC_EVENT_DNS, sock, question->proto);
	work->event.net.peer = question->resolver;
	work->event.net.qtype = work->dns.key.qtype;
}

/* Fills work->dns.key from the message. Returns the offset after the question, or 0. */
static __always_inline __u32 pc_dns_read_key(struct pc_work *work, const struct pc_socket *sock)
{
	struct pc_question_key *key = &work->dns.key;
	__u16 qtype;
	__u32 end = pc_dns_read_question(&work->dns.message, &key->name, &qtype);

	key->session = work->session.id;
	key->socket = sock->cookie;
	key->id = pc_dns_u16(&work->dns.message, PC_DNS_ID);
	key->qtype = qtype;
	return end;
}

static __always_inline void pc_dns_count_questions(struct pc_work *work, struct pc_socket *sock,
						   int change)
{
	struct pc_counters *counters = pc_counters_of(&work->session);

	__sync_fetch_and_add(&sock->questions, change);
	if (counters)
		__sync_fetch_and_add(&counters->questions, change);
}

static __always_inline struct pc_grant *pc_dns_alias_of(struct pc_work *work,
							const struct pc_name *name)
{
	struct pc_grant *alias;

	work->alias.session = work->session.id;
	work->alias.name = *name;
	alias = bpf_map_lookup_elem(&aliases, &work->alias);
	return alias && alias->expires > bpf_ktime_get_boot_ns() ? alias : NULL;
}
