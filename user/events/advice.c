// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/advice.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "events/render.h"
#include "events/request.h"
#include "events/vocabulary.h"
#include "policy/requests.h"

#define LINES_MAX 200
#define REQUEST_LINES_MAX 20
#define REMEMBERED_MAX 100000

static enum pc_reason reason_of(const json_t *fields)
{
	return pc_reason_named(pc_json_string(fields, "reason_code"));
}

/* The name that the program most likely asked for, before its resolver added a search domain. */
static char *asked_name(const json_t *fields, const pc_strings *search)
{
	char *name = pc_text_get(fields, "name");
	size_t len = strlen(name), cut = len;

	pc_vec_each(domain, search) {
		size_t at = len - strlen(*domain) - 1;

		if (at < cut && name[at] == '.' && !strcmp(name + at + 1, *domain))
			cut = at;
	}
	if (memchr(name, '.', cut))
		name[cut] = 0;
	return name;
}

/* The text came from the session, so it is offered only if it is one plain rule. */
static char *allow_option(const char *text)
{
	struct pc_policy_rule rule;
	char *option;

	if (strchr(text, '*') || pc_rule_parse(text, PC_LIST_ALLOW, &rule))
		return NULL;
	option = strchr(rule.text, '[') ? pc_format("--allow '%s'", rule.text) :
					  pc_format("--allow %s", rule.text);
	pc_rule_clear(&rule);
	return option;
}

static char *allow_connection(const json_t *fields, const char *host_key)
{
	__free char *host = pc_text_get(fields, host_key);
	long long port = json_integer_value(json_object_get(fields, "port"));
	bool udp = !strcmp(pc_json_string(fields, "proto"), "udp");
	__free char *peer = pc_host_port(host, port);
	__free char *text = pc_format("%s%s", peer, udp ? "/udp" : "");
	struct pc_addr literal;

	if (!udp && (port == 80 || port == 443) && !pc_addr_parse(host, &literal))
		return allow_option(host);
	return allow_option(text);
}

/* Other protocols pass where the rule names the port. */
static char *name_the_port(const json_t *fields)
{
	const char *rule = pc_json_string(fields, "rule");
	const char *quote = strchr(rule, '*') ? "'" : "";

	if (!*rule || strchr(rule, ':'))
		return NULL;
	return pc_format("--allow %s%.*s:%lld%s", quote, (int)strcspn(rule, "/"), rule,
			 json_integer_value(json_object_get(fields, "port")), quote);
}

/* Only for a server on loopback. Any other call after a taint may be the writer's idea. */
static char *keep_address(const json_t *fields)
{
	__free char *option = NULL;
	struct pc_addr addr;

	if (!pc_addr_parse(pc_json_string(fields, "addr"), &addr) || !pc_addr_is_loopback(&addr))
		return NULL;
	option = allow_connection(fields, "addr");
	return option ? pc_format("%s and the same rule in tainted.allow", option) : NULL;
}

static char *allow_request(const json_t *fields)
{
	__free char *path = pc_request_event_path(fields);

	return path ? pc_request_advice(pc_request_event_method(fields), path) : NULL;
}

/* @lookup is the name that a DNS event is about, or NULL. Returns NULL if nothing would help. */
static char *remedy(const json_t *fields, const char *lookup)
{
	const char *host_key = json_is_string(json_object_get(fields, "name")) ? "name" : "addr";

	switch (reason_of(fields)) {
	case PC_REASON_NO_RULE:
		return lookup ? allow_option(lookup) : allow_connection(fields, host_key);
	case PC_REASON_NOT_WEB:
		return name_the_port(fields);
	case PC_REASON_EXPIRED:
		return pc_strdup("a longer network.dns_grace");
	case PC_REASON_SPECIAL_ADDRESS:
	case PC_REASON_LOOPBACK_DENY:
	case PC_REASON_LOOPBACK_FOREIGN:
		return allow_connection(fields, "addr");
	case PC_REASON_TAINTED:
		return keep_address(fields);
	case PC_REASON_NOT_RESOLVER:
		return pc_strdup("its address in network.resolvers");
	case PC_REASON_RECORD_TYPE:
		return pc_format("%s in network.record_types", pc_json_string(fields, "qtype"));
	case PC_REASON_NO_SERVER_NAME:
	case PC_REASON_BAD_REQUEST:
	case PC_REASON_ZERO_COPY:
		return lookup || json_object_get(fields, "method") ?
			       NULL :
			       pc_strdup("'check_server_name: false' on the rule");
	case PC_REASON_NO_REQUEST_RULE:
		return allow_request(fields);
	case PC_REASON_SERVER_CERTIFICATE:
		return pc_strdup("its CA in network.upstream_ca");
	case PC_REASON_UNTRUSTED:
		return pc_strdup("the writer's group in the volume's trust");
	case PC_REASON_HELPER_SOCKET:
		return pc_strdup("its path in network.sockets");
	default:
		return NULL;
	}
}

/*
 * One lookup is several questions, so they share a subject unless the type or resolver is the
 * point.
 */
static char *subject_of(const struct pc_event_row *event, const json_t *fields, const char *lookup)
{
	enum pc_reason reason = reason_of(fields);

	if (lookup && reason != PC_REASON_RECORD_TYPE && reason != PC_REASON_NOT_RESOLVER)
		return pc_strdup(*lookup ? lookup : ".");
	if (!strcmp(event->type, "request"))
		return pc_request_event_line(fields);
	return pc_render_subject(event->type, fields);
}

/* Counts a line, and returns whether there was room for it. */
static bool take_line(size_t *count, size_t max, const char *kind)
{
	if (*count == max)
		pc_say("further %s are not shown; 'portcullis tail' has them all", kind);
	return (*count)++ < max;
}

/* Whether @key is new, and gets a line. A refused install must leave room for other alerts. */
static bool is_news(struct pc_advisor *advisor, const struct pc_event_row *event, const char *key,
		    bool denial)
{
	if (json_object_size(advisor->said) == REMEMBERED_MAX ||
	    json_object_get(advisor->said, key))
		return false;
	json_object_set_new_nocheck(advisor->said, key, json_true());
	advisor->denials += denial;
	return (strcmp(event->type, "request") != 0 ||
		take_line(&advisor->request_lines, REQUEST_LINES_MAX, "alerts about requests")) &&
	       take_line(&advisor->lines, LINES_MAX, "alerts");
}

static void tell_of_denial(struct pc_advisor *advisor, const struct pc_event_row *event,
			   const json_t *fields, const char *subject, const char *lookup)
{
	const struct pc_event_type_info *type = pc_event_type_named(event->type);
	const json_t *before = json_object_get(fields, "after_foreign");
	__free char *reason = pc_text_get(fields, "reason"), *process = pc_render_process(fields);
	__free char *fix = remedy(fields, lookup), *read = pc_render_subject("foreign", before);
	__free char *what = NULL;
	bool kills = !strcmp(pc_json_string(fields, "action"), "kill");
	bool audit = !strcmp(event->verdict, pc_verdicts[PC_VERDICT_AUDIT]);

	/* A call that follows a foreign read may be the writer's idea, so no rule is offered. */
	if (fix && pc_json_has(fields, "no_rule_because")) {
		free(fix);
		fix = pc_format("; no rule is offered, as %s",
				pc_json_string(fields, "no_rule_because"));
	} else if (before && reason_of(fields) != PC_REASON_TAINTED) {
		free(fix);
		fix = pc_format("; this came soon after: %s", read);
	} else if (fix) {
		what = fix;
		fix = pc_format("; permit it with %s", what);
	}
	pc_say("%s %s%s by %s: %s%s%s",
	       kills ? (audit ? "would kill for" : "killed for") :
		       (audit ? "would deny" : "denied"),
	       type && type->noun ? type->noun : "", subject, process,
	       reason_of(fields) == PC_REASON_RULE || reason_of(fields) == PC_REASON_REQUEST_RULE ?
		       "deny rule " :
		       "",
	       reason, fix ?: "");
	if (what && advisor->live_session && pc_text_starts_with(what, "--allow") &&
	    reason_of(fields) != PC_REASON_TAINTED) {
		pc_say("to do that while it runs: portcullis reload %016" PRIx64 " --add %s",
		       advisor->live_session, what);
		advisor->live_session = 0;
	}
}

/* A search domain takes a name out of its deny rule's reach, but that rule is still the cause. */
static void blame_deny_rule(const struct pc_advisor *advisor, json_t *fields, const char *lookup)
{
	const struct pc_policy_rule *rule = pc_policy_explain_lookup(advisor->policy, lookup).rule;

	if (rule && rule->list == PC_LIST_DENY)
		json_object_update_new(fields, json_pack("{s:s,s:s}", "reason", rule->text,
							 "reason_code", "rule"));
}

/* A taint is told once, by its own event, however much else has been said. */
static void tell_of_taint(struct pc_advisor *advisor, const struct pc_event_row *event,
			  json_t *fields)
{
	bool audit = pc_json_has(fields, "audit");
	__free char *cause = NULL;
	bool asks = false;

	if (advisor->told_taint[audit])
		return;
	pc_vec_each(rule, &advisor->policy->rules)
		asks |= rule->asks;
	advisor->told_taint[audit] = true;
	advisor->look_up(event, fields, advisor->context);
	cause = pc_render_subject(event->type, fields);
	pc_say("%s: %s; from here on %s only tainted.allow%s",
	       audit ? "would be tainted" : "tainted", cause, audit ? "it would keep" : "it keeps",
	       asks ? " and tainted.ask" : "");
}

int pc_advise(const struct pc_event_row *event, void *context)
{
	struct pc_advisor *advisor = context;
	json_auto_t *fields = pc_render_fields(event);
	__free char *lookup =
		strcmp(event->type, "dns") ? NULL : asked_name(fields, advisor->search);
	__free char *subject = subject_of(event, fields, lookup), *reason = NULL, *key = NULL;
	bool denial = strcmp(event->verdict, pc_verdicts[PC_VERDICT_ALLOW]) != 0;

	if (lookup && reason_of(fields) == PC_REASON_NO_RULE && !pc_json_is(fields, "name", lookup))
		blame_deny_rule(advisor, fields, lookup);
	reason = pc_text_get(fields, "reason");
	key = pc_format("%s %s %s", event->type, subject, reason);
	if (!strcmp(event->type, "control")) {
		pc_say("%s: %s%s", subject, reason,
		       strcmp(subject, "freeze") ? "" : "; 'portcullis thaw' lets it go on");
		return 0;
	}
	if (!strcmp(event->type, "taint"))
		tell_of_taint(advisor, event, fields);
	if (!strcmp(pc_json_string(fields, "action"), "taint") ? !pc_json_has(fields, "finding") :
								 !strcmp(event->type, "taint"))
		return 0;
	/* The volume's own event has told of such a request. */
	if (reason_of(fields) == PC_REASON_VOLUME || !is_news(advisor, event, key, denial))
		return 0;
	advisor->look_up(event, fields, advisor->context);
	if (denial)
		tell_of_denial(advisor, event, fields, subject, lookup);
	else
		pc_say("%s: %s%s%s", event->type, subject, *reason ? ": " : "", reason);
	return 0;
}
