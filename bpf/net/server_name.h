/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The names that a client asks a server or a proxy for. */
#pragma once

#include "net/packet.h"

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
