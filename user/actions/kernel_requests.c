// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "actions/kernel_requests.h"

#include <arpa/nameser.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "cgroup/control.h"
#include "net/reset.h"
#include "sys/netns.h"

#define STALE (10 * PC_SECOND) /* by then the client's port may be another's */
#define HOP_LIMIT 64

struct datagram {
	struct udphdr udp;
	HEADER dns;
};

static int response_code(enum pc_reason reason)
{
	switch (reason) {
	case PC_REASON_RECORD_TYPE: /* the name exists, so its other types must stay usable */
		return ns_r_noerror;
	case PC_REASON_NO_RULE:
	case PC_REASON_RULE:
	case PC_REASON_MAX_NAMES:
	case PC_REASON_TAINTED:
	case PC_REASON_CUT_OFF:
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

/* The ffff of a mapped IPv4 address adds nothing to a ones' complement sum. */
static uint16_t udp_checksum(const struct pc_event_net *net, const void *datagram, size_t len)
{
	uint32_t sum = add_words(IPPROTO_UDP + len, datagram, len);

	sum = add_words(sum, &net->wire.addr, sizeof(net->wire.addr));
	sum = add_words(sum, &net->local.addr, sizeof(net->local.addr));
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return htons((uint16_t)~sum ?: 0xffff);
}

/* It is sent from where the question went after NAT, so that conntrack takes it for the reply. */
static void send_raw(const struct pc_event *event, struct datagram *datagram)
{
	const size_t len = sizeof(*datagram);
	const struct pc_event_net *net = &event->net;
	bool is_v4 = pc_addr_is_v4(&net->local.addr);
	__close int fd = pc_netns_socket(net->netns, (pid_t)event->process.pid,
					 is_v4 ? AF_INET : AF_INET6, SOCK_RAW, IPPROTO_RAW);
	struct iphdr v4 = { .version = 4,
			    .ihl = 5,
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
	union pc_sockaddr to;
	socklen_t to_len = pc_endpoint_to_sockaddr(&(struct pc_endpoint){ net->local.addr }, &to);

	memcpy(&v6.ip6_src, &net->wire.addr, sizeof(v6.ip6_src));
	memcpy(&v6.ip6_dst, &net->local.addr, sizeof(v6.ip6_dst));
	datagram->udp.source = htons(net->wire.port);
	datagram->udp.dest = htons(net->local.port);
	datagram->udp.len = htons(len);
	datagram->udp.check = udp_checksum(net, datagram, len);
	if (fd >= 0)
		sendmsg(fd, &(struct msghdr){ &to, to_len, parts, PC_COUNT(parts) }, MSG_DONTWAIT);
}

static void reply(const struct pc_record *record)
{
	struct datagram datagram = { 0 };
	HEADER asked;

	if (record->event->len[PC_PART_DETAIL] != sizeof(asked) ||
	    pc_clock_now(CLOCK_TAI) - (int64_t)record->event->time > STALE)
		return;
	memcpy(&asked, record->parts[PC_PART_DETAIL], sizeof(asked));
	datagram.dns.id = asked.id;
	datagram.dns.rd = asked.rd;
	datagram.dns.qr = datagram.dns.ra = 1;
	datagram.dns.rcode = response_code(record->event->reason);
	send_raw(record->event, &datagram);
}

void pc_courtesy_serve(struct pc_instance *instance, const struct pc_record *record)
{
	if (record->event->flags & PC_EVENT_KILL)
		pc_control_kill(instance, record->event->session);
	if (record->event->flags & PC_EVENT_REPLY)
		reply(record);
	if (record->event->flags & PC_EVENT_RESET)
		pc_reset_connection(record->event);
}
