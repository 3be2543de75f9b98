// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/types.h"

#include <string.h>

#include "base/clock.h"
#include "events/fields.h"
#include "events/subjects.h"
#include "events/vocabulary.h"

#define FIELDS(...) ((const struct pc_field[]){ __VA_ARGS__, { NULL } })

/* clang-format off */
const struct pc_field pc_common_fields[] = {
	{ "reason", pc_field_reason }, { "reason_code", pc_field_reason_code },
	{ "rule", pc_field_rule }, { "shared", pc_field_shared },
	{ "pid", pc_field_pid }, { "ppid", pc_field_ppid }, { "uid", pc_field_uid },
	{ "comm", pc_field_comm }, { "exe", pc_field_exe },
	{ "exe_truncated", .flag = PC_EVENT_EXE_CUT },
	{ "container" }, { "finding" }, { "labels" },
	{ NULL },
};

static const struct pc_field connection[] = {
	{ "proto", pc_field_proto }, { "addr", pc_field_addr }, { "port", pc_field_port },
	{ "name", pc_field_peer_name }, { "proxy", pc_field_proxy },
	{ "local_addr", pc_field_local_addr }, { "local_port", pc_field_local_port },
	{ "inbound", .flag = PC_EVENT_INBOUND }, { "preexisting", pc_field_preexisting },
	{ NULL },
};

static const struct pc_field volume_file[] = {
	{ "volume", pc_field_volume }, { "op", pc_field_op },
	{ "path", pc_field_path }, { "path_truncated", pc_field_path_cut },
	{ "outside", pc_field_outside }, { "outside_truncated", pc_field_outside_cut },
	{ "directory", .flag = PC_EVENT_DIRECTORY }, { "object", pc_field_object },
	{ NULL },
};

static const struct pc_field writer[] = {
	{ "writer", pc_field_writer }, { "writer_id", pc_field_writer_id },
	{ "written", pc_field_written }, { "changed_outside", .flag = PC_EVENT_CHANGED_OUTSIDE },
	{ "deep", .flag = PC_EVENT_DEEP }, { "writer_node", pc_field_writer_node },
	{ "late", pc_field_late },
	{ NULL },
};

static const struct pc_field response[] = {
	{ "action", pc_field_action }, { "audit", .flag = PC_EVENT_AUDIT },
	{ NULL },
};

static const struct pc_field policy[] = {
	{ "mode" }, { "group" }, { "policy" }, { "policy_digest" }, { "resolvers" }, { "volumes" },
	{ "file_backend" }, { "closes_new_sockets" }, { "ca_directory" },
	{ NULL },
};

#define NETWORK (PC_FROM_KERNEL | PC_HAS_HOST | PC_IS_ROUTINE | PC_IS_REPLAYED)
#define FILES (PC_FROM_KERNEL | PC_IS_REPLAYED)

const struct pc_event_type_info pc_event_types[PC_EVENT_TYPES] = {
	[PC_EVENT_EXEC] = { "exec", PC_FROM_KERNEL | PC_IS_ROUTINE, pc_subject_exec,
		{ FIELDS({ "argv", pc_field_argv }, { "argv_masked" },
			 { "argv_truncated", .flag = PC_EVENT_SUBJECT_CUT }) } },
	[PC_EVENT_DNS] = { "dns", NETWORK, pc_subject_dns,
		{ FIELDS({ "name", pc_field_subject }, { "qtype", pc_field_qtype },
			 { "proto", pc_field_proto }, { "resolver", pc_field_addr },
			 { "answers", pc_field_answers }, { "rcode", pc_field_rcode },
			 { "answers_truncated", .flag = PC_EVENT_DETAIL_CUT },
			 { "unanswered", .flag = PC_EVENT_UNANSWERED }, { "after_foreign" }) },
		.noun = "lookup of " },
	[PC_EVENT_CONNECT] = { "connect", NETWORK | PC_IS_CONTACT, pc_subject_connection,
		{ connection, FIELDS({ "path", pc_field_socket_path }, { "after_foreign" }) },
		.noun = "connect to " },
	[PC_EVENT_FLOW] = { "flow", NETWORK | PC_IS_CONTACT, pc_subject_connection,
		{ connection, FIELDS({ "sent", pc_field_sent }, { "received", pc_field_received }) } },
	[PC_EVENT_SERVER_NAME] = { "server_name", NETWORK | PC_IS_CONTACT, pc_subject_connection,
		{ connection, FIELDS({ "after_foreign" }) },
		.noun = "request to " },
	[PC_EVENT_FILE] = { "file", FILES | PC_IS_ROUTINE, pc_subject_file,
		{ volume_file, FIELDS({ "from", pc_field_from },
				      { "from_truncated", .flag = PC_EVENT_DETAIL_CUT },
				      { "moved_in", .flag = PC_EVENT_MOVED_IN },
				      { "moved_out", .flag = PC_EVENT_MOVED_OUT }) },
		pc_file_ops },
	[PC_EVENT_LOST] = { "lost", PC_FROM_KERNEL, pc_subject_lost,
		{ FIELDS({ "count", pc_field_lost_count }) } },
	[PC_EVENT_FOREIGN] = { "foreign", FILES | PC_IS_READ, pc_subject_read,
		{ volume_file, writer, response },
		pc_consume_ops },
	[PC_EVENT_CONSUME] = { "consume", FILES | PC_IS_READ | PC_IS_ROUTINE, pc_subject_read,
		{ volume_file, writer, FIELDS({ "many_writers", pc_field_many_writers }) },
		pc_consume_ops },
	[PC_EVENT_SECRET] = { "secret", FILES, pc_subject_file,
		{ FIELDS({ "op", pc_field_op }, { "path", pc_field_path },
			 { "path_truncated", pc_field_path_cut },
			 { "directory", .flag = PC_EVENT_DIRECTORY }), response },
		pc_consume_ops },
	[PC_EVENT_TAINT] = { "taint", FILES | PC_IS_LASTING, pc_subject_taint,
		{ volume_file, writer, response, FIELDS({ "cause" }, { "chain" }) },
		pc_consume_ops },
	[PC_EVENT_SESSION_START] = { "session_start", 0, pc_subject_start,
		{ FIELDS({ "kind" }, { "within" }, { "command" }, { "command_masked" }, { "cgroup" },
			 { "closed_sockets" }, { "escapable" }), policy } },
	[PC_EVENT_SESSION_END] = { "session_end", 0, pc_subject_end,
		{ FIELDS({ "exit_status" }, { "totals" }, { "tainted" }, { "sources" }) } },
	[PC_EVENT_CONTROL] = { "control", PC_FROM_KERNEL | PC_IS_LASTING, pc_subject_control,
		{ FIELDS({ "action", pc_field_intervention }, { "trigger", pc_field_trigger },
			 { "audit", .flag = PC_EVENT_AUDIT }, { "volume" }, { "writers" }, { "until" }),
		  FIELDS({ "method", pc_field_of_held_request }, { "name", pc_field_of_held_request },
			 { "addr", pc_field_of_held_request }, { "port", pc_field_of_held_request },
			 { "path", pc_field_of_held_request }, { "approval_id", pc_field_approval_id },
			 { "by", pc_field_decided_by }) } },
	[PC_EVENT_POLICY] = { "policy", 0, pc_subject_policy,
		{ FIELDS({ "previous_digest" }), policy } },
	[PC_EVENT_CONTAINER] = { "container", PC_IS_REPLAYED, pc_subject_container,
		{ FIELDS({ "container_id" }, { "container_name" }, { "image" }, { "cgroup" },
			 { "escapable" }, { "ambiguous" }) } },
	[PC_EVENT_REQUEST] = { "request", NETWORK, pc_subject_request,
		{ FIELDS({ "method", pc_field_method }, { "name", pc_field_peer_name },
			 { "port", pc_field_port }, { "addr", pc_field_addr },
			 { "proxy", pc_field_proxy }, { "path", pc_field_request_path },
			 { "query", pc_field_query }, { "query_masked" },
			 { "path_truncated", .flag = PC_EVENT_DETAIL_CUT },
			 { "http_version", pc_field_http_version }, { "websocket", pc_field_websocket },
			 { "status", pc_field_status },
			 { "sent", pc_field_sent }, { "received", pc_field_received },
			 { "request_rule", pc_field_request_rule }, { "credential", pc_field_credential },
			 { "approval", pc_field_approval }, { "approval_id", pc_field_approval_id },
			 { "after_foreign" }) },
		.noun = "request " },
	[PC_EVENT_ESCAPE] = { "escape", PC_FROM_KERNEL, pc_subject_escape,
		{ FIELDS({ "target", pc_field_subject }) },
		.noun = "use of " },
};
/* clang-format on */

const struct pc_event_type_info *pc_event_type_named(const char *name)
{
	for (int type = 0; type < PC_EVENT_TYPES; type++)
		if (*name == *pc_event_types[type].name && !strcmp(name, pc_event_types[type].name))
			return &pc_event_types[type];
	return NULL;
}

bool pc_event_type_has(const char *name, enum pc_event_trait trait)
{
	const struct pc_event_type_info *type = pc_event_type_named(name);

	return type && (type->traits & trait);
}

json_t *pc_event_types_with(enum pc_event_trait trait)
{
	json_t *names = json_array();

	for (int type = 0; type < PC_EVENT_TYPES; type++)
		if ((pc_event_types[type].traits & trait) == trait)
			json_array_append_new(names, json_string(pc_event_types[type].name));
	return names;
}

static size_t count_keys(const json_t *fields, const struct pc_field *field)
{
	__free char *exact_bytes = pc_format("%s_hex", field->key);

	return !!json_object_get(fields, field->key) + !!json_object_get(fields, exact_bytes);
}

bool pc_event_type_declares(enum pc_event_type type, const json_t *fields)
{
	size_t count = 0;

	for (const struct pc_field *field = pc_common_fields; field->key; field++)
		count += count_keys(fields, field);
	pc_each_field(field, &pc_event_types[type])
		count += count_keys(fields, field);
	return count == json_object_size(fields);
}

bool pc_event_is_miss(const json_t *fields)
{
	return pc_json_is(fields, "action", "miss") && !pc_json_flag(fields, "audit");
}

bool pc_event_has_missed(const struct pc_event_row *event)
{
	return pc_packed_is(event->fields, "action", "miss") &&
	       pc_packed_get(event->fields, "audit").kind != PC_VALUE_TRUE;
}

bool pc_event_is_taking(const struct pc_event_row *event)
{
	return pc_event_type_has(event->type, PC_IS_READ) && strcmp(event->verdict, "deny") != 0 &&
	       !pc_event_has_missed(event);
}

json_t *pc_event_writer_fields(uint64_t id, json_t *name, int64_t written, bool is_inferred)
{
	return json_pack("{s:O?,s:o,s:s,s:o*}", "writer", name, "writer_id", pc_json_from_id(id),
			 "written", pc_time_format(written).text, "inferred",
			 is_inferred ? json_true() : NULL);
}

bool pc_event_is_word(const char *text)
{
	return *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz_0123456789")];
}
