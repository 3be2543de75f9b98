/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What one job did on the network, with repeats folded, in terms that hold under any policy. Every
 * name in a call is one that a rule can hold; what had another is a PC_CALL_NEVER.
 */
#pragma once

#include "policy/requests.h"
#include "replay/jobs.h"

#define PC_HTTP_PORT 80
#define PC_HTTPS_PORT 443

static inline bool pc_is_web_port(unsigned int port)
{
	return port == PC_HTTP_PORT || port == PC_HTTPS_PORT;
}

enum pc_call_kind {
	PC_CALL_LOOKUP,	    /* of `asked`, at the resolver `peer` */
	PC_CALL_CONNECT,    /* to `peer` */
	PC_CALL_REQUEST,    /* for `asked`: a server name, or a proxy's target */
	PC_CALL_NOT_WEB,    /* it spoke neither TLS nor HTTP */
	PC_CALL_UNREADABLE, /* it did, but gave no name that the kernel accepts */
	PC_CALL_HTTP,	    /* a `method` and a `path`, which the gateway read, for `asked` */
	PC_CALL_UPLOAD,
	PC_CALL_SOCKET, /* a unix socket outside the session */
	PC_CALL_NEVER,	/* no policy can allow it */
};

struct pc_call {
	enum pc_call_kind kind;
	struct pc_target peer; /* has an address, and a name if one led there */
	struct pc_target asked;
	const char *special_name; /* led to a special `peer`, so it can only deny it */
	uint16_t qtype;
	const char *method;
	const char *path;  /* of a socket, or of a request; NULL if that was not recorded whole */
	const char *rule;  /* the request rule that decided in the recording, or NULL */
	const char *why;   /* in the recording */
	const char *after; /* what the caller said had happened before, or NULL */
	const char *doubt; /* why no rule is to be drafted for it, or NULL */
	const char *subject;
	json_t *programs;
	uint64_t sent;
	int64_t age;  /* of the answer that led to `peer` */
	size_t known; /* how many names had led there by then */

	bool denied;	 /* for real, so it did not take place */
	bool forbidden;	 /* by a deny rule, in audit mode */
	bool unruled;	 /* the request rules of the recording did not allow it */
	bool ambiguous;	 /* servers read this request in different ways */
	bool misled;	 /* it was for another host or for a tunnel, or no HTTP at all */
	bool missing;	 /* the name did not exist */
	bool proxied;	 /* `peer` is a proxy, and `asked` its target */
	bool unread;	 /* no rule made the kernel read server names */
	bool expired;	 /* the answer was too old for the recorded policy */
	bool local, own; /* `peer` is in the session's namespace; the session listens there */
};

struct pc_calls {
	const struct pc_job *job;
	PC_VEC(struct pc_call) list;
	json_t *places; /* in `list`, by key */
	json_t *texts;	/* owns the strings of the calls */

	/*
	 * What was looked up. `alias_of`: a record of that name pointed here. `goal`: a search was
	 * on its way to that rule. `step`: a search went on from here; `needed`, if the kernel did
	 * not know that search.
	 */
	json_t *names;
	json_t *addresses; /* `names` that led there, in order; the `newest`, and its `time` */

	/*
	 * By address and port. `name` and `read`: of the last connection. `asked`: a name was asked
	 * for; `own_name`, one that leads there. `proxy`, with its `targets` and the last `target`.
	 * `listens`: the job took a call there.
	 */
	json_t *peers;
	json_t *searches;	    /* names that did not exist, by process and first part */
	json_t *inspected;	    /* a set of HOST:PORT that the gateway read requests for */
	json_t *by_rule;	    /* the last `name` that each recorded rule matched */
	pc_policy_rules inspecting; /* the hosts that the recorded policy inspected */
	size_t room;		    /* for further entries of any kind */
	bool has_containers;
};

void pc_calls_init(struct pc_calls *calls, const struct pc_job *job);
void pc_calls_clear(struct pc_calls *calls);

/*
 * Passes over events of other types. Calls with and without an @after or a @doubt are kept apart.
 */
void pc_calls_add(struct pc_calls *calls, const struct pc_event_row *event, const json_t *fields,
		  const char *after, const char *doubt);

/* What is known of a name or of the call's peer, or NULL. */
json_t *pc_calls_name(const struct pc_calls *calls, const char *name);
json_t *pc_calls_peer(const struct pc_calls *calls, const struct pc_call *call);

/* The name whose rules @name falls under if it has none: itself, unless it is an alias. */
const char *pc_calls_origin(const struct pc_calls *calls, const char *name);

/* Gives the names that had led to the call's address, and returns how many. */
size_t pc_calls_leads(const struct pc_calls *calls, const struct pc_call *call,
		      const char *names[PC_GRANT_SLOTS + 1]);

/* Whether the job would have gone the same way had this lookup been refused. */
bool pc_calls_is_idle(const struct pc_calls *calls, const struct pc_call *call);

/* Whether the call shows a protocol other than TLS and HTTP; whether it is to the job itself. */
bool pc_calls_is_not_web(const struct pc_calls *calls, const struct pc_call *call);
bool pc_calls_is_own(const struct pc_calls *calls, const struct pc_call *call);

/* Request rules judge that header too, but no event has it. */
static inline bool pc_call_has_destination(const struct pc_call *call)
{
	return !strcmp(call->method, "MOVE") || !strcmp(call->method, "COPY");
}

/* The host that request rules are looked up by. It borrows from the call. */
struct pc_request_host pc_call_request_host(const struct pc_call *call);

/* The host of a TCP call whose requests the gateway did not read, or NULL for any other call. */
const struct pc_target *pc_calls_uninspected(const struct pc_calls *calls,
					     const struct pc_call *call);

/*
 * Whether a policy without `resolvers` reaches the call's peer; @unknown if that is not recorded.
 */
bool pc_calls_is_default_resolver(const struct pc_calls *calls, const struct pc_call *call,
				  bool unknown);

/* The name without a leading _service._proto, if the type is one that has those. */
const char *pc_lookup_stem(const char *name, uint16_t qtype);

/* HOST:PORT[/udp], which is also the rule that allows just that. */
char *pc_target_format(const struct pc_target *target);
