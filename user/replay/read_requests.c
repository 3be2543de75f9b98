// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* `request` events. The connections that carried them have events of their own. */
#include "events/request.h"
#include "policy/url.h"
#include "replay/reading.h"

bool pc_read_http_request(struct pc_calls *calls, const json_t *fields, struct pc_call *call)
{
	const char *code = pc_json_string(fields, "reason_code");
	__free char *path = pc_request_event_path(fields), *host = NULL;
	bool has_request = pc_json_has(fields, "method");
	json_t *peer;

	if (!has_request && (call->denied || !strcmp(code, "no_answer")))
		return call->denied && pc_call_never(call, call->why);
	peer = pc_read_ends(calls, fields, call);
	if (!peer)
		return pc_call_never(call, PC_UNUSABLE);
	/* A server that no name has led to is judged by its address, whatever it is called. */
	if (!call->proxied && json_is_null(json_object_get(peer, "name")))
		call->asked = call->peer;
	call->kind = PC_CALL_HTTP;
	call->method = pc_request_event_method(fields);
	call->path = pc_calls_keep(calls, path);
	call->rule = json_string_value(json_object_get(fields, "request_rule"));
	call->unruled = call->forbidden || !strcmp(code, "no_request_rule");
	call->ambiguous = !strcmp(code, "ambiguous_request");
	call->misled = !has_request || !strcmp(code, "wrong_host") || !strcmp(code, "tunnel");
	host = pc_target_format(&call->asked);
	pc_calls_entry(calls, calls->inspected, host);
	return true;
}

static void add_inspected(struct pc_calls *calls, const json_t *hosts)
{
	struct pc_policy_rule rule;

	for (size_t i = 0; i < json_array_size(hosts); i++)
		if (!pc_rule_parse(json_string_value(json_array_get(hosts, i)) ?: "", PC_LIST_ALLOW,
				   &rule))
			pc_vec_push(&calls->inspecting, rule);
}

void pc_read_inspected_hosts(struct pc_calls *calls)
{
	struct pc_policy_rule rule;
	json_t *entry;
	size_t i;

	add_inspected(calls,
		      json_object_get(json_object_get(calls->job->policy, "tainted"), "ask"));
	json_array_foreach(json_object_get(calls->job->policy, "credentials"), i, entry)
		add_inspected(calls, json_object_get(entry, "hosts"));
	json_array_foreach(pc_job_setting(calls->job, "allow"), i, entry)
		if (pc_json_has(entry, "http") &&
		    !pc_rule_parse(pc_json_string(entry, "host"), PC_LIST_ALLOW, &rule))
			pc_vec_push(&calls->inspecting, rule);
	json_array_foreach(json_object_get(calls->job->policy, "volumes"), i, entry) {
		__url struct pc_url url = { 0 };

		if (pc_json_has(entry, "url") &&
		    !pc_url_parse(pc_json_string(entry, "url"), &url) &&
		    !pc_rule_parse(url.host.text, PC_LIST_ALLOW, &rule))
			pc_vec_push(&calls->inspecting, rule);
	}
}

static const struct pc_target *host_of(const struct pc_call *call)
{
	return call->kind == PC_CALL_CONNECT ? &call->peer : &call->asked;
}

struct pc_request_host pc_call_request_host(const struct pc_call *call)
{
	const struct pc_target *host = host_of(call);
	const struct pc_addr *behind_proxy = host->name ? NULL : &host->addr;

	return (struct pc_request_host){ host->name,
					 call->proxied ? behind_proxy : &call->peer.addr,
					 host->port };
}

const struct pc_target *pc_calls_uninspected(const struct pc_calls *calls,
					     const struct pc_call *call)
{
	const struct pc_target *target = host_of(call);
	struct pc_request_host host = pc_call_request_host(call);
	const json_t *peer;
	__free char *key = NULL;

	if ((call->kind != PC_CALL_CONNECT && call->kind != PC_CALL_REQUEST) || call->denied ||
	    target->proto != PC_TCP || target->port == PC_DNS_PORT)
		return NULL;
	/* The names that were asked for on a connection say better whom it was for. */
	peer = pc_calls_peer(calls, call);
	if (call->kind == PC_CALL_CONNECT && !call->unread && target->name &&
	    pc_json_has(peer, "asked"))
		return NULL;
	pc_vec_each(rule, &calls->inspecting)
		if (pc_rule_matches_host(rule, &host))
			return NULL;
	key = pc_target_format(target);
	return !calls->job->policy && json_object_get(calls->inspected, key) ? NULL : target;
}
