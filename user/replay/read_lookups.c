// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* `dns` events. They hold no CNAME records and no search list, so both are inferred. */
#include <arpa/nameser.h>
#include <inttypes.h>

#include "base/dns_types.h"
#include "replay/reading.h"

#define TYPE_SVCB 64
#define TYPE_HTTPS 65
#define SERVICE_PART_MAX 16

const char *pc_lookup_stem(const char *name, uint16_t qtype)
{
	if (qtype != ns_t_srv && qtype != TYPE_SVCB && qtype != TYPE_HTTPS)
		return name;
	for (int i = 0; i < 2 && *name == '_'; i++) {
		size_t len = strcspn(name, ".");

		if (name[len] && len <= SERVICE_PART_MAX)
			name += len + 1;
	}
	return name;
}

/* A name that a rule let through without matching it is an alias, or a search's step. */
static void read_rule(struct pc_calls *calls, const json_t *fields, const struct pc_call *call,
		      json_t *facts)
{
	const char *stem = pc_lookup_stem(call->asked.name, call->qtype);
	__cleanup(pc_rule_clear) struct pc_policy_rule rule = { 0 };
	json_t *last;

	if (call->forbidden ||
	    pc_rule_parse(pc_json_string(fields, "rule"), PC_LIST_ALLOW, &rule) || !rule.name)
		return;
	last = pc_calls_entry(calls, calls->by_rule, rule.text);
	if (pc_json_is(fields, "reason_code", "search"))
		json_object_set_new(facts, "goal",
				    json_sprintf("%s%s", rule.wildcard ? "*." : "", rule.name));
	else if (pc_rule_matches_name(&rule, stem) || pc_rule_matches_name(&rule, call->asked.name))
		json_object_set_new(last, "name", json_string(stem));
	else
		json_object_set(facts, "alias_of", json_object_get(last, "name"));
}

/*
 * A search asks for names with one first part until one exists. The kernel lets the steps toward
 * an allowed name pass, so a step that it did not is from a search list that it does not know.
 */
static void follow_search(struct pc_calls *calls, const json_t *fields, const struct pc_call *call)
{
	const char *name = call->asked.name, *step;
	__free char *key = pc_format("%" PRId64 " %.*s", pc_json_number(fields, "pid"),
				     (int)strcspn(name, "."), name);
	json_t *value;

	if (call->missing) {
		value = pc_calls_entry(calls, pc_calls_entry(calls, calls->searches, key), name);
		json_object_set(value, "refused", json_boolean(!pc_json_has(fields, "rule")));
		return;
	}
	json_object_foreach(json_object_get(calls->searches, key), step, value) {
		json_t *facts = pc_calls_name(calls, step);

		json_object_set(facts, "step", json_true());
		if (pc_json_flag(value, "refused") && !call->forbidden &&
		    pc_json_has(fields, "rule"))
			json_object_set(facts, "needed", json_true());
	}
	json_object_del(calls->searches, key);
}

static void read_answers(struct pc_calls *calls, const json_t *answers, const char *name,
			 int64_t time)
{
	for (size_t i = 0; i < json_array_size(answers); i++) {
		json_t *address, *names;
		struct pc_addr addr;

		if (!pc_addr_parse(json_string_value(json_array_get(answers, i)) ?: "", &addr))
			continue;
		address = pc_calls_entry(calls, calls->addresses, pc_addr_format(&addr).text);
		names = pc_calls_entry(calls, address, "names");
		if (json_object_size(names) < PC_GRANT_SLOTS)
			pc_calls_entry(calls, names, name);
		json_object_set_new(address, "newest", json_string(name));
		json_object_set_new(address, "time", json_integer(time));
	}
}

/* One that the kernel has accepted, and that the session did not begin with, is a container's. */
static void note_resolver(struct pc_calls *calls, const json_t *fields)
{
	json_t *known = json_object_get(calls->job->start, "resolvers"),
	       *resolver = json_object_get(fields, "resolver");

	if (calls->has_containers && !pc_json_is(fields, "reason_code", "not_resolver") &&
	    !pc_json_contains(known, resolver))
		json_array_append(known, resolver);
}

bool pc_read_lookup(struct pc_calls *calls, const struct pc_event_row *event, const json_t *fields,
		    struct pc_call *call)
{
	const json_t *answers = json_object_get(fields, "answers");
	const char *name = pc_calls_usable_name(fields);

	if (pc_json_is(fields, "reason_code", "zero_copy"))
		return pc_call_never(call, call->why);
	if (!name || !pc_dns_type_parse(pc_json_string(fields, "qtype"), &call->qtype) ||
	    !pc_addr_parse(pc_json_string(fields, "resolver"), &call->peer.addr))
		return pc_json_number(fields, "rcode") != ns_r_nxdomain &&
		       pc_call_never(call, PC_UNUSABLE);
	call->kind = PC_CALL_LOOKUP;
	note_resolver(calls, fields);
	call->peer.port = PC_DNS_PORT;
	call->asked.name = name;
	if (call->denied)
		return true;
	call->missing = pc_json_number(fields, "rcode") == ns_r_nxdomain;
	if (pc_json_is(fields, "reason_code", "search") && !json_array_size(answers))
		return false;
	read_rule(calls, fields, call, pc_calls_entry(calls, calls->names, name));
	follow_search(calls, fields, call);
	read_answers(calls, answers, pc_lookup_stem(name, call->qtype), event->time);
	return true;
}
