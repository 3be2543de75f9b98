// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A scan of the fleet's events, which makes them of the rows of its pages. */
#include <inttypes.h>

#include "events/packed_text.h"
#include "fleet/record_pages.h"

struct scan {
	struct pc_fleet_record *record;
	struct pc_scan_filter filter;
	struct pc_fleet_page page;
	size_t next; /* in its `order` */
	int row;

	/* Of the row at hand. */
	json_t *writers;
	size_t next_writer;
	struct pc_block_event event;
	pc_buffer sent, fields;
};

static const char *word_at(const PGresult *rows, int row, enum pc_fleet_column column)
{
	const char *text = pc_fleet_text(rows, row, column);

	return pc_event_is_word(text) ? text : "unreadable";
}

/* A node that has been taken over can have sent anything. */
static void read_row(struct scan *s, int row)
{
	static const char *const columns[] = { PC_EVENT_COLUMNS, NULL };
	const PGresult *rows = s->page.answer->rows;
	json_error_t error;

	s->fields.len = 0;
	if (pc_packed_read(pc_fleet_text(rows, row, PC_ROW_FIELDS), &s->sent, &error))
		pc_pack_without(&s->fields, pc_packed_in(&s->sent), columns);
	if (!s->fields.len)
		pc_pack_text(&s->fields, "reason", "its node has sent fields that cannot be read");
	s->event.row = (struct pc_event_row){
		pc_fleet_number(rows, row, PC_ROW_SESSION),
		pc_fleet_number(rows, row, PC_ROW_SEQ),
		pc_fleet_row_time(rows, row),
		word_at(rows, row, PC_ROW_TYPE),
		word_at(rows, row, PC_ROW_VERDICT),
		pc_fleet_number(rows, row, PC_ROW_KIND) >= PC_KIND_FIRST_ALERT,
		pc_packed_in(&s->fields),
		.position = pc_fleet_number(rows, row, PC_ROW_ID),
	};
	s->event.keys = pc_event_keys_of(s->event.row.fields);
	pc_fleet_page_note_event(s->record, &s->event.row);
}

static int64_t alias_of(struct pc_fleet_record *r, int64_t id, size_t writer)
{
	__free char *key = pc_format("%" PRId64 " %zu", id, writer);

	if (!json_object_get(r->alias_ids, key)) {
		json_object_set_new(
			r->alias_ids, key,
			json_integer(PC_FLEET_FIRST_ALIAS + (json_int_t)r->aliases.len));
		pc_vec_push(&r->aliases, (struct pc_fleet_alias){ id, writer });
	}
	return pc_json_number(r->alias_ids, key);
}

/* Makes the event of a row with one of its other writers, if it has any. */
static void take(struct scan *s, int row, size_t index)
{
	struct pc_event_row *event = &s->event.row;
	const json_t *writer;

	if (!index) {
		json_decref(s->writers);
		s->writers = pc_fleet_json(s->page.answer->rows, row, PC_ROW_OTHER_WRITERS);
	}
	s->next_writer = index + 1;
	writer = json_array_get(s->writers, index);
	read_row(s, row);
	if (!writer)
		return;
	pc_pack_update(&s->fields,
		       pc_event_writer_fields(json_integer_value(json_array_get(writer, 0)),
					      json_array_get(writer, 1),
					      json_integer_value(json_array_get(writer, 2)),
					      !s->event.keys.writer));
	event->fields = pc_packed_in(&s->fields);
	event->position = index ? alias_of(s->record, event->position, index) : event->position;
	s->event.keys = pc_event_keys_of(event->fields);
}

/* Applies the conditions that the SQL does not. */
static bool passes(const struct scan *s)
{
	const struct pc_fleet_record *r = s->record;
	int64_t id = pc_fleet_number(s->page.answer->rows, s->row, PC_ROW_ID),
		time = s->event.row.time;
	size_t node = id >> PC_FLEET_ID_BITS;

	return node < r->last_ids.len && id <= r->last_ids.items[node] && time >= s->filter.since &&
	       time <= s->filter.until &&
	       (!s->filter.keys.writer || s->event.keys.writer == s->filter.keys.writer);
}

static int go_to(void *scan, int64_t id, const struct pc_block_event **event)
{
	struct scan *s = scan;
	uint64_t alias = id - PC_FLEET_FIRST_ALIAS;
	struct pc_fleet_alias wanted = alias < s->record->aliases.len ?
					       s->record->aliases.items[alias] :
					       (struct pc_fleet_alias){ id };
	int row = s->page.answer ? pc_pq.ntuples(s->page.answer->rows) : 0;

	while (row-- && pc_fleet_number(s->page.answer->rows, row, PC_ROW_ID) != wanted.id)
		continue;
	if (row < 0) {
		struct pc_scan_filter one = { .kinds = ~(pc_kinds)0,
					      .after = wanted.id - 1,
					      .last = wanted.id,
					      .since = INT64_MIN,
					      .until = INT64_MAX,
					      .order = PC_BY_ARRIVAL };

		PC_TRY(pc_fleet_page_first(s->record, &one, &s->page));
		if (!s->page.order.len)
			return false;
		row = s->page.order.items[0];
	}
	take(s, row, 0);
	if (wanted.writer)
		take(s, row, wanted.writer);
	*event = &s->event;
	return true;
}

static int next(void *scan, const struct pc_block_event **event)
{
	struct scan *s = scan;

	if (s->filter.last >= PC_FLEET_FIRST_ALIAS && s->filter.last == s->filter.after + 1)
		return s->page.answer ? false : go_to(s, s->filter.last, event);
	PC_TRY(s->page.answer ? 0 : pc_fleet_page_first(s->record, &s->filter, &s->page));
	do {
		if (s->next_writer < json_array_size(s->writers)) {
			take(s, s->row, s->next_writer);
			continue;
		}
		if (s->next == s->page.order.len && !s->page.is_last) {
			PC_TRY(pc_fleet_page_next(s->record, &s->filter, &s->page));
			s->next = 0;
		}
		if (s->next == s->page.order.len)
			return false;
		take(s, s->row = s->page.order.items[s->next++], 0);
	} while (!passes(s));
	*event = &s->event;
	return true;
}

static void *new_scan(struct pc_remote *remote, const struct pc_scan_filter *filter)
{
	struct scan *s = pc_alloc(sizeof(*s));

	*s = (struct scan){ (struct pc_fleet_record *)remote, *filter };
	return s;
}

static void free_scan(void *scan)
{
	struct scan *s = scan;

	pc_fleet_page_clear(&s->page);
	json_decref(s->writers);
	free(s->sent.items);
	free(s->fields.items);
	free(s);
}

void pc_fleet_add_scans(struct pc_fleet_record *r)
{
	r->remote.scan_new = new_scan;
	r->remote.scan_next = next;
	r->remote.scan_go_to = go_to;
	r->remote.scan_free = free_scan;
}
