// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "file/crowd.h"

#define SPARE_TRIES 8

struct walk {
	struct pc_work *work;
	struct pc_crowd *crowd;
};

__noinline bool pc_crowd_make(struct pc_work *work)
{
	struct pc_crowd *empty;
	struct pc_object key;

	if (!work || !pc_label_at(&work->file.stat.object, PC_CROWD_SIZE))
		return false;
	key = work->file.stat.object;
	empty = bpf_map_lookup_elem(&label_no_crowd, &(__u32){ 0 });
	if (empty)
		bpf_map_update_elem(&label_crowds, &key, empty, BPF_NOEXIST);
	return true;
}

static __always_inline __u64 *entry_at(struct pc_crowd *crowd, __u32 i)
{
	return &crowd->apart[pc_index(i, PC_CROWD_APART)];
}

/* Returns whether there was room. */
static __always_inline bool list_apart(struct pc_crowd *crowd, __u64 entry)
{
	__u64 unused = ~crowd->apart_in_use, bit = unused & -unused;
	__u32 i = pc_lowest_bit(unused);

	if (!bit || __sync_val_compare_and_swap(entry_at(crowd, i), 0, entry))
		return false;
	__sync_fetch_and_or(&crowd->apart_in_use, bit);
	return true;
}

/* If the lock is free, whoever takes it next will see the slot's new writer. */
__noinline pc_void pc_crowd_note_claim(struct pc_crowd *crowd, __u64 writer, __u32 slot)
{
	if (crowd && (pc_crowd_load(&crowd->lock) || slot < pc_crowd_load(&crowd->summed)) &&
	    !list_apart(crowd, PC_CROWD_ENTRY(writer, slot)))
		pc_crowd_void(crowd);
	return 0;
}

/* Its place, or the next free one, which is PC_CROWD_GROUPS if there is none. */
static __always_inline __u32 find_group(const struct pc_crowd *crowd, __u64 key)
{
	__u32 i = 0;

#pragma clang loop unroll(disable)
	while (i < PC_CROWD_GROUPS && i < crowd->group_count && crowd->groups[i].key != key)
		i++;
	return i;
}

static __always_inline void sum_up(const struct walk *walk, const struct pc_label *label,
				   __u32 slot)
{
	bool can_group = pc_crowd_can_group(label);
	__u64 key = pc_crowd_key(label, &walk->work->file),
	      run = 1ULL << (slot / PC_CROWD_RUN & 63);
	struct pc_crowd *crowd = walk->crowd;
	__u32 i = can_group ? find_group(crowd, key) : PC_CROWD_GROUPS;
	struct pc_crowd_group *group = &crowd->groups[pc_index(i, PC_CROWD_GROUPS)];

	if (!pc_label_is_active(label))
		return;
	if (i == PC_CROWD_GROUPS) {
		crowd->other_runs |= run;
	} else if (i == crowd->group_count) {
		*group = (struct pc_crowd_group){ key, label->version, slot, .runs = run };
		__sync_fetch_and_add(&crowd->group_count, 1);
	} else {
		group->runs |= run;
		if (label->version >= group->version) {
			group->version = label->version;
			group->slot = slot;
		}
	}
}

static __always_inline bool is_running(__u64 writer)
{
	return bpf_map_lookup_elem(&tallies, &writer);
}

static __always_inline __u64 bit_of(__u32 i)
{
	return 1ULL << pc_index(i, PC_CROWD_APART);
}

/* The label is read once its writer is known to have ended. If it has another by now, so be it. */
static long release_step(__u32 i, struct walk *walk)
{
	volatile __u64 *entry = entry_at(walk->crowd, i);
	struct pc_label *label;

	if (!(walk->crowd->apart_in_use & bit_of(i)))
		return pc_stop_if(walk->crowd->apart_in_use < bit_of(i));
	label = pc_label_at(&walk->work->file.stat.object, PC_CROWD_SLOT(*entry));
	if (label && PC_CROWD_ENTRY(label->writer, PC_CROWD_SLOT(*entry)) == *entry &&
	    is_running(label->writer))
		return PC_NEXT;
	if (label)
		sum_up(walk, label, PC_CROWD_SLOT(*entry));
	__sync_fetch_and_and(&walk->crowd->apart_in_use, ~bit_of(i));
	__sync_lock_test_and_set(entry, 0);
	return PC_NEXT;
}

/* It is if the summary has been begun anew while its writer runs. */
static __always_inline bool is_apart(const struct pc_crowd *crowd, __u64 entry)
{
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < PC_CROWD_APART; i++)
		if (crowd->apart[i] == entry)
			return true;
	return false;
}

static long sum_step(__u32 i, struct walk *walk)
{
	__u32 slot = walk->crowd->summed;
	struct pc_label *label = pc_label_at(&walk->work->file.stat.object, slot);
	__u64 writer = label ? label->writer : 0;

	if (!label)
		return PC_STOP;
	if (!is_running(writer))
		sum_up(walk, label, slot);
	else if (!is_apart(walk->crowd, PC_CROWD_ENTRY(writer, slot)) &&
		 !list_apart(walk->crowd, PC_CROWD_ENTRY(writer, slot)))
		return PC_STOP;
	__sync_fetch_and_add(&walk->crowd->summed, 1);
	return PC_NEXT;
}

static __always_inline bool is_sound(const struct pc_crowd *crowd, __u64 age)
{
	return crowd->summed && crowd->age == age && crowd->voided == crowd->voided_before;
}

static __always_inline void begin_anew(struct pc_crowd *crowd, __u64 age)
{
	__sync_lock_test_and_set(&crowd->summed, 1);
	__sync_fetch_and_add(&crowd->begun, 1);
	crowd->other_runs = crowd->group_count = 0;
	crowd->age = age;
	__sync_lock_test_and_set(&crowd->voided_before, pc_crowd_load(&crowd->voided));
}

__noinline bool pc_crowd_update(struct pc_work *work, struct pc_crowd *crowd)
{
	struct walk walk = { work, crowd };
	__u64 *age = pc_crowd_age();

	if (!age || !crowd || !work)
		return false;
	if (__sync_val_compare_and_swap(&crowd->lock, 0, 1))
		return is_sound(crowd, *age);
	if (!is_sound(crowd, *age))
		begin_anew(crowd, pc_crowd_load(age));
	if (crowd->apart_in_use)
		bpf_loop(PC_CROWD_APART, release_step, &walk, 0);
	bpf_loop(PC_LABEL_SLOTS_MAX, sum_step, &walk, 0);
	__sync_lock_test_and_set(&crowd->lock, 0);
	return crowd->voided == crowd->voided_before;
}

static long own_step(__u32 i, struct walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	__u64 entry = *entry_at(walk->crowd, i);
	struct pc_label *label;

	if (entry != PC_CROWD_ENTRY(file->who.writer, PC_CROWD_SLOT(entry)))
		return pc_stop_if(!(walk->crowd->apart_in_use >> pc_index(i, PC_CROWD_APART)));
	label = pc_label_at(&file->stat.object, PC_CROWD_SLOT(entry));
	if (!label || !pc_label_is_for(label, file))
		return PC_NEXT;
	file->search.found = PC_CROWD_SLOT(entry) + 1;
	return PC_STOP;
}

__noinline __u32 pc_crowd_find_slot(struct pc_work *work, struct pc_crowd *crowd)
{
	if (!work || !crowd)
		return 0;
	bpf_loop(PC_CROWD_APART, own_step, &(struct walk){ work, crowd }, 0);
	return work->file.search.found;
}

static long spare_step(__u32 i, struct walk *walk)
{
	struct pc_crowd *crowd = walk->crowd;
	__u32 slot = crowd->hand + 1 < crowd->summed ? crowd->hand + 1 : 1;
	struct pc_label *label = pc_label_at(&walk->work->file.stat.object, slot);

	crowd->hand = slot;
	if (!label || !pc_label_is_spare(label))
		return PC_NEXT;
	walk->work->file.search.offered = slot + 1;
	return PC_STOP;
}

__noinline __u32 pc_crowd_find_spare(struct pc_work *work, struct pc_crowd *crowd)
{
	if (!work || !crowd || !~crowd->apart_in_use)
		return 0;
	bpf_loop(SPARE_TRIES, spare_step, &(struct walk){ work, crowd }, 0);
	return work->file.search.offered;
}
