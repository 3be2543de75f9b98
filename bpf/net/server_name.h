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
static __always_inline void pc_server_name_response(struct __sk_buff *skb, struct pc_socket *sock,
						    const struct pc_packet *packet)
{
	struct {
		char version[7];
		char minor, space, status[3];
	} line;

	if (bpf_skb_load_bytes(skb, packet->payload, &line, sizeof(line)) || line.space != ' ')
		return;
	for (unsigned int i = 0; i < sizeof(line.version); i++)
		if (line.version[i] != "HTTP/1."[i])
			return;
	if (sock->stream.wants_tunnel && line.status[0] == '2')
		sock->tunnel = true;
	if (line.status[0] == '1' && line.status[1] == '0' && line.status[2] == '1')
		sock->switched = true;
}
