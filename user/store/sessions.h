/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The sessions in the store. */
#pragma once

#include "store/store.h"

#define PC_NO_STATUS (-1)

struct pc_session_row {
	uint64_t id;
	char *name, *node;
	int64_t started, ended; /* `ended` is 0 while it lasts */
	int status;
	json_t *details; /* its command, policy and volumes, and where to find it in the kernel */
};

/* How a session came about, which decides how it ends. */
enum pc_kind {
	PC_KIND_RUN,
	PC_KIND_JOB,
	PC_KIND_CGROUP, /* this and those after it have a cgroup that someone else made */
	PC_KIND_CONTAINER,
	PC_KIND_POD,
};

extern const char *const pc_kind_names[];

enum pc_kind pc_session_row_kind(const struct pc_session_row *row);

typedef PC_VEC(struct pc_session_row) pc_session_rows;

void pc_session_row_clear(struct pc_session_row *row);
void pc_session_rows_clear(pc_session_rows *rows);

#define __session_row __cleanup(pc_session_row_clear)
#define __session_rows __cleanup(pc_session_rows_clear)

int pc_store_add_session(struct pc_store *store, const struct pc_session_row *row);

/* Stores the row's `ended` and `status`. */
int pc_store_end_session(struct pc_store *store, const struct pc_session_row *row);
int pc_store_remove_session(struct pc_store *store, uint64_t id);

/* Sets the keys of @details, and keeps the others. Call in a transaction. */
int pc_store_amend_session(struct pc_store *store, uint64_t id, json_t *details);

/* A policy that a session is about to be given: `policy_digest` and `roots` in @details. */
int pc_store_add_generation(struct pc_store *store, uint64_t id, uint16_t number,
			    const json_t *details);

/* Puts those two keys in @details, unless the session has only ever had one policy. */
int pc_store_get_generation(struct pc_store *store, uint64_t id, uint16_t number, json_t *details);

/* Appends the `roots` of each policy that the session has had, the newest policy's first. */
int pc_store_roots_of(struct pc_store *store, uint64_t id, json_t *roots);

/* Oldest first. */
int pc_store_list_sessions(struct pc_store *store, bool ended_too, pc_session_rows *rows);

/* These fail with -ENOENT. A name means its newest session. */
int pc_store_get_session(struct pc_store *store, uint64_t id, struct pc_session_row *row);
int pc_store_find_session(struct pc_store *store, const char *name_or_id,
			  struct pc_session_row *row);

/* For a command that acts on what a session wrote: warns if older ones have its name too. */
int pc_store_find_writer(struct pc_store *store, const char *name_or_id,
			 struct pc_session_row *row);

/* The length of the session's name, or with 0, of the longest. */
int pc_store_name_width(struct pc_store *store, uint64_t session, int *width);

typedef PC_VEC(uint64_t) pc_store_ids;

/* The sessions that have not ended, oldest first, without the cost of reading their details. */
int pc_store_list_live(struct pc_store *store, bool only_with_files, pc_store_ids *ids);
