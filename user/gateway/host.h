/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The host that a client names, in a hello, a request or a CONNECT. */
#pragma once

#include "gateway/plan.h"

struct pc_named_host {
	struct pc_name name; /* as the client wrote it, in its normal form; it may be an address */
	unsigned int port;   /* 0 if it wrote none */
};

/* Reads HOST[:PORT]. */
bool pc_named_host_parse(const char *authority, size_t len, struct pc_named_host *host);

static inline bool pc_named_host_has_name(const struct pc_named_host *host,
					  const struct pc_named_host *other)
{
	return !__builtin_memcmp(&host->name, &other->name, sizeof(host->name));
}

/* What the kernel and the plan say of a host, on one connection. */
struct pc_judged_host {
	struct pc_named_host asked;
	struct pc_name name; /* completed by the search list; empty for an address */
	struct pc_addr addr; /* if it is known */
	struct pc_request_host key;
	struct pc_gateway_verdict verdict;
	struct pc_host_rules rules; /* good only until the plan changes */
	bool is_here;		    /* the connection does lead to it */
	bool is_known;
};

/*
 * Asks the kernel anew, and the plan if it or the host has changed. @tunnel is what a proxy has
 * been asked for, or NULL.
 */
int pc_named_host_judge(struct pc_judged_host *judged, const struct pc_steered *connection,
			const struct pc_named_host *tunnel, const struct pc_named_host *asked);

/* An alias of an inspected name has no rules of its own, so it can only be refused. */
static inline bool pc_judged_host_is_inspected(const struct pc_judged_host *judged)
{
	return pc_host_is_inspected(&judged->rules) || judged->verdict.is_inspected;
}
