// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/session_filter.h"

#include "policy/pattern.h"
#include "store/database.h"

#define SELECT                                                              \
	"SELECT id, json_object('group', json_extract(details, '$.group')," \
	" 'labels', json_extract(details, '$.labels')) AS fields FROM sessions"

void pc_session_filter_clear(struct pc_session_filter *filter)
{
	json_decref(filter->ids);
	json_decref(filter->labels);
	*filter = (struct pc_session_filter){ 0 };
}

bool pc_session_filter_is_set(const struct pc_session_filter *filter)
{
	return filter && (filter->ids || filter->group || filter->labels);
}

/* A group's own name always chooses it, even one with brackets, as around an IPv6 address. */
static bool takes_group(const char *pattern, const json_t *details)
{
	return !pattern || pc_json_is(details, "group", pattern) ||
	       pc_pattern_matches_value(pattern, json_object_get(details, "group"));
}

bool pc_session_filter_takes(const struct pc_session_filter *filter, uint64_t id,
			     const json_t *details)
{
	json_auto_t *key = pc_json_from_id(id);

	return (!filter->ids || json_object_get(filter->ids, json_string_value(key))) &&
	       takes_group(filter->group, details) &&
	       pc_patterns_match(filter->labels, json_object_get(details, "labels"));
}

int pc_store_filter_sessions(struct pc_store *store, const struct pc_session_filter *filter,
			     int64_t cursor, json_t *ids)
{
	json_auto_t *rows = json_array();
	json_t *row;
	size_t i;

	PC_TRY(cursor ?
		       pc_db_rows(
			       store, rows,
			       SELECT
			       " WHERE id IN (SELECT session FROM all_events WHERE id > ? ORDER BY id)",
			       "i", cursor) :
		       pc_db_rows(store, rows, SELECT, ""));
	json_array_foreach(rows, i, row)
		if (pc_session_filter_takes(filter, pc_json_id(row, "id"), row))
			json_array_append_new(ids, json_integer((json_int_t)pc_json_id(row, "id")));
	return 0;
}
