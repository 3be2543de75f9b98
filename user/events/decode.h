/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* From a record of the ring buffer to an event's fields. */
#pragma once

#include "events/types.h"

#define PC_LOST_REASON "the ring buffer was full"

struct pc_record {
	const struct pc_event *event;
	const char *parts[PC_PARTS];
	/* For the caller to set. */
	int64_t tai_offset;
	bool mask_argv;
};

/* What the numbers in a session's records stand for. Each may be NULL. */
struct pc_session_info {
	uint64_t pod;	     /* the id of its cgroup, if the session is a pod's */
	json_t *rules;	     /* as in the policy's document */
	json_t *roots;	     /* of {volume, prefix, expect}; a secret has only a prefix */
	json_t *respond;     /* as in the document */
	json_t *writer;	     /* the name of the writer that the record tells of */
	json_t *writer_node; /* if that is another */
};

/* Returns false if @bytes is no record. */
bool pc_record_read(const void *bytes, size_t len, struct pc_record *record);

/* Packs its fields into @fields, which is empty. */
void pc_record_fields(const struct pc_record *record, const struct pc_session_info *info,
		      pc_buffer *fields);

/* The common fields of an event that no process caused. */
json_t *pc_event_fields_new(const char *reason);

/* The same for one that this process causes. @action may be NULL. */
json_t *pc_event_fields_of_caller(const char *action, const char *reason);
