/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The session that stands for a `volume` command in the store. */
#pragma once

#include "store/sessions.h"

/* The session is stored with its first entry. Clear `row` afterwards. */
struct pc_volume_record {
	struct pc_store *store;
	const char *action;
	struct pc_session_row row;
	uint64_t seq; /* 0 while nothing is stored */
};

int pc_volume_record_entry(struct pc_volume_record *record, const json_t *entry,
			   const char *reason);

/* Until this, the session has no exit status, and that is how a killed command leaves it. */
int pc_volume_record_end(struct pc_volume_record *record, int status, const char *reason);
