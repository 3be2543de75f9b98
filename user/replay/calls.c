// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/calls.h"

#include "events/render.h"
#include "events/request.h"
#include "events/vocabulary.h"
#include "replay/reading.h"

#define DOCKER_SOCKET "/run/docker.sock"
#define ENTRIES_MAX 400000
#define TEXT_MAX 512

void pc_calls_init(struct pc_calls *calls, const struct pc_job *job)
{
	*calls = (struct pc_calls){
		job,
		.places = json_object(),
		.texts = json_object(),
		.names = json_object(),
		.addresses = json_object(),
		.peers = json_object(),
		.searches = json_object(),
		.inspected = json_object(),
		.by_rule = json_object(),
		.room = ENTRIES_MAX,
	};
	pc_read_inspected_hosts(calls);
}

void pc_calls_clear(struct pc_calls *calls)
{
	json_t *maps[] = { calls->places, calls->texts,	   calls->names,   calls->addresses,
			   calls->peers,  calls->searches, calls->by_rule, calls->inspected };

	pc_vec_each(call, &calls->list)
		json_decref(call->programs);
	free(calls->list.items);
	pc_policy_rules_clear(&calls->inspecting);
	for (size_t i = 0; i < PC_COUNT(maps); i++)
		json_decref(maps[i]);
}

static bool take_room(struct pc_calls *calls)
{
	if (!calls->room)
		return false;
	if (!--calls->room)
		json_array_append_new(
			calls->job->gaps,
			json_string(
				"it made too many different calls; the later ones are left out"));
	return true;
}

json_t *pc_calls_entry(struct pc_calls *calls, json_t *map, const char *key)
{
	if (map && !json_object_get(map, key) && take_room(calls))
		json_object_set_new_nocheck(map, key, json_object());
	return json_object_get(map, key);
}

const char *pc_calls_keep(struct pc_calls *calls, const char *text)
{
	if (!text)
		return NULL;
	if (!json_object_get(calls->texts, text))
		json_object_set_nocheck(calls->texts, text, json_true());
	return json_object_iter_key(json_object_iter_at(calls->texts, text));
}

const char *pc_calls_usable_name(const json_t *fields)
{
	const char *name = pc_json_string(fields, "name");
	__free char *normal = pc_strdup(name);

	if (pc_host_name_normalize(normal) || strcmp(normal, name) != 0 ||
	    strlen(name) != json_string_length(json_object_get(fields, "name")))
		return NULL;
	return name;
}

char *pc_target_format(const struct pc_target *target)
{
	__free char *peer =
		pc_host_port(target->name ?: pc_addr_format(&target->addr).text, target->port);

	return pc_format("%s%s", peer, target->proto == PC_UDP ? "/udp" : "");
}

static char *describe(const struct pc_call *call, const char *type, const json_t *fields)
{
	__free char *peer = pc_target_format(&call->peer), *asked = pc_target_format(&call->asked);
	__free char *recorded = NULL;

	switch (call->kind) {
	case PC_CALL_LOOKUP:
		return pc_format("lookup of %s", call->asked.name);
	case PC_CALL_CONNECT:
		return pc_format("connect to %s", peer);
	case PC_CALL_REQUEST:
		return pc_format("request to %s%s", asked, call->proxied ? " through a proxy" : "");
	case PC_CALL_NOT_WEB:
	case PC_CALL_UNREADABLE:
		return pc_format("request to %s", call->proxied ? asked : peer);
	case PC_CALL_UPLOAD:
		return pc_format("upload to %s", call->proxied ? asked : peer);
	default:
		recorded = strcmp(type, "request") ? pc_render_subject(type, fields) :
						     pc_request_event_line(fields);
		return pc_format("%s %.*s", type, TEXT_MAX, recorded);
	}
}

static char *key_of(const struct pc_call *call, const char *subject)
{
	__free char *peer = pc_target_format(&call->peer);

	return pc_format("%d %d%d%d%d%d%d%d%d%d%d%d%d %u %s %s %s\n%s", call->kind, call->denied,
			 call->unruled, call->ambiguous, call->misled, call->forbidden,
			 call->missing, call->proxied, call->unread, call->expired, call->own,
			 !call->after, !call->doubt, call->qtype,
			 pc_addr_format(&call->peer.addr).text, peer, subject, call->path ?: "");
}

static struct pc_call *find_or_add(struct pc_calls *calls, struct pc_call *call,
				   const char *subject)
{
	__free char *key = key_of(call, subject);
	const json_t *place = json_object_get(calls->places, key);
	const char **texts[] = { &call->peer.name,    &call->asked.name, &call->path,
				 &call->why,	      &call->after,	 &call->subject,
				 &call->special_name, &call->doubt,	 &call->method,
				 &call->rule };

	if (place)
		return &calls->list.items[json_integer_value(place)];
	for (size_t at = 0; at < strlen(key); at += TEXT_MAX) /* a request's path can be long */
		if (!take_room(calls))
			return NULL;
	call->subject = subject;
	for (size_t i = 0; i < PC_COUNT(texts); i++)
		*texts[i] = pc_calls_keep(calls, *texts[i]);
	json_object_set_new_nocheck(calls->places, key, json_integer((json_int_t)calls->list.len));
	pc_vec_push(&calls->list, *call);
	call = &calls->list.items[calls->list.len - 1];
	call->programs = json_object();
	call->sent = 0;
	return call;
}

static bool read_call(struct pc_calls *calls, const struct pc_event_row *event,
		      const json_t *fields, struct pc_call *call)
{
	static const char *const hopeless[] = { "protocol", "ip_options", "forged_source",
						"bad_question" };
	bool lookup = !strcmp(event->type, "dns");

	calls->has_containers |= !strcmp(event->type, "container");
	/* Audit mode does not see the call to the engine's socket, but this is its outcome. */
	if (!strcmp(event->type, "container") && pc_json_has(fields, "container_name")) {
		call->kind = PC_CALL_SOCKET;
		call->path = DOCKER_SOCKET;
		return true;
	}
	if (pc_json_is(fields, "reason_code", "own_container"))
		return false;
	if (!strcmp(event->type, "request"))
		return pc_read_http_request(calls, fields, call);
	if (!pc_event_type_has(event->type, PC_HAS_HOST))
		return false;
	/* Programs get over these, whatever the policy. */
	if (pc_reason_is_harmless(pc_reason_named(pc_json_string(fields, "reason_code"))))
		return false;
	for (size_t i = 0; i < PC_COUNT(hopeless); i++)
		if (pc_json_is(fields, "reason_code", hopeless[i]))
			return strcmp(event->type, "flow") != 0 && pc_call_never(call, call->why);
	return (lookup ? pc_read_lookup : pc_read_connection)(calls, event, fields, call);
}

void pc_calls_add(struct pc_calls *calls, const struct pc_event_row *event, const json_t *fields,
		  const char *after, const char *doubt)
{
	__free char *reason = pc_text_get(fields, "reason"), *subject = NULL, *why = NULL;
	bool audited = !strcmp(event->verdict, "audit");
	struct pc_call call = { .after = after, .doubt = doubt }, *kept;

	call.denied = !audited && strcmp(event->verdict, "allow") != 0;
	call.forbidden =
		(audited || call.denied) && (pc_json_is(fields, "reason_code", "rule") ||
					     pc_json_is(fields, "reason_code", "request_rule"));
	call.why = why = pc_format("%s%.*s", call.forbidden ? "deny rule " : "", TEXT_MAX, reason);
	if (!calls->room || !read_call(calls, event, fields, &call))
		return;
	subject = describe(&call, event->type, fields);
	kept = find_or_add(calls, &call, subject);
	if (!kept)
		return;
	pc_programs_add(kept->programs, fields);
	if (__builtin_add_overflow(kept->sent, call.sent, &kept->sent))
		kept->sent = UINT64_MAX;
	if (call.age > kept->age)
		kept->age = call.age;
}

json_t *pc_calls_name(const struct pc_calls *calls, const char *name)
{
	return json_object_get(calls->names, name);
}

json_t *pc_calls_peer(const struct pc_calls *calls, const struct pc_call *call)
{
	__free char *key = pc_target_format(
		&(struct pc_target){ NULL, call->peer.addr, call->peer.proto, call->peer.port });

	return json_object_get(calls->peers, key);
}

const char *pc_calls_origin(const struct pc_calls *calls, const char *name)
{
	return json_string_value(json_object_get(pc_calls_name(calls, name), "alias_of")) ?: name;
}

size_t pc_calls_leads(const struct pc_calls *calls, const struct pc_call *call,
		      const char *names[PC_GRANT_SLOTS + 1])
{
	json_t *address = json_object_get(calls->addresses, pc_addr_format(&call->peer.addr).text);
	size_t count = 0, seen = 0;
	const char *name;
	json_t *value;

	if (call->peer.name || call->special_name)
		names[count++] = call->peer.name ?: call->special_name;
	json_object_foreach(json_object_get(address, "names"), name, value)
		if (seen++ < call->known && count <= PC_GRANT_SLOTS)
			names[count++] = name;
	return count;
}

bool pc_calls_is_idle(const struct pc_calls *calls, const struct pc_call *call)
{
	return call->missing && !pc_json_has(pc_calls_name(calls, call->asked.name), "needed");
}

bool pc_calls_is_default_resolver(const struct pc_calls *calls, const struct pc_call *call,
				  bool unknown)
{
	const json_t *resolvers = json_object_get(calls->job->start, "resolvers");

	if (!resolvers || json_array_size(pc_job_setting(calls->job, "resolvers")))
		return unknown;
	return pc_json_lists(resolvers, pc_addr_format(&call->peer.addr).text);
}
