// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "events/follower.h"
#include "events/render.h"
#include "events/vocabulary.h"
#include "session/host.h"
#include "store/sessions.h"

#define RETRY (50 * PC_MILLISECOND)

struct options {
	const char *session, *since, *until, *last;
	pc_strings types, verdicts;
	bool follow, json;
};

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

static int parse_limits(const struct options *options, struct pc_event_query *query)
{
	if (options->since && pc_time_parse(options->since, &query->since))
		return pc_context(-EINVAL, "--since");
	if (options->until && pc_time_parse(options->until, &query->until))
		return pc_context(-EINVAL, "--until");
	if (options->until && query->until <= 0)
		query->until = 1; /* 0 would mean no limit */
	if (options->last && !pc_text_number(options->last, INT64_MAX, &query->last))
		return pc_fail(EINVAL, "-n '%.80s' is not a number", options->last);
	return 0;
}

static int find_session(struct pc_host *host, const char *name, uint64_t *id)
{
	__session_row struct pc_session_row row = { 0 };

	PC_TRY(pc_store_find_session(host->store, name, &row));
	*id = row.id;
	return 0;
}

static int try_open(struct pc_host *host, const struct options *options, uint64_t *session)
{
	pc_host_close(host);
	PC_TRY(pc_host_open(host, false));
	return options->session ? find_session(host, options->session, session) : 0;
}

/* A follower waits for the store, and for the session, to appear. */
static int open_host(struct pc_host *host, const struct options *options, uint64_t *session)
{
	int result = try_open(host, options, session);

	if (result == -ENOENT && options->follow && options->session)
		pc_say("waiting for a session named %s", options->session);
	while (result == -ENOENT && options->follow) {
		pc_clock_sleep(RETRY);
		result = try_open(host, options, session);
	}
	if (result == -ENOENT && !host->store && options->session)
		return pc_fail(EINVAL, "%s: there is no such session; nothing has run here yet",
			       options->session);
	return result;
}

static int tail(void *parsed, char **operands)
{
	const struct options *options = parsed;
	json_auto_t *types = NULL, *verdicts = NULL;
	__host struct pc_host host = { 0 };
	__follower struct pc_follower *follower = NULL;
	struct pc_follow follow = { .visit = options->json ? pc_render_json : pc_render_text,
				    .context = stdout };
	struct pc_event_query *query = &follow.query;
	int result;

	PC_TRY(parse_words(&options->types, pc_event_types, "type", &types));
	PC_TRY(parse_words(&options->verdicts, pc_verdicts, "verdict", &verdicts));
	PC_TRY(parse_limits(options, query));
	query->types = types;
	query->verdicts = verdicts;
	result = open_host(&host, options, &query->session);
	if (result)
		return result == -ENOENT && !host.store ? 0 : result;
	if (pc_collector_drain(host.collector))
		pc_say("warning: the newest events are missing: %s", pc_error_message());

	if (options->follow)
		setvbuf(stdout, NULL, _IOLBF, 0);
	if (options->last && !query->last)
		PC_TRY(pc_store_get_cursor(host.store, &query->cursor));
	PC_TRY(pc_store_query_events(host.store, query, follow.visit, stdout));
	if (!options->follow)
		return 0;
	query->last = 0;
	follow.instance = host.instance;
	follow.store = host.store;
	follow.collector = host.collector;
	PC_TRY(pc_follower_new(&follow, &follower));
	return pc_follower_run(follower);
}

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_tail = {
	.name = "tail",
	.summary = "Print stored events, oldest first",
	.details = "TIME is RFC 3339, a date, or a time ago such as 10m, 2h or 7d.\n",
	.options =
		(const struct pc_option[]){
			{ "follow", 'f', NULL, PC_OPTION_FLAG, AT(follow),
			  "go on printing new events" },
			{ "lines", 'n', "N", PC_OPTION_VALUE, AT(last),
			  "only the last N that match" },
			{ "json", 0, NULL, PC_OPTION_FLAG, AT(json), "print JSON Lines" },
			{ "session", 0, "SESSION", PC_OPTION_VALUE, AT(session),
			  "only this id, or the newest session of this name" },
			{ "type", 0, "TYPE", PC_OPTION_LIST, AT(types),
			  "only these types, such as dns,connect" },
			{ "verdict", 0, "VERDICT", PC_OPTION_LIST, AT(verdicts),
			  "only allow, deny or audit" },
			{ "since", 0, "TIME", PC_OPTION_VALUE, AT(since),
			  "only from this time on" },
			{ "until", 0, "TIME", PC_OPTION_VALUE, AT(until), "only up to this time" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = tail,
};
