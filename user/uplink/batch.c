// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A batch is one array for each column. COPY would be little quicker, and could not run with a
 * function's rights, which are what keeps a node to its own rows.
 */
#include "uplink/batch.h"

#include <endian.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/packed_text.h"
#include "store/block.h"
#include "store/co_writers.h"
#include "store/import.h"
#include "store/sessions.h"

#define EVENTS_MAX 4096
#define BYTES_MAX (2 << 20)
#define OBJECTS_MAX 65536
#define CLOCK_SLACK (60 * PC_SECOND)

enum column {
	TIME,
	NANOSECONDS,
	SESSION,
	SEQ,
	KIND,
	TYPE,
	VERDICT,
	OBJECT,
	WRITER,
	WRITTEN,
	DIRECTORY,
	COUNTS_AS,
	VOLUME,
	OP,
	SUBJECT,
	FIELDS,
};

/* PostgreSQL's numbers for the types, and their sizes. */
static const struct {
	uint32_t oid, size;
} smallint = { 21, 2 }, integer = { 23, 4 }, bigint = { 20, 8 }, timestamp = { 1184, 8 },
  text = { 25 }, *const types[PC_BATCH_COLUMNS] = { &timestamp, &smallint, &bigint,  &bigint,
						    &smallint,	&text,	   &text,    &bigint,
						    &bigint,	&bigint,   &integer, &text,
						    &text,	&text,	   &text,    &text };

struct array_head {
	uint32_t dimensions, has_nulls, oid, count, first;
};

void pc_batch_begin(struct pc_batch *b)
{
	json_decref(b->metadata);
	json_decref(b->sessions);
	b->metadata = json_pack("{s:[]}", "sessions");
	b->sessions = json_object();
	b->count = b->last_session = b->has_unknown_reads = 0;
	for (int i = 0; i < PC_BATCH_COLUMNS; i++) {
		b->columns[i].len = 0;
		pc_buffer_extend(&b->columns[i], sizeof(struct array_head));
	}
	if (!b->objects || json_object_size(b->objects) > OBJECTS_MAX) {
		json_decref(b->objects);
		b->objects = json_object();
	}
}

void pc_batch_clear(struct pc_batch *b)
{
	for (int i = 0; i < PC_BATCH_COLUMNS; i++)
		free(b->columns[i].items);
	free(b->fields.items);
	json_decref(b->metadata);
	json_decref(b->sessions);
	json_decref(b->objects);
}

void pc_batch_end(struct pc_batch *b, struct pc_fleet_params *params)
{
	for (int i = 0; i < PC_BATCH_COLUMNS; i++) {
		struct array_head head = { htobe32(1), htobe32(1), htobe32(types[i]->oid),
					   htobe32(b->count), htobe32(1) };

		memcpy(b->columns[i].items, &head, sizeof(head));
		pc_fleet_add_array(params, &b->columns[i]);
	}
}

static void put(struct pc_batch *b, enum column column, const void *bytes, size_t len)
{
	pc_buffer_add(&b->columns[column], &(uint32_t){ bytes ? htobe32(len) : UINT32_MAX },
		      sizeof(uint32_t));
	pc_buffer_add(&b->columns[column], bytes, bytes ? len : 0);
}

static void put_number(struct pc_batch *b, enum column column, uint64_t number, bool exists)
{
	uint64_t bytes = htobe64(number);

	put(b, column, exists ? (char *)(&bytes + 1) - types[column]->size : NULL,
	    types[column]->size);
}

/* One byte that the server refuses would hold up all the events behind it. */
static void put_text(struct pc_batch *b, enum column column, const char *value)
{
	size_t len = value ? strlen(value) : 0;
	json_auto_t *mended = !value || pc_text_is_utf8(value, len) ? NULL : pc_json_text(value);

	put(b, column, mended ? json_string_value(mended) : value,
	    mended ? json_string_length(mended) : len);
}

static json_t *as_text(const json_t *value)
{
	__free char *dumped = value ? pc_json_dump(value) : NULL;

	return dumped ? json_string(dumped) : NULL;
}

int pc_batch_describe_session(struct pc_store *store, uint64_t id, int64_t time, json_t **fact)
{
	__session_row struct pc_session_row row = { 0 };
	int result = pc_store_get_session(store, id, &row);
	const json_t *labels = json_object_get(row.details, "labels");

	PC_TRY(result == -ENOENT ? 0 : result);
	*fact = json_pack("{s:I,s:o,s:I,s:o*,s:O*}", "id", (json_int_t)id, "name",
			  pc_json_text(row.name ?: ""), "time", (json_int_t)time, "labels",
			  json_object_size(labels) ? as_text(labels) : NULL, "group",
			  json_object_get(row.details, "group"));
	return 0;
}

static json_t *policy_facts(const struct pc_event_row *event, bool starts)
{
	json_auto_t *fields = pc_packed_to_json(event->fields), *roots = json_array();
	json_t *facts = json_pack("{s:[],s:[]}", "roots", "volumes");

	pc_store_find_roots(fields, roots, json_object_get(facts, "volumes"));
	for (size_t i = 0; i < json_array_size(roots); i++)
		json_array_append_new(json_object_get(facts, "roots"),
				      as_text(json_array_get(roots, i)));
	if (!starts)
		return facts;
	if (json_is_object(json_object_get(fields, "policy")))
		json_object_set_new(facts, "policy", as_text(json_object_get(fields, "policy")));
	json_object_del(fields, "policy");
	json_object_set_new(facts, "details", as_text(fields));
	return facts;
}

/* What an event says of its session as a whole, or NULL. */
static json_t *facts_in(const struct pc_event_row *event, int type)
{
	struct pc_packed fields = event->fields;

	switch (type) {
	case PC_EVENT_SESSION_START:
	case PC_EVENT_POLICY:
		return policy_facts(event, type == PC_EVENT_SESSION_START);
	case PC_EVENT_SESSION_END:
		return json_pack("{s:b,s:o*}", "ends", true, "status",
				 pc_packed_has(fields, "exit_status") ?
					 json_integer(pc_packed_number(fields, "exit_status")) :
					 NULL);
	case PC_EVENT_TAINT:
		if (pc_packed_has(fields, "audit"))
			return NULL;
		return json_pack("{s:I,s:s}", "tainted", (json_int_t)event->time, "chain",
				 pc_packed_has(fields, "chain") ?
					 pc_packed_get(fields, "chain").value :
					 "[]");
	case PC_EVENT_CONTROL:
		if (!pc_packed_is(fields, "action", "distrust") &&
		    !pc_packed_is(fields, "action", "trust"))
			return NULL;
		return json_pack("{s:b}", "distrusted", pc_packed_is(fields, "action", "distrust"));
	default:
		return NULL;
	}
}

static int add_facts(struct pc_batch *b, const struct pc_event_row *event, int type)
{
	json_auto_t *facts = facts_in(event, type), *fact = NULL;

	if (!facts && (event->session == b->last_session ||
		       json_object_get(b->sessions, pc_id_format(event->session).text)))
		return 0;
	PC_TRY(pc_batch_describe_session(b->store, event->session, event->time, &fact));
	json_object_update(fact, facts);
	json_object_set_new(b->sessions, pc_id_format(event->session).text, json_true());
	return json_array_append(json_object_get(b->metadata, "sessions"), fact);
}

static json_t *list_in(json_t *metadata, const char *key)
{
	if (!json_object_get(metadata, key))
		json_object_set_new(metadata, key, json_array());
	return json_object_get(metadata, key);
}

/*
 * An object can have thousands of writers, so only those go along that have changed since they last
 * did.
 */
static int add_summed_read(struct pc_batch *b, const struct pc_event_row *event, uint64_t object)
{
	int64_t since = pc_json_number(b->objects, pc_id_format(object).text);
	json_t *reads = list_in(b->metadata, "summed_reads");
	size_t before = json_array_size(reads);

	PC_TRY(pc_store_summed_read(b->store, event->position, reads));
	json_object_set_new(json_array_get(reads, before), "place", json_integer(b->count + 1));
	json_object_set_new(b->objects, pc_id_format(object).text,
			    json_integer(pc_clock_now(CLOCK_REALTIME) - CLOCK_SLACK));
	return pc_store_co_writers_since(b->store, object, since,
					 list_in(b->metadata, "co_writers"));
}

/* As store/lineage.c sums events up. */
static const char *role_of(const struct pc_event_row *event, int type, const char *subject)
{
	unsigned int traits = type < PC_EVENT_TYPES ? pc_event_types[type].traits : 0;

	if (!strcmp(event->verdict, "deny"))
		return NULL;
	if (type == PC_EVENT_FILE)
		return "change";
	if ((traits & PC_IS_READ) && pc_event_is_taking(event))
		return pc_packed_is(event->fields, "reason_code", "ignored") ? "ignored read" :
									       "read";
	if ((traits & PC_IS_CONTACT) && subject && !pc_packed_has(event->fields, "inbound"))
		return pc_packed_has(event->fields, "shared") ? "shared contact" : "contact";
	return NULL;
}

/* It ties a listing to the events that made the names in it. */
static void put_directory(struct pc_batch *b, const char *volume, const char *path, const char *op,
			  bool lists)
{
	static const char *const naming[] = {
		"create", "mkdir", "rename", "link", "symlink", NULL
	};
	const char *end;

	if (!volume || !path || !op ||
	    (lists ? strcmp(op, "list") != 0 : pc_text_choice(op, naming) < 0)) {
		put(b, DIRECTORY, NULL, 0);
		return;
	}
	end = !lists ? strrchr(path, '/') ?: path : strcmp(path, ".") ? strchr(path, 0) : path;
	put_number(b, DIRECTORY,
		   crc32_z(crc32_z(0, (const uint8_t *)volume, strlen(volume) + 1),
			   (const uint8_t *)path, end - path),
		   true);
}

static void put_file(struct pc_batch *b, const struct pc_event_row *event,
		     const struct pc_event_keys *keys, const char *role)
{
	const char *volume = pc_packed_string(event->fields, "volume");
	const char *op = volume ? pc_packed_string(event->fields, "op") : NULL;
	const char *when = keys->writer ? pc_packed_string(event->fields, "written") : NULL;
	bool is_unknown = role && !keys->writer && !strcmp(role, "read");
	int64_t written = 0;

	put_number(b, OBJECT, keys->object, keys->object);
	put_number(b, WRITER, keys->writer, keys->writer);
	if (when)
		pc_time_parse(when, &written);
	put_number(b, WRITTEN, written, keys->writer);
	put_text(b, VOLUME, volume);
	put_text(b, OP, op);
	put_directory(b, volume,
		      is_unknown || (role && !strcmp(role, "change")) ? keys->subject : NULL, op,
		      is_unknown);
	b->has_unknown_reads |= is_unknown;
}

int pc_batch_add(const struct pc_event_row *event, void *batch)
{
	int kind = __builtin_ctzll(pc_kind_of(event->type, event->alert)),
	    type = kind % PC_KIND_FIRST_ALERT;
	struct pc_event_keys keys = pc_event_keys_of(event->fields);
	const char *role = role_of(event, type, keys.subject);
	struct pc_batch *b = batch;

	PC_TRY(add_facts(b, event, type));
	if (type == PC_EVENT_CONSUME && pc_packed_has(event->fields, "many_writers"))
		PC_TRY(add_summed_read(b, event, keys.object));
	put_number(b, TIME, event->time / 1000 - PC_FLEET_EPOCH_MICROSECONDS, true);
	put_number(b, NANOSECONDS, event->time % 1000, true);
	put_number(b, SESSION, event->session, true);
	put_number(b, SEQ, event->seq, true);
	put_number(b, KIND, kind, true);
	put_text(b, TYPE, event->type);
	put_text(b, VERDICT, event->verdict);
	put_text(b, COUNTS_AS, role);
	put_text(b, SUBJECT, keys.subject);
	put_file(b, event, &keys, role);
	b->fields.len = 0;
	pc_buffer_add_text(&b->fields, "{");
	pc_packed_write(event->fields, &b->fields);
	put_text(b, FIELDS, pc_buffer_text(&b->fields));
	b->last = (struct pc_event_row){ event->session, event->seq, event->time,
					 .position = event->position };
	b->last_session = event->session;
	return ++b->count < EVENTS_MAX && b->columns[FIELDS].len < BYTES_MAX ? 0 : -EAGAIN;
}
