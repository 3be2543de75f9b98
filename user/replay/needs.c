// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/needs.h"

#include "base/clock.h"
#include "base/dns_types.h"
#include "replay/request_needs.h"

#define HOUR (3600 * PC_SECOND)
#define GRACE_HOURS_MAX (24 * 30)
#define ITEMS_MAX 100000

void pc_needs_init(struct pc_needs *needs)
{
	*needs = (struct pc_needs){ .lookups = json_object(),
				    .hosts = json_object(),
				    .requests = json_object(),
				    .uninspected = json_object() };
	pc_draft_init(&needs->draft);
}

void pc_needs_clear(struct pc_needs *needs)
{
	pc_draft_clear(&needs->draft);
	json_decref(needs->lookups);
	json_decref(needs->hosts);
	json_decref(needs->requests);
	json_decref(needs->uninspected);
}

static json_t *item_in(json_t *map, const char *key, size_t max)
{
	if (!json_object_get(map, key) && json_object_size(map) < max)
		json_object_set_new_nocheck(map, key, json_pack("{s:{}}", "programs"));
	return json_object_get(map, key);
}

json_t *pc_needs_item(struct pc_needs *needs, enum pc_draft_part part, const char *key)
{
	bool is_short = part >= PC_DRAFT_SOCKETS && part <= PC_DRAFT_VOLUMES;
	size_t max = is_short ? PC_POLICY_LIST_MAX : ITEMS_MAX;
	json_t *item = item_in(needs->draft.parts[part], key,
			       part == PC_DRAFT_TYPES ? PC_RECORD_TYPES_MAX : max);

	needs->full |= !item && part < PC_DRAFT_DENIED;
	return item;
}

static json_t *set_note(json_t *item, const char *note)
{
	json_object_set_new(item, "note", pc_json_text(note));
	return item;
}

static json_t *credit(json_t *item, const struct pc_call *call)
{
	pc_programs_merge(json_object_get(item, "programs"), call->programs);
	if (!call->after)
		json_object_set(item, "clean", json_true());
	else if (!pc_json_has(item, "after"))
		json_object_set_new(item, "after", pc_json_text(call->after));
	if (call->forbidden)
		set_note(item, "REVIEW: a deny rule had it, in audit mode");
	return item;
}

static void leave_out(struct pc_needs *needs, enum pc_draft_part part, const struct pc_call *call,
		      const char *why)
{
	set_note(credit(pc_needs_item(needs, part, call->subject), call), why);
}

static json_t *need_rule(struct pc_needs *needs, enum pc_draft_part part,
			 const struct pc_target *target, const struct pc_call *call)
{
	__free char *rule = pc_target_format(target);
	json_t *item = credit(pc_needs_item(needs, part, rule), call);

	if (item && target->name)
		json_object_set(needs->hosts, target->name, json_true());
	return item;
}

static void need_resolver(struct pc_needs *needs, const struct pc_calls *calls,
			  const struct pc_call *call)
{
	credit(pc_needs_item(needs, PC_DRAFT_RESOLVERS, pc_addr_format(&call->peer.addr).text),
	       call);
	needs->other_resolvers |= !pc_calls_is_default_resolver(calls, call, !calls->job->start);
}

static void need_lookup(struct pc_needs *needs, const struct pc_calls *calls,
			const struct pc_call *call)
{
	const char *name = pc_lookup_stem(pc_calls_origin(calls, call->asked.name), call->qtype);
	__policy struct pc_policy *defaults = pc_policy_new();
	json_t *item;

	if (pc_calls_is_idle(calls, call)) {
		if (!pc_json_has(pc_calls_name(calls, call->asked.name), "step"))
			credit(pc_needs_item(needs, PC_DRAFT_MISSING, call->subject), call);
		return;
	}
	item = credit(item_in(needs->lookups, name, ITEMS_MAX), call);
	needs->full |= !item;
	if (!pc_json_has(item, "note"))
		set_note(item, call->missing ? "a step of a search" : "only looked up");
	need_resolver(needs, calls, call);
	credit(pc_needs_item(needs, PC_DRAFT_TYPES, pc_dns_type_format(call->qtype).text), call);
	needs->other_types |= !pc_policy_allows_type(defaults, call->qtype);
}

/*
 * The kernel reports one name for an address. Where it read no server name, the connection may have
 * been for another that leads there and has none of its own.
 */
static void need_tenants(struct pc_needs *needs, const struct pc_calls *calls,
			 const struct pc_call *call, const json_t *called)
{
	const char *names[PC_GRANT_SLOTS + 1];
	size_t count = pc_calls_leads(calls, call, names);
	struct pc_target target = call->peer;

	for (size_t i = 1; i < count; i++) {
		target.name = pc_calls_origin(calls, names[i]);
		if (!json_object_get(called, target.name))
			set_note(need_rule(needs, PC_DRAFT_ALLOW, &target, call),
				 "looked up, and its address was called");
	}
}

static void need_connect(struct pc_needs *needs, const struct pc_calls *calls,
			 const struct pc_call *call, const json_t *called)
{
	const json_t *peer = pc_calls_peer(calls, call);
	uint64_t hours = call->peer.name && call->age > HOUR ? call->age / HOUR + 1 : 0;
	json_t *item;

	if (pc_json_has(peer, "proxy")) {
		need_rule(needs, PC_DRAFT_PROXIES, &call->peer, call);
		return;
	}
	if (pc_calls_is_own(calls, call))
		return;
	if (hours > needs->draft.dns_grace)
		needs->draft.dns_grace = hours < GRACE_HOURS_MAX ? hours : GRACE_HOURS_MAX;
	/* The rule for the name that was asked for grants the address too. */
	if (!call->unread && pc_json_has(peer, "own_name"))
		return;
	item = need_rule(needs, PC_DRAFT_ALLOW, &call->peer, call);
	if (call->local && !pc_json_has(item, "note"))
		set_note(item, "a listener outside the session");
	if (call->unread && call->peer.name) {
		needs->unread = true;
		need_tenants(needs, calls, call, called);
	}
}

static void need_request(struct pc_needs *needs, const struct pc_calls *calls,
			 const struct pc_call *call)
{
	struct pc_target target = call->asked;

	if (target.name)
		target.name = pc_calls_origin(calls, target.name);
	if (!call->proxied && pc_json_has(pc_calls_peer(calls, call), "proxy"))
		target.port = PC_HTTP_PORT; /* it was not yet known as a proxy */
	need_rule(needs, PC_DRAFT_ALLOW, &target, call);
}

static json_t *requests_to(struct pc_needs *needs, const struct pc_call *call)
{
	__free char *rule = pc_target_format(&call->asked);

	return item_in(needs->requests, rule, ITEMS_MAX);
}

/* The connection has asked for the host's rule, unless that goes by an alias or another name. */
static void need_http(struct pc_needs *needs, const struct pc_call *call)
{
	json_t *host = requests_to(needs, call);

	if (!needs->drafts_requests)
		return;
	need_rule(needs, PC_DRAFT_ALLOW, &call->asked, call);
	if (!credit(pc_request_needs_allow(host, call), call))
		leave_out(needs, PC_DRAFT_NEVER, call,
			  call->ambiguous || call->misled ?
				  call->why :
				  "no request rule can name it; only 'http: log' lets it pass");
}

static void need_stream(struct pc_needs *needs, const struct pc_calls *calls,
			const struct pc_call *call)
{
	const struct pc_target *target = call->proxied ? &call->asked : &call->peer;
	bool not_web = pc_calls_is_not_web(calls, call);
	json_t *item;

	if (!target->name || (!not_web && call->kind != PC_CALL_UNREADABLE))
		return;
	if (!call->proxied && pc_json_has(pc_calls_peer(calls, call), "proxy")) {
		leave_out(needs, PC_DRAFT_NEVER, call, "a proxy takes only HTTP with a target");
		return;
	}
	item = need_rule(needs, PC_DRAFT_ALLOW, target, call);
	json_object_set(item, not_web ? "not_web" : "unchecked", json_true());
	if (!not_web)
		set_note(item, "gives no server name that can be read");
}

/* Calls that would have needed no rule of their own are not worth a line. */
static void leave_doubted(struct pc_needs *needs, const struct pc_calls *calls,
			  const struct pc_call *call)
{
	json_t *item;

	if (call->kind == PC_CALL_UPLOAD || pc_calls_is_own(calls, call) ||
	    (call->kind == PC_CALL_CONNECT && call->peer.port == PC_DNS_PORT &&
	     pc_calls_is_default_resolver(calls, call, false)))
		return;
	item = set_note(pc_needs_item(needs, PC_DRAFT_DOUBTED, call->subject), call->doubt);
	pc_programs_merge(json_object_get(item, "programs"), call->programs);
	if (call->kind != PC_CALL_HTTP)
		json_object_set_new(item, "host",
				    json_string(call->asked.name	?:
							call->peer.name ?:
									  ""));
	else if (!needs->drafts_requests)
		json_object_set_new(
			item, "note",
			json_sprintf(
				"%s; but without request rules, any rule for its host allows it",
				call->doubt));
}

static void need_call(struct pc_needs *needs, const struct pc_calls *calls,
		      const struct pc_call *call, const json_t *called)
{
	const struct pc_target *unread = pc_calls_uninspected(calls, call);
	__free char *rule = unread ? pc_target_format(unread) : NULL;

	if (rule)
		item_in(needs->uninspected, rule, ITEMS_MAX);
	if (call->kind == PC_CALL_HTTP && (call->denied ? call->unruled : !!call->doubt))
		pc_request_needs_exclude(requests_to(needs, call), call);
	if (call->denied)
		leave_out(needs, PC_DRAFT_DENIED, call, call->why);
	else if (call->kind == PC_CALL_NEVER)
		leave_out(needs, PC_DRAFT_NEVER, call, call->why);
	else if (call->doubt)
		leave_doubted(needs, calls, call);
	else if (call->kind == PC_CALL_SOCKET && !pc_draft_can_hold(call->path))
		leave_out(needs, PC_DRAFT_NEVER, call, "the path is not plain text");
	else if (call->kind == PC_CALL_SOCKET)
		credit(pc_needs_item(needs, PC_DRAFT_SOCKETS, call->path), call);
	else if (call->kind == PC_CALL_LOOKUP)
		need_lookup(needs, calls, call);
	else if (call->kind == PC_CALL_HTTP)
		need_http(needs, call);
	else if (call->peer.port == PC_DNS_PORT)
		need_resolver(needs, calls, call);
	else if (call->kind == PC_CALL_CONNECT)
		need_connect(needs, calls, call, called);
	else if (call->kind == PC_CALL_REQUEST)
		need_request(needs, calls, call);
	else
		need_stream(needs, calls, call);
}

void pc_needs_add(struct pc_needs *needs, const struct pc_calls *calls)
{
	json_auto_t *called = json_object();

	pc_vec_each(call, &calls->list) {
		const struct pc_target *to =
			call->kind == PC_CALL_REQUEST ? &call->asked : &call->peer;

		if (to->name && !call->denied)
			json_object_set(called, to->name, json_true());
		/* Nor may it get a rule for having the address of a host that was called. */
		if (call->doubt && call->asked.name)
			json_object_set(called, pc_calls_origin(calls, call->asked.name),
					json_true());
	}
	pc_vec_each(call, &calls->list)
		need_call(needs, calls, call, called);
}

static bool is_ordinary(const json_t *item)
{
	return item && !pc_json_has(item, "not_web") && !pc_json_has(item, "http") &&
	       !pc_json_has(item, "note");
}

/* A bare name is the two web ports in one rule, but refuses other protocols on them. */
static void join_web_ports(json_t *allow, const char *name)
{
	__free char *plain_rule = pc_format("%s:80", name),
		    *secure_rule = pc_format("%s:443", name);
	json_t *plain = json_object_get(allow, plain_rule);
	json_t *secure = json_object_get(allow, secure_rule);

	if (!is_ordinary(plain) || !is_ordinary(secure) ||
	    pc_json_has(plain, "clean") != pc_json_has(secure, "clean"))
		return;
	pc_programs_merge(json_object_get(plain, "programs"), json_object_get(secure, "programs"));
	json_object_set(allow, name, plain);
	json_object_del(allow, plain_rule);
	json_object_del(allow, secure_rule);
}

static void need_address_type(struct pc_needs *needs, const char *type)
{
	if (!json_object_get(needs->draft.parts[PC_DRAFT_TYPES], type))
		set_note(pc_needs_item(needs, PC_DRAFT_TYPES, type),
			 "resolvers ask for both A and AAAA");
}

/* One job's doubt does not take a rule away that another job needed without any. */
static void mark_allowed_anyway(struct pc_needs *needs)
{
	const char *subject;
	json_t *item;

	json_object_foreach(needs->draft.parts[PC_DRAFT_DOUBTED], subject, item)
		if (json_object_get(needs->hosts, pc_json_string(item, "host")))
			json_object_set_new(
				item, "note",
				json_sprintf("%s; but another job needed a rule for this host",
					     pc_json_string(item, "note")));
}

static void add_request_rules(struct pc_needs *needs)
{
	const char *rule;
	json_t *host;

	json_object_foreach(needs->requests, rule, host) {
		json_t *item = json_object_get(needs->draft.parts[PC_DRAFT_ALLOW], rule);

		if (!item)
			continue;
		json_object_set_new(item, "http", pc_request_needs_fold(host));
		if (json_object_get(needs->uninspected, rule))
			set_note(
				item,
				"REVIEW: it was also called uninspected, so request rules may be missing");
	}
}

int pc_needs_finish(struct pc_needs *needs)
{
	json_t **parts = needs->draft.parts, *item;
	const char *name;

	mark_allowed_anyway(needs);
	if (needs->drafts_requests)
		add_request_rules(needs);
	json_object_foreach(needs->hosts, name, item)
		join_web_ports(parts[PC_DRAFT_ALLOW], name);
	/* Any rule lets its name be looked up, and one for port 53 does nothing else. */
	json_object_foreach(needs->lookups, name, item) {
		__free char *rule = pc_host_port(name, PC_DNS_PORT);

		if (!json_object_get(needs->hosts, name))
			json_object_set(parts[PC_DRAFT_ALLOW], rule, item);
	}
	if (!needs->other_resolvers)
		json_object_clear(parts[PC_DRAFT_RESOLVERS]);
	need_address_type(needs, "A");
	need_address_type(needs, "AAAA");
	if (!needs->other_types)
		json_object_clear(parts[PC_DRAFT_TYPES]);
	return needs->full ?
		       pc_fail(E2BIG,
			       "these sessions need more than a policy can hold; choose fewer") :
		       0;
}
