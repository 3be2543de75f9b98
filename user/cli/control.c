// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* isolate, freeze, thaw, kill and distrust. */
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "actions/intervene.h"
#include "base/clock.h"
#include "base/text.h"
#include "cgroup/control.h"
#include "cgroup/session_cgroup.h"
#include "cli/command.h"
#include "session/host.h"
#include "store/lineage.h"

#define PATIENCE (10 * PC_SECOND)

struct options {
	bool undo;
};

struct targets {
	struct pc_host host;
	pc_session_rows rows;
	int status;
};

static void clear_targets(struct targets *t)
{
	pc_session_rows_clear(&t->rows);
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

static void add_target(struct targets *t, const char *name)
{
	struct pc_session_row row = { 0 };

	if (went_well(t, NULL, pc_store_find_session(t->host.store, name, &row)))
		pc_vec_push(&t->rows, row);
}

static int find_targets(struct targets *t, char **names)
{
	__free char *line = NULL;
	size_t size = 0;

	PC_TRY(pc_host_open(&t->host, false));
	for (; *names; names++) {
		if (strcmp(*names, "-") != 0)
			add_target(t, *names);
		while (!strcmp(*names, "-") && getline(&line, &size, stdin) > 0)
			if (*pc_text_trim(line))
				add_target(t, pc_text_trim(line));
	}
	return 0;
}

static int record(struct targets *t, uint64_t session, const char *action)
{
	PC_TRY(pc_store_begin(t->host.store, true));
	return pc_store_end(t->host.store,
			    pc_intervene_record(t->host.instance, t->host.store, session,
						pc_control_fields(action, "")));
}

static bool has_settled(const struct targets *t, uint64_t session, enum pc_intervention what)
{
	return what == PC_INTERVENE_ISOLATE || what == PC_INTERVENE_THAW ||
	       !pc_control_shows(t->host.instance, session,
				 what == PC_INTERVENE_KILL ? "populated 1" : "frozen 0");
}

static int settle(const struct targets *t, uint64_t session, enum pc_intervention what,
		  int64_t deadline)
{
	while (!has_settled(t, session, what)) {
		if (pc_clock_now(CLOCK_MONOTONIC) > deadline)
			return pc_fail(
				EBUSY,
				"some of its processes are stuck in the kernel, and will stop when they return");
		pc_clock_sleep(PC_MILLISECOND);
	}
	return 0;
}

/* All are stopped first, so that none can act on what happens to another. */
static int intervene(char **names, enum pc_intervention what)
{
	static const char *const done[] = { "isolated", "frozen", "killed", "thawed" };
	__cleanup(clear_targets) struct targets t = { 0 };
	__vec PC_VEC(struct pc_session_row *) live = { 0 };
	int64_t deadline;

	PC_TRY(find_targets(&t, names));
	pc_vec_each(row, &t.rows) {
		if (row->ended)
			printf("%s (" PC_ID_FORMAT ") has ended\n", row->name, row->id);
		else if (went_well(&t, row, pc_intervene_begin(t.host.instance, row, what)))
			pc_vec_push(&live, row);
	}
	pc_vec_each(row, &live) {
		if (record(&t, (*row)->id, pc_intervention_names[what]))
			pc_say("warning: %s: this could not be recorded: %s", (*row)->name,
			       pc_error_message());
		went_well(&t, *row, pc_intervene_end(t.host.instance, (*row)->id, what));
	}
	deadline = pc_clock_now(CLOCK_MONOTONIC) + PATIENCE;
	pc_vec_each(row, &live)
		if (went_well(&t, *row, settle(&t, (*row)->id, what, deadline)))
			printf("%s (" PC_ID_FORMAT ") is %s\n", (*row)->name, (*row)->id,
			       done[what]);
	return t.status;
}

static int note_distrust(struct targets *t, uint64_t session, bool distrusted)
{
	PC_TRY(pc_label_journal_distrust(t->host.journal, session, distrusted));
	return pc_intervene_record(t->host.instance, t->host.store, session,
				   pc_control_fields(distrusted ? "distrust" : "trust", ""));
}

static int set_distrust(struct targets *t, const struct pc_session_row *row, bool distrusted)
{
	if (distrusted && pc_store_predates_labels(t->host.store, row->id) > 0)
		pc_say("warning: %s ran before there were labels, so its files stay 'unknown'",
		       row->name);
	PC_TRY(pc_store_begin(t->host.store, true));
	return pc_store_end(t->host.store, note_distrust(t, row->id, distrusted));
}

static int distrust(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__cleanup(clear_targets) struct targets t = { 0 };

	PC_TRY(find_targets(&t, operands));
	pc_vec_each(row, &t.rows)
		if (went_well(&t, row, set_distrust(&t, row, !options->undo)))
			printf("%s (" PC_ID_FORMAT ") is %s\n", row->name, row->id,
			       options->undo ? "no longer distrusted" : "distrusted");
	return t.status;
}

#define FROM_INPUT "A SESSION of '-' reads them from standard input, as from 'trace --exposed'.\n"

#define INTERVENTION(word, what, summary_text, details_text)       \
	static int run_##word(void *options, char **operands)      \
	{                                                          \
		return intervene(operands, what);                  \
	}                                                          \
	const struct pc_cli_command pc_cli_##word = {              \
		.name = #word,                                     \
		.operands = "SESSION...",                          \
		.summary = (summary_text),                         \
		.details = details_text FROM_INPUT,                \
		.options = (const struct pc_option[]){ { NULL } }, \
		.operand_count = PC_ONE_OR_MORE,                   \
		.run = run_##word,                                 \
	}

INTERVENTION(isolate, PC_INTERVENE_ISOLATE, "Cut off sessions' egress and their writes to volumes",
	     "Their processes go on. It lasts for the session's life.\n");
INTERVENTION(freeze, PC_INTERVENE_FREEZE, "Pause all processes of sessions", "");
INTERVENTION(thaw, PC_INTERVENE_THAW, "Let frozen sessions go on", "");
INTERVENTION(kill, PC_INTERVENE_KILL, "End all processes of sessions",
	     "What they have not yet sent is not delivered.\n");

const struct pc_cli_command pc_cli_distrust = {
	.name = "distrust",
	.operands = "SESSION...",
	.summary = "Make all that sessions wrote foreign to everyone",
	.details =
		"It covers what they have yet to write, and sessions that are running.\n" FROM_INPUT,
	.options =
		(const struct pc_option[]){
			{ "undo", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, undo),
			  "take an earlier distrust back" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = PC_ONE_OR_MORE,
	.run = distrust,
};
