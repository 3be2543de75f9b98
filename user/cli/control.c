// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* isolate, freeze, thaw and kill. */
#include <stddef.h>

#include "actions/kernel_requests.h"
#include "actions/stop.h"
#include "base/clock.h"
#include "cgroup/control.h"
#include "cgroup/session_cgroup.h"
#include "cli/source.h"
#include "cli/targets.h"
#include "collector/pinned_rows.h"
#include "policy/files.h"

#define TIMEOUT (10 * PC_SECOND)

struct options {
	bool fleet;
};

static int store_event(struct pc_targets *t, uint64_t session, enum pc_intervention what)
{
	if (!t->host.store)
		PC_TRY(pc_host_open_store(&t->host, false));
	PC_TRY(pc_store_begin(t->host.store, true));
	return pc_store_end(t->host.store,
			    pc_targets_record(t, session, pc_intervention_names[what]));
}

/* After one failure the others are not tried, as each could take long. */
static void record(struct pc_targets *t, const struct pc_session_row *row,
		   enum pc_intervention what)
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

static void tell_done(const struct pc_session_row *row, enum pc_intervention what)
{
	pc_target_tell(row, outcomes[what]);
}

static int intervene_in_fleet(char **names, enum pc_intervention what)
{
	__cleanup(pc_targets_clear) struct pc_targets t = { 0 };

	PC_TRY(pc_source_open_fleet(&t.host, PC_FLEET_WRITES, false));
	pc_targets_add_all(&t, names);
	return pc_targets_order(&t, pc_intervention_names[what], outcomes[what]);
}

/* All are stopped first, so that none can act on what happens to another. */
static void stop_others(struct pc_targets *t, const pc_target_list *rows, enum pc_intervention what)
{
	const struct pc_instance *instance = t->host.instance;
	__vec pc_target_list stopped = { 0 };
	int64_t deadline;

	pc_vec_each(row, rows) {
		int result;

		/* The lock holds back the session's end, so that this event is stored before it. */
		pc_instance_lock(instance, PC_LOCK_CHANGE((*row)->id), false);
		result = pc_stop(instance, (*row)->id, what);
		if (result == -ENOENT && !pc_control_shows(instance, (*row)->id, "populated 1"))
			pc_target_tell_ended(*row);
		else if (pc_targets_went_well(t, *row, result))
			pc_vec_push(&stopped, *row);
	}
	pc_vec_each(row, &stopped)
		record(t, *row, what);
	pc_vec_each(row, rows)
		pc_instance_unlock(instance, PC_LOCK_CHANGE((*row)->id));
	deadline = pc_clock_now(CLOCK_MONOTONIC) + TIMEOUT;
	pc_vec_each(row, &stopped)
		if (pc_targets_went_well(t, *row,
					 pc_stop_await(instance, (*row)->id, what, deadline)))
			tell_done(*row, what);
}

/* This process is in these, and stops with the first. So all else comes before that. */
static void stop_own(struct pc_targets *t, const pc_target_list *rows, enum pc_intervention what)
{
	pc_vec_each(row, rows) {
		if (what == PC_INTERVENE_KILL)
			pc_control_cut(t->host.instance, (*row)->id);
		record(t, *row, what);
		tell_done(*row, what);
	}
	fflush(stdout);
	pc_vec_each(row, rows)
		pc_targets_went_well(t, *row, pc_stop(t->host.instance, (*row)->id, what));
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
	__cleanup(pc_targets_clear) struct pc_targets t = { 0 };
	__vec pc_target_list others = { 0 }, own = { 0 };

	PC_TRY(pc_instance_open(false, &t.host.instance));
	/* To open the store for writing can take a wait for its lock. */
	if (pc_store_open_read_only(t.host.instance->state_dir, &t.host.store) == -ENOTSUP)
		pc_host_open_store(&t.host, false);
	pc_targets_add_all(&t, names);
	if (what == PC_INTERVENE_THAW)
		serve_requests(t.host.instance);
	pc_vec_each(row, &t.rows) {
		bool is_own = (what == PC_INTERVENE_KILL || what == PC_INTERVENE_FREEZE) &&
			      pc_session_holds_process(t.host.instance, row->id, getpid());

		if (row->ended)
			pc_target_tell_ended(row);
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

static const struct pc_option option_table[] = {
	PC_TARGETS_OPTION_FLEET(offsetof(struct options, fleet)),
	{ NULL },
};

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
		.details = details_text PC_TARGETS_FROM_INPUT,                           \
		.options = option_table,                                                 \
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
