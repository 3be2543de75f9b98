// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "actions/dns_reply.h"

#include <arpa/nameser.h>
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <netpacket/packet.h>
#include <stddef.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "policy/rule.h"
#include "sys/netns.h"

#define STALE (10 * PC_SECOND) /* by then the client's port may be another's */
#define HOP_LIMIT 64
#define V4_FIRST_WORD 0x4500 /* the version and the header's length */
#define LOOPBACK_INDEX 1
#define QUESTION_MAX (NS_MAXCDNAME + NS_QFIXEDSZ)

struct datagram {
	struct udphdr udp;
	HEADER dns;
	uint8_t body[NS_PACKETSZ];
	size_t body_len;
};

static int response_code(enum pc_reason reason)
{
	switch (reason) {
	case PC_REASON_RECORD_TYPE: /* the name exists, so its other types must stay usable */
	case PC_REASON_SERVICE_CONFIG:
	case PC_REASON_OWN_NAME:
		return ns_r_noerror;
	case PC_REASON_NO_RULE:
	case PC_REASON_RULE:
	case PC_REASON_MAX_NAMES:
	case PC_REASON_TAINTED:
	case PC_REASON_CUT_OFF:
	case PC_REASON_LOCALHOST: /* with a search domain after it */
	case PC_REASON_REVERSE_LOOKUP:
		return ns_r_nxdomain;
	default:
		return ns_r_refused;
	}
}

static uint32_t add_words(uint32_t sum, const void *data, size_t len)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < len; i++)
		sum += bytes[i] << (i % 2 ? 0 : 8);
	return sum;
}

static uint16_t fold(uint32_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons((uint16_t)~sum ?: 0xffff);
}

/* The ffff of a mapped IPv4 address adds nothing to a ones' complement sum. */
static uint16_t checksum(const struct pc_event_net *net, uint32_t sum)
{
	sum = add_words(sum, &net->wire.addr, sizeof(net->wire.addr));
	return fold(add_words(sum, &net->local.addr, sizeof(net->local.addr)));
}

static void send_routed(const struct pc_event *event, struct iovec parts[2])
{
	union pc_sockaddr to;
	socklen_t to_len =
		pc_endpoint_to_sockaddr(&(struct pc_endpoint){ event->net.local.addr }, &to);
	__close int fd = pc_netns_socket(event->net.netns, (pid_t)event->process.pid,
					 pc_addr_is_v4(&event->net.local.addr) ? AF_INET : AF_INET6,
					 SOCK_RAW, IPPROTO_RAW);

	if (fd >= 0)
		sendmsg(fd, &(struct msghdr){ &to, to_len, parts, 2 }, MSG_DONTWAIT);
}

/*
 * If the client has gone, an ICMP error would quote the name to the resolver. The kernel sends none
 * about a packet that came as a link-layer broadcast, and does not forward one.
 */
static void send_unquotable(const struct pc_event *event, struct iovec parts[2])
{
	struct sockaddr_ll to = {
		.sll_family = AF_PACKET,
		.sll_protocol =
			htons(pc_addr_is_v4(&event->net.local.addr) ? ETH_P_IP : ETH_P_IPV6),
		.sll_ifindex = LOOPBACK_INDEX,
		.sll_halen = ETH_ALEN,
	};
	__close int fd = pc_netns_socket(event->net.netns, (pid_t)event->process.pid, AF_PACKET,
					 SOCK_DGRAM, 0);

	memset(to.sll_addr, 0xff, ETH_ALEN);
	if (fd >= 0)
		sendmsg(fd, &(struct msghdr){ &to, sizeof(to), parts, 2 }, MSG_DONTWAIT);
}

/* It is sent from where the question went after NAT, so that conntrack takes it for the reply. */
static void send_reply(const struct pc_event *event, struct datagram *datagram)
{
	const size_t len = offsetof(struct datagram, body) + datagram->body_len;
	const struct pc_event_net *net = &event->net;
	bool is_v4 = pc_addr_is_v4(&net->local.addr);
	bool resolver_is_local = pc_addr_is_loopback(&net->wire.addr) ||
				 pc_addr_equal(&net->wire.addr, &net->local.addr);
	struct iphdr v4 = { .version = 4,
			    .ihl = 5,
			    .tot_len = htons(sizeof(v4) + len),
			    .ttl = HOP_LIMIT,
			    .protocol = IPPROTO_UDP,
			    .saddr = net->wire.addr.words[3],
			    .daddr = net->local.addr.words[3] };
	struct ip6_hdr v6 = { .ip6_ctlun.ip6_un1 = { htonl(6U << 28), htons(len), IPPROTO_UDP,
						     HOP_LIMIT } };
	struct iovec parts[] = {
		{ is_v4 ? (void *)&v4 : &v6, is_v4 ? sizeof(v4) : sizeof(v6) },
		{ datagram, len },
	};

	v4.check =
		checksum(net, V4_FIRST_WORD + ntohs(v4.tot_len) + (HOP_LIMIT << 8 | IPPROTO_UDP));
	memcpy(&v6.ip6_src, &net->wire.addr, sizeof(v6.ip6_src));
	memcpy(&v6.ip6_dst, &net->local.addr, sizeof(v6.ip6_dst));
	datagram->udp.source = htons(net->wire.port);
	datagram->udp.dest = htons(net->local.port);
	datagram->udp.len = htons(len);
	datagram->udp.check = checksum(net, add_words(IPPROTO_UDP + len, datagram, len));
	if (datagram->body_len && !resolver_is_local)
		send_unquotable(event, parts);
	else
		send_routed(event, parts);
}

static void append(struct datagram *datagram, const void *bytes, size_t len)
{
	memcpy(datagram->body + datagram->body_len, bytes, len);
	datagram->body_len += len;
}

static void answer_localhost(struct datagram *datagram, uint16_t qtype)
{
	const uint32_t v4 = htonl(INADDR_LOOPBACK);
	size_t size = qtype == ns_t_a ? sizeof(v4) : sizeof(in6addr_loopback);
	/* A pointer to the question's name, the type, the class, a TTL of 0, and the length. */
	const uint16_t record[] = { htons(NS_CMPRSFLGS << 8 | NS_HFIXEDSZ),
				    htons(qtype),
				    htons(ns_c_in),
				    0,
				    0,
				    htons(size) };

	datagram->dns.rcode = ns_r_noerror;
	if (qtype != ns_t_a && qtype != ns_t_aaaa)
		return;
	datagram->dns.ancount = htons(1);
	append(datagram, record, sizeof(record));
	append(datagram, qtype == ns_t_a ? (const void *)&v4 : &in6addr_loopback, size);
}

static bool asks_for_localhost(const struct pc_record *record)
{
	__free char *name = pc_must(
		strndup(record->parts[PC_PART_SUBJECT], record->event->len[PC_PART_SUBJECT]));

	return record->event->reason == PC_REASON_LOCALHOST && pc_host_name_is_localhost(name);
}

void pc_dns_reply(const struct pc_record *record)
{
	const char *question = record->parts[PC_PART_DETAIL];
	size_t len = record->event->len[PC_PART_DETAIL];
	struct datagram datagram = { 0 };
	HEADER asked;

	if (len < sizeof(asked) || len > sizeof(asked) + QUESTION_MAX ||
	    pc_clock_now(CLOCK_TAI) - (int64_t)record->event->time > STALE)
		return;
	memcpy(&asked, question, sizeof(asked));
	datagram.dns.id = asked.id;
	datagram.dns.rd = asked.rd;
	datagram.dns.qr = datagram.dns.ra = 1;
	datagram.dns.rcode = response_code(record->event->reason);
	datagram.dns.qdcount = htons(len > sizeof(asked));
	append(&datagram, question + sizeof(asked), len - sizeof(asked));
	if (asks_for_localhost(record))
		answer_localhost(&datagram, record->event->net.qtype);
	send_reply(record->event, &datagram);
}
