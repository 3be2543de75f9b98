/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A block: events that arrived one after another, which the store compresses into one row.
 *
 * Each event has an id, which counts arrivals, and the upper bits of that are its block's number. A
 * block may lack some of its ids: those events have expired, or it grew large and was ended early.
 */
#pragma once

#include "events/types.h"

#define PC_BLOCK_BITS 7
#define PC_BLOCK_EVENTS (1 << PC_BLOCK_BITS)

/* A set of kinds of event. Each type has one bit for its alerts, and one for its other events. */
typedef uint64_t pc_kinds;

#define PC_KIND_FIRST_ALERT 32
#define PC_KINDS_QUIET ((pc_kinds)UINT32_MAX)
#define PC_KINDS_ALERTS (~PC_KINDS_QUIET)
#define PC_KINDS_OF(type) (((pc_kinds)1 << PC_KIND_FIRST_ALERT | 1) << (type))

/* Types of later versions, which a bundle can have, share their two bits. */
pc_kinds pc_kinds_named(const char *type);
pc_kinds pc_kinds_with(enum pc_event_trait trait);
pc_kinds pc_kind_of(const char *type, bool alert);

/* What an event is found by. Each is NULL or 0 if it has none. */
struct pc_event_keys {
	const char *subject; /* a host or a path */
	uint64_t object, writer;
};

struct pc_event_keys pc_event_keys_of(struct pc_packed fields);

struct pc_block_event {
	struct pc_event_row row; /* its `position` is its id */
	pc_kinds kind;
	struct pc_event_keys keys; /* see pc_block_find_keys */
};

struct pc_block {
	int64_t number;
	unsigned int references;
	pc_buffer plain, compressed;

	/* In the order of their ids. They point into `plain`. */
	struct pc_block_event events[PC_BLOCK_EVENTS];
	size_t count;
	size_t keyed;			 /* so many have their keys */
	uint8_t places[PC_BLOCK_EVENTS]; /* 1 + the index of each id's event, or 0 */
};

/* The caller has the first reference. */
struct pc_block *pc_block_new(int64_t number);
struct pc_block *pc_block_hold(struct pc_block *block);
void pc_block_release(struct pc_block *block);

static inline void pc_block_release_at(struct pc_block **block)
{
	pc_block_release(*block);
}

#define __block __cleanup(pc_block_release_at)

/* Copies @event, whose @id is the block's and is higher than any that it has. */
void pc_block_add(struct pc_block *block, int64_t id, const struct pc_event_row *event);

/* NULL if it has none with this @id. */
const struct pc_block_event *pc_block_event(const struct pc_block *block, int64_t id);

/* Sets the events' keys. */
void pc_block_find_keys(struct pc_block *block);

/* Sets `compressed`. */
void pc_block_compress(struct pc_block *block);

/* NULL if the @len bytes of @data are damaged. */
struct pc_block *pc_block_decompress(int64_t number, const void *data, size_t len);
