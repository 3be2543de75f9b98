// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Taking an object that has many writers. Those who are running, or whom the reader does not trust,
 * are judged and reported one by one as ever. For each trusted group of the others there is one
 * event, which names the newest. The store knows the rest by their labels.
 */
#include "file/crowd.h"
#include "file/writer_lookup.h"

struct walk {
	struct pc_work *work;
	struct pc_crowd *crowd;
};

static __always_inline struct pc_label *label_at(const struct walk *walk, __u32 slot)
{
	return pc_label_at(&walk->work->file.stat.object, slot);
}

static long unsummed_step(__u32 i, struct walk *walk)
{
	struct pc_label *label = label_at(walk, walk->work->file.reading.summed + i);

	pc_writer_take_slot(walk->work, label);
	return pc_stop_if(!label);
}

static long apart_step(__u32 i, struct walk *walk)
{
	__u64 rest = walk->work->file.reading.apart_in_use >> pc_index(i, PC_CROWD_APART);
	__u64 entry = walk->crowd->apart[pc_index(i, PC_CROWD_APART)];

	if ((rest & 1) && entry)
		pc_writer_take_slot(walk->work, label_at(walk, PC_CROWD_SLOT(entry)));
	return pc_stop_if(rest <= 1);
}

/* The group's newest writer, or NULL if that has left it. */
static __always_inline struct pc_label *newest_of(const struct walk *walk, __u32 i)
{
	struct pc_crowd_group *group = &walk->crowd->groups[pc_index(i, PC_CROWD_GROUPS)];
	struct pc_label *label = label_at(walk, group->slot);

	return label && pc_label_is_active(label) && !(label->flags & PC_LABEL_TAINTED) &&
			       label->version == group->version &&
			       pc_crowd_key(label, &walk->work->file) == group->key ?
		       label :
		       NULL;
}

static long judge_step(__u32 i, struct walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	struct pc_label *label = newest_of(walk, i);

	file->reading.is_stale = !label;
	if (!label)
		return PC_STOP;
	file->who = *label;
	if (pc_writer_counts(file, label) && pc_reason_is_foreign(pc_writer_judge(walk->work)))
		file->reading.runs |= walk->crowd->groups[pc_index(i, PC_CROWD_GROUPS)].runs;
	else
		file->reading.trusted |= 1 << pc_index(i, PC_CROWD_GROUPS);
	return PC_NEXT;
}

static __always_inline bool is_in_trusted_group(const struct walk *walk,
						const struct pc_label *label)
{
	__u64 key = pc_crowd_key(label, &walk->work->file);

	/* With a mask of all that match, the verifier could go through each of its values. */
#pragma clang loop unroll(disable)
	for (__u32 i = 0; i < PC_CROWD_GROUPS; i++)
		if (walk->crowd->groups[i].key == key &&
		    (walk->work->file.reading.trusted >> i & 1))
			return pc_crowd_can_group(label);
	return false;
}

/* One that is running has been taken already. */
static long untrusted_step(__u32 i, struct walk *walk)
{
	struct pc_crowd_reading *reading = &walk->work->file.reading;
	__u32 slot = pc_lowest_bit(reading->runs) * PC_CROWD_RUN + i % PC_CROWD_RUN;
	struct pc_label *label = label_at(walk, slot);

	if (i % PC_CROWD_RUN == PC_CROWD_RUN - 1)
		reading->runs &= reading->runs - 1;
	if (slot && label && pc_label_is_active(label) && !is_in_trusted_group(walk, label)) {
		reading->met_other = true;
		pc_writer_take_slot(walk->work, label);
	}
	return pc_stop_if(!label || !reading->runs);
}

static long report_step(__u32 i, struct walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	struct pc_label *label;

	if (!(file->reading.trusted >> pc_index(i, PC_CROWD_GROUPS) & 1))
		return PC_NEXT;
	label = newest_of(walk, i);
	file->reading.is_stale = !label;
	pc_writer_take_slot(walk->work, label);
	return pc_stop_if(!label);
}

/* Returns whether the summary has turned out to be sound. */
static __always_inline bool judge_groups(struct walk *walk)
{
	struct pc_crowd_reading *reading = &walk->work->file.reading;
	struct pc_crowd *crowd = walk->crowd;

	*reading = (struct pc_crowd_reading){ pc_crowd_load(&crowd->begun) };
	reading->summed = pc_crowd_load(&crowd->summed);
	reading->apart_in_use = pc_crowd_load(&crowd->apart_in_use);
	bpf_loop(PC_LABEL_SLOTS_MAX, unsummed_step, walk, 0);
	if (reading->apart_in_use)
		bpf_loop(PC_CROWD_APART, apart_step, walk, 0);
	pc_crowd_load(&crowd->lock);
	bpf_loop(crowd->group_count, judge_step, walk, 0);
	reading->runs |= crowd->other_runs;
	return !reading->is_stale && pc_crowd_load(&crowd->begun) == reading->begun;
}

static __always_inline bool sums_up(const struct pc_work *work)
{
	return !(work->file.op == PC_CONSUME_EXEC && work->file.sharing.has_exec) &&
	       bpf_map_lookup_elem(&file_marks, &(struct pc_id_key){ pc_policy_key(&work->session),
								     PC_SUMS_UP_WRITERS });
}

__noinline bool pc_writer_take_crowd(struct pc_work *work)
{
	struct pc_label *head = work ? pc_label_head(work) : NULL;
	struct walk walk = { work, work && head ? pc_crowd_find(work, head) : NULL };
	struct pc_crowd_reading *reading;

	if (!work || !walk.crowd || !sums_up(work))
		return false;
	reading = &work->file.reading;
	pc_writer_take_slot(work, head);
	for (int tries = 2; !pc_crowd_update(work, walk.crowd) || !judge_groups(&walk);) {
		if (!--tries)
			return false;
		if (reading->is_stale)
			pc_crowd_void(walk.crowd);
	}
	if (reading->runs) {
		bpf_loop(PC_LABEL_SLOTS_MAX, untrusted_step, &walk, 0);
		if (!reading->met_other)
			pc_crowd_void(walk.crowd); /* it has outlived the cause */
	}
	if (work->file.error) /* nothing has been taken */
		return true;
	work->file.many_writers = true;
	bpf_loop(walk.crowd->group_count, report_step, &walk, 0);
	work->file.many_writers = false;
	return !reading->is_stale && pc_crowd_load(&walk.crowd->begun) == reading->begun;
}
