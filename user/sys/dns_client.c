// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/dns_client.h"

#include <poll.h>
#include <resolv.h>
#include <string.h>
#include <strings.h>

#include "sys/netns.h"

#define BATCH 32
#define TIMEOUT_MS 1000

static void read_record(struct pc_dns_query *lookup, const ns_msg *message, const ns_rr *record)
{
	struct pc_addr addr = pc_addr_from_v4(0);
	size_t len = ns_rr_rdlen(*record);
	char name[NS_MAXDNAME];

	if (ns_rr_type(*record) != lookup->type)
		return;
	if (lookup->type != ns_t_ptr &&
	    len == (lookup->type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ)) {
		memcpy(addr.bytes + sizeof(addr) - len, ns_rr_rdata(*record), len);
		pc_vec_push(&lookup->addresses, addr);
	} else if (lookup->type == ns_t_ptr && !lookup->target &&
		   dn_expand(ns_msg_base(*message), ns_msg_end(*message), ns_rr_rdata(*record),
			     name, sizeof(name)) > 0) {
		lookup->target = pc_strdup(name);
	}
}

/* A question's id is @first_id plus its place in the batch. Returns whether this answered one. */
static bool read_reply(struct pc_dns_query **batch, size_t count, uint16_t first_id,
		       const uint8_t *bytes, int len)
{
	struct pc_dns_query *lookup;
	ns_msg message;
	ns_rr record;

	if (ns_initparse(bytes, len, &message) ||
	    (uint16_t)(ns_msg_id(message) - first_id) >= count)
		return false;
	lookup = batch[(uint16_t)(ns_msg_id(message) - first_id)];
	if (lookup->answered || ns_parserr(&message, ns_s_qd, 0, &record) ||
	    strcasecmp(ns_rr_name(record), lookup->name) != 0 || ns_rr_type(record) != lookup->type)
		return false;
	lookup->answered = true;
	for (int i = 0; i < ns_msg_count(message, ns_s_an); i++)
		if (!ns_parserr(&message, ns_s_an, i, &record))
			read_record(lookup, &message, &record);
	return true;
}

/* Returns whether the resolver has answered at all. */
static bool ask_batch(int fd, struct pc_dns_query **batch, size_t count)
{
	uint16_t first_id = 0;
	uint8_t bytes[NS_PACKETSZ];
	size_t answered = 0;

	arc4random_buf(&first_id, sizeof(first_id));
	for (size_t i = 0; i < count; i++) {
		int len = res_mkquery(ns_o_query, batch[i]->name, ns_c_in, batch[i]->type, NULL, 0,
				      NULL, bytes, sizeof(bytes));

		ns_put16(first_id + i, bytes);
		if (len > 0 && send(fd, bytes, len, 0) < 0)
			return false;
	}
	for (size_t i = 0; i < 2 * count && answered < count &&
			   poll(&(struct pollfd){ fd, POLLIN }, 1, TIMEOUT_MS) > 0;
	     i++) {
		ssize_t len = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);

		if (len < 0)
			break;
		answered += read_reply(batch, count, first_id, bytes, (int)len);
	}
	return answered;
}

static void ask_resolver(pc_dns_queries *lookups, pid_t pid, const struct pc_addr *resolver)
{
	union pc_sockaddr to;
	socklen_t size =
		pc_endpoint_to_sockaddr(&(struct pc_endpoint){ *resolver, NS_DEFAULTPORT }, &to);
	__close int fd = pc_netns_socket_beside(pid, to.any.sa_family, SOCK_DGRAM, 0);
	struct pc_dns_query *batch[BATCH];
	size_t count = 0;

	if (fd < 0 || connect(fd, &to.any, size))
		return;
	pc_vec_each(lookup, lookups) {
		if (!lookup->answered)
			batch[count++] = lookup;
		if (count == BATCH && !ask_batch(fd, batch, count))
			return;
		count %= BATCH;
	}
	ask_batch(fd, batch, count);
}

int pc_dns_queries_ask(pc_dns_queries *lookups, pid_t pid, const pc_addrs *resolvers)
{
	int open = 0;

	pc_vec_each(resolver, resolvers)
		ask_resolver(lookups, pid, resolver);
	pc_vec_each(lookup, lookups)
		open += !lookup->answered;
	return open;
}

void pc_dns_queries_clear(pc_dns_queries *lookups)
{
	pc_vec_each(lookup, lookups) {
		free(lookup->name);
		free(lookup->addresses.items);
		free(lookup->target);
	}
	free(lookups->items);
}

char *pc_dns_reverse_name(const struct pc_addr *addr)
{
	const uint8_t *bytes = addr->bytes;
	char digits[4 * sizeof(*addr) + 1];

	if (pc_addr_is_v4(addr))
		return pc_format("%u.%u.%u.%u.in-addr.arpa", bytes[15], bytes[14], bytes[13],
				 bytes[12]);
	for (size_t i = 0; i < sizeof(*addr); i++)
		sprintf(digits + 4 * i, "%x.%x.", bytes[15 - i] & 0xf, bytes[15 - i] >> 4);
	return pc_format("%sip6.arpa", digits);
}
