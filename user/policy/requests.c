// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/requests.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "policy/url.h"

#define RULE_MAX 2048
#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })

const char *const pc_http_preset_names[] = { "read-only",   "git-fetch", "npm-install",
					     "pip-install", "oci-pull",	 NULL };

/* A registry can lie below any path, so these go by how a path ends. */
const char *const *const pc_http_preset_rules[] = {
	LIST("GET,HEAD,OPTIONS,PROPFIND /**"),
	LIST("GET,HEAD /**/info/refs", "POST /**/git-upload-pack", "GET,HEAD /**/HEAD",
	     "GET,HEAD /**/objects/**"),
	LIST("GET,HEAD /**", "POST /**/-/npm/v1/security/advisories/bulk",
	     "POST /**/-/npm/v1/security/audits/quick"),
	LIST("GET,HEAD /**"),
	LIST("GET,HEAD /**/v2", "GET,HEAD /**/v2/**/manifests/*", "GET,HEAD /**/v2/**/blobs/*:*",
	     "GET,HEAD /**/v2/**/referrers/*", "GET,HEAD /**/v2/**/tags/list", "GET /**/token",
	     "GET /**/auth"),
	NULL,
};

/* Those that the gateway's parser for HTTP/1 knows. */
static const char *const methods[] = {
	"ACL",	  "BIND",      "CHECKOUT",    "COPY",
	"DELETE", "GET",       "HEAD",	      "LINK",
	"LOCK",	  "MERGE",     "MKACTIVITY",  "MKCALENDAR",
	"MKCOL",  "MOVE",      "NOTIFY",      "OPTIONS",
	"PATCH",  "POST",      "PROPFIND",    "PROPPATCH",
	"PURGE",  "PUT",       "REBIND",      "REPORT",
	"SEARCH", "SUBSCRIBE", "TRACE",	      "UNBIND",
	"UNLINK", "UNLOCK",    "UNSUBSCRIBE", PC_METHOD_WEBSOCKET,
	NULL,
};

int pc_request_method_parse(char *method)
{
	for (char *c = method; *c; c++)
		*c = (char)toupper((uint8_t)*c);
	return pc_text_choice(method, methods) < 0 ?
		       pc_fail(EINVAL, "'%.40s' is not a method; write one like GET or PUT",
			       method) :
		       0;
}

static int parse_methods(char *list, FILE *out)
{
	const char *joint = "";

	for (char *method; (method = strsep(&list, ",")); joint = ",") {
		method = pc_text_trim(method);
		if (pc_request_method_parse(method) && (strcmp(method, "*") != 0 || list || *joint))
			return pc_fail(
				EINVAL,
				"'%.40s' is not a method; write some like GET,HEAD or PUT, or * alone for all",
				method);
		fprintf(out, "%s%s", joint, method);
	}
	return 0;
}

static int check_pattern(const char *pattern)
{
	__request_path struct pc_request_path path = { 0 };
	__free char *sample = pc_format("%s%s", *pattern == '/' ? "" : "/", pattern);
	const char *problem, *mark = strchr(pattern, '?');

	if (mark && strchr(mark, '='))
		return pc_fail(EINVAL, "the query takes no part in a rule; leave it out");
	for (char *c = sample; *c; c++) {
		if (*c == '%' && isxdigit((uint8_t)c[1]) && isxdigit((uint8_t)c[2]))
			return pc_fail(
				EINVAL,
				"paths are matched after decoding; write the character itself, or [%%] for a %%");
		if (strchr("\\%;#?", *c))
			*c = '_';
	}
	problem = pc_request_path_parse(sample, &path);
	return problem ? pc_fail(EINVAL, "this can match no request: %s", problem) : 0;
}

static int parse_rule(char *text, FILE *out)
{
	char *pattern = strchr(text, '/');
	__free char *list = NULL;

	if (strlen(text) > RULE_MAX)
		return pc_fail(EINVAL, "it is too long to be a rule");
	if (strstr(text, "://"))
		return pc_fail(EINVAL, "write the path alone, as in \"GET /npm/**\"");
	if (strstr(text, " **") && (!pattern || strstr(text, " **") < pattern))
		pattern = strstr(text, " **") + 1;
	if (!pattern || pattern == text || !isblank((uint8_t)pattern[-1]))
		return pc_fail(
			EINVAL,
			"write methods, a space and a path that begins with a slash, as in \"GET,HEAD /npm/**\", with its quotes");
	list = pc_must(strndup(text, pattern - text));
	PC_TRY(parse_methods(list, out));
	fprintf(out, " %s%s", *pattern == '/' ? "" : "/", pattern);
	return check_pattern(pattern);
}

int pc_request_rule_parse(const char *text, char **rule)
{
	__free char *copy = pc_strdup(text), *normal = NULL;
	size_t len;
	FILE *out = pc_must(open_memstream(&normal, &len));
	int result = parse_rule(pc_text_trim(copy), out);

	fclose(out);
	if (result)
		return pc_context(result, "bad request rule '%.300s'", text);
	*rule = pc_take(normal);
	return 0;
}

static bool has_method(const char *rule, const char *method, size_t len)
{
	for (const char *at = rule, *end = pc_request_rule_pattern(rule); at < end;
	     at += strcspn(at, ", ") + 1)
		if (*at == '*' || (strcspn(at, ", ") == len && !memcmp(at, method, len)))
			return true;
	return false;
}

/* A WebSocket carries anything both ways, so a rule for reading much does not allow one. */
static bool rule_matches(const char *rule, const char *method, const char *path, bool denies)
{
	const char *pattern = pc_request_rule_pattern(rule);
	bool get_counts = !strcmp(method, PC_METHOD_WEBSOCKET) && (denies || !strchr(pattern, '*'));

	return (has_method(rule, method, strlen(method)) ||
		(get_counts && has_method(rule, "GET", strlen("GET")))) &&
	       pc_request_path_matches(pattern, path);
}

bool pc_request_rule_covers(const char *rule, const char *method, const char *target)
{
	__request_path struct pc_request_path path = { 0 };

	return !pc_request_path_parse_for(method, target, &path) &&
	       (rule_matches(rule, method, path.text, true) ||
		(path.unsplit && rule_matches(rule, method, path.unsplit, true)) ||
		(path.scoped && rule_matches(rule, method, path.scoped, true)));
}

static bool is_denied_wholly(const struct pc_http_rules *http, const char *allow)
{
	for (const char *at = allow; at < pc_request_rule_pattern(allow);
	     at += strcspn(at, ", ") + 1) {
		bool is_denied = false;

		pc_vec_each(deny, &http->deny)
			is_denied |= has_method(*deny, at, strcspn(at, ", ")) &&
				     (!strcmp(pc_request_rule_pattern(*deny), "/**") ||
				      !strcmp(pc_request_rule_pattern(*deny),
					      pc_request_rule_pattern(allow)));
		if (!is_denied)
			return false;
	}
	return true;
}

static const char *const *preset_rules(const struct pc_http_rules *http)
{
	static const char *const none[] = { NULL };

	return http->preset ?
		       pc_http_preset_rules[pc_text_choice(http->preset, pc_http_preset_names)] :
		       none;
}

int pc_http_check(const struct pc_http_rules *http)
{
	pc_vec_each(rule, &http->allow)
		if (!is_denied_wholly(http, *rule))
			return 0;
	pc_vec_each(rule, &http->ask)
		if (!is_denied_wholly(http, *rule))
			return 0;
	for (const char *const *rule = preset_rules(http); *rule; rule++)
		if (!is_denied_wholly(http, *rule))
			return 0;
	return pc_fail(
		EINVAL,
		"this can allow no request, since what no rule matches is denied; add a preset, or 'allow: [\"* /**\"]' for all but what is denied");
}

bool pc_credential_is_for(const struct pc_policy_credential *credential,
			  const struct pc_request_host *host)
{
	pc_vec_each(rule, &credential->hosts)
		if (pc_rule_matches_host(rule, host))
			return true;
	return false;
}

void pc_host_rules_find(const struct pc_policy *policy, const struct pc_request_host *host,
			struct pc_host_rules *found)
{
	*found = (struct pc_host_rules){ 0 };
	pc_vec_each(rule, &policy->rules) {
		if (rule->http && pc_rule_matches_host(rule, host))
			pc_vec_push(&found->rules, rule);
		found->asks_when_tainted |= rule->asks && pc_rule_matches_host(rule, host);
	}
	pc_vec_each(credential, &policy->credentials)
		found->has_credentials |= pc_credential_is_for(credential, host);
	if (found->rules.len)
		qsort(found->rules.items, found->rules.len, sizeof(void *), pc_rules_compare);
	pc_vec_each(volume, &policy->volumes) {
		__url struct pc_url url = { 0 };

		found->has_volumes |= pc_volume_is_url(volume) &&
				      !pc_url_parse(volume->path, &url) &&
				      pc_rule_matches_host(&url.host, host);
	}
}

bool pc_host_is_selective(const struct pc_host_rules *found)
{
	pc_vec_each(rule, &found->rules)
		if (!(*rule)->http->logs)
			return true;
	return found->has_volumes;
}

static const char *find_asking(const struct pc_http_rules *http, const char *method,
			       const char *path)
{
	pc_vec_each(rule, &http->ask)
		if (rule_matches(*rule, method, path, true))
			return *rule;
	return NULL;
}

static const char *find_allowing(const struct pc_http_rules *http, const char *method,
				 const char *path)
{
	pc_vec_each(rule, &http->allow)
		if (rule_matches(*rule, method, path, false))
			return *rule;
	for (const char *const *rule = preset_rules(http); *rule; rule++)
		if (rule_matches(*rule, method, path, false))
			return *rule;
	return find_asking(http, method, path);
}

/*
 * Every rule for the host can deny. The most specific allow, and `log` only if all of them have it.
 */
static struct pc_request_verdict judge_path(const struct pc_host_rules *found, const char *method,
					    const char *path)
{
	const struct pc_policy_rule *first = found->rules.items[0];
	bool all_log = true;
	const char *text;

	pc_vec_each(host, &found->rules)
		pc_vec_each(rule, &(*host)->http->deny)
			if (rule_matches(*rule, method, path, true))
				return (struct pc_request_verdict){ PC_REASON_REQUEST_RULE, false,
								    *host, *rule };
	pc_vec_each(host, &found->rules) {
		if (pc_rule_specificity(*host) != pc_rule_specificity(first))
			continue;
		text = find_allowing((*host)->http, method, path);
		if (text)
			return (struct pc_request_verdict){ PC_REASON_REQUEST_RULE, true, *host,
							    text };
		all_log &= (*host)->http->logs;
	}
	if (all_log)
		return (struct pc_request_verdict){ PC_REASON_REQUEST_RULE, true, first,
						    PC_HTTP_LOG };
	return (struct pc_request_verdict){ PC_REASON_NO_REQUEST_RULE, false, first };
}

/* Every rule for the host can have it held, by any reading of its path. */
static void look_for_asking(const struct pc_host_rules *found, const char *method, const char *path,
			    struct pc_request_verdict *verdict)
{
	pc_vec_each(host, &found->rules) {
		const char *text = path && verdict->allowed && !verdict->asks ?
					   find_asking((*host)->http, method, path) :
					   NULL;

		if (text)
			*verdict = (struct pc_request_verdict){ PC_REASON_REQUEST_RULE, true, *host,
								text, .asks = true };
	}
}

struct pc_request_verdict pc_request_judge(const struct pc_host_rules *found, const char *method,
					   const char *target)
{
	const struct pc_policy_rule *first = found->rules.len ? found->rules.items[0] : NULL;
	struct pc_request_verdict verdict = { PC_REASON_REQUEST_RULE, true, first, PC_HTTP_LOG };
	__request_path struct pc_request_path path = { 0 };
	const char *problem;

	if (!pc_host_is_selective(found))
		return verdict;
	problem = pc_request_path_parse_for(method, target, &path);
	if (method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")])
		problem = "its method is not in upper case";
	if (problem)
		return (struct pc_request_verdict){ PC_REASON_AMBIGUOUS_REQUEST, false, first,
						    problem };
	if (!first)
		return verdict;
	/* A scope's slash need not be allowed in both readings, but a rule for either denies it. */
	if (path.scoped && !(verdict = judge_path(found, method, path.scoped)).allowed &&
	    verdict.reason == PC_REASON_REQUEST_RULE)
		return verdict;
	verdict = judge_path(found, method, path.text);
	if (verdict.allowed && path.unsplit)
		verdict = judge_path(found, method, path.unsplit);
	look_for_asking(found, method, path.text, &verdict);
	look_for_asking(found, method, path.unsplit, &verdict);
	look_for_asking(found, method, path.scoped, &verdict);
	return verdict;
}

/* The text came from a session, so it is offered only if it is one plain rule. */
char *pc_request_rule_for(const char *method, const char *target)
{
	__request_path struct pc_request_path path = { 0 };
	__free char *pattern = NULL, *text = NULL, *rule = NULL;
	char *slash;

	if (pc_request_path_parse_for(method, target, &path) || strchr(method, '*'))
		return NULL;
	pattern = pc_request_path_quote(path.unsplit ?: path.text);
	slash = strchr(pattern, PC_ENCODED_SLASH);
	if (slash) /* a rule has to match both readings */
		*(char *)memrchr(pattern, '/', slash - pattern) = 0;
	text = pc_format("%s %s%s", method, pattern, slash ? "/**" : "");
	if (strchr(method, ',') || pc_request_rule_parse(text, &rule))
		return NULL;
	return rule_matches(rule, method, path.text, false) ? pc_take(rule) : NULL;
}

char *pc_request_advice(const char *method, const char *target)
{
	__free char *rule = pc_request_rule_for(method, target), *quoted = NULL;
	json_auto_t *string = rule ? json_string(rule) : NULL;

	quoted = string ? json_dumps(string, JSON_ENCODE_ANY | JSON_ENSURE_ASCII) : NULL;
	return quoted ? pc_format("%s in the host's http.allow", quoted) : NULL;
}

bool pc_policy_asks(const struct pc_policy *policy)
{
	pc_vec_each(rule, &policy->rules)
		if (rule->asks || (rule->http && rule->http->ask.len))
			return true;
	return false;
}

bool pc_policy_inspects_any(const struct pc_policy *policy)
{
	pc_vec_each(volume, &policy->volumes)
		if (pc_volume_is_url(volume))
			return true;
	pc_vec_each(rule, &policy->rules)
		if (rule->http || rule->asks)
			return true;
	return policy->credentials.len;
}

/* UDP is covered too, so that QUIC does not lead around the gateway. */
static void add_inspected(pc_policy_rules *hosts, struct pc_policy_rule rule)
{
	rule.text = pc_strdup(rule.text);
	rule.name = rule.name ? pc_strdup(rule.name) : NULL;
	rule.list = PC_LIST_INSPECTED;
	rule.protos = PC_TCP | PC_UDP;
	rule.metered = false;
	rule.http = NULL;
	pc_vec_push(hosts, rule);
}

void pc_policy_inspected_hosts(const struct pc_policy *policy, pc_policy_rules *hosts)
{
	pc_vec_each(rule, &policy->rules)
		if (rule->http || rule->asks)
			add_inspected(hosts, *rule);
	pc_vec_each(credential, &policy->credentials)
		pc_vec_each(host, &credential->hosts)
			add_inspected(hosts, *host);
	pc_vec_each(volume, &policy->volumes) {
		__url struct pc_url url = { 0 };

		if (pc_volume_is_url(volume) && !pc_url_parse(volume->path, &url))
			add_inspected(hosts, url.host);
	}
}
