// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "volume/record.h"

#include <sys/utsname.h>

#include "base/clock.h"
#include "base/text.h"
#include "session/own_events.h"

static int add_event(struct pc_volume_record *r, enum pc_event_type type, json_t *fields)
{
	PC_TRY(pc_record_own_event(r->store, r->row.id, r->seq + 1, type, fields));
	r->seq++;
	return 0;
}

/* It counts as ended from the start, as it has nothing in the kernel for a sweep to look after. */
static int add_session(struct pc_volume_record *r)
{
	json_t *fields = pc_event_fields_new("");
	struct utsname system;

	uname(&system);
	r->row = (struct pc_session_row){
		.name = pc_format("volume-%s", r->action),
		.node = pc_strdup(system.nodename),
		.started = pc_clock_now(CLOCK_REALTIME),
		.status = PC_NO_STATUS,
		.details = json_pack("{s:s,s:[s,s,s]}", "mode", "control", "command", "portcullis",
				     "volume", r->action),
	};
	json_object_update(fields, r->row.details);
	r->row.ended = r->row.started;
	arc4random_buf(&r->row.id, sizeof(r->row.id));
	PC_TRY(add_event(r, PC_EVENT_SESSION_START, fields));
	PC_TRY(pc_store_add_session(r->store, &r->row));
	return pc_store_end_session(r->store, &r->row);
}

static int begin(struct pc_volume_record *r)
{
	int result = pc_store_begin(r->store, true) ?: pc_store_end(r->store, add_session(r));

	r->seq = result ? 0 : r->seq;
	return result;
}

int pc_volume_record_entry(struct pc_volume_record *r, const json_t *entry, const char *reason)
{
	static const char *const keys[] = { "volume", "path", "path_hex", "writers" };
	json_t *fields;

	if (!r->seq)
		PC_TRY(begin(r));
	fields = pc_event_fields_of_caller(r->action, reason);
	for (size_t i = 0; i < PC_COUNT(keys); i++)
		json_object_set(fields, keys[i], json_object_get(entry, keys[i]));
	return add_event(r, PC_EVENT_CONTROL, fields);
}

static int add_end(struct pc_volume_record *r, const char *reason)
{
	static const char *const counts[] = { "lookups",  "connections", "files", "denied",
					      "audited",  "alerts",	 "lost",  "foreign",
					      "consumed", "secrets" };
	json_t *fields = pc_event_fields_new(reason), *totals = json_object();

	for (size_t i = 0; i < PC_COUNT(counts); i++)
		json_object_set_new(totals, counts[i], json_integer(0));
	json_object_update_new(fields, json_pack("{s:i,s:o,s:b,s:[]}", "exit_status", r->row.status,
						 "totals", totals, "tainted", false, "sources"));
	PC_TRY(add_event(r, PC_EVENT_SESSION_END, fields));
	r->row.ended = pc_clock_now(CLOCK_REALTIME);
	return pc_store_end_session(r->store, &r->row);
}

int pc_volume_record_end(struct pc_volume_record *r, int status, const char *reason)
{
	if (!r->seq)
		return 0;
	r->row.status = status;
	PC_TRY(pc_store_begin(r->store, true));
	return pc_store_end(r->store, add_end(r, reason));
}
