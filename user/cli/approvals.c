// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* pending, approve and refuse. */
#include <ctype.h>
#include <poll.h>
#include <pwd.h>
#include <stddef.h>
#include <string.h>
#include <termios.h>

#include "approvals/held.h"
#include "approvals/provenance.h"
#include "base/clock.h"
#include "base/text.h"
#include "cgroup/nesting.h"
#include "cli/command.h"
#include "cli/source.h"
#include "events/decode.h"
#include "events/request.h"
#include "fleet/orders.h"
#include "session/host.h"

#define LOOK_MS 200
#define PAUSE (3 * PC_SECOND)
#define A_WHILE 300 /* seconds */

struct options {
	bool json, watch, whole_host, fleet;
	const char *duration;
};

/* A request can be decided on without the store, and then shows that its record is missing. */
static int open_host(struct pc_host *host)
{
	int result;

	if (geteuid())
		return pc_fail(EPERM, "held requests are for root to see; run this with sudo");
	result = pc_host_open(host, false);
	if (result && result != -ENOENT && host->instance)
		pc_say("warning: %s", pc_error_message());
	return host->instance || result == -ENOENT ? 0 : result;
}

static int by_age(const void *one, const void *other)
{
	return strcmp(pc_json_string(*(json_t *const *)one, "since"),
		      pc_json_string(*(json_t *const *)other, "since"));
}

/* The oldest first. Sets @status if some may be missing. */
static json_t *list_held(struct pc_fleet *fleet, int *status)
{
	static bool has_failed; /* the last time, so that --watch says it once */
	json_auto_t *found = json_array();
	__vec PC_VEC(json_t *) sorted = { 0 };
	json_t *held = json_array(), *request;
	size_t i;

	if (fleet ? pc_fleet_list_held(fleet, found) :
		    pc_held_list(pc_instance_state_dir(), 0, found)) {
		if (!has_failed)
			pc_say("%s", pc_error_message());
		*status = PC_EXIT_FAILURE;
	}
	has_failed = *status;
	json_array_foreach(found, i, request)
		pc_vec_push(&sorted, request);
	if (sorted.len)
		qsort(sorted.items, sorted.len, sizeof(void *), by_age);
	pc_vec_each(each, &sorted)
		json_array_append(held, *each);
	return held;
}

/* NULL too if two have the id, as when one node copies another's. */
static json_t *find_held(struct pc_fleet *fleet, const char *id, int *status)
{
	json_auto_t *held = list_held(fleet, status);
	json_t *found = NULL;
	size_t count = 0;

	for (size_t i = 0; i < json_array_size(held); i++)
		if (pc_json_is(json_array_get(held, i), "id", id) && !count++)
			found = json_array_get(held, i);
	return count == 1 ? json_incref(found) : NULL;
}

static char *name_caller(void)
{
	json_auto_t *caller = pc_event_fields_of_caller(NULL, "");
	uid_t uid = (uid_t)pc_json_number(caller, "uid");
	const struct passwd *account = getpwuid(uid);

	if (pc_cli_ordered_by)
		return pc_format("%s, through the fleet", pc_cli_ordered_by);
	return account ? pc_strdup(account->pw_name) : pc_format("user %u", uid);
}

static int decide_in_fleet(struct pc_fleet *fleet, const json_t *request,
			   const struct pc_decision *decision)
{
	__fleet_orders pc_fleet_orders orders = { 0 };

	pc_vec_push(&orders,
		    (struct pc_fleet_order){
			    pc_json_id(request, "session_id"),
			    decision->approves ? "approve" : "refuse",
			    json_pack("{s:s,s:I,s:o*}", "request", pc_json_string(request, "id"),
				      "for", (json_int_t)decision->seconds, "whole_host",
				      decision->whole_host ? json_true() : NULL) });
	return pc_fleet_give_orders(fleet, &orders) ?: pc_fleet_order_outcome(orders.items);
}

static int decide(struct pc_fleet *fleet, const struct pc_host *host, const json_t *request,
		  struct pc_decision decision)
{
	__free char *who = name_caller(), *what = pc_request_event_line(request);
	__free char *id = pc_text_get(request, "id");
	__free char *scope = decision.seconds ?
				     pc_format(", also for %s in the next %llus",
					       decision.whole_host ? "all requests to this host" :
								     "like requests",
					       (unsigned long long)decision.seconds) :
				     pc_strdup("");
	__free char *cause = pc_format("decided by %s%s", who, scope);

	if (decision.approves && host->instance &&
	    pc_session_has_started_caller(host->instance, pc_json_id(request, "session_id")))
		return pc_fail(EPERM, "%s: a session cannot approve its own requests", id);
	decision.by = "person";
	decision.cause = cause;
	if (fleet ? decide_in_fleet(fleet, request, &decision) :
		    pc_held_decide(pc_instance_state_dir(), request, &decision))
		return pc_context(-ENOENT, "%s", id);
	printf("%s is %s%s\n", what, decision.approves ? "approved" : "refused", scope);
	return 0;
}

/*
 * Leaves @fleet NULL without --fleet. A database that is away must not pass for one with no
 * requests.
 */
static int open_fleet(const struct options *options, enum pc_fleet_use use, struct pc_fleet **fleet)
{
	return options->fleet ? pc_source_find_fleet(use, fleet) ?:
				pc_fleet_call(*fleet, NULL, "SELECT NULL FROM nodes LIMIT 0", "") :
				0;
}

static int decide_on(const struct options *options, const char *id, struct pc_decision decision)
{
	__fleet struct pc_fleet *fleet = NULL;
	__host struct pc_host host = { 0 };
	json_auto_t *request = NULL;
	int status = 0;

	PC_TRY(open_fleet(options, PC_FLEET_WRITES, &fleet));
	if (!fleet && geteuid())
		return open_host(&host);
	request = find_held(fleet, id, &status);
	if (!request && fleet && status)
		return status;
	if (!request)
		return pc_fail(
			ENOENT,
			"no request %.80s is held: that is not its id, it has been decided, its time is up, or it has a new id since a taint; see 'portcullis pending'",
			id);
	PC_TRY(fleet ? 0 : pc_instance_open(false, &host.instance));
	return decide(fleet, &host, request, decision);
}

static int approve(void *parsed, char **operands)
{
	const struct options *options = parsed;
	struct pc_decision decision = { true, .whole_host = options->whole_host };

	PC_TRY(pc_cli_parse_for(options->duration, &decision.seconds));
	if (options->whole_host && !decision.seconds)
		return pc_fail(EINVAL, "--whole-host needs --for");
	return decide_on(options, operands[0], decision);
}

static int refuse(void *parsed, char **operands)
{
	return decide_on(parsed, operands[0], (struct pc_decision){ false });
}

static void show(struct pc_host *host, json_t *request, bool as_json)
{
	if (!pc_json_has(request, "node")) /* which has added that itself */
		pc_provenance_add(host->store, host->collector, request);
	if (as_json)
		pc_cli_print_json(json_incref(request));
	else
		pc_provenance_print(stdout, request);
	fflush(stdout);
}

/* Gives 'y', 'n', 'a' or 's', '?' for any other line, 0 if the request has gone, or -EPIPE. */
static int read_answer(struct pc_fleet *fleet, const char *id)
{
	static const char *const answers[] = {
		"y", "yes", "n", "no", "a", "all", "s", "skip", NULL
	};
	char line[16] = "", c = 0;
	int chosen;

	for (size_t len = 0; c != '\n';) {
		json_auto_t *still = NULL;
		int status = 0;

		if (poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, LOOK_MS) > 0) {
			if (read(STDIN_FILENO, &c, 1) != 1)
				return -EPIPE;
			if (len < sizeof(line) - 1)
				line[len++] = (char)tolower((uint8_t)c);
		} else if (!(still = find_held(fleet, id, &status)) && !status) {
			return 0;
		}
	}
	chosen = pc_text_choice(pc_text_trim(line), answers);
	return chosen < 0 ? '?' : *answers[chosen];
}

/* What was typed before the question was there to read is no answer to it. */
static int ask_about(struct pc_fleet *fleet, struct pc_host *host, json_t *request)
{
	__free char *what = pc_request_event_line(request);
	int answer;

	show(host, request, false);
	do {
		tcflush(STDIN_FILENO, TCIFLUSH);
		printf("Approve %.200s?\ny: yes, n: no, a: all to this host for %d minutes, s: skip. ",
		       what, A_WHILE / 60);
		fflush(stdout);
		answer = read_answer(fleet, pc_json_string(request, "id"));
	} while (answer == '?');
	if (answer <= 0)
		puts(answer ? "" : "\nIt is held no more.");
	else if (answer != 's' &&
		 decide(fleet, host, request,
			(struct pc_decision){ answer != 'n', .seconds = answer == 'a' ? A_WHILE : 0,
					      .whole_host = answer == 'a' }))
		pc_say("%s", pc_error_message());
	putchar('\n');
	/*
	 * The session chooses this moment, when a `y` for the one that has gone may be under way.
	 */
	if (!answer && !fflush(stdout))
		pc_clock_sleep(PAUSE);
	return answer;
}

/*
 * Returns whether it has shown one. @seen has the ids of those that it has, and that are still
 * held.
 */
static int show_next(const struct options *options, struct pc_fleet *fleet, json_t **seen)
{
	json_auto_t *held = list_held(fleet, &(int){ 0 }), *before = *seen;
	__host struct pc_host host = { 0 };
	json_t *request, *next = NULL;
	size_t i;

	*seen = json_object();
	json_array_foreach(held, i, request) {
		const char *id = pc_json_string(request, "id");

		if (!next && !json_object_get(before, id))
			next = request;
		if (next == request || json_object_get(before, id))
			json_object_set_new(*seen, id, json_true());
	}
	if (!next)
		return false;
	PC_TRY(fleet ? 0 : open_host(&host));
	if (options->json)
		show(&host, next, true);
	else
		PC_TRY(ask_about(fleet, &host, next));
	return ferror(stdout) ? -EPIPE : true;
}

static int watch(const struct options *options, struct pc_fleet *fleet)
{
	json_auto_t *seen = NULL;
	int result;

	if (!options->json)
		pc_say("waiting for held requests; end this with Ctrl-C");
	while ((result = show_next(options, fleet, &seen)) >= 0)
		if (!result)
			pc_clock_sleep(LOOK_MS * PC_MILLISECOND);
	return result == -EPIPE ? 0 : result;
}

static int pending(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__host struct pc_host host = { 0 };
	__fleet struct pc_fleet *fleet = NULL;
	json_auto_t *held = NULL;
	json_t *request;
	int status = 0;
	size_t i;

	PC_TRY(open_fleet(options,
			  options->watch && !options->json ? PC_FLEET_WRITES : PC_FLEET_READS,
			  &fleet));
	if (options->watch && (fleet || !geteuid()))
		return watch(options, fleet);
	PC_TRY(fleet ? 0 : open_host(&host));
	held = list_held(fleet, &status);
	json_array_foreach(held, i, request) {
		if (i && !options->json)
			putchar('\n');
		show(&host, request, options->json);
	}
	if (!json_array_size(held) && !options->json && !status)
		pc_say("no request is held");
	return status;
}

#define AT(field) offsetof(struct options, field)
#define FLEET_OPTION                                                                     \
	{                                                                                \
		"fleet", 0, NULL, PC_OPTION_FLAG, AT(fleet), "on all nodes of the fleet" \
	}

const struct pc_cli_command pc_cli_pending = {
	.name = "pending",
	.summary = "Show the requests that wait for an approval, and what their sessions have read",
	.details = "With both options, it prints each request as it comes, and asks nothing.\n",
	.options =
		(const struct pc_option[]){
			{ "json", 0, NULL, PC_OPTION_FLAG, AT(json),
			  "print one JSON object a line" },
			{ "watch", 0, NULL, PC_OPTION_FLAG, AT(watch),
			  "wait for requests, and ask about each in turn" },
			FLEET_OPTION,
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = pending,
};

const struct pc_cli_command pc_cli_approve = {
	.name = "approve",
	.operands = "ID",
	.summary = "Let a held request go on",
	.details = "What --for covers ends early if the session is tainted after it.\n",
	.options =
		(const struct pc_option[]){
			{ "for", 0, "TIME", PC_OPTION_VALUE, AT(duration),
			  "for this long, also its session's with the same method, host and path" },
			{ "whole-host", 0, NULL, PC_OPTION_FLAG, AT(whole_host),
			  "have --for cover any method and path" },
			FLEET_OPTION,
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = approve,
};

const struct pc_cli_command pc_cli_refuse = {
	.name = "refuse",
	.operands = "ID",
	.summary = "Refuse a held request, so that its server gets nothing",
	.options = (const struct pc_option[]){ FLEET_OPTION, { NULL } },
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = refuse,
};
