// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>

#include "cli/sessions.h"
#include "cli/source.h"
#include "cli/targets.h"
#include "forensics/exposure.h"
#include "store/lineage.h"

struct options {
	pc_strings exposed_to;
	bool undo, fleet;
};

static int note_distrust(struct pc_targets *t, uint64_t session, bool distrusted)
{
	PC_TRY(pc_label_journal_distrust(t->host.journal, session, distrusted));
	return pc_targets_record(t, session, distrusted ? "distrust" : "trust");
}

static int set_distrust(struct pc_targets *t, const struct pc_session_row *row, bool distrusted)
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

static bool is_target(const struct pc_targets *t, const char *id)
{
	pc_vec_each(row, &t->rows)
		if (row->id == strtoull(id, NULL, 16))
			return true;
	return false;
}

/* Distrust covers all of a session's work, so one that can have passed nothing on is spared. */
static void add_exposed(struct pc_targets *t, const char *id, bool must, bool *widened)
{
	struct pc_session_row row = { 0 };

	if (is_target(t, id) || !pc_targets_went_well(t, NULL, pc_targets_look_up(t, id, &row)))
		return;
	if (must || !row.ended) {
		*widened = true;
		pc_vec_push(&t->rows, row);
		return;
	}
	pc_target_tell(&row, "stays trusted, as it left nothing in a volume after it was exposed");
	pc_session_row_clear(&row);
}

static int find_exposed(struct pc_targets *t, const struct options *options)
{
	json_auto_t *exposed = json_object(), *writers = json_object();
	__strings pc_strings names = { 0 };
	bool widened = false;
	const char *id;
	json_t *since;

	PC_TRY(pc_cli_read_sessions(options->exposed_to.items, options->exposed_to.len, &names));
	pc_vec_each(name, &names)
		pc_targets_went_well(t, NULL,
				     pc_exposure_find(t->host.store, *name, exposed, NULL));
	PC_TRY(pc_exposure_find_writers(t->host.store, exposed, writers));
	json_object_foreach(exposed, id, since) {
		if (json_integer_value(since))
			add_exposed(t, id, options->undo || json_object_get(writers, id), &widened);
		else if (!is_target(t, id))
			pc_targets_add(t, id);
	}
	if (widened && !options->undo)
		pc_say("this also covers what those sessions wrote before they were exposed; 'portcullis volume ls --exposed-to' and 'quarantine --exposed-to' take only what came after");
	return 0;
}

static int distrust(void *parsed, char **operands)
{
	const struct options *options = parsed;
	const char *outcome = options->undo ? "is no longer distrusted" : "is distrusted";
	__cleanup(pc_targets_clear) struct pc_targets t = { .are_writers = true };

	if (!*operands && !options->exposed_to.len)
		return pc_fail(
			EINVAL,
			"distrust needs SESSION... or --exposed-to; see 'portcullis distrust --help'");
	PC_TRY(options->fleet ? pc_source_open_fleet(&t.host, PC_FLEET_WRITES, true) :
				pc_host_open(&t.host, false));
	pc_targets_add_all(&t, operands);
	if (options->exposed_to.len)
		pc_targets_went_well(&t, NULL, find_exposed(&t, options));
	if (options->fleet)
		return pc_targets_order(&t, options->undo ? "trust" : "distrust", outcome);
	pc_vec_each(row, &t.rows)
		if (pc_targets_went_well(&t, row, set_distrust(&t, row, !options->undo)))
			pc_target_tell(row, outcome);
	return t.status;
}

const struct pc_cli_command pc_cli_distrust = {
	.name = "distrust",
	.operands = "[SESSION...]",
	.summary = "Make all that sessions wrote foreign to everyone",
	.details =
		"It covers what they have yet to write, and sessions that are running.\n" PC_TARGETS_FROM_INPUT,
	.options =
		(const struct pc_option[]){
			{ "exposed-to", 0, "SESSION", PC_OPTION_LIST,
			  offsetof(struct options, exposed_to),
			  "this session, and those that wrote after they had taken its work" },
			{ "undo", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, undo),
			  "take an earlier distrust back" },
			PC_TARGETS_OPTION_FLEET(offsetof(struct options, fleet)),
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = PC_NONE_OR_MORE,
	.run = distrust,
};
