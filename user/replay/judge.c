// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/judge.h"

#include <inttypes.h>

#include "base/dns_types.h"

struct judge {
	const struct pc_policy *policy;
	const struct pc_calls *calls;
	const struct pc_call *call;
	uint64_t *uploaded, *names; /* by rule */
	json_t *counted;	    /* the names in those counts */
};

/* This and the judge_ functions return why the call is denied, or NULL. */
static char *refusal(struct pc_explanation e)
{
	if (e.allowed)
		return NULL;
	return e.rule ? pc_format("deny rule %s", e.rule->text) : pc_strdup(e.why);
}

/* An upload may have come before the taint that its flow's end came after. */
static bool is_tainted(const struct pc_call *call)
{
	return call->after && call->kind != PC_CALL_UPLOAD;
}

static struct pc_explanation explain_name(const struct judge *j, struct pc_target target)
{
	struct pc_explanation e;

	target.tainted = is_tainted(j->call);
	e = pc_policy_explain(j->policy, &target);
	if (e.rule || !target.name || !strcmp(pc_calls_origin(j->calls, target.name), target.name))
		return e;
	target.name = pc_calls_origin(j->calls, target.name);
	return pc_policy_explain(j->policy, &target);
}

static struct pc_explanation explain_peer(const struct judge *j)
{
	const char *names[PC_GRANT_SLOTS + 1];
	size_t count = pc_calls_leads(j->calls, j->call, names);
	bool own = pc_calls_is_own(j->calls, j->call);
	struct pc_target peer = j->call->peer;
	struct pc_explanation e;

	peer.tainted = is_tainted(j->call);
	e = pc_policy_explain_led(j->policy, &peer, names, count);
	if (e.rule || !(own || j->call->local))
		return e;
	return pc_policy_explain_local(j->policy, own, peer.tainted);
}

static bool is_proxy(struct pc_explanation e)
{
	return e.allowed && e.rule && e.rule->list == PC_LIST_PROXIES;
}

static char *judge_resolver(const struct judge *j)
{
	struct pc_target resolver = { NULL, j->call->peer.addr, PC_UDP, PC_DNS_PORT };

	if (j->policy->resolvers.len ? pc_policy_explain(j->policy, &resolver).allowed :
				       pc_calls_is_default_resolver(j->calls, j->call, true))
		return NULL;
	return pc_format("%s is not one of the resolvers", pc_addr_format(&resolver.addr).text);
}

static char *judge_lookup(struct judge *j)
{
	const char *name = j->call->asked.name;
	const char *goal = pc_json_string(pc_calls_name(j->calls, name), "goal");
	struct pc_explanation e = explain_name(j, j->call->asked);
	char *why = judge_resolver(j);

	if (why)
		return why;
	if (!e.rule)
		e = explain_name(j, (struct pc_target){ pc_lookup_stem(name, j->call->qtype) });
	if (!e.rule && *goal)
		e = explain_name(j, (struct pc_target){ goal });
	if (!e.allowed || !e.rule)
		return refusal(e);
	if (!pc_policy_allows_type(j->policy, j->call->qtype))
		return pc_format("the record type %s is not allowed",
				 pc_dns_type_format(j->call->qtype).text);
	if (!e.rule->max_names || !pc_rule_matches_name(e.rule, name) ||
	    json_object_get(j->counted, name))
		return NULL;
	if (j->names[e.rule - j->policy->rules.items]++ >= e.rule->max_names)
		return pc_format("%s: past max_names", e.rule->text);
	json_object_set(j->counted, name, json_true());
	return NULL;
}

/* Times to live are not recorded, so only an answer that was too old then is known to be now. */
static bool has_expired(const struct judge *j)
{
	const char *text = json_string_value(pc_job_setting(j->calls->job, "dns_grace"));
	uint64_t grace;

	return j->call->expired && text && !pc_text_duration(text, &grace) &&
	       j->policy->dns_grace <= grace;
}

static char *judge_connect(const struct judge *j)
{
	const struct pc_target *peer = &j->call->peer;
	struct pc_explanation e;

	if (peer->port == PC_DNS_PORT)
		return judge_resolver(j);
	e = explain_peer(j);
	if (!e.allowed || !e.rule || !e.rule->name || is_proxy(e) ||
	    pc_addr_is_localhost(&peer->addr))
		return refusal(e);
	if (has_expired(j))
		return pc_strdup("the DNS answer for this address is past its grace time");
	/* On a web port, a client most likely asked for the name that led it there. */
	if (j->call->unread && e.is_read && pc_is_web_port(peer->port))
		return refusal(explain_name(j, *peer));
	return NULL;
}

/* A peer that is itself denied has been reported by its connect. */
static char *judge_request(const struct judge *j)
{
	struct pc_explanation way = explain_peer(j), e;
	struct pc_target asked = j->call->asked;

	if (!way.is_read)
		return NULL;
	if (is_proxy(way) && !j->call->proxied)
		asked.port = PC_HTTP_PORT;
	e = explain_name(j, asked);
	if (is_proxy(e))
		return pc_strdup("a tunnel to a proxy");
	return e.allowed && !e.rule ? pc_strdup("no rule allows it") : refusal(e);
}

/* The rule that a connection's bytes fall under. */
static struct pc_explanation explain_stream(const struct judge *j)
{
	struct pc_explanation way = explain_peer(j), e;

	if (!way.is_read)
		return way;
	if (j->call->proxied)
		return explain_name(j, j->call->asked);
	e = explain_name(j, j->call->peer);
	return e.allowed && e.rule && (e.rule->metered || !way.rule->metered) ? e : way;
}

static char *judge_stream(struct judge *j)
{
	struct pc_explanation e = explain_stream(j);
	uint64_t *total;

	if (!e.allowed || !e.rule)
		return NULL;
	if (e.is_read && j->call->kind == PC_CALL_UNREADABLE)
		return pc_format("%s: no server name can be read", e.rule->text);
	if (e.is_read && (e.rule->web_ports || is_proxy(e)) &&
	    pc_calls_is_not_web(j->calls, j->call))
		return pc_format("%s: neither TLS nor HTTP", e.rule->text);
	total = &j->uploaded[e.rule - j->policy->rules.items];
	if (__builtin_add_overflow(*total, j->call->sent, total))
		*total = UINT64_MAX;
	if (!j->call->sent || !e.rule->metered || *total <= e.rule->max_upload)
		return NULL;
	return pc_format("%s: past max_upload, with %" PRIu64 " bytes of %" PRIu64, e.rule->text,
			 *total, e.rule->max_upload);
}

static char *judge_call(struct judge *j)
{
	switch (j->call->kind) {
	case PC_CALL_LOOKUP:
		return pc_calls_is_idle(j->calls, j->call) ? NULL : judge_lookup(j);
	case PC_CALL_CONNECT:
		return judge_connect(j);
	case PC_CALL_REQUEST:
		return judge_request(j);
	case PC_CALL_SOCKET:
		return pc_strings_contain(&j->policy->sockets, j->call->path) ?
			       NULL :
			       pc_strdup("the socket is outside the session");
	case PC_CALL_NEVER:
		return pc_strdup(j->call->why);
	default:
		return judge_stream(j);
	}
}

void pc_judge_calls(const struct pc_policy *policy, const struct pc_calls *calls,
		    pc_denial_visitor *visit, void *context)
{
	__free uint64_t *uploaded = pc_alloc(policy->rules.len * sizeof(*uploaded));
	__free uint64_t *names = pc_alloc(policy->rules.len * sizeof(*names));
	json_auto_t *counted = json_object();

	pc_vec_each(call, &calls->list) {
		struct judge j = { policy, calls, call, uploaded, names, counted };
		__free char *why = call->denied ? NULL : judge_call(&j);

		if (why)
			visit(call, why, context);
	}
}
