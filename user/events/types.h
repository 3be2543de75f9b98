/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The table of event types and their fields. Decoding, text, JSON, filters, metrics and retention
 * all go by it, and a test holds docs/events.md to it. A new type is a row there and its producer.
 */
#pragma once

#include "base/json.h"
#include "events/packed.h"
#include "pc/event.h"

struct pc_decoder;

/* Sets @key from a record of the ring buffer, or leaves it out. */
typedef void pc_field_decoder(const struct pc_decoder *decoder, const char *key);

/* With neither a decoder nor a flag, the collector or the command that makes the event sets it. */
struct pc_field {
	const char *key;
	pc_field_decoder *decode;
	enum pc_event_flag flag; /* the field is true if the record has this, and else left out */
};

enum pc_event_trait {
	PC_FROM_KERNEL = 1 << 0,
	PC_HAS_HOST = 1 << 1,	 /* its subject is a host's name or address */
	PC_IS_CONTACT = 1 << 2,	 /* unless it was denied, the session has reached that host */
	PC_IS_READ = 1 << 3,	 /* it ties a reader to a writer */
	PC_IS_ROUTINE = 1 << 4,	 /* the first to expire in a flood, unless it is an alert */
	PC_IS_LASTING = 1 << 5,	 /* the last to expire in a flood */
	PC_IS_REPLAYED = 1 << 6, /* by `policy learn` and `policy test` */
};

#define PC_FIELD_LISTS 4

/* Writes what happened, in a few words. */
typedef void pc_subject_writer(FILE *out, const json_t *fields);

struct pc_event_type_info {
	const char *name;
	unsigned int traits;
	pc_subject_writer *write_subject;
	const struct pc_field *fields[PC_FIELD_LISTS]; /* each list ends with a NULL key */
	const char *const *ops;			       /* the words for its `op` */
	const char *noun;			       /* as in "denied connect to ..." */
};

extern const struct pc_event_type_info pc_event_types[PC_EVENT_TYPES];

/* The fields that every event has, after those that the store keeps in columns. */
extern const struct pc_field pc_common_fields[];

#define pc_each_field(field, type)                                                    \
	for (int list_ = 0; list_ < PC_FIELD_LISTS && (type)->fields[list_]; list_++) \
		for (const struct pc_field *field = (type)->fields[list_]; field->key; field++)

/* NULL for a type of a later version. */
const struct pc_event_type_info *pc_event_type_named(const char *name);
bool pc_event_type_has(const char *name, enum pc_event_trait trait);

/* The names of the types that have @trait, or with 0 of all, as a JSON array. */
json_t *pc_event_types_with(enum pc_event_trait trait);

/* Whether the table gives @type every one of @fields. */
bool pc_event_type_declares(enum pc_event_type type, const json_t *fields);

/* An event as the store has it. */
struct pc_event_row {
	uint64_t session, seq;
	int64_t time;
	const char *type, *verdict;
	bool alert;
	struct pc_packed fields; /* the rest of it */

	/* Filled in by queries. */
	const char *session_name, *node;
	const char *tags; /* its session's, as a JSON object, or "" */
	int64_t position; /* the cursor just after it */
};

/* The row is valid during the call. A failure ends the query. */
typedef int pc_event_visitor(const struct pc_event_row *event, void *context);

/* Whether `foreign: miss` made the file look absent. In audit mode the read does take place. */
bool pc_event_is_miss(const json_t *fields);
bool pc_event_has_missed(const struct pc_event_row *event);

/* Whether the session got another's work by this event, which a denial or a miss prevents. */
bool pc_event_is_taking(const struct pc_event_row *event);

/* What changes in a read when it is given another writer. */
json_t *pc_event_writer_fields(uint64_t id, json_t *name, int64_t written, bool is_inferred);

/* The keys of an event's JSON that are not among its fields. */
#define PC_EVENT_COLUMNS \
	"v", "time", "node", "session", "session_id", "seq", "type", "verdict", "alert"

/* Whether @text will do as an event's type or verdict, which are printed as they are. */
bool pc_event_is_word(const char *text);
