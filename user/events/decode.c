// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/decode.h"

#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/dns_types.h"
#include "base/text.h"
#include "events/mask.h"
#include "events/vocabulary.h"
#include "policy/files.h"

struct decoder {
	const struct pc_event *event;
	const struct pc_record *record;
	const struct pc_session_info *info;
	json_t *fields;
};

bool pc_record_read(const void *bytes, size_t len, struct pc_record *record)
{
	const struct pc_event *event = bytes;
	size_t at = sizeof(*event);

	if (len < at || event->type >= PC_EVENT_TYPES || event->verdict > PC_VERDICT_AUDIT ||
	    event->reason >= PC_REASONS ||
	    (event->type == PC_EVENT_FILE && event->file.op >= PC_FILE_OPS) ||
	    (event->type >= PC_EVENT_FOREIGN &&
	     (event->file.op >= PC_CONSUME_OPS || event->file.response >= PC_RESPONSES)))
		return false;
	record->event = event;
	for (int part = 0; part < PC_PARTS; part++) {
		record->parts[part] = (const char *)bytes + at;
		at += event->len[part];
	}
	return at <= len;
}

bool pc_record_is_alert(const struct pc_record *record)
{
	const struct pc_event *event = record->event;

	if (event->type == PC_EVENT_FOREIGN || event->type == PC_EVENT_SECRET)
		return event->file.response > PC_RESPOND_LOG;
	return event->type == PC_EVENT_LOST || event->type == PC_EVENT_TAINT ||
	       event->reason == PC_REASON_LABELS_FULL || event->reason == PC_REASON_ANSWERS_FULL ||
	       (event->type == PC_EVENT_FILE && !event->file.root) ||
	       (event->verdict != PC_VERDICT_ALLOW && !pc_reasons[event->reason].harmless);
}

static void set(struct decoder *d, const char *key, json_t *value)
{
	json_object_set_new_nocheck(d->fields, key, value);
}

static void set_number(struct decoder *d, const char *key, uint64_t value)
{
	set(d, key, json_integer((json_int_t)value));
}

static void set_word(struct decoder *d, const char *key, const char *word)
{
	set(d, key, json_string_nocheck(word));
}

static void set_flag(struct decoder *d, const char *key, unsigned int flag)
{
	if (d->event->flags & flag)
		set(d, key, json_true());
}

static void set_part(struct decoder *d, const char *key, enum pc_part part)
{
	pc_text_set(d->fields, key, d->record->parts[part], d->event->len[part]);
}

static void set_reason(struct decoder *d)
{
	const struct pc_reason_words *words = &pc_reasons[d->event->reason];
	const json_t *entry = json_array_get(d->info->rules, d->event->rule - 1);
	const char *rule =
		json_string_value(json_is_object(entry) ? json_object_get(entry, "host") : entry);

	if (words->text && rule)
		set(d, "reason", json_sprintf("%s: %s", rule, words->text));
	else
		set_word(d, "reason", words->text ?: rule ?: "");
	set_word(d, "reason_code", words->code);
	if (rule)
		set_word(d, "rule", rule);
	if (json_is_true(json_object_get(entry, "shared")))
		set(d, "shared", json_true());
}

static void set_process(struct decoder *d)
{
	const struct pc_process *process = &d->event->process;

	/* Nobody has been seen to use a socket that is older than its session. */
	if (!process->pid && !*process->comm) {
		json_object_update_missing_new(d->fields, pc_event_fields_new(""));
		return;
	}
	set_number(d, "pid", process->pid);
	set_number(d, "ppid", process->ppid);
	set_number(d, "uid", process->uid);
	pc_text_set(d->fields, "comm", process->comm,
		    strnlen(process->comm, sizeof(process->comm)));
	set_part(d, "exe", PC_PART_EXE);
	set_flag(d, "exe_truncated", PC_EVENT_EXE_CUT);
}

static void decode_exec(struct decoder *d)
{
	pc_mask_set_list(d->fields, "argv", d->record->parts[PC_PART_SUBJECT],
			 d->event->len[PC_PART_SUBJECT], d->record->mask_argv);
	set_flag(d, "argv_truncated", PC_EVENT_SUBJECT_CUT);
}

static void set_proto(struct decoder *d)
{
	unsigned int proto = d->event->net.proto;

	if (proto == IPPROTO_TCP || proto == IPPROTO_UDP)
		set_word(d, "proto", proto == IPPROTO_TCP ? "tcp" : "udp");
	else if (proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6)
		set_word(d, "proto", "icmp");
	else if (proto & (PC_PROTO_RAW | PC_PROTO_UNIX))
		set_word(d, "proto", proto & PC_PROTO_RAW ? "raw" : "unix");
	else
		set(d, "proto", json_sprintf("ip-%u", proto));
}

static json_t *addr_json(const struct pc_endpoint *endpoint)
{
	return endpoint->port ? json_string_nocheck(pc_addr_format(&endpoint->addr).text) :
				json_null();
}

static void decode_dns(struct decoder *d)
{
	const struct pc_event *event = d->event;
	bool answered = !(event->flags & (PC_EVENT_UNANSWERED | PC_EVENT_REPLY));
	json_t *answers = json_array();
	struct pc_addr addr;

	for (size_t at = 0; answered && at + sizeof(addr) <= event->len[PC_PART_DETAIL];
	     at += sizeof(addr)) {
		memcpy(&addr, d->record->parts[PC_PART_DETAIL] + at, sizeof(addr));
		json_array_append_new(answers, json_string_nocheck(pc_addr_format(&addr).text));
	}
	set_part(d, "name", PC_PART_SUBJECT);
	set_word(d, "qtype", pc_dns_type_format(event->net.qtype).text);
	set_proto(d);
	set(d, "resolver", addr_json(&event->net.peer));
	set(d, "answers", answers);
	if (event->net.rcode)
		set_number(d, "rcode", event->net.rcode);
	set_flag(d, "answers_truncated", PC_EVENT_DETAIL_CUT);
	set_flag(d, "unanswered", PC_EVENT_UNANSWERED);
}

/* An abstract socket's name begins with a NUL, shown as '@'. A path ends at one. */
static void set_socket_path(struct decoder *d)
{
	size_t len = d->event->len[PC_PART_SUBJECT];
	__free char *path = memcpy(pc_alloc(len + 1), d->record->parts[PC_PART_SUBJECT], len);

	if (path[0])
		len = strlen(path);
	else
		path[0] = '@';
	pc_text_set(d->fields, "path", path, len);
}

static void decode_connection(struct decoder *d)
{
	const struct pc_event_net *net = &d->event->net;
	bool proxied = d->event->flags & PC_EVENT_PROXIED;

	set_proto(d);
	set(d, "addr", proxied ? json_null() : addr_json(&net->peer));
	set_number(d, "port", proxied ? net->target_port : net->peer.port);
	if (net->proto == PC_PROTO_UNIX)
		set_socket_path(d);
	else if (d->event->len[PC_PART_SUBJECT])
		set_part(d, "name", PC_PART_SUBJECT);
	else if (d->event->type == PC_EVENT_SERVER_NAME)
		set(d, "name", json_null());
	if (proxied) {
		__free char *proxy =
			pc_host_port(pc_addr_format(&net->peer.addr).text, net->peer.port);

		set_word(d, "proxy", proxy);
	}
	if (d->event->type == PC_EVENT_FLOW || (d->event->flags & PC_EVENT_INBOUND)) {
		set(d, "local_addr", addr_json(&net->local));
		set_number(d, "local_port", net->local.port);
	}
	set_flag(d, "inbound", PC_EVENT_INBOUND);
	if (d->event->preexisting)
		set(d, "preexisting", json_true());
}

static void decode_flow(struct decoder *d)
{
	decode_connection(d);
	set_number(d, "sent", d->event->net.sent);
	set_number(d, "received", d->event->net.received);
}

/* @prefix is where in the volume the path's filesystem is mounted. */
static void set_path(struct decoder *d, const char *key, enum pc_part part, const char *prefix)
{
	int len = d->event->len[part];
	__free char *path = NULL;

	if (d->event->flags & PC_EVENT_EXE_CUT << part)
		prefix = "";
	path = pc_format("%s%s%.*s", prefix, *prefix && len ? "/" : "", len,
			 d->record->parts[part]);
	pc_text_set(d->fields, key, *path ? path : ".", strlen(path) ?: 1);
}

/* Returns the root's prefix. */
static const char *set_place(struct decoder *d, const char *op)
{
	const struct pc_event *event = d->event;
	json_t *root = json_array_get(d->info->roots, event->file.root - 1);
	const char *prefix = pc_json_string(root, "prefix");

	if (event->reason != PC_REASON_SECRET)
		set(d, "volume", json_incref(json_object_get(root, "volume")) ?: json_null());
	set_word(d, "op", op);
	if (event->flags & PC_EVENT_OUTSIDE) {
		set(d, "path", json_null());
		set_path(d, "outside", PC_PART_SUBJECT, "");
		set_flag(d, "outside_truncated", PC_EVENT_SUBJECT_CUT);
	} else {
		set_path(d, "path", PC_PART_SUBJECT, prefix);
		set_flag(d, "path_truncated", PC_EVENT_SUBJECT_CUT);
	}
	set_flag(d, "directory", PC_EVENT_DIRECTORY);
	if (event->file.object && event->reason != PC_REASON_SECRET)
		set(d, "object", pc_json_from_id(event->file.object));
	return prefix;
}

static void decode_consumption(struct decoder *d)
{
	const struct pc_event_file *file = &d->event->file;
	int64_t written = (int64_t)file->written - d->record->tai_offset;

	if (d->event->reason == PC_REASON_UNWATCHED)
		return;
	set_place(d, pc_consume_ops[file->op]);
	if (d->event->reason != PC_REASON_SECRET) {
		set(d, "writer", json_null());
		set(d, "writer_id", pc_json_from_id(file->writer));
		set(d, "written",
		    file->writer ? json_string(pc_time_format(written).text) : json_null());
		set_flag(d, "changed_outside", PC_EVENT_CHANGED_OUTSIDE);
	}
	if (d->event->type != PC_EVENT_CONSUME)
		set_word(d, "action", pc_response_names[file->response]);
	set_flag(d, "audit", PC_EVENT_AUDIT);
}

static void decode_file(struct decoder *d)
{
	const struct pc_event *event = d->event;
	const char *prefix = set_place(d, pc_file_ops[event->file.op]);

	if (event->flags & PC_EVENT_MOVED_IN)
		set(d, "from", json_null());
	else if (event->len[PC_PART_DETAIL])
		set_path(d, "from", PC_PART_DETAIL, prefix);
	set_flag(d, "from_truncated", PC_EVENT_DETAIL_CUT);
	set_flag(d, "moved_in", PC_EVENT_MOVED_IN);
	set_flag(d, "moved_out", PC_EVENT_MOVED_OUT);
}

json_t *pc_event_fields_new(const char *reason)
{
	return json_pack("{s:s,s:s,s:n,s:n,s:n,s:n,s:n}", "reason", reason, "reason_code",
			 pc_reasons[PC_REASON_NONE].code, "pid", "ppid", "uid", "comm", "exe");
}

json_t *pc_record_fields(const struct pc_record *record, const struct pc_session_info *info)
{
	static void (*const decoders[PC_EVENT_TYPES])(struct decoder *) = {
		[PC_EVENT_EXEC] = decode_exec,
		[PC_EVENT_DNS] = decode_dns,
		[PC_EVENT_CONNECT] = decode_connection,
		[PC_EVENT_FLOW] = decode_flow,
		[PC_EVENT_SERVER_NAME] = decode_connection,
		[PC_EVENT_FILE] = decode_file,
		[PC_EVENT_FOREIGN] = decode_consumption,
		[PC_EVENT_CONSUME] = decode_consumption,
		[PC_EVENT_SECRET] = decode_consumption,
		[PC_EVENT_TAINT] = decode_consumption,
	};
	struct decoder d = { record->event, record, info };

	if (d.event->type == PC_EVENT_LOST) {
		d.fields = pc_event_fields_new(PC_LOST_REASON);
		set_number(&d, "count", d.event->lost);
		return d.fields;
	}
	d.fields = json_object();
	set_reason(&d);
	set_process(&d);
	decoders[d.event->type](&d);
	return d.fields;
}
