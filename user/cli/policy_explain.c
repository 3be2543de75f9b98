// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Each judgement is an object with a `verdict` and a `reason`, which the text is made from too. */
#include <stddef.h>
#include <string.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/policy_file.h"
#include "events/vocabulary.h"
#include "net/hosts.h"
#include "policy/url.h"
#include "replay/url_writes.h"
#include "sys/netns.h"

struct options {
	bool json, tainted, proxied;
};

static const char *verdict_of(bool allowed, bool audit)
{
	return allowed ? "allow" : audit ? "audit" : "deny";
}

static json_t *shown(const char *text)
{
	__free char *escaped = pc_text_escape(text, strlen(text));

	return json_string(escaped);
}

static json_t *place_of(const struct pc_origin *origin)
{
	__free char *place = pc_format("%s:%u:%u", origin->file, origin->line, origin->column);

	return shown(place);
}

static json_t *cite(const struct pc_policy_rule *rule)
{
	return json_pack("{s:s?,s:s?,s:o?}", "rule", rule ? rule->text : NULL, "list",
			 rule ? pc_list_names[rule->list] : NULL, "place",
			 rule ? place_of(&rule->origin) : NULL);
}

/* As a session that began here and now would find it. */
static int explain_here(const struct pc_policy *policy, const struct pc_target *target,
			struct pc_explanation *explanation)
{
	__cleanup(pc_network_clear) struct pc_network network = { 0 };
	__vec pc_addrs own = { 0 };

	PC_TRY(pc_network_read(&network, &(struct pc_mount_view){ 0 }));
	PC_TRY(pc_netns_addresses(0, &own));
	*explanation = pc_hosts_explain(&network, &own, policy, target);
	return 0;
}

static bool asks_when_tainted(const struct pc_policy *policy, const struct pc_policy_rule *host)
{
	struct pc_request_host key = { host->name, host->name ? NULL : &host->addr, host->low };
	__host_rules struct pc_host_rules rules = { 0 };

	pc_host_rules_find(policy, &key, &rules);
	return rules.asks_when_tainted;
}

static int judge_host(const struct options *options, const struct pc_policy *policy,
		      const char *text, json_t **judged)
{
	__cleanup(pc_rule_clear) struct pc_policy_rule asked = { 0 };
	struct pc_explanation e;
	struct pc_target target;

	PC_TRY(pc_rule_parse(text, PC_LIST_ALLOW, &asked));
	if (asked.wildcard || asked.partial || (!asked.name && asked.bits != 128) ||
	    asked.low != asked.high)
		return pc_fail(EINVAL,
			       "'%s' is not one host and one port; ask like example.com:443",
			       asked.text);
	if (options->proxied && asked.protos != PC_TCP)
		return pc_fail(EINVAL, "a proxy carries only TCP; leave out /udp or --proxied");
	target = (struct pc_target){ asked.name, asked.addr, asked.protos, asked.low,
				     options->tainted };
	if (options->proxied)
		e = pc_policy_explain_request(policy, &target);
	else
		PC_TRY(explain_here(policy, &target, &e));
	*judged = json_pack("{s:s,s:s,s:s}", "target", asked.text, "verdict",
			    verdict_of(e.allowed, policy->audit), "reason",
			    e.rule ? e.rule->text : e.why);
	json_object_update_new(*judged, cite(e.rule));
	if (e.allowed && options->tainted && asks_when_tainted(policy, &asked))
		json_object_set_new(*judged, "asks", json_true());
	return 0;
}

static char *tell_host(const json_t *host)
{
	if (!pc_json_has(host, "rule"))
		return pc_strdup(pc_json_string(host, "reason"));
	return pc_format("rule %s in network.%s, at %s", pc_json_string(host, "rule"),
			 pc_json_string(host, "list"), pc_json_string(host, "place"));
}

static void print_host(const char *indent, const json_t *host)
{
	__free char *why = tell_host(host);

	printf("%s%s %s: %s%s\n", indent, pc_json_string(host, "verdict"),
	       pc_json_string(host, "target"), why,
	       pc_json_has(host, "asks") ? "; by tainted.ask, each request waits for an approval" :
					   "");
}

static char *tell_rule(const struct pc_request_verdict *v)
{
	const struct pc_http_rules *http = v->host_rule ? v->host_rule->http : NULL;

	if (!http)
		return pc_strdup("the host is inspected, and has no request rules");
	if (!strcmp(v->text, PC_HTTP_LOG))
		return pc_strdup("http: log allows every request");
	if (v->asks)
		return pc_format("rule \"%s\" in http.ask", v->text);
	if (v->allowed && !pc_strings_contain(&http->allow, v->text))
		return pc_format("rule \"%s\" in the preset %s", v->text, http->preset);
	return pc_format("rule \"%s\" in http.%s", v->text, v->allowed ? "allow" : "deny");
}

static void apply_rules(json_t *judged, const struct pc_policy *policy,
			const struct pc_host_rules *rules, const char *method, const char *target,
			bool tainted)
{
	struct pc_request_verdict v = pc_request_judge(rules, method, target);
	bool is_rule = v.reason == PC_REASON_REQUEST_RULE;
	bool asks_for_taint = v.allowed && !v.asks && tainted && rules->asks_when_tainted;
	__free char *why =
		asks_for_taint ?
			pc_strdup("the session is tainted, and the host is in tainted.ask") :
		is_rule ? tell_rule(&v) :
			  pc_format("%s%s%s", pc_reasons[v.reason].text, v.text ? ": " : "",
				    v.text ?: "");
	__free char *permit =
		v.reason == PC_REASON_NO_REQUEST_RULE ? pc_request_rule_for(method, target) : NULL;

	json_object_update_new(judged, cite(asks_for_taint ? NULL : v.host_rule));
	json_object_update_new(judged,
			       json_pack("{s:s,s:o,s:o?,s:o?}", "verdict",
					 !v.asks && !asks_for_taint ?
						 verdict_of(v.allowed, policy->audit) :
					 policy->audit ? "audit" :
							 "ask",
					 "reason", shown(why), "request_rule",
					 is_rule && !asks_for_taint ? pc_json_text(v.text) : NULL,
					 "permit", permit ? pc_json_text(permit) : NULL));
}

/* A volume has a mode of its own, so it can deny what the rules only audit. */
static int apply_volumes(json_t *judged, const struct pc_policy *policy,
			 const struct pc_request_host *host, const char *method, const char *target)
{
	struct pc_refused_write refused;
	__free char *why = NULL;
	const char *name;
	bool audit;

	PC_TRY(pc_url_write_refused(policy, host, method, target, &refused));
	audit = refused.volume && pc_policy_audits(policy, refused.volume);
	if (!refused.volume || pc_json_is(judged, "verdict", "deny") ||
	    (audit && pc_json_is(judged, "verdict", "audit")))
		return 0;
	name = refused.volume->name ?: refused.volume->path;
	why = pc_format("write: deny in the volume %s%s", name,
			refused.if_new ? ", unless a session has pulled that name before" : "");
	json_object_update_new(judged, cite(NULL));
	json_object_update_new(
		judged, json_pack("{s:s,s:o,s:o,s:o,s:n,s:n}", "verdict", verdict_of(false, audit),
				  "reason", shown(why), "volume", pc_json_text(name), "place",
				  place_of(&refused.volume->origin), "request_rule", "permit"));
	return 0;
}

static int judge_request(const struct options *options, const struct pc_policy *policy,
			 const char *method, const struct pc_url *url, json_t *judged)
{
	const char *name = url->host.name;
	struct pc_request_host key = { name, name ? NULL : &url->host.addr, url->port };
	__free char *peer = pc_host_port(name ?: pc_addr_format(key.addr).text, url->port);
	__host_rules struct pc_host_rules rules = { 0 };
	json_auto_t *host = NULL;

	PC_TRY(judge_host(options, policy, peer, &host));
	pc_host_rules_find(policy, &key, &rules);
	json_object_update_missing(judged, host);
	json_object_update_new(judged, json_pack("{s:O,s:b,s:n,s:n,s:n}", "host", host, "inspected",
						 pc_host_is_inspected(&rules), "request_rule",
						 "permit", "volume"));
	if (pc_json_is(host, "verdict", "allow") && pc_host_is_inspected(&rules))
		apply_rules(judged, policy, &rules, method, url->target, options->tainted);
	else
		json_object_set_new(
			judged, "reason",
			json_string(
				pc_json_is(host, "verdict", "allow") ?
					"the host is not inspected, so any request passes unread" :
					"its host is not allowed"));
	return apply_volumes(judged, policy, &key, method, url->target);
}

static void print_request(const json_t *judged, const char *method, const char *target)
{
	__free char *advice =
		pc_json_has(judged, "permit") ? pc_request_advice(method, target) : NULL;

	printf("%s %s: %s", pc_json_string(judged, "verdict"), pc_json_string(judged, "target"),
	       pc_json_string(judged, "reason"));
	if (pc_json_has(judged, "place") &&
	    (pc_json_has(judged, "request_rule") || pc_json_has(judged, "volume")))
		printf(", at %s", pc_json_string(judged, "place"));
	printf("%s%s\n", advice ? "; permit it with " : "", advice ?: "");
	print_host("  its host: ", json_object_get(judged, "host"));
}

static int explain_request(const struct options *options, const struct pc_policy *policy,
			   char *method, char *address)
{
	__url struct pc_url url = { 0 };
	json_auto_t *judged = NULL;
	__free char *asked = NULL;

	PC_TRY(pc_request_method_parse(method));
	*strchrnul(address, '#') = 0; /* no client sends that part */
	PC_TRY(pc_url_parse(address, &url));
	asked = pc_format("%s %s%.*s", method, url.origin, (int)strcspn(url.target, "?"),
			  url.target);
	judged = json_pack("{s:o}", "target", shown(asked));
	PC_TRY(judge_request(options, policy, method, &url, judged));
	if (options->json)
		pc_cli_print_json(json_incref(judged));
	else
		print_request(judged, method, url.target);
	return 0;
}

static int explain(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__free char *copy = pc_strdup(operands[1]);
	char *rest = pc_text_trim(copy), *first = strsep(&rest, " \t");
	__policy struct pc_policy *policy = NULL;
	json_auto_t *host = NULL;

	if (!pc_cli_load_policy(operands[0], &policy))
		return PC_EXIT_FAILURE;
	if (rest && strchr(rest, '/') && !strpbrk(first, ".:"))
		return explain_request(options, policy, first, pc_text_trim(rest));
	if (pc_is_url(first) && strcmp(pc_target_path(first), "/") != 0)
		return pc_fail(EINVAL, "a request needs its method; write \"GET %.300s\"", first);
	PC_TRY(judge_host(options, policy, operands[1], &host));
	if (options->json)
		pc_cli_print_json(json_incref(host));
	else
		print_host("", host);
	return 0;
}

const struct pc_cli_command pc_cli_policy_explain = {
	.name = "policy explain",
	.operands = "FILE TARGET",
	.summary =
		"Give a policy's verdict on a destination or a request, and the rule that decides",
	.details =
		"TARGET is HOST:PORT[/udp], or a request as one word, like \"GET https://example.com/a\".\n"
		"HOST is a name or an address. This machine's /etc/hosts and addresses count, but no\n"
		"resolver is asked. The verdict is the first word.\n",
	.options =
		(const struct pc_option[]){
			{ "json", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, json),
			  "print a JSON object" },
			{ "tainted", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, tainted),
			  "answer for a session that is tainted" },
			{ "proxied", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, proxied),
			  "answer for a request to one of the policy's proxies" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 2,
	.run = explain,
};
