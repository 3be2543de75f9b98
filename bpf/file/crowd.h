/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A summary of an object's writers, once it has many, so that neither a new writer nor a reader has
 * to go through them all. The slots stay the truth, and the summary can be made anew from them.
 *
 * Each slot but the head is in one of three states. Those from `summed` on have not been looked at.
 * Those of running sessions are listed apart, since they can still change. The rest belong to
 * sessions that have ended, and so can only lose what they have; they are summed up by group, and
 * the newest of each stands for it. One that is tainted or distrusted is in no group.
 *
 * Nobody waits for the lock. A slot enters its next state before it leaves the last, so a reader
 * that looks at them in the order above misses none. Whatever else could make a summary too lenient
 * voids it, and it is then begun anew.
 */
#pragma once

#include "file/label.h"

/* An entry of `apart` has enough of the writer's id to spare it a look at the others' slots. */
#define PC_CROWD_ENTRY(writer, slot) ((writer) << 16 | (slot))
#define PC_CROWD_SLOT(entry) ((__u16)(entry))

static __always_inline struct pc_crowd *pc_crowd_of(const struct pc_object *object)
{
	struct pc_object key = *object;

	return bpf_map_lookup_elem(&label_crowds, &key);
}

/* Its number. BPF has no instruction for this. */
static __always_inline __u32 pc_lowest_bit(__u64 bits)
{
	__u64 below = (bits & -bits) - 1;

	below -= (below >> 1) & 0x5555555555555555;
	below = (below & 0x3333333333333333) + ((below >> 2) & 0x3333333333333333);
	return ((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

static __always_inline __u64 *pc_crowd_age(void)
{
	return bpf_map_lookup_elem(&label_crowd_age, &(__u32){ 0 });
}

/* A load that later ones cannot pass. */
static __always_inline __u64 pc_crowd_load(__u64 *word)
{
	return __sync_fetch_and_or(word, 0);
}

static __always_inline void pc_crowd_void(struct pc_crowd *crowd)
{
	__sync_fetch_and_add(&crowd->voided, 1);
}

/* All of a slot that a reader's verdict rests on, other than its writer's id. It is never 0. */
static __always_inline __u64 pc_crowd_key(const struct pc_label *label,
					  const struct pc_file_work *file)
{
	__u32 ignored_by = file->stat.type == S_IFDIR ? label->ignored_by : 0;
	__u32 roles = (label->flags & PC_LABEL_ROLES) | (label->count ? PC_LABEL_CONTENT : 0);

	return pc_mix(pc_mix(0, (__u64)label->group << 32 | ignored_by), roles) | 1;
}

static __always_inline bool pc_crowd_can_group(const struct pc_label *label)
{
	return !(label->flags & PC_LABEL_TAINTED) &&
	       !bpf_map_lookup_elem(&label_distrusted, &(__u64){ label->writer });
}

/* Returns whether work->file.stat has a summary now, which this makes if it has slots enough. */
bool pc_crowd_make(struct pc_work *work);

/* Its summary, or NULL. */
static __always_inline struct pc_crowd *pc_crowd_find(struct pc_work *work,
						      const struct pc_label *head)
{
	struct pc_crowd *crowd;

	if (!(head->flags & PC_LABEL_MORE) || pc_is_url(&work->file))
		return NULL;
	crowd = pc_crowd_of(&work->file.stat.object);
	return crowd || !pc_crowd_make(work) ? crowd : pc_crowd_of(&work->file.stat.object);
}

/* Sums up what can be. Returns whether the summary can be used, which it may even if that fails. */
bool pc_crowd_update(struct pc_work *work, struct pc_crowd *crowd);

/* Returns 1 + the slot of work->file.who if that is listed apart, or 0. */
__u32 pc_crowd_find_slot(struct pc_work *work, struct pc_crowd *crowd);

/* Returns 1 + a spare slot among the next few of those that have been summed, or 0. */
__u32 pc_crowd_find_spare(struct pc_work *work, struct pc_crowd *crowd);

/* Call once a running session has claimed a @slot, before it puts anything in it. */
pc_void pc_crowd_note_claim(struct pc_crowd *crowd, __u64 writer, __u32 slot);
