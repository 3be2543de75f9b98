// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <string.h>

#include "base/clock.h"
#include "cli/filter.h"
#include "collector/follower.h"
#include "events/render.h"
#include "fleet/record.h"
#include "store/sessions.h"

#define RETRY (50 * PC_MILLISECOND)
#define FLEET_RETRY (500 * PC_MILLISECOND)

struct options {
	struct pc_filter_options filter;
	const char *color;
	bool follow, json;
};

static int try_open(struct pc_host *host, const struct options *options, struct pc_filter *filter)
{
	pc_host_close(host);
	PC_TRY(pc_source_open(host, &options->filter.source, false));
	return pc_filter_resolve(filter, &options->filter, host->store);
}

/* A follower waits for the store, and for the session, to appear. */
static int open_host(struct pc_host *host, const struct options *options, struct pc_filter *filter)
{
	const char *session = options->filter.session;
	int result = try_open(host, options, filter);

	if (result == -ENOENT && options->follow && session)
		pc_say("waiting for a session named %s", session);
	while (result == -ENOENT && options->follow) {
		pc_clock_sleep(options->filter.source.fleet ? FLEET_RETRY : RETRY);
		result = try_open(host, options, filter);
	}
	if (result == -ENOENT && !host->store && session)
		return pc_fail(EINVAL, "%s: there is no such session; nothing has run here yet",
			       session);
	return result;
}

static int choose_color(const char *when, bool *color)
{
	const char *refusal = getenv("NO_COLOR") ?: "", *terminal = getenv("TERM") ?: "";

	if (strcmp(when, "auto") != 0 && strcmp(when, "always") != 0 && strcmp(when, "never") != 0)
		return pc_fail(EINVAL, "--color '%.80s' is not known; use auto, always or never",
			       when);
	*color = !strcmp(when, "always") || (!strcmp(when, "auto") && isatty(STDOUT_FILENO) &&
					     !*refusal && strcmp(terminal, "dumb") != 0);
	return 0;
}

static int tail(void *parsed, char **operands)
{
	static char buffer[1 << 16];
	const struct options *options = parsed;
	struct pc_table table = { stdout };
	__filter struct pc_filter filter = { 0 };
	__host struct pc_host host = { 0 };
	__follower struct pc_follower *follower = NULL;
	struct pc_follow follow = { .visit = options->json ? pc_render_json : pc_render_text,
				    .context = options->json ? (void *)stdout : &table };
	int result;

	if (options->follow && options->filter.source.from.len)
		return pc_fail(EINVAL, "--follow is for the store, not for --from");
	PC_TRY(choose_color(options->color ?: "auto", &table.color));
	PC_TRY(pc_filter_parse(&filter, &options->filter));
	result = open_host(&host, options, &filter);
	if (result)
		return result == -ENOENT && !host.store ? 0 : result;
	PC_TRY(pc_store_name_width(host.store, filter.query.session, &table.name_width));

	follow.query = filter.query;
	setvbuf(stdout, buffer, options->follow ? _IOLBF : _IOFBF, sizeof(buffer));
	if (options->filter.last && !follow.query.last)
		PC_TRY(pc_store_get_cursor(host.store, &follow.query.cursor));
	PC_TRY(pc_store_query_events(host.store, &follow.query, follow.visit, follow.context));
	if (!options->follow)
		return 0;
	follow.query.last = 0;
	if (options->filter.source.fleet)
		return pc_fleet_record_follow(host.store, &follow.query, follow.visit,
					      follow.context);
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
			{ "json", 0, NULL, PC_OPTION_FLAG, AT(json), "print JSON Lines" },
			{ "color", 0, "WHEN", PC_OPTION_VALUE, AT(color),
			  "always, never, or auto: on a terminal, unless NO_COLOR is set" },
			PC_FILTER_OPTIONS,
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = tail,
};
