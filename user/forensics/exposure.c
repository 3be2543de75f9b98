// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/exposure.h"

#include "base/clock.h"
#include "base/json.h"
#include "fleet/record.h"
#include "forensics/lineage.h"
#include "store/lineage.h"
#include "store/sessions.h"

void pc_exposure_add(json_t *exposed, uint64_t id, int64_t time)
{
	json_auto_t *key = pc_json_from_id(id);
	const json_t *known = json_object_get(exposed, json_string_value(key));

	if (!known || time < json_integer_value(known))
		json_object_set_new(exposed, json_string_value(key), json_integer(time));
}

static void warn_of_others(const json_t *trace, const json_t *exposed)
{
	const char *through = NULL;
	json_t *edge;
	size_t i;

	json_array_foreach(json_object_get(trace, "edges"), i, edge) {
		if (json_object_get(exposed, pc_json_string(edge, "to")))
			continue;
		if (pc_json_has(edge, "host"))
			through = "a shared host";
		else if (!through && pc_json_is(edge, "reason_code", "ignored"))
			through = "an ignored path";
	}
	if (through || json_array_size(json_object_get(trace, "gaps")))
		pc_say("warning: others may be exposed through %s; 'portcullis trace' without --exposed tells more",
		       through ?: "a gap in the record");
}

void pc_exposure_of_trace(const json_t *trace, json_t *exposed)
{
	json_t *edge;
	size_t i;

	json_array_foreach(json_object_get(trace, "edges"), i, edge) {
		int64_t time = 0;

		pc_time_parse(pc_json_string(edge, "time"), &time);
		if (pc_json_flag(edge, "followed"))
			pc_exposure_add(exposed, pc_json_id(edge, "to"), time);
	}
	warn_of_others(trace, exposed);
}

int pc_exposure_find(struct pc_store *store, const char *name_or_id, json_t *exposed, uint64_t *id)
{
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *trace = NULL;

	PC_TRY(pc_store_find_writer(store, name_or_id, &row));
	PC_TRY(pc_lineage_trace(store, &(struct pc_lineage_request){ NULL, row.id, SIZE_MAX, true },
				&trace));
	pc_exposure_add(exposed, row.id, 0);
	pc_exposure_of_trace(trace, exposed);
	if (id)
		*id = row.id;
	return 0;
}

static int find_any_writers(struct pc_store *store, json_t *exposed, json_t *ids)
{
	const char *id;
	json_t *since;

	json_object_foreach(exposed, id, since) {
		json_auto_t *changes = json_array();

		PC_TRY(pc_store_changes_since(store, strtoull(id, NULL, 16), 0, 1, changes));
		PC_TRY(pc_store_losses(store, strtoull(id, NULL, 16), changes));
		if (json_array_size(changes))
			json_object_set_new(ids, id, json_true());
	}
	return 0;
}

/*
 * Labels, unlike events, have the time of the last write to a file that was open already. Without
 * them, any write counts.
 */
int pc_exposure_find_writers(struct pc_store *store, json_t *exposed, json_t *ids)
{
	json_auto_t *numbers = json_array(), *rows = json_array();
	int64_t tai_offset = pc_clock_tai_offset();
	__free char *text = NULL;
	const char *id;
	json_t *row;
	size_t i;

	if (pc_fleet_of(store))
		return find_any_writers(store, exposed, ids);
	json_object_foreach(exposed, id, row)
		json_array_append_new(numbers, json_integer((json_int_t)strtoull(id, NULL, 16)));
	text = pc_json_dump(numbers);
	PC_TRY(pc_store_newest_labels(store, text, rows));
	json_array_foreach(rows, i, row) {
		id = pc_json_string(row, "id");
		if (pc_json_number(row, "version") - tai_offset >= pc_json_number(exposed, id))
			json_object_set_new(ids, id, json_true());
	}
	return 0;
}
