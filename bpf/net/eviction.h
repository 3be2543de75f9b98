/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The tables that a session's own traffic fills. The kernel evicts nothing from them. A session
 * keeps a queue of what it has added to each, and past its quota it gives up the entry at the
 * front. One that has been renewed since it joined goes to the back. So the work follows what is
 * added, and no packet program walks a whole table.
 */
#pragma once

#include "core/quota.h"
#include "net/effort.h"

#define PC_FREE_EVICTIONS 32

/* Adds @entry at the back, and returns the queue's length, or else 0. @place is room for a key. */
static __always_inline __u32 pc_queue_push(void *queue, struct pc_id_key *place, __u64 session,
					   enum pc_quota_table table, const void *entry)
{
	struct pc_quota *quota;

	*place = (struct pc_id_key){ session, table };
	quota = bpf_map_lookup_elem(&shares, place);
	if (!quota)
		return 0;
	place->id = __sync_fetch_and_add(&quota->added, 1);
	return bpf_map_update_elem(queue, place, entry, BPF_NOEXIST) ? 0 :
	       (place->id + 1 - quota->room)			     ?:
								       1;
}

/* Moves the front to @entry, if the queue is longer than @length. */
static __always_inline bool pc_queue_pop(void *queue, __u64 session, enum pc_quota_table table,
					 __u32 length, void *entry, __u32 size)
{
	struct pc_id_key place = { session, table };
	struct pc_quota *quota = bpf_map_lookup_elem(&shares, &place);
	void *front;

	if (!quota)
		return false;
	place.id = quota->room;
	if (quota->added - place.id <= length ||
	    __sync_val_compare_and_swap(&quota->room, place.id, place.id + 1) != (__s64)place.id)
		return false;
	front = bpf_map_lookup_elem(queue, &place);
	return front && !bpf_probe_read_kernel(entry, size, front) &&
	       !bpf_map_delete_elem(queue, &place);
}

/*
 * For an entry that has made a queue longer than its quota. A long answer leaves most of the work
 * to later ones, unless the queue is twice as long already.
 */
static __always_inline void pc_owe_eviction(struct pc_work *work, struct pc_learning *added,
					    __u32 length)
{
	if (added->excess >= PC_FREE_EVICTIONS) {
		if (length <= 2 * added->quota)
			return;
		work->effort += PC_EFFORT_EVICTION;
	}
	added->excess++;
}

/*
 * Call the first before a packet adds to work->new_grants and work->new_aliases, then the second.
 */
pc_void pc_prepare_for_answers(struct pc_work *work);
pc_void pc_evict_answers(struct pc_work *work);

/* Notes that @key has been heard from now. Unless @may_add, only if it is known. */
pc_void pc_note_caller(const struct pc_session *session, const struct pc_caller_key *key,
		       bool may_add);
