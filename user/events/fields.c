// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/fields.h"

#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/dns_types.h"
#include "base/text.h"
#include "events/mask.h"
#include "events/packed_text.h"
#include "events/vocabulary.h"
#include "pc/gateway.h"
#include "policy/requests.h"

/* A NULL @word leaves the field out. */
static void set_word(const struct pc_decoder *d, const char *key, const char *word)
{
	pc_pack_text(d->fields, key, word);
}

static void set_null(const struct pc_decoder *d, const char *key)
{
	pc_pack_null(d->fields, key);
}

static void set_number(const struct pc_decoder *d, const char *key, uint64_t number)
{
	pc_pack_number(d->fields, key, (int64_t)number);
}

static void set_if(const struct pc_decoder *d, const char *key, bool condition)
{
	if (condition)
		pc_pack_true(d->fields, key);
}

static bool has(const struct pc_decoder *d, enum pc_event_flag flag)
{
	return d->event->flags & flag;
}

static void set_part(const struct pc_decoder *d, const char *key, enum pc_part part)
{
	pc_pack_bytes(d->fields, key, d->record->parts[part], d->event->len[part]);
}

void pc_field_subject(const struct pc_decoder *d, const char *key)
{
	set_part(d, key, PC_PART_SUBJECT);
}

void pc_field_argv(const struct pc_decoder *d, const char *key)
{
	json_auto_t *masked = json_object();

	pc_mask_set_list(masked, key, d->record->parts[PC_PART_SUBJECT],
			 d->event->len[PC_PART_SUBJECT], d->record->mask_argv);
	pc_pack_object(d->fields, masked);
}

void pc_field_lost_count(const struct pc_decoder *d, const char *key)
{
	set_number(d, key, d->event->lost);
}

void pc_field_intervention(const struct pc_decoder *d, const char *key)
{
	if (pc_event_is_decision(d->event))
		set_word(d, key, d->event->reason == PC_REASON_APPROVED ? "approve" : "refuse");
	else
		set_word(d, key, pc_intervention_names[d->event->control.action]);
}

void pc_field_trigger(const struct pc_decoder *d, const char *key)
{
	if (!pc_event_is_decision(d->event))
		set_word(d, key, pc_trigger_names[d->event->control.trigger]);
}

static const json_t *rule_entry(const struct pc_decoder *d)
{
	return json_array_get(d->info->rules, d->event->rule - 1);
}

static const char *rule_text(const struct pc_decoder *d)
{
	const json_t *entry = rule_entry(d);

	return json_string_value(json_is_object(entry) ? json_object_get(entry, "host") : entry);
}

/* One of the strings in an event of the gateway's, or "". */
static const char *request_text(const struct pc_decoder *d, enum pc_request_text which)
{
	const char *at = d->record->parts[PC_PART_DETAIL],
		   *end = at + d->event->len[PC_PART_DETAIL];
	bool has_texts = d->event->type == PC_EVENT_REQUEST || pc_event_is_decision(d->event);

	for (unsigned int i = 0; has_texts && memchr(at, 0, end - at); i++) {
		if (i == which)
			return at;
		at += strlen(at) + 1;
	}
	return "";
}

void pc_field_reason(const struct pc_decoder *d, const char *key)
{
	const char *rule = rule_text(d), *cause = request_text(d, PC_REQUEST_CAUSE);
	const char *text = d->event->type == PC_EVENT_LOST ? PC_LOST_REASON :
							     pc_reasons[d->event->reason].text;
	__free char *whole = NULL;

	if (d->event->reason == PC_REASON_REQUEST_RULE)
		text = request_text(d, PC_REQUEST_RULE);
	if (!*cause && !(rule && text)) {
		set_word(d, key, text ?: rule ?: "");
		return;
	}
	whole = pc_format("%s%s%s%s%s", rule ?: "", rule && text ? ": " : "", text ?: "",
			  *cause ? ": " : "", cause);
	set_word(d, key, whole);
}

void pc_field_reason_code(const struct pc_decoder *d, const char *key)
{
	set_word(d, key, pc_reasons[d->event->reason].code);
}

void pc_field_rule(const struct pc_decoder *d, const char *key)
{
	set_word(d, key, rule_text(d));
}

void pc_field_shared(const struct pc_decoder *d, const char *key)
{
	set_if(d, key, pc_json_flag(rule_entry(d), key));
}

/* A loss has none, nor has a socket that is older than its session and has not been used yet. */
static bool has_process(const struct pc_decoder *d)
{
	return d->event->process.pid || *d->event->process.comm;
}

static void set_process_number(const struct pc_decoder *d, const char *key, uint32_t number)
{
	if (has_process(d))
		set_number(d, key, number);
	else
		set_null(d, key);
}

void pc_field_pid(const struct pc_decoder *d, const char *key)
{
	set_process_number(d, key, d->event->process.pid);
}

void pc_field_ppid(const struct pc_decoder *d, const char *key)
{
	set_process_number(d, key, d->event->process.ppid);
}

void pc_field_uid(const struct pc_decoder *d, const char *key)
{
	set_process_number(d, key, d->event->process.uid);
}

void pc_field_comm(const struct pc_decoder *d, const char *key)
{
	const char *comm = d->event->process.comm;

	if (has_process(d))
		pc_pack_bytes(d->fields, key, comm, strnlen(comm, sizeof(d->event->process.comm)));
	else
		set_null(d, key);
}

void pc_field_exe(const struct pc_decoder *d, const char *key)
{
	if (has_process(d))
		set_part(d, key, PC_PART_EXE);
	else
		set_null(d, key);
}

void pc_field_qtype(const struct pc_decoder *d, const char *key)
{
	set_word(d, key, pc_dns_type_format(d->event->net.qtype).text);
}

void pc_field_answers(const struct pc_decoder *d, const char *key)
{
	size_t len =
		has(d, PC_EVENT_UNANSWERED | PC_EVENT_REPLY) ? 0 : d->event->len[PC_PART_DETAIL];
	__vec pc_buffer list = { 0 };
	struct pc_addr addr;

	pc_buffer_add_text(&list, "[");
	for (size_t at = 0; at + sizeof(addr) <= len; at += sizeof(addr)) {
		memcpy(&addr, d->record->parts[PC_PART_DETAIL] + at, sizeof(addr));
		pc_buffer_add(&list, ",", at > 0);
		pc_packed_write_string(pc_addr_format(&addr).text, &list);
	}
	pc_buffer_add_text(&list, "]");
	pc_pack_member(d->fields,
		       &(struct pc_value){ PC_VALUE_JSON, key, list.items, strlen(key), list.len });
}

void pc_field_rcode(const struct pc_decoder *d, const char *key)
{
	if (d->event->net.rcode)
		set_number(d, key, d->event->net.rcode);
}

void pc_field_proto(const struct pc_decoder *d, const char *key)
{
	unsigned int proto = d->event->net.proto;
	__free char *other = NULL;

	if (proto == IPPROTO_TCP || proto == IPPROTO_UDP)
		set_word(d, key, proto == IPPROTO_TCP ? "tcp" : "udp");
	else if (proto == IPPROTO_ICMP || proto == IPPROTO_ICMPV6)
		set_word(d, key, "icmp");
	else if (proto & (PC_PROTO_RAW | PC_PROTO_UNIX))
		set_word(d, key, proto & PC_PROTO_RAW ? "raw" : "unix");
	else
		set_word(d, key, other = pc_format("ip-%u", proto));
}

static void set_addr(const struct pc_decoder *d, const char *key,
		     const struct pc_endpoint *endpoint)
{
	if (endpoint && endpoint->port)
		set_word(d, key, pc_addr_format(&endpoint->addr).text);
	else
		set_null(d, key);
}

void pc_field_addr(const struct pc_decoder *d, const char *key)
{
	set_addr(d, key, has(d, PC_EVENT_PROXIED) ? NULL : &d->event->net.peer);
}

void pc_field_port(const struct pc_decoder *d, const char *key)
{
	const struct pc_event_net *net = &d->event->net;

	set_number(d, key, has(d, PC_EVENT_PROXIED) ? net->target_port : net->peer.port);
}

void pc_field_peer_name(const struct pc_decoder *d, const char *key)
{
	if (d->event->len[PC_PART_SUBJECT] && d->event->net.proto != PC_PROTO_UNIX)
		set_part(d, key, PC_PART_SUBJECT);
	else if (d->event->type == PC_EVENT_SERVER_NAME || d->event->type == PC_EVENT_REQUEST)
		set_null(d, key);
}

/* An abstract socket's name begins with a NUL, shown as '@'. A path ends at one. */
void pc_field_socket_path(const struct pc_decoder *d, const char *key)
{
	size_t len = d->event->len[PC_PART_SUBJECT];
	__free char *path = NULL;

	if (d->event->net.proto != PC_PROTO_UNIX)
		return;
	path = memcpy(pc_alloc(len + 1), d->record->parts[PC_PART_SUBJECT], len);
	if (path[0])
		len = strlen(path);
	else
		path[0] = '@';
	pc_pack_bytes(d->fields, key, path, len);
}

void pc_field_proxy(const struct pc_decoder *d, const char *key)
{
	const struct pc_endpoint *peer = &d->event->net.peer;
	__free char *proxy = has(d, PC_EVENT_PROXIED) ?
				     pc_host_port(pc_addr_format(&peer->addr).text, peer->port) :
				     NULL;

	set_word(d, key, proxy);
}

static bool has_local_end(const struct pc_decoder *d)
{
	return d->event->type == PC_EVENT_FLOW || has(d, PC_EVENT_INBOUND);
}

void pc_field_local_addr(const struct pc_decoder *d, const char *key)
{
	if (has_local_end(d))
		set_addr(d, key, &d->event->net.local);
}

void pc_field_local_port(const struct pc_decoder *d, const char *key)
{
	if (has_local_end(d))
		set_number(d, key, d->event->net.local.port);
}

void pc_field_preexisting(const struct pc_decoder *d, const char *key)
{
	set_if(d, key, d->event->preexisting);
}

void pc_field_sent(const struct pc_decoder *d, const char *key)
{
	set_number(d, key, d->event->net.sent);
}

void pc_field_received(const struct pc_decoder *d, const char *key)
{
	set_number(d, key, d->event->net.received);
}

static const json_t *root_of(const struct pc_decoder *d)
{
	return json_array_get(d->info->roots, d->event->file.root - 1);
}

void pc_field_volume(const struct pc_decoder *d, const char *key)
{
	pc_pack_value(d->fields, key, json_object_get(root_of(d), key) ?: json_null());
}

void pc_field_op(const struct pc_decoder *d, const char *key)
{
	set_word(d, key, pc_event_types[d->event->type].ops[d->event->file.op]);
}

/* @prefix is where in the volume the path's filesystem is mounted. */
static void set_path(const struct pc_decoder *d, const char *key, enum pc_part part,
		     const char *prefix)
{
	const char *path = d->record->parts[part];
	size_t len = strnlen(path, d->event->len[part]);
	__free char *whole = NULL;

	if (*prefix && !has(d, PC_EVENT_CUT(part))) {
		path = whole = pc_format("%s%s%.*s", prefix, len ? "/" : "", (int)len, path);
		len = strlen(whole);
	}
	pc_pack_bytes(d->fields, key, len ? path : ".", len ?: 1);
}

void pc_field_path(const struct pc_decoder *d, const char *key)
{
	if (has(d, PC_EVENT_OUTSIDE))
		set_null(d, key);
	else
		set_path(d, key, PC_PART_SUBJECT, pc_json_string(root_of(d), "prefix"));
}

void pc_field_path_cut(const struct pc_decoder *d, const char *key)
{
	set_if(d, key, !has(d, PC_EVENT_OUTSIDE) && has(d, PC_EVENT_SUBJECT_CUT));
}

void pc_field_outside(const struct pc_decoder *d, const char *key)
{
	if (has(d, PC_EVENT_OUTSIDE))
		set_path(d, key, PC_PART_SUBJECT, "");
}

void pc_field_outside_cut(const struct pc_decoder *d, const char *key)
{
	set_if(d, key, has(d, PC_EVENT_OUTSIDE) && has(d, PC_EVENT_SUBJECT_CUT));
}

void pc_field_from(const struct pc_decoder *d, const char *key)
{
	if (has(d, PC_EVENT_MOVED_IN))
		set_null(d, key);
	else if (d->event->len[PC_PART_DETAIL])
		set_path(d, key, PC_PART_DETAIL, pc_json_string(root_of(d), "prefix"));
}

void pc_field_object(const struct pc_decoder *d, const char *key)
{
	if (d->event->file.object)
		pc_pack_id(d->fields, key, d->event->file.object);
}

void pc_field_writer(const struct pc_decoder *d, const char *key)
{
	pc_pack_value(d->fields, key, d->info->writer ?: json_null());
}

void pc_field_writer_id(const struct pc_decoder *d, const char *key)
{
	pc_pack_id(d->fields, key, d->event->file.writer);
}

void pc_field_written(const struct pc_decoder *d, const char *key)
{
	int64_t written = (int64_t)d->event->file.written - d->record->tai_offset;

	if (d->event->file.writer)
		set_word(d, key, pc_time_format(written).text);
	else
		set_null(d, key);
}

void pc_field_writer_node(const struct pc_decoder *d, const char *key)
{
	pc_pack_value(d->fields, key, d->info->writer_node);
}

void pc_field_late(const struct pc_decoder *d, const char *key)
{
	set_if(d, key, d->event->fleet == PC_EVENT_LATE);
}

void pc_field_many_writers(const struct pc_decoder *d, const char *key)
{
	set_if(d, key, d->event->many_writers);
}

void pc_field_action(const struct pc_decoder *d, const char *key)
{
	set_word(d, key, pc_response_names[d->event->file.response]);
}

static void set_request_text(const struct pc_decoder *d, const char *key,
			     enum pc_request_text which)
{
	const char *text = request_text(d, which);

	if (*text)
		pc_pack_bytes(d->fields, key, text, strlen(text));
	else
		set_null(d, key);
}

static bool is_websocket(const struct pc_decoder *d)
{
	return !strcmp(request_text(d, PC_REQUEST_METHOD), PC_METHOD_WEBSOCKET);
}

void pc_field_method(const struct pc_decoder *d, const char *key)
{
	if (is_websocket(d))
		set_word(d, key, "GET");
	else
		set_request_text(d, key, PC_REQUEST_METHOD);
}

void pc_field_websocket(const struct pc_decoder *d, const char *key)
{
	set_if(d, key, is_websocket(d));
}

void pc_field_request_path(const struct pc_decoder *d, const char *key)
{
	set_request_text(d, key, PC_REQUEST_PATH);
}

void pc_field_query(const struct pc_decoder *d, const char *key)
{
	const char *query = request_text(d, PC_REQUEST_QUERY);
	json_auto_t *masked = *query ? json_object() : NULL;

	if (!masked) {
		set_null(d, key);
		return;
	}
	pc_mask_set_query(masked, key, query);
	pc_pack_object(d->fields, masked);
}

void pc_field_http_version(const struct pc_decoder *d, const char *key)
{
	set_request_text(d, key, PC_REQUEST_VERSION);
}

void pc_field_status(const struct pc_decoder *d, const char *key)
{
	uint64_t status = 0;

	pc_text_number(request_text(d, PC_REQUEST_STATUS), UINT16_MAX, &status);
	if (status)
		set_number(d, key, status);
	else
		set_null(d, key);
}

static void set_any_request_text(const struct pc_decoder *d, const char *key,
				 enum pc_request_text which)
{
	if (*request_text(d, which))
		set_request_text(d, key, which);
}

void pc_field_request_rule(const struct pc_decoder *d, const char *key)
{
	set_any_request_text(d, key, PC_REQUEST_RULE);
}

void pc_field_credential(const struct pc_decoder *d, const char *key)
{
	set_request_text(d, key, PC_REQUEST_CREDENTIAL);
}

void pc_field_approval(const struct pc_decoder *d, const char *key)
{
	set_request_text(d, key, PC_REQUEST_APPROVAL);
}

void pc_field_approval_id(const struct pc_decoder *d, const char *key)
{
	set_any_request_text(d, key, PC_REQUEST_APPROVAL_ID);
}

void pc_field_decided_by(const struct pc_decoder *d, const char *key)
{
	set_any_request_text(d, key, PC_REQUEST_DECIDED_BY);
}

void pc_field_of_held_request(const struct pc_decoder *d, const char *key)
{
	if (!pc_event_is_decision(d->event))
		return;
	pc_each_field(field, &pc_event_types[PC_EVENT_REQUEST])
		if (!strcmp(field->key, key))
			field->decode(d, key);
}
