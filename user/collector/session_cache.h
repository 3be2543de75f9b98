/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A cache of what the store says of each session and its policies, for turning records into events.
 */
#pragma once

#include "events/decode.h"
#include "pc/glob.h"
#include "store/store.h"

struct pc_known_session {
	uint64_t id;
	uint16_t generation;
	json_t *name;
	struct pc_legend legend;
	struct pc_glob **expected; /* beside legend.roots; each is compiled when first needed */
};

struct pc_legends {
	PC_VEC(struct pc_known_session) known;
};

void pc_legends_clear(struct pc_legends *legends);

/* What these give is borrowed until the next call. A forgotten session has an empty legend. */
int pc_legends_get(struct pc_legends *legends, struct pc_store *store, const struct pc_event *event,
		   struct pc_legend *legend);
int pc_legends_name(struct pc_legends *legends, struct pc_store *store, uint64_t session,
		    json_t **name);

/* The `expect` of the volume that @event is in, or NULL. */
int pc_legends_expected(struct pc_legends *legends, struct pc_store *store,
			const struct pc_event *event, const struct pc_glob **glob);
