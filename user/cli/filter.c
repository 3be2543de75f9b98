// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/filter.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/vocabulary.h"
#include "forensics/path_query.h"
#include "policy/url.h"
#include "store/sessions.h"

static int check_word(const char *word, const char *const *known, const char *option)
{
	char choices[256] = "";

	for (; *known; known++) {
		size_t len = strlen(choices);

		if (!strcmp(word, *known))
			return 0;
		snprintf(choices + len, sizeof(choices) - len, "%s%s", len ? ", " : "", *known);
	}
	return pc_fail(EINVAL, "--%s '%.80s' is not known; use one of %s", option, word, choices);
}

/* Each value may be a list with commas. Leaves @list NULL if there are none. */
static int parse_words(const pc_strings *values, const char *const *known, const char *option,
		       json_t **list)
{
	pc_vec_each(value, values) {
		char *rest = *value, *word;

		while ((word = strsep(&rest, ","))) {
			PC_TRY(check_word(word, known, option));
			*list = *list ?: json_array();
			json_array_append_new(*list, json_string(word));
		}
	}
	return 0;
}

int pc_filter_parse_span(const char *since, const char *until, int64_t *start, int64_t *end)
{
	if (since && pc_time_parse(since, start))
		return pc_context(-EINVAL, "--since");
	if (until && pc_time_parse(until, end))
		return pc_context(-EINVAL, "--until");
	if (*start < 0)
		*start = 0;
	if (until && *end <= 0)
		*end = 1; /* 0 would mean no limit */
	return 0;
}

static int parse_limits(const struct pc_filter_options *options, struct pc_event_query *query)
{
	PC_TRY(pc_filter_parse_span(options->since, options->until, &query->since, &query->until));
	if (options->last && !pc_text_number(options->last, INT64_MAX, &query->last))
		return pc_fail(EINVAL, "-n '%.80s' is not a number", options->last);
	return 0;
}

/* Events can have names that no rule could, so one that is no rule is looked for as it is. */
static void parse_host(struct pc_filter *filter, const char *text)
{
	__cleanup(pc_rule_clear) struct pc_policy_rule rule = { 0 };
	__url struct pc_url url = { 0 };

	if (pc_rule_parse(pc_url_parse(text, &url) ? text : url.origin, PC_LIST_DENY, &rule))
		filter->host = pc_strdup(text);
	else if (!rule.name)
		filter->host = pc_strdup(pc_addr_format(&rule.addr).text);
	else
		filter->host = pc_format("%s%s", rule.wildcard ? "*." : "", rule.name);
	filter->query.host = filter->host;
	filter->query.host_is_exact_name = !rule.text || (rule.name && !rule.wildcard);
}

int pc_filter_parse(struct pc_filter *filter, const struct pc_filter_options *options)
{
	const char *types[PC_EVENT_TYPES + 1] = { 0 };

	for (int type = 0; type < PC_EVENT_TYPES; type++)
		types[type] = pc_event_types[type].name;
	PC_TRY(parse_words(&options->types, types, "type", &filter->types));
	PC_TRY(parse_words(&options->verdicts, pc_verdicts, "verdict", &filter->verdicts));
	PC_TRY(parse_limits(options, &filter->query));
	PC_TRY(pc_cli_parse_sessions(&options->sessions, &filter->sessions));
	if (options->host && options->path)
		return pc_fail(EINVAL, "no event has both a host and a path; give one of the two");
	if (options->host && strchr(options->host, '/') && !strstr(options->host, "://"))
		return pc_fail(
			EINVAL,
			"--host '%.80s' is not one host; give a name, *.DOMAIN or an address",
			options->host);
	if (options->host)
		parse_host(filter, options->host);
	filter->query.sessions = &filter->sessions;
	filter->query.types = filter->types;
	filter->query.verdicts = filter->verdicts;
	filter->query.alerts_only = options->alerts;
	return 0;
}

/*
 * Of nested volumes, the inner has the events. What is in none may be a secret, or a path in any.
 */
static int resolve_path(struct pc_filter *filter, const char *argument, struct pc_store *store)
{
	json_auto_t *places = json_array(), *literal = pc_json_text(argument);
	const char *path = NULL;
	json_t *place;
	size_t i;

	PC_TRY(pc_path_query_resolve(store, argument, places));
	json_array_foreach(places, i, place)
		if (!path || strlen(pc_json_string(place, "path")) < strlen(path))
			path = pc_json_string(place, "path");
	filter->volumes = path ? json_array() : NULL;
	json_array_foreach(places, i, place)
		if (path && !strcmp(pc_json_string(place, "path"), path))
			json_array_append(filter->volumes, json_object_get(place, "volume"));
	filter->path = pc_path_tidy(path ?: json_string_value(literal));
	if (!path && *argument == '/') {
		__free char *relative = filter->path;

		filter->path = pc_format("/%s", relative);
	}
	filter->query.path = filter->path;
	filter->query.volumes = filter->volumes;
	return 0;
}

int pc_filter_resolve(struct pc_filter *filter, const struct pc_filter_options *options,
		      struct pc_store *store)
{
	__session_row struct pc_session_row row = { 0 };

	if (options->session)
		PC_TRY(pc_store_find_session(store, options->session, &row));
	filter->query.session = row.id;
	return options->path ? resolve_path(filter, options->path, store) : 0;
}

void pc_filter_clear(struct pc_filter *filter)
{
	pc_session_filter_clear(&filter->sessions);
	json_decref(filter->types);
	json_decref(filter->verdicts);
	json_decref(filter->volumes);
	free(filter->path);
	free(filter->host);
}
