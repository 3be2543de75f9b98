/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading packets. cgroup_skb programs see them from the IP header on. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/tcp.h>
#include <linux/udp.h>

#include "core/maps.h"

/* Copies @len bytes, at most @max, from the packet. Returns whether it could. */
static __always_inline bool pc_skb_load(struct __sk_buff *skb, __u32 at, void *to, __u64 len,
					const __u32 max)
{
	/* In this form the verifier sees that the length is not zero. */
	return len && !bpf_skb_load_bytes(skb, at, to, pc_cap(len - 1, max - 1) + 1);
}

/* Returns the offset of the transport header, or 0. */
static __always_inline __u32 pc_packet_read_ip(struct __sk_buff *skb, struct pc_packet *packet)
{
	union {
		struct iphdr v4;
		struct ipv6hdr v6;
	} ip;

	if (!bpf_skb_load_bytes(skb, 0, &ip.v4, sizeof(ip.v4)) && ip.v4.version == 4) {
		packet->from.addr = pc_addr_from_v4(ip.v4.saddr);
		packet->to.addr = pc_addr_from_v4(ip.v4.daddr);
		packet->proto = ip.v4.protocol;
		packet->has_options = ip.v4.ihl != 5;
		return ip.v4.ihl * 4;
	}
	if (bpf_skb_load_bytes(skb, 0, &ip.v6, sizeof(ip.v6)))
		return 0;
	__builtin_memcpy(&packet->from.addr, &ip.v6.saddr, sizeof(struct pc_addr));
	__builtin_memcpy(&packet->to.addr, &ip.v6.daddr, sizeof(struct pc_addr));
	packet->proto = ip.v6.nexthdr;

	/* BIG TCP keeps a large packet's length in an 8-byte hop-by-hop header. */
	if (ip.v6.nexthdr == IPPROTO_HOPOPTS && !ip.v6.payload_len && skb->gso_size)
		return bpf_skb_load_bytes(skb, sizeof(ip.v6), &packet->proto, 1) ?
			       0 :
			       sizeof(ip.v6) + 8;
	packet->has_options = packet->proto != IPPROTO_TCP && packet->proto != IPPROTO_UDP;
	return sizeof(ip.v6);
}

/* Returns whether this is TCP or UDP. */
static __always_inline bool pc_packet_read(struct __sk_buff *skb, struct pc_packet *packet)
{
	__u32 at;
	union {
		struct tcphdr tcp;
		struct udphdr udp;
	} h;

	*packet = (struct pc_packet){ 0 };
	at = pc_packet_read_ip(skb, packet);
	if (packet->proto == IPPROTO_TCP && !bpf_skb_load_bytes(skb, at, &h.tcp, sizeof(h.tcp))) {
		packet->payload = at + h.tcp.doff * 4;
		packet->syn = h.tcp.syn;
		packet->ack = h.tcp.ack;
		packet->rst = h.tcp.rst;
		packet->urg = h.tcp.urg;
		packet->seq = bpf_ntohl(h.tcp.seq) + h.tcp.syn;
	} else if (packet->proto == IPPROTO_UDP &&
		   !bpf_skb_load_bytes(skb, at, &h.udp, sizeof(h.udp))) {
		packet->payload = at + sizeof(h.udp);
	} else {
		return false;
	}
	packet->from.port = bpf_ntohs(h.udp.source);
	packet->to.port = bpf_ntohs(h.udp.dest);
	packet->len = skb->len - packet->payload;
	return packet->payload <= skb->len;
}

static __always_inline struct bpf_sock *pc_packet_sk(struct __sk_buff *skb)
{
	struct bpf_sock *sk = skb->sk;

	return sk ? bpf_sk_fullsock(sk) : NULL;
}

/* What @map holds for the packet's socket, or NULL. */
static __always_inline void *pc_packet_storage(struct __sk_buff *skb, void *map)
{
	struct bpf_sock *sk = pc_packet_sk(skb);

	return sk ? bpf_sk_storage_get(map, sk, NULL, 0) : NULL;
}

/* The socket's protocol, which unlike the header's is not the sender's to choose. */
static __always_inline __u32 pc_socket_protocol(struct __sk_buff *skb)
{
	struct bpf_sock *sk = pc_packet_sk(skb);

	return sk && sk->type != SOCK_RAW ? sk->protocol : IPPROTO_RAW;
}
