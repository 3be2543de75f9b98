// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A host is {needed, excluded}, which both go by method and then by the path as it was sent. An
 * item of the first has the `pattern` that it is to be folded by. One of the second is the rule
 * that denied it, or null.
 */
#include "replay/request_needs.h"

#include "replay/draft.h"
#include "replay/fold_paths.h"

#define ID_DIGITS 16  /* a name with so many hex digits in a row differs from run to run */
#define KEY_LENGTH 30 /* and so does one of so many letters and digits, as in base 32 */
#define PLAIN_NAME_MAX 128
#define DENIALS_MAX 1000

static json_t *object_at(json_t *map, const char *key)
{
	if (!json_object_get(map, key))
		json_object_set_new_nocheck(map, key, json_object());
	return json_object_get(map, key);
}

static bool is_changing(const char *name)
{
	size_t digits = 0;

	if (strlen(name) >= KEY_LENGTH && strpbrk(name, "0123456789") &&
	    strspn(name, "0123456789abcdefghijklmnopqrstuvwxyz") >= KEY_LENGTH)
		return true;
	for (; *name && digits < ID_DIGITS; name++)
		digits = strchr("0123456789abcdefABCDEF", *name) ? digits + 1 :
			 *name == '-'				 ? digits :
								   0;
	return digits == ID_DIGITS;
}

/* NULL if no rule can allow the request. */
static char *pattern_for(const struct pc_call *call)
{
	__free char *rule = call->path ? pc_request_rule_for(call->method, call->path) : NULL;
	char *rest = rule ? strchr(rule, '/') + 1 : NULL, *pattern;
	size_t len;
	FILE *out;

	if (!rule)
		return NULL;
	out = pc_must(open_memstream(&pattern, &len));
	for (char *name; (name = strsep(&rest, "/")) && *name;) {
		bool is_plain = strlen(name) <= PLAIN_NAME_MAX && pc_draft_can_hold(name);

		if (pc_call_has_destination(call) && (!rest || !strcmp(rest, "**")))
			break;
		fprintf(out, "/%s", is_plain && !is_changing(name) ? name : "*");
	}
	fputs(pc_call_has_destination(call) ? "/**" : "", out);
	if (fclose(out))
		pc_must(NULL);
	return pattern;
}

json_t *pc_request_needs_allow(json_t *host, const struct pc_call *call)
{
	__free char *pattern = call->ambiguous || call->misled ? NULL : pattern_for(call);
	json_t *paths;

	if (!pattern)
		return NULL;
	paths = object_at(object_at(host, "needed"), call->method);
	if (!json_object_get(paths, call->path))
		json_object_set_new_nocheck(
			paths, call->path,
			json_pack(
				"{s:{},s:s,s:s*}", "programs", "pattern", pattern, "note",
				pc_call_has_destination(call) ?
					"REVIEW: it has to cover the Destination too, which is not recorded" :
					NULL));
	return json_object_get(paths, call->path);
}

void pc_request_needs_exclude(json_t *host, const struct pc_call *call)
{
	if (call->path)
		json_object_set_new_nocheck(
			object_at(object_at(host, "excluded"), call->method), call->path,
			call->forbidden && call->rule ? json_string(call->rule) : json_null());
}

/* A rule that stands for a request which needs review needs it too. */
static void merge_item(json_t *rule, json_t *item)
{
	pc_programs_merge(object_at(rule, "programs"), json_object_get(item, "programs"));
	if (pc_json_has(item, "note"))
		json_object_set(rule, "note", json_object_get(item, "note"));
	if (!pc_json_has(item, "clean") && !pc_json_has(rule, "after"))
		json_object_set(rule, "after", json_object_get(item, "after"));
	json_object_set_new(rule, "requests",
			    json_integer(pc_json_number(rule, "requests") +
					 (pc_json_number(item, "requests") ?: 1)));
}

struct folding {
	json_t *patterns; /* items with their `methods`, by pattern */
	const char *method;
};

static void add_pattern(const char *pattern, json_t *const *items, size_t count, void *context)
{
	const struct folding *f = context;
	json_t *rule = object_at(f->patterns, *pattern ? pattern : "/");
	const char *before = pc_json_string(rule, "methods");

	json_object_set_new(rule, "methods",
			    json_sprintf("%s%s%s", before, *before ? "," : "", f->method));
	for (size_t i = 0; i < count; i++)
		merge_item(rule, items[i]);
}

static json_t *fold_allowed(json_t *needed)
{
	json_auto_t *patterns = json_object();
	__strings pc_strings methods = { 0 };
	json_t *rules = json_object(), *item;
	const char *key;

	pc_draft_sorted_keys(needed, &methods);
	pc_vec_each(method, &methods) {
		json_auto_t *paths = json_object();

		json_object_foreach(json_object_get(needed, *method), key, item)
			merge_item(object_at(paths, pc_json_string(item, "pattern")), item);
		pc_fold_paths(paths, add_pattern, &(struct folding){ patterns, *method });
	}
	json_object_foreach(patterns, key, item) {
		__free char *rule = pc_format("%s %s", pc_json_string(item, "methods"), key);

		json_object_set(rules, rule, item);
	}
	return rules;
}

static bool has_rule_from_the_top(json_t *rules)
{
	const char *rule;
	json_t *item;

	json_object_foreach(rules, rule, item)
		if (pc_text_starts_with(pc_request_rule_pattern(rule), "/*"))
			return true;
	return false;
}

/* The same as the gateway would ask of `http: {preset: NAME}`. */
static bool preset_allows_all(json_t *needed, const char *name)
{
	struct pc_http_rules http = { .preset = name };
	const struct pc_policy_rule rule = { .name = "", .http = &http }, *list[] = { &rule };
	struct pc_host_rules found = { { list, 1 } };
	const char *method, *path;
	json_t *paths, *item;

	json_object_foreach(needed, method, paths)
		json_object_foreach(paths, path, item)
			if (!pc_request_judge(&found, method, path).allowed)
				return false;
	return true;
}

/*
 * A preset holds for a whole host, so it fits only where the rules would too. Without its audit, an
 * install by npm cannot be told from any other reading.
 */
static const char *find_preset(json_t *needed, json_t *rules)
{
	static const char *const names[] = { "git-fetch", "oci-pull", "npm-install" };
	bool has_audit = json_object_get(needed, "POST");

	for (size_t i = 0; i < PC_COUNT(names) && has_rule_from_the_top(rules); i++)
		if ((has_audit || strcmp(names[i], "npm-install") != 0) &&
		    preset_allows_all(needed, names[i]))
			return names[i];
	return NULL;
}

static bool any_covers(const pc_strings *rules, const char *method, const char *path)
{
	pc_vec_each(rule, rules)
		if (pc_request_rule_covers(*rule, method, path))
			return true;
	return false;
}

/* The normal form of @text, if as a deny rule it stops this request and none that is needed. */
static char *try_denial(json_t *needed, const char *text, const char *method, const char *path)
{
	__free char *rule = NULL;
	const char *other_method, *other;
	json_t *paths, *item;

	if (!text || !pc_draft_can_hold(text) || pc_request_rule_parse(text, &rule) ||
	    !pc_request_rule_covers(rule, method, path))
		return NULL;
	json_object_foreach(needed, other_method, paths)
		json_object_foreach(paths, other, item)
			if (pc_request_rule_covers(rule, other_method, other))
				return NULL;
	return pc_take(rule);
}

/* Whether the request is stopped now, or was needed after all. */
static bool exclude(json_t *needed, pc_strings *denied, const char *method, const char *path,
		    const char *recorded)
{
	__free char *exact = pc_request_rule_for(method, path);
	char *rule;

	if (json_object_get(json_object_get(needed, method), path) ||
	    any_covers(denied, method, path))
		return true;
	if (denied->len == DENIALS_MAX)
		return false;
	rule = try_denial(needed, recorded, method, path) ?:
							    try_denial(needed, exact, method, path);
	if (rule)
		pc_vec_push(denied, rule);
	return rule;
}

/* Returns whether the rules now allow nothing that was excluded. */
static bool fold_denied(json_t *host, const pc_strings *allowed, json_t *rules)
{
	__strings pc_strings denied = { 0 };
	const char *method, *path;
	json_t *paths, *recorded;
	bool is_whole = true;

	json_object_foreach(json_object_get(host, "excluded"), method, paths)
		json_object_foreach(paths, path, recorded)
			if (any_covers(allowed, method, path))
				is_whole &= exclude(json_object_get(host, "needed"), &denied,
						    method, path, json_string_value(recorded));
	pc_vec_each(rule, &denied)
		json_object_set_new(
			rules, *rule,
			json_pack("{s:s}", "note", "left out, but a pattern above covers it"));
	return is_whole;
}

/* Each request gets a rule of its own, as the patterns cover too much that was left out. */
static json_t *list_exactly(json_t *needed)
{
	json_t *rules = json_object(), *paths, *item;
	const char *method, *path;

	json_object_foreach(needed, method, paths) {
		json_object_foreach(paths, path, item) {
			__free char *exact = pc_request_rule_for(method, path);
			__free char *wider =
				pc_format("%s %s", method, pc_json_string(item, "pattern"));
			bool is_exact = pc_draft_can_hold(exact) && !pc_json_has(item, "note");

			merge_item(object_at(rules, is_exact ? exact : wider), item);
		}
	}
	return rules;
}

json_t *pc_request_needs_fold(json_t *host)
{
	json_t *needed = json_object_get(host, "needed"), *item;
	json_auto_t *allow = fold_allowed(needed), *deny = json_object(), *preset = json_object();
	const char *name = find_preset(needed, allow), *key;
	__strings pc_strings allowed = { 0 };

	if (name) {
		json_object_foreach(allow, key, item)
			merge_item(object_at(preset, name), item);
		json_object_clear(allow);
		for (const char *const *rule =
			     pc_http_preset_rules[pc_text_choice(name, pc_http_preset_names)];
		     *rule; rule++)
			pc_vec_push(&allowed, pc_strdup(*rule));
	}
	pc_draft_sorted_keys(allow, &allowed);
	if (!needed)
		json_object_set_new(allow, "OPTIONS /",
				    json_pack("{s:s}", "note",
					      "no request was needed, but there has to be a rule"));
	if (needed && !fold_denied(host, &allowed, deny))
		return json_pack("{s:o}", "allow", list_exactly(needed));
	return json_pack("{s:O,s:O,s:O}", "preset", preset, "allow", allow, "deny", deny);
}
