/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The decoders that the table of types names, each for one field. */
#pragma once

#include "events/decode.h"

struct pc_decoder {
	const struct pc_event *event;
	const struct pc_record *record;
	const struct pc_session_info *info;
	pc_buffer *fields;
};

pc_field_decoder pc_field_subject, pc_field_argv, pc_field_lost_count, pc_field_intervention,
	pc_field_trigger;

/* The verdict and the process. */
pc_field_decoder pc_field_reason, pc_field_reason_code, pc_field_rule, pc_field_shared,
	pc_field_pid, pc_field_ppid, pc_field_uid, pc_field_comm, pc_field_exe;

/* Lookups and connections. */
pc_field_decoder pc_field_qtype, pc_field_answers, pc_field_rcode, pc_field_proto, pc_field_addr,
	pc_field_port, pc_field_peer_name, pc_field_socket_path, pc_field_proxy,
	pc_field_local_addr, pc_field_local_port, pc_field_preexisting, pc_field_sent,
	pc_field_received;

/* Files. */
pc_field_decoder pc_field_volume, pc_field_op, pc_field_path, pc_field_path_cut, pc_field_outside,
	pc_field_outside_cut, pc_field_from, pc_field_object, pc_field_writer, pc_field_writer_id,
	pc_field_writer_node, pc_field_late, pc_field_written, pc_field_many_writers,
	pc_field_action;

/* Of a request. */
pc_field_decoder pc_field_method, pc_field_websocket, pc_field_request_path, pc_field_query,
	pc_field_http_version, pc_field_status, pc_field_request_rule, pc_field_credential,
	pc_field_approval, pc_field_approval_id, pc_field_decided_by, pc_field_of_held_request;
