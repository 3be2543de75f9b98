/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the files behind record.h share. */
#pragma once

#include "fleet/connection.h"
#include "store/remote.h"

#define PC_FLEET_ID_BITS 38 /* below the node's number, as in sql/tables.sql */

/* A read with several other writers is several events. All but the first get an id from here on. */
#define PC_FLEET_FIRST_ALIAS (1LL << 62)

struct pc_fleet_alias {
	int64_t id;
	size_t writer; /* its index among them */
};

struct pc_fleet_answer {
	char *question;
	PGresult *rows;
	struct pc_fleet_row_keys *keys; /* of each row, if they are a whole session */
	unsigned int users;
};

struct pc_fleet_seen_event {
	int64_t id;
	uint64_t session;
};

struct pc_fleet_record {
	struct pc_remote remote;
	struct pc_store *store;
	struct pc_fleet *fleet;
	bool infers;
	PC_VEC(int64_t) last_ids; /* of each node, by its number; later events are not seen */
	PC_VEC(struct pc_fleet_alias) aliases;
	json_t *alias_ids;
	struct pc_fleet_answer *answers[65521]; /* each has one place, by its question's hash */
	size_t answer_bytes;
	uint8_t asks[4096]; /* for a session's events, by its id */
	struct pc_fleet_seen_event seen[65536];
};

/* pc_fleet_query, with the rows cached by statement and parameters. */
int pc_fleet_record_ask(struct pc_fleet_record *record, const char *sql,
			const struct pc_fleet_params *params, struct pc_fleet_answer **answer);
void pc_fleet_answer_release(struct pc_fleet_answer *answer);

int pc_fleet_add_tables(struct pc_fleet_record *record);
void pc_fleet_add_scans(struct pc_fleet_record *record);
