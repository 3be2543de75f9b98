// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/address.h"

#include <arpa/inet.h>
#include <string.h>

bool pc_addr_parse(const char *text, struct pc_addr *addr)
{
	struct in_addr v4;

	if (inet_pton(AF_INET, text, &v4) != 1)
		return inet_pton(AF_INET6, text, addr->bytes) == 1;
	*addr = pc_addr_from_v4(v4.s_addr);
	return true;
}

struct pc_addr_text pc_addr_format(const struct pc_addr *addr)
{
	struct pc_addr_text out;

	if (pc_addr_is_v4(addr))
		inet_ntop(AF_INET, &addr->words[3], out.text, sizeof(out.text));
	else
		inet_ntop(AF_INET6, addr->bytes, out.text, sizeof(out.text));
	return out;
}

struct pc_addr pc_addr_mask(const struct pc_addr *addr, unsigned int bits)
{
	struct pc_addr masked = { 0 };

	memcpy(masked.bytes, addr->bytes, bits / 8);
	if (bits % 8)
		masked.bytes[bits / 8] = addr->bytes[bits / 8] & (0xff00 >> bits % 8);
	return masked;
}

bool pc_addr_from_sockaddr(const struct sockaddr *from, struct pc_addr *addr)
{
	if (from && from->sa_family == AF_INET)
		*addr = pc_addr_from_v4(((const struct sockaddr_in *)from)->sin_addr.s_addr);
	else if (from && from->sa_family == AF_INET6)
		memcpy(addr, &((const struct sockaddr_in6 *)from)->sin6_addr, sizeof(*addr));
	else
		return false;
	return true;
}

socklen_t pc_endpoint_to_sockaddr(const struct pc_endpoint *endpoint, union pc_sockaddr *to)
{
	memset(to, 0, sizeof(*to));
	if (pc_addr_is_v4(&endpoint->addr)) {
		to->v4.sin_family = AF_INET;
		to->v4.sin_port = htons(endpoint->port);
		to->v4.sin_addr.s_addr = endpoint->addr.words[3];
		return sizeof(to->v4);
	}
	to->v6.sin6_family = AF_INET6;
	to->v6.sin6_port = htons(endpoint->port);
	memcpy(&to->v6.sin6_addr, &endpoint->addr, sizeof(endpoint->addr));
	return sizeof(to->v6);
}

char *pc_host_port(const char *host, unsigned int port)
{
	return strchr(host, ':') ? pc_format("[%s]:%u", host, port) :
				   pc_format("%s:%u", host, port);
}

json_t *pc_addrs_to_json(const pc_addrs *addrs)
{
	json_t *list = json_array();

	pc_vec_each(addr, addrs)
		json_array_append_new(list, json_string(pc_addr_format(addr).text));
	return list;
}

bool pc_addrs_contain(const pc_addrs *addrs, const struct pc_addr *addr)
{
	pc_vec_each(each, addrs)
		if (pc_addr_equal(each, addr))
			return true;
	return false;
}
