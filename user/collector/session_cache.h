/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A cache of what the store says of each session and its policies, for turning records into events.
 */
#pragma once

#include "events/decode.h"
#include "loader/instance.h"
#include "pc/glob.h"
#include "store/store.h"

struct pc_known_session {
	uint64_t id;
	uint16_t generation;
	struct pc_session_info info;
	struct pc_glob **expected; /* beside info.roots; each is compiled when first needed */
};

struct pc_known_writer {
	uint64_t id;
	json_t *name, *node; /* the second only for another node's */
};

struct pc_session_cache {
	const struct pc_instance *instance;
	unsigned int store_generation;
	PC_VEC(struct pc_known_session) known;
	size_t last;			 /* the one of those that was asked for last */
	struct pc_known_writer *writers; /* each has one place, by its id */
};

void pc_session_cache_clear(struct pc_session_cache *cache);

/* What these give is borrowed until the next call. A forgotten session has empty info. */
int pc_session_cache_get(struct pc_session_cache *cache, struct pc_store *store,
			 const struct pc_event *event, struct pc_session_info *info);

/* The `expect` of the volume that @event is in, or NULL. */
int pc_session_cache_expected(struct pc_session_cache *cache, struct pc_store *store,
			      const struct pc_event *event, const struct pc_glob **glob);
