// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/judge.h"

#include <inttypes.h>

#include "base/dns_types.h"
#include "events/vocabulary.h"
#include "replay/url_writes.h"

#define GAPS_MAX 20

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

/* Whether a read would have been the first pull of its name is not known, so it passes. */
static char *judge_write(const struct judge *j, const struct pc_request_host *host)
{
	struct pc_refused_write refused;

	if (pc_url_write_refused(j->policy, host, j->call->method, j->call->path, &refused))
		return pc_strdup(pc_error_message());
	if (!refused.volume || refused.if_new ||
	    (refused.volume->has_mode && refused.volume->audit))
		return NULL;
	return pc_strdup(pc_reasons[PC_REASON_WRITE_DENY].text);
}

/* Its connection has reported a host that is denied, unless a taint came while it was open. */
static char *judge_http(const struct judge *j)
{
	const struct pc_call *call = j->call;
	struct pc_request_host host = pc_call_request_host(call);
	__host_rules struct pc_host_rules rules = { 0 };
	struct pc_request_verdict v;

	if (call->after && call->asked.name && !explain_name(j, call->asked).allowed &&
	    pc_policy_explain(j->policy, &call->asked).allowed)
		return refusal(explain_name(j, call->asked));
	pc_host_rules_find(j->policy, &host, &rules);
	if (call->misled ? pc_host_is_inspected(&rules) :
			   call->ambiguous && pc_host_is_selective(&rules))
		return pc_strdup(call->why);
	if (!call->path)
		return NULL;
	v = pc_request_judge(&rules, call->method, call->path);
	if (v.allowed)
		return rules.has_volumes ? judge_write(j, &host) : NULL;
	if (v.reason == PC_REASON_REQUEST_RULE)
		return pc_format("deny rule %s: %s", v.host_rule->text, v.text);
	return pc_format("%s%s%s", pc_reasons[v.reason].text, v.text ? ": " : "", v.text ?: "");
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

static bool is_inspected(const struct judge *j)
{
	const struct pc_target *to = j->call->proxied ? &j->call->asked : &j->call->peer;
	__host_rules struct pc_host_rules rules = { 0 };

	pc_host_rules_find(j->policy, &(struct pc_request_host){ to->name, &to->addr, to->port },
			   &rules);
	return pc_host_is_inspected(&rules);
}

static char *judge_stream(struct judge *j)
{
	struct pc_explanation e = explain_stream(j);
	uint64_t *total;

	if (!e.allowed || !e.rule)
		return NULL;
	if (e.is_read && j->call->kind == PC_CALL_UNREADABLE)
		return pc_format("%s: no server name can be read", e.rule->text);
	if (pc_calls_is_not_web(j->calls, j->call) &&
	    ((e.is_read && (e.rule->web_ports || is_proxy(e))) || is_inspected(j)))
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
	case PC_CALL_HTTP:
		return judge_http(j);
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

static bool has_request_rules(const struct pc_policy *policy, const struct pc_call *call)
{
	struct pc_request_host host = pc_call_request_host(call);
	__host_rules struct pc_host_rules rules = { 0 };

	pc_host_rules_find(policy, &host, &rules);
	rules.has_volumes = false; /* a volume has gaps of its own */
	return pc_host_is_selective(&rules);
}

/* What of the call's requests the record lacks, in words; or NULL. */
static json_t *gap_of(const struct pc_calls *calls, const struct pc_call *call)
{
	bool is_unknown = call->kind == PC_CALL_HTTP && !call->denied && !call->misled &&
			  (!call->path || pc_call_has_destination(call));
	const struct pc_target *target =
		is_unknown ? &call->asked : pc_calls_uninspected(calls, call);
	__free char *host = target ? pc_target_format(target) : NULL;

	if (!target)
		return NULL;
	if (!is_unknown)
		return json_sprintf(
			"its requests to %s were not recorded, as that host was not inspected",
			host);
	return json_sprintf(
		"the %s to %s was not recorded",
		call->path ? "Destination of a MOVE or a COPY" : "whole path of a request", host);
}

void pc_judge_request_gaps(const struct pc_policy *policy, const struct pc_calls *calls)
{
	size_t room = pc_policy_inspects_any(policy) ? GAPS_MAX : 0;

	pc_vec_each(call, &calls->list) {
		json_auto_t *gap = room ? gap_of(calls, call) : NULL;

		if (!gap || pc_json_contains(calls->job->gaps, gap) ||
		    !has_request_rules(policy, call))
			continue;
		json_array_append(calls->job->gaps, gap);
		if (!--room)
			json_array_append_new(
				calls->job->gaps,
				json_string("further gaps in its requests are not listed"));
	}
}
