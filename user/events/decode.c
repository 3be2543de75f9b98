// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/decode.h"

#include "base/text.h"
#include "events/fields.h"
#include "events/vocabulary.h"
#include "pc/volume.h"

static bool is_op_of(const struct pc_event_type_info *type, unsigned int op)
{
	for (unsigned int i = 0; type->ops[i]; i++)
		if (i == op)
			return true;
	return false;
}

static bool is_known(const struct pc_event *event)
{
	const struct pc_event_type_info *type;

	if (event->type >= PC_EVENT_TYPES || event->verdict > PC_VERDICT_AUDIT ||
	    event->reason >= PC_REASONS)
		return false;
	if (event->type == PC_EVENT_CONTROL && !pc_event_is_decision(event))
		return event->control.trigger < PC_TRIGGER_KINDS &&
		       event->control.action < PC_INTERVENE_THAW;
	type = &pc_event_types[event->type];
	return (type->traits & PC_FROM_KERNEL) &&
	       (!type->ops ||
		(is_op_of(type, event->file.op) && event->file.response < PC_RESPONSES));
}

bool pc_record_read(const void *bytes, size_t len, struct pc_record *record)
{
	const struct pc_event *event = bytes;
	size_t at = sizeof(*event);

	if (len < at || !is_known(event))
		return false;
	record->event = event;
	for (int part = 0; part < PC_PARTS; part++) {
		record->parts[part] = (const char *)bytes + at;
		at += event->len[part];
	}
	return at <= len;
}

json_t *pc_event_fields_new(const char *reason)
{
	return json_pack("{s:s,s:s,s:n,s:n,s:n,s:n,s:n}", "reason", reason, "reason_code",
			 pc_reasons[PC_REASON_NONE].code, "pid", "ppid", "uid", "comm", "exe");
}

json_t *pc_event_fields_of_caller(const char *action, const char *reason)
{
	json_t *fields = pc_event_fields_new(reason);
	uint64_t uid = getuid();

	pc_text_number(getenv("SUDO_UID") ?: "", UINT32_MAX, &uid);
	json_object_update_new(fields, json_pack("{s:i,s:i,s:I,s:s,s:s*}", "pid", getpid(), "ppid",
						 getppid(), "uid", (json_int_t)uid, "comm",
						 "portcullis", "action", action));
	return fields;
}

static void decode_field(const struct pc_decoder *d, const struct pc_field *field)
{
	if (field->decode)
		field->decode(d, field->key);
	else if (d->event->flags & field->flag)
		pc_pack_true(d->fields, field->key);
}

void pc_record_fields(const struct pc_record *record, const struct pc_session_info *info,
		      pc_buffer *fields)
{
	const struct pc_event *event = record->event;
	struct pc_decoder d = { event, record, info, fields };
	/* A taint repeats the fields of the read that caused it, if one did. */
	enum pc_event_type type = event->reason == PC_REASON_SECRET ? PC_EVENT_SECRET : event->type;

	for (const struct pc_field *field = pc_common_fields; field->key; field++)
		decode_field(&d, field);
	if (event->reason != PC_REASON_UNWATCHED)
		pc_each_field(field, &pc_event_types[type])
			decode_field(&d, field);
}
