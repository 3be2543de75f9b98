/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The names that a client asks a server or a proxy for. */
#pragma once

#include "net/dns.h"

/* Decides on work->name, as asked of a server or a proxy, for @port. */
pc_void pc_judge_requested_name(struct pc_work *work, __u32 port);

/* Reads from work->scan_at to work->scan_end. Returns a pc_scan. */
enum pc_scan pc_server_name_scan(struct __sk_buff *skb, struct pc_work *work,
				 struct pc_socket *sock);

/*
 * Watches for the 2xx that answers a CONNECT. Until it comes, whatever the client sends is still a
 * request to the proxy: after a 407 it may well be another CONNECT. Likewise for the 101 that
 * answers a request to upgrade.
 */
pc_void pc_server_name_response(struct __sk_buff *skb, struct pc_socket *sock,
				const struct pc_packet *packet);

/* If work->name is short for @led, as a client that used its search list sends it, completes it. */
pc_void pc_complete_name(struct pc_work *work, const struct pc_name *led);

/* Finds the rules for work->name. If they are those of the name that it is an alias of, says so. */
static __always_inline struct pc_grant *pc_find_requested_rules(struct pc_work *work, __u32 port)
{
	struct pc_grant *alias;

	pc_find_name_rules(work, &work->name, PC_TCP, port);
	alias = work->found.allow || work->found.deny ? NULL : pc_dns_alias_of(work, &work->name);
	if (alias)
		pc_find_name_rules(work, &alias->name, PC_TCP, port);
	return alias;
}

/* Call after pc_judge_requested_name. */
static __always_inline void pc_require_steering(struct pc_work *work, const struct pc_socket *sock)
{
	if (work->found.steered && work->decision.allowed && !sock->steered)
		pc_decide(work, false, PC_REASON_NOT_STEERED, work->decision.rule);
}
