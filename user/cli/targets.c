// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/targets.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cli/sessions.h"
#include "collector/pinned_rows.h"
#include "fleet/orders.h"
#include "fleet/record.h"
#include "loader/maps.h"
#include "session/own_events.h"

void pc_targets_clear(struct pc_targets *t)
{
	pc_session_rows_clear(&t->rows);
	pc_session_rows_clear(&t->pinned);
	pc_session_rows_clear(&t->live_in_fleet);
	free(t->store_fault);
	pc_host_close(&t->host);
}

bool pc_targets_went_well(struct pc_targets *t, const struct pc_session_row *row, int result)
{
	if (result && row)
		pc_say("%s (" PC_ID_FORMAT "): %s", row->name, row->id, pc_error_message());
	else if (result)
		pc_say("%s", pc_error_message());
	t->status = result ? PC_EXIT_FAILURE : t->status;
	return !result;
}

static const struct pc_session_row *find_pinned(struct pc_targets *t, const char *name)
{
	if (t->host.instance && !t->pinned.len)
		pc_pinned_rows_list(t->host.instance, &t->pinned);
	for (size_t i = t->pinned.len; i--;) {
		const struct pc_session_row *row = &t->pinned.items[i];

		if (!strcmp(name, pc_id_format(row->id).text) || !strcmp(name, row->name))
			return row;
	}
	return NULL;
}

static bool is_live(const struct pc_targets *t, const struct pc_session_row *row)
{
	struct pc_session session;

	return !row->ended && t->host.instance &&
	       !pc_map_find_session(t->host.instance, row->id, &session);
}

/*
 * The store knows ended sessions too, and which is the newest of a name. The pins stand in for it
 * if it cannot be read, or knows less than they do.
 */
int pc_targets_look_up(struct pc_targets *t, const char *name, struct pc_session_row *row)
{
	int result =
		t->host.store ?
			(t->are_writers ? pc_store_find_writer :
					  pc_store_find_session)(t->host.store, name, row) :
			pc_fail(ENOENT,
				"%.255s: no such session is running, and the store cannot be read",
				name);
	__free char *cause = pc_strdup(pc_error_message());
	const struct pc_session_row *pinned =
		result || !is_live(t, row) ? find_pinned(t, name) : NULL;

	if (!pinned || (!result && pinned->id != row->id && pinned->started < row->started))
		return result ? pc_fail(-result, "%s", cause) : 0;
	pc_session_row_clear(row);
	*row = *pinned;
	row->name = pc_strdup(pinned->name);
	row->node = pc_strdup(pinned->node);
	json_incref(row->details);
	return 0;
}

/* Nodes name their jobs alike, so the newest of a name says little. @id stays 0 if none is live. */
static int find_live_in_fleet(struct pc_targets *t, const char *name, uint64_t *id)
{
	if (!t->live_in_fleet.len)
		PC_TRY(pc_store_list_sessions(t->host.store, false, &t->live_in_fleet));
	pc_vec_each(row, &t->live_in_fleet) {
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

static int find_target(struct pc_targets *t, const char *name, struct pc_session_row *row)
{
	uint64_t id = 0;

	if (pc_fleet_of(t->host.store) && !t->are_writers && !pc_text_is_id(name))
		PC_TRY(find_live_in_fleet(t, name, &id));
	return pc_targets_look_up(t, id ? pc_id_format(id).text : name, row);
}

void pc_targets_add(struct pc_targets *t, const char *name)
{
	struct pc_session_row row = { 0 };

	if (pc_targets_went_well(t, NULL, find_target(t, name, &row)))
		pc_vec_push(&t->rows, row);
}

void pc_targets_add_all(struct pc_targets *t, char **operands)
{
	__strings pc_strings names = { 0 };
	size_t count = 0;

	while (operands[count])
		count++;
	pc_targets_went_well(t, NULL, pc_cli_read_sessions(operands, count, &names));
	pc_vec_each(name, &names)
		pc_targets_add(t, *name);
}

int pc_targets_record(struct pc_targets *t, uint64_t session, const char *action)
{
	__free char *reason = pc_cli_ordered_by ? pc_format("ordered through the fleet by %s",
							    pc_cli_ordered_by) :
						  NULL;

	pc_pinned_row_restore(t->host.instance, t->host.store, session);
	return pc_record_next_event(t->host.instance, t->host.store, session, PC_EVENT_CONTROL,
				    pc_event_fields_of_caller(action, reason ?: ""));
}

/* A name from a fleet can be anything. */
void pc_target_tell(const struct pc_session_row *row, const char *outcome)
{
	__free char *name = pc_text_escape(row->name, strlen(row->name));

	printf("%s (" PC_ID_FORMAT ") %s\n", name, row->id, outcome);
}

void pc_target_tell_ended(const struct pc_session_row *row)
{
	pc_target_tell(row, "has ended");
}

/* A distrust is for sessions that have ended too. */
int pc_targets_order(struct pc_targets *t, const char *action, const char *outcome)
{
	__fleet_orders pc_fleet_orders orders = { 0 };
	__vec pc_target_list ordered = { 0 };

	pc_vec_each(row, &t->rows) {
		if (row->ended && !t->are_writers) {
			pc_target_tell_ended(row);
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
			pc_target_tell_ended(row);
		else if (pc_targets_went_well(t, row, pc_fleet_order_outcome(order)))
			pc_target_tell(row, outcome);
	}
	return t->status;
}
