// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * `connect`, `server_name` and `flow` events. They bear no connection's id, so they meet by peer.
 */
#include "replay/reading.h"

struct reader {
	struct pc_calls *calls;
	const json_t *fields;
	struct pc_call *call;
	json_t *peer, *address; /* what is known of them */
};

static bool has_reason(const struct reader *r, const char *code)
{
	return pc_json_is(r->fields, "reason_code", code);
}

static bool read_port(const json_t *fields, const char *key, struct pc_target *target)
{
	int64_t port = pc_json_number(fields, key);

	target->port = port;
	target->proto = pc_json_is(fields, "proto", "udp") ? PC_UDP : PC_TCP;
	return port > 0 && port <= UINT16_MAX &&
	       (target->proto == PC_UDP || pc_json_is(fields, "proto", "tcp") ||
		json_object_get(fields, "method"));
}

static bool read_address(const json_t *fields, const char *addr_key, const char *port_key,
			 struct pc_target *target)
{
	if (!pc_addr_parse(pc_json_string(fields, addr_key), &target->addr))
		return false;
	pc_addr_resolve_unspecified(&target->addr);
	return read_port(fields, port_key, target);
}

static bool read_proxy(const json_t *fields, struct pc_target *target)
{
	__cleanup(pc_rule_clear) struct pc_policy_rule rule = { 0 };

	if (pc_rule_parse(pc_json_string(fields, "proxy"), PC_LIST_PROXIES, &rule) ||
	    rule.bits != 128)
		return false;
	*target = (struct pc_target){ NULL, rule.addr, PC_TCP, rule.low };
	return true;
}

/* What a client asks for may be an address. */
static bool read_asked(const json_t *fields, struct pc_target *target)
{
	const char *text = pc_json_string(fields, "name");
	size_t len = strlen(text);
	bool bracketed = len > 2 && text[0] == '[' && text[len - 1] == ']';
	__free char *bare = pc_must(strndup(text + bracketed, len - (bracketed ? 2 : 0)));

	target->name = pc_calls_usable_name(fields);
	if (!target->name && !pc_addr_parse(bare, &target->addr))
		return false;
	if (!target->name)
		pc_addr_resolve_unspecified(&target->addr);
	return read_port(fields, "port", target);
}

static json_t *peer_entry(struct pc_calls *calls, const struct pc_target *peer)
{
	__free char *key = pc_target_format(peer);

	return pc_calls_entry(calls, calls->peers, key);
}

/* Whether the rule that let the connection through had the kernel read it. */
static bool was_read(const struct reader *r)
{
	const json_t *allow = pc_job_setting(r->calls->job, "allow");
	const char *text = pc_json_string(r->fields, "rule");
	__cleanup(pc_rule_clear) struct pc_policy_rule rule = { 0 };

	if (r->call->forbidden || pc_rule_parse(text, PC_LIST_ALLOW, &rule) || !rule.name ||
	    pc_addr_is_localhost(&r->call->peer.addr))
		return false;
	for (size_t i = 0; i < json_array_size(allow); i++) {
		const json_t *entry = json_array_get(allow, i);

		if (pc_json_is(entry, "host", text) && pc_json_has(entry, "check_server_name"))
			return false;
	}
	return true;
}

/* With no rule to prefer, the kernel reports the newest name, or the one that it is an alias of. */
static void infer_alias(const struct reader *r, const char *newest, const char *reported)
{
	json_t *facts = pc_calls_name(r->calls, newest);

	if (strcmp(newest, reported) != 0 && !pc_json_has(facts, "goal") &&
	    (has_reason(r, "no_rule") || pc_json_has(facts, "alias_of")))
		json_object_set_new(facts, "alias_of", json_string(reported));
}

static bool read_connect(struct reader *r, int64_t time)
{
	const char *newest = json_string_value(json_object_get(r->address, "newest"));
	const char *name = pc_calls_usable_name(r->fields);
	struct pc_call *call = r->call;

	if (!name && pc_json_has(r->fields, "name") && !pc_addr_is_localhost(&call->peer.addr))
		return pc_call_never(call, PC_UNUSABLE);
	call->kind = PC_CALL_CONNECT;
	call->peer.name = pc_addr_is_special(&call->peer.addr) ? NULL : name ?: newest;
	call->special_name = call->peer.name ? NULL : name;
	call->own = has_reason(r, "loopback_own");
	call->local = pc_text_starts_with(pc_json_string(r->fields, "reason_code"), "loopback_") ||
		      pc_addr_is_loopback(&call->peer.addr);
	if (call->denied)
		return true;
	if (newest && name && call->peer.proto == PC_TCP) /* UDP is reported later than judged */
		infer_alias(r, newest, name);
	if (newest && __builtin_sub_overflow(time, pc_json_number(r->address, "time"), &call->age))
		call->age = 0;
	call->expired = has_reason(r, "expired");
	call->unread = call->peer.proto == PC_TCP && !was_read(r);
	json_object_set(r->peer, "read", json_boolean(call->peer.proto == PC_TCP && !call->unread));
	json_object_set_new(r->peer, "name",
			    call->peer.name ? json_string(call->peer.name) : json_null());
	if (call->peer.proto == PC_TCP && pc_json_lists(pc_job_setting(r->calls->job, "proxies"),
							pc_json_string(r->fields, "rule")))
		json_object_set(r->peer, "proxy", json_true());
	return true;
}

static bool read_fault(struct reader *r)
{
	struct pc_call *call = r->call;

	call->kind = has_reason(r, "not_web") ? PC_CALL_NOT_WEB : PC_CALL_UNREADABLE;
	if (!call->proxied)
		return true;
	/* A tunnel's fault has no name before its first hello, so it goes to the last target. */
	return read_asked(json_object_get(r->peer, "target"), &call->asked) ||
	       pc_call_never(call, call->why);
}

static bool read_request(struct reader *r, bool is_target)
{
	struct pc_call *call = r->call;
	const char *name = pc_json_string(r->fields, "name");
	json_t *target;

	if (!read_asked(r->fields, &call->asked))
		return pc_call_never(call, PC_UNUSABLE);
	if (call->asked.port == PC_DNS_PORT)
		return pc_call_never(call, "port 53 reaches only the resolvers");
	call->kind = PC_CALL_REQUEST;
	if (call->denied)
		return true;
	if (!call->proxied && json_object_get(json_object_get(r->address, "names"), name))
		json_object_set(r->peer, "own_name", json_true());
	if (!is_target)
		return true;
	target = pc_calls_entry(r->calls, pc_calls_entry(r->calls, r->peer, "targets"), name);
	json_object_update_new(target, json_pack("{s:s,s:s,s:i}", "name", name, "proto", "tcp",
						 "port", (int)call->asked.port));
	json_object_set(r->peer, "target", target);
	json_object_set(r->peer, "proxy", json_true());
	return true;
}

/* A flow bears the last name that was asked for on it, or else the one that led there. */
static bool read_flow(struct reader *r)
{
	struct pc_call *call = r->call;
	const json_t *target = json_object_get(json_object_get(r->peer, "targets"),
					       pc_json_string(r->fields, "name"));

	if (pc_json_number(r->fields, "sent") <= 0)
		return false;
	call->kind = PC_CALL_UPLOAD;
	call->sent = pc_json_number(r->fields, "sent");
	call->proxied = target && read_asked(target, &call->asked);
	if (!target)
		call->peer.name = pc_calls_usable_name(r->fields) ?: call->peer.name;
	return true;
}

static bool read_peer(const json_t *fields, struct pc_call *call)
{
	call->proxied = pc_json_has(fields, "proxy");
	return call->proxied ? read_proxy(fields, &call->peer) :
			       read_address(fields, "addr", "port", &call->peer);
}

json_t *pc_read_ends(struct pc_calls *calls, const json_t *fields, struct pc_call *call)
{
	if (!read_peer(fields, call))
		return NULL;
	call->asked = call->peer;
	if ((call->proxied || pc_json_has(fields, "name")) && !read_asked(fields, &call->asked))
		return NULL;
	return peer_entry(calls, &call->peer);
}

bool pc_read_connection(struct pc_calls *calls, const struct pc_event_row *event,
			const json_t *fields, struct pc_call *call)
{
	struct reader r = { calls, fields, call };
	bool flow = !strcmp(event->type, "flow"), connect = !strcmp(event->type, "connect");

	if (pc_json_is(fields, "proto", "unix")) {
		call->kind = PC_CALL_SOCKET;
		call->path = pc_json_string(fields, "path");
		return *call->path == '/' || pc_call_never(call, PC_UNUSABLE);
	}
	if (pc_json_flag(fields, "inbound")) {
		if (read_address(fields, "local_addr", "local_port", &call->peer))
			json_object_set(peer_entry(calls, &call->peer), "listens", json_true());
		return false;
	}
	if (!read_peer(fields, call))
		return !flow && pc_call_never(call, PC_UNUSABLE);
	r.peer = peer_entry(calls, &call->peer);
	r.address = json_object_get(calls->addresses, pc_addr_format(&call->peer.addr).text);
	call->known = json_object_size(json_object_get(r.address, "names"));
	call->peer.name = json_string_value(json_object_get(r.peer, "name"));
	if (flow)
		return read_flow(&r);
	if (connect && !call->proxied && !has_reason(&r, "bad_request"))
		return read_connect(&r, event->time);
	json_object_set(r.peer, "asked", json_true());
	if (has_reason(&r, "not_web") || has_reason(&r, "no_server_name") ||
	    has_reason(&r, "bad_request") || has_reason(&r, "zero_copy"))
		return read_fault(&r);
	return read_request(&r, connect);
}

/* Where a rule names the port, another protocol passes with no event of its own. */
bool pc_calls_is_not_web(const struct pc_calls *calls, const struct pc_call *call)
{
	const json_t *peer = pc_calls_peer(calls, call);

	return call->kind == PC_CALL_NOT_WEB ||
	       (call->kind == PC_CALL_UPLOAD && pc_json_flag(peer, "read") &&
		!pc_json_flag(peer, "asked"));
}

bool pc_calls_is_own(const struct pc_calls *calls, const struct pc_call *call)
{
	return call->own || pc_json_flag(pc_calls_peer(calls, call), "listens");
}
