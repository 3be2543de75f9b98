// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* isolate, freeze, thaw, kill and distrust. */
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "actions/kernel_requests.h"
#include "actions/stop.h"
#include "base/clock.h"
#include "base/text.h"
#include "cgroup/control.h"
#include "cgroup/session_cgroup.h"
#include "cli/sessions.h"
#include "cli/source.h"
#include "collector/pinned_rows.h"
#include "fleet/orders.h"
#include "fleet/record.h"
#include "forensics/exposure.h"
#include "policy/files.h"
#include "session/host.h"
#include "session/own_events.h"
#include "store/lineage.h"

#define TIMEOUT (10 * PC_SECOND)

struct options {
	pc_strings exposed_to;
	bool undo, fleet;
};

typedef PC_VEC(const struct pc_session_row *) row_list;

struct targets {
	struct pc_host host;
	pc_session_rows rows;
	pc_session_rows live; /* all of a fleet's, once a name has to be looked up there */
	char *store_fault;
	bool are_writers; /* so ended sessions of the same name matter too */
	int status;
};

static void clear_targets(struct targets *t)
{
	pc_session_rows_clear(&t->rows);
	pc_session_rows_clear(&t->live);
	free(t->store_fault);
	pc_host_close(&t->host);
}

/* One session that fails must not save the others. */
static bool went_well(struct targets *t, const struct pc_session_row *row, int result)
{
	if (result && row)
		pc_say("%s (" PC_ID_FORMAT "): %s", row->name, row->id, pc_error_message());
	else if (result)
		pc_say("%s", pc_error_message());
	t->status = result ? PC_EXIT_FAILURE : t->status;
	return !result;
}

/*
 * The store knows ended sessions too, and which is the newest of a name. The pins stand in for it.
 */
static int find_session(struct targets *t, const char *name, struct pc_session_row *row)
{
	__session_rows pc_session_rows live = { 0 };
	int result =
		t->host.store ?
			(t->are_writers ? pc_store_find_writer :
					  pc_store_find_session)(t->host.store, name, row) :
			pc_fail(ENOENT,
				"%.255s: no such session is running, and the store cannot be read",
				name);
	__free char *cause = pc_strdup(pc_error_message());

	if (!result)
		return 0;
	if (t->host.instance)
		pc_pinned_rows_list(t->host.instance, &live);
	for (size_t i = live.len; i--;) {
		__free char *id = pc_format(PC_ID_FORMAT, live.items[i].id);

		if (!strcmp(name, id) || !strcmp(name, live.items[i].name)) {
			*row = live.items[i];
			live.items[i] = (struct pc_session_row){ 0 };
			return 0;
		}
	}
	return pc_fail(-result, "%s", cause);
}

/* Nodes name their jobs alike, so the newest of a name says little. @id stays 0 if none is live. */
static int find_live_in_fleet(struct targets *t, const char *name, uint64_t *id)
{
	if (!t->live.len)
		PC_TRY(pc_store_list_sessions(t->host.store, false, &t->live));
	pc_vec_each(row, &t->live) {
		if (strcmp(row->name, name) != 0)
			continue;
		if (*id)
			return pc_fail(
				EINVAL,
				"several running sessions are named %.255s; give their ids, from 'portcullis ps --fleet'",
				name);
		*id = row->id;
	}
	return 0;
}

static int find_target(struct targets *t, const char *name, struct pc_session_row *row)
{
	uint64_t id = 0;

	if (pc_fleet_of(t->host.store) && !t->are_writers && !pc_text_is_id(name))
		PC_TRY(find_live_in_fleet(t, name, &id));
	return find_session(t, id ? pc_id_format(id).text : name, row);
}

static void add_target(struct targets *t, const char *name)
{
	struct pc_session_row row = { 0 };

	if (went_well(t, NULL, find_target(t, name, &row)))
		pc_vec_push(&t->rows, row);
}

static void find_targets(struct targets *t, char **operands)
{
	__strings pc_strings names = { 0 };
	size_t count = 0;

	while (operands[count])
		count++;
	went_well(t, NULL, pc_cli_read_sessions(operands, count, &names));
	pc_vec_each(name, &names)
		add_target(t, *name);
}

static int add_event(struct targets *t, uint64_t session, const char *action)
{
	__free char *reason = pc_cli_ordered_by ? pc_format("ordered through the fleet by %s",
							    pc_cli_ordered_by) :
						  NULL;

	pc_pinned_row_restore(t->host.instance, t->host.store, session);
	return pc_record_next_event(t->host.instance, t->host.store, session, PC_EVENT_CONTROL,
				    pc_event_fields_of_caller(action, reason ?: ""));
}

static int store_event(struct targets *t, uint64_t session, enum pc_intervention what)
{
	if (!t->host.store)
		PC_TRY(pc_host_open_store(&t->host, false));
	PC_TRY(pc_store_begin(t->host.store, true));
	return pc_store_end(t->host.store, add_event(t, session, pc_intervention_names[what]));
}

/* After one failure the others are not tried, as each could take long. */
static void record(struct targets *t, const struct pc_session_row *row, enum pc_intervention what)
{
	if (!t->store_fault && store_event(t, row->id, what))
		t->store_fault = pc_strdup(pc_error_message());
	if (t->store_fault)
		pc_say("warning: %s: this could not be recorded: %s", row->name, t->store_fault);
}

static const char *const outcomes[] = {
	[PC_INTERVENE_ISOLATE] = "is isolated",
	[PC_INTERVENE_FREEZE] = "is frozen",
	[PC_INTERVENE_KILL] = "is killed",
	[PC_INTERVENE_THAW] = "is thawed",
};

/* A name from a fleet can be anything. */
static void tell(const struct pc_session_row *row, const char *outcome)
{
	__free char *name = pc_text_escape(row->name, strlen(row->name));

	printf("%s (" PC_ID_FORMAT ") %s\n", name, row->id, outcome);
}

static void tell_done(const struct pc_session_row *row, enum pc_intervention what)
{
	tell(row, outcomes[what]);
}

static void tell_ended(const struct pc_session_row *row)
{
	tell(row, "has ended");
}

/* A distrust is for sessions that have ended too. */
static int order_all(struct targets *t, const char *action, const char *outcome)
{
	__fleet_orders pc_fleet_orders orders = { 0 };
	__vec row_list ordered = { 0 };

	pc_vec_each(row, &t->rows) {
		if (row->ended && !t->are_writers) {
			tell_ended(row);
			continue;
		}
		pc_vec_push(&ordered, row);
		pc_vec_push(&orders, (struct pc_fleet_order){ row->id, action });
	}
	PC_TRY(pc_fleet_give_orders(pc_fleet_of(t->host.store), &orders));
	for (size_t i = 0; i < ordered.len; i++) {
		const struct pc_session_row *row = ordered.items[i];
		const struct pc_fleet_order *order = &orders.items[i];

		if (!t->are_writers && pc_json_flag(order->answer, "had_ended"))
			tell_ended(row);
		else if (went_well(t, row, pc_fleet_order_outcome(order)))
			tell(row, outcome);
	}
	return t->status;
}

static int intervene_in_fleet(char **names, enum pc_intervention what)
{
	__cleanup(clear_targets) struct targets t = { 0 };

	PC_TRY(pc_source_open_fleet(&t.host, PC_FLEET_WRITES, false));
	find_targets(&t, names);
	return order_all(&t, pc_intervention_names[what], outcomes[what]);
}

/* All are stopped first, so that none can act on what happens to another. */
static void stop_others(struct targets *t, const row_list *rows, enum pc_intervention what)
{
	const struct pc_instance *instance = t->host.instance;
	__vec row_list stopped = { 0 };
	int64_t deadline;

	pc_vec_each(row, rows) {
		int result;

		/* The lock holds back the session's end, so that this event is stored before it. */
		pc_instance_lock(instance, PC_LOCK_CHANGE((*row)->id), false);
		result = pc_stop(instance, (*row)->id, what);
		if (result == -ENOENT && !pc_control_shows(instance, (*row)->id, "populated 1"))
			tell_ended(*row);
		else if (went_well(t, *row, result))
			pc_vec_push(&stopped, *row);
	}
	pc_vec_each(row, &stopped)
		record(t, *row, what);
	pc_vec_each(row, rows)
		pc_instance_unlock(instance, PC_LOCK_CHANGE((*row)->id));
	deadline = pc_clock_now(CLOCK_MONOTONIC) + TIMEOUT;
	pc_vec_each(row, &stopped)
		if (went_well(t, *row, pc_stop_await(instance, (*row)->id, what, deadline)))
			tell_done(*row, what);
}

/* This process is in these, and stops with the first. So all else comes before that. */
static void stop_own(struct targets *t, const row_list *rows, enum pc_intervention what)
{
	pc_vec_each(row, rows) {
		if (what == PC_INTERVENE_KILL)
			pc_control_cut(t->host.instance, (*row)->id);
		record(t, *row, what);
		tell_done(*row, what);
	}
	fflush(stdout);
	pc_vec_each(row, rows)
		went_well(t, *row, pc_stop(t->host.instance, (*row)->id, what));
}

/* What a policy has asked for comes first, or a `thaw` could be undone by an older freeze. */
static void serve_requests(const struct pc_instance *instance)
{
	__cleanup(pc_requests_clear) struct pc_requests requests = { 0 };

	if (instance->pins >= 0 && !pc_requests_open(&requests, instance))
		pc_requests_serve(&requests);
}

static int intervene(char **names, enum pc_intervention what)
{
	__cleanup(clear_targets) struct targets t = { 0 };
	__vec row_list others = { 0 }, own = { 0 };

	PC_TRY(pc_instance_open(false, &t.host.instance));
	/* To open the store for writing can take a wait for its lock. */
	if (pc_store_open_read_only(t.host.instance->state_dir, &t.host.store) == -ENOTSUP)
		pc_host_open_store(&t.host, false);
	find_targets(&t, names);
	if (what == PC_INTERVENE_THAW)
		serve_requests(t.host.instance);
	pc_vec_each(row, &t.rows) {
		bool is_own = (what == PC_INTERVENE_KILL || what == PC_INTERVENE_FREEZE) &&
			      pc_session_holds_process(t.host.instance, row->id, getpid());

		if (row->ended)
			tell_ended(row);
		else
			pc_vec_push(is_own ? &own : &others, row);
		if (!row->ended && !pc_pinned_row_exists(t.host.instance, row->id) && t.host.store)
			pc_pinned_row_save(t.host.instance, t.host.store, row->id);
	}
	pc_store_free(pc_take(t.host.store));
	stop_others(&t, &others, what);
	stop_own(&t, &own, what);
	return t.status;
}

static int note_distrust(struct targets *t, uint64_t session, bool distrusted)
{
	PC_TRY(pc_label_journal_distrust(t->host.journal, session, distrusted));
	return add_event(t, session, distrusted ? "distrust" : "trust");
}

static int set_distrust(struct targets *t, const struct pc_session_row *row, bool distrusted)
{
	int result;

	if (distrusted && pc_store_predates_labels(t->host.store, row->id) > 0)
		pc_say("warning: %s ran before there were labels, so its files stay 'unknown'",
		       row->name);
	result = pc_store_begin(t->host.store, true) ?:
			 pc_store_end(t->host.store, note_distrust(t, row->id, distrusted));
	if (result && distrusted &&
	    pc_label_journal_distrust_now(t->host.journal, row->id, true) > 0)
		return pc_context(
			result,
			"it is distrusted only until a reboot or 'unload', so repeat this once the store can be written");
	return result;
}

static bool is_target(const struct targets *t, const char *id)
{
	pc_vec_each(row, &t->rows)
		if (row->id == strtoull(id, NULL, 16))
			return true;
	return false;
}

/* Distrust covers all of a session's work, so one that can have passed nothing on is spared. */
static void add_exposed(struct targets *t, const char *id, bool must, bool *widened)
{
	struct pc_session_row row = { 0 };

	if (is_target(t, id) || !went_well(t, NULL, find_session(t, id, &row)))
		return;
	if (must || !row.ended) {
		*widened = true;
		pc_vec_push(&t->rows, row);
		return;
	}
	tell(&row, "stays trusted, as it left nothing in a volume after it was exposed");
	pc_session_row_clear(&row);
}

static int find_exposed(struct targets *t, const struct options *options)
{
	json_auto_t *exposed = json_object(), *writers = json_object();
	__strings pc_strings names = { 0 };
	bool widened = false;
	const char *id;
	json_t *since;

	PC_TRY(pc_cli_read_sessions(options->exposed_to.items, options->exposed_to.len, &names));
	pc_vec_each(name, &names)
		went_well(t, NULL, pc_exposure_find(t->host.store, *name, exposed, NULL));
	PC_TRY(pc_exposure_find_writers(t->host.store, exposed, writers));
	json_object_foreach(exposed, id, since) {
		if (json_integer_value(since))
			add_exposed(t, id, options->undo || json_object_get(writers, id), &widened);
		else if (!is_target(t, id))
			add_target(t, id);
	}
	if (widened && !options->undo)
		pc_say("this also covers what those sessions wrote before they were exposed; 'portcullis volume ls --exposed-to' and 'quarantine --exposed-to' take only what came after");
	return 0;
}

static int distrust(void *parsed, char **operands)
{
	const struct options *options = parsed;
	const char *outcome = options->undo ? "is no longer distrusted" : "is distrusted";
	__cleanup(clear_targets) struct targets t = { .are_writers = true };

	if (!*operands && !options->exposed_to.len)
		return pc_fail(
			EINVAL,
			"distrust needs SESSION... or --exposed-to; see 'portcullis distrust --help'");
	PC_TRY(options->fleet ? pc_source_open_fleet(&t.host, PC_FLEET_WRITES, true) :
				pc_host_open(&t.host, false));
	find_targets(&t, operands);
	if (options->exposed_to.len)
		went_well(&t, NULL, find_exposed(&t, options));
	if (options->fleet)
		return order_all(&t, options->undo ? "trust" : "distrust", outcome);
	pc_vec_each(row, &t.rows)
		if (went_well(&t, row, set_distrust(&t, row, !options->undo)))
			tell(row, outcome);
	return t.status;
}

#define FROM_INPUT "A SESSION of '-' reads them from standard input, as from 'trace --exposed'.\n"

#define FLEET_OPTION                                                               \
	{                                                                          \
		"fleet", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, fleet), \
			"on whichever node has each session"                       \
	}

#define INTERVENTION(word, what, summary_text, details_text)                             \
	static int run_##word(void *options, char **operands)                            \
	{                                                                                \
		return (((struct options *)options)->fleet ? intervene_in_fleet :        \
							     intervene)(operands, what); \
	}                                                                                \
	const struct pc_cli_command pc_cli_##word = {                                    \
		.name = #word,                                                           \
		.operands = "SESSION...",                                                \
		.summary = (summary_text),                                               \
		.details = details_text FROM_INPUT,                                      \
		.options = (const struct pc_option[]){ FLEET_OPTION, { NULL } },         \
		.options_size = sizeof(struct options),                                  \
		.operand_count = PC_ONE_OR_MORE,                                         \
		.run = run_##word,                                                       \
	}

INTERVENTION(isolate, PC_INTERVENE_ISOLATE, "Cut off sessions' egress and their writes to volumes",
	     "Their processes go on. It lasts for the session's life.\n");
INTERVENTION(freeze, PC_INTERVENE_FREEZE, "Pause all processes of sessions", "");
INTERVENTION(thaw, PC_INTERVENE_THAW, "Let frozen sessions go on", "");
INTERVENTION(kill, PC_INTERVENE_KILL, "End all processes of sessions",
	     "What they have not yet sent is not delivered.\n");

const struct pc_cli_command pc_cli_distrust = {
	.name = "distrust",
	.operands = "[SESSION...]",
	.summary = "Make all that sessions wrote foreign to everyone",
	.details =
		"It covers what they have yet to write, and sessions that are running.\n" FROM_INPUT,
	.options =
		(const struct pc_option[]){
			{ "exposed-to", 0, "SESSION", PC_OPTION_LIST,
			  offsetof(struct options, exposed_to),
			  "this session, and those that wrote after they had taken its work" },
			{ "undo", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, undo),
			  "take an earlier distrust back" },
			FLEET_OPTION,
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = PC_NONE_OR_MORE,
	.run = distrust,
};
