// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "actions/kernel_requests.h"

#include <arpa/nameser.h>
#include <inttypes.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>

#include "actions/stop.h"
#include "base/address.h"
#include "base/clock.h"
#include "cgroup/control.h"
#include "events/decode.h"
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

static bool is_request(const struct pc_event *event)
{
	if (event->type == PC_EVENT_CONTROL)
		return !(event->flags & PC_EVENT_AUDIT);
	return event->flags & (PC_EVENT_KILL | PC_EVENT_REPLY | PC_EVENT_RESET);
}

static void serve(const struct pc_instance *instance, const struct pc_record *record)
{
	const struct pc_event *event = record->event;
	int result = 0;

	if (event->type == PC_EVENT_CONTROL)
		result = pc_stop(instance, event->session, event->control.action);
	else if (event->flags & PC_EVENT_KILL)
		result = pc_control_kill(instance, event->session);
	if (result && result != -ENOENT)
		pc_say("cannot stop session " PC_ID_FORMAT ": %s", (uint64_t)event->session,
		       pc_error_message());
	if (event->flags & PC_EVENT_REPLY)
		reply(record);
	if (event->flags & PC_EVENT_RESET)
		pc_reset_connection(event);
}

static bool advance(struct pc_requests *r, uint64_t from, uint64_t to)
{
	return __sync_bool_compare_and_swap(&r->progress->served, from, to);
}

struct request {
	uint64_t at, next;
	size_t len;
	_Alignas(struct pc_event) char bytes[PC_RING_RECORD_MAX - sizeof(uint64_t)];
};

/*
 * Moves the shared position up to the next request, and copies that. Another process may release
 * what we are reading, so what was read counts only if the ring still holds it afterwards.
 */
static bool find_next(struct pc_requests *r, uint64_t end, struct request *found)
{
	for (;;) {
		uint64_t served = r->progress->served, start = pc_ring_start(r->ring);
		const void *bytes;
		bool asks;

		found->at = found->next = served > start ? served : start;
		if (found->at >= end || !pc_ring_next(r->ring, &found->next, &bytes, &found->len))
			return false;
		asks = found->len >= sizeof(struct pc_event) && found->len < sizeof(found->bytes) &&
		       is_request(bytes);
		if (asks)
			memcpy(found->bytes, bytes, found->len);
		atomic_thread_fence(memory_order_acquire);
		if (pc_ring_start(r->ring) > found->at)
			continue;
		if (advance(r, served, asks ? found->at : found->next) && asks)
			return true;
	}
}

/* A request counts as served only afterwards, so one that is cut short is served again. */
void pc_requests_serve(struct pc_requests *r)
{
	uint64_t end = pc_ring_end(r->ring);
	struct pc_record record;
	struct request request;

	while (find_next(r, end, &request)) {
		if (pc_record_read(request.bytes, request.len, &record))
			serve(r->instance, &record);
		advance(r, request.at, request.next);
	}
}

bool pc_requests_are_waiting(struct pc_requests *r)
{
	struct request request;

	return find_next(r, pc_ring_end(r->ring), &request);
}

int pc_requests_open(struct pc_requests *r, const struct pc_instance *instance)
{
	__close int map = pc_instance_map(instance, "events_progress");
	void *shared = map < 0 ? &r->own_progress :
				 mmap(NULL, sizeof(*r->progress), PROT_READ | PROT_WRITE,
				      MAP_SHARED, map, 0);

	if (shared == MAP_FAILED)
		return pc_fail_errno("cannot map the ring buffer's position");
	r->instance = instance;
	r->progress = shared;
	return pc_ring_open(instance, "events", &r->ring);
}

void pc_requests_clear(struct pc_requests *r)
{
	if (r->progress && r->progress != &r->own_progress)
		munmap((void *)r->progress, sizeof(*r->progress));
	pc_ring_free(r->ring);
	*r = (struct pc_requests){ 0 };
}
