// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Adding a writer to an object. There are no locks. Only a slot's own writer adds to it, and a slot
 * passes to another only when it is idle and its writer has ended. Slots are deleted only with
 * their file.
 */
#include "file/crowd.h"

#define CLAIM_TRIES 256

struct walk {
	struct pc_work *work;
};

/* Looks for the writer's slot, and else for the first that is spare or missing. */
static long find_step(__u32 i, struct walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	__u32 slot = file->search.from + i;
	struct pc_label *label = pc_label_at(&file->stat.object, slot);

	if (label && pc_label_is_for(label, file)) {
		file->search.found = slot + 1;
		return PC_STOP;
	}
	if (!file->search.spare && slot < PC_LABEL_SLOTS_MAX &&
	    (!label || pc_label_is_spare(label)))
		file->search.spare = slot + 1;
	return pc_stop_if(!label);
}

static __always_inline bool append_slot(struct pc_work *work, __u32 slot)
{
	struct pc_label *last = pc_label_at(&work->file.stat.object, slot - 1);

	if (!last || !pc_label_insert(work, slot, true))
		return false;
	__sync_fetch_and_or(&last->flags, PC_LABEL_MORE);
	pc_label_mark_dirty(&work->file.stat.object, slot - 1);
	return true;
}

/* Returns whether the slot is now the writer's. Another task may take it first. */
static __always_inline bool claim(struct pc_label *label, const struct pc_file_work *file)
{
	__u64 before = label->writer;

	if (!pc_label_is_spare(label) ||
	    __sync_val_compare_and_swap(&label->writer, before, file->who.writer) != before)
		return false;
	label->group = file->who.group;
	if (file->stat.type == S_IFDIR)
		label->ignored_by = file->who.ignored_by;
	__sync_fetch_and_and(&label->flags, ~PC_LABEL_TAINTED);
	return true;
}

/* One try at a slot. */
static long claim_step(__u32 try, struct walk *walk)
{
	struct pc_slot_search *search = &walk->work->file.search;
	struct pc_label *label;

	search->spare = try ? 0 : search->offered;
	bpf_loop(PC_LABEL_SLOTS_MAX, find_step, walk, 0);
	if (search->found)
		return PC_STOP;
	if (!search->spare && search->from) {
		search->from = 0;
		return PC_NEXT;
	}
	if (!search->spare)
		return PC_STOP;
	label = pc_label_at(&walk->work->file.stat.object, search->spare - 1);
	if (!label)
		return pc_stop_if(!append_slot(walk->work, search->spare - 1));
	search->is_claimed = claim(label, &walk->work->file);
	search->found = search->is_claimed ? search->spare : 0;
	return pc_stop_if(search->found);
}

/* Sets work->file.search.found to 1 + the writer's slot, which it may have to claim, or to 0. */
static __always_inline void find_slot(struct pc_work *work, struct pc_label *head, bool is_own)
{
	struct pc_slot_search *search = &work->file.search;
	struct pc_crowd *crowd;

	*search = (struct pc_slot_search){ 0 };
	search->found = pc_label_is_for(head, &work->file) ||
			(!(head->flags & PC_LABEL_MORE) && claim(head, &work->file));
	if (search->found)
		return;
	crowd = is_own ? pc_crowd_find(work, head) : NULL;
	if (crowd && pc_crowd_find_slot(work, crowd))
		return;
	if (crowd && pc_crowd_update(work, crowd)) {
		search->from = crowd->summed;
		if (pc_crowd_find_slot(work, crowd))
			return;
		pc_crowd_find_spare(work, crowd);
	}
	bpf_loop(CLAIM_TRIES, claim_step, &(struct walk){ work }, 0);
}

static __always_inline void merge(struct pc_label *label, const struct pc_file_work *file)
{
	/* An open file alone is no new version of what the writer wrote before. */
	if (file->stat.type == S_IFDIR || (file->who.flags & PC_LABEL_ROLES) ||
	    !(label->flags & PC_LABEL_ROLES)) {
		label->version = file->who.version;
		__sync_fetch_and_or(&label->flags, file->who.flags);
	}
	__sync_fetch_and_add(&label->count, file->who.count);
}

/*
 * Only the running session's own slots are kept track of in a summary, and any other voids it. One
 * that is made in between has yet to look at the slot.
 */
static __always_inline __u32 add(struct pc_work *work, struct pc_label *head, bool is_own)
{
	struct pc_slot_search *search = &work->file.search;
	struct pc_crowd *crowd;
	struct pc_label *label;

	find_slot(work, head, is_own);
	if (work->file.who.flags & PC_LABEL_TREE)
		__sync_fetch_and_or(&head->flags, PC_LABEL_HAS_TREE);
	label = search->found > 1 ? pc_label_at(&work->file.stat.object, search->found - 1) : head;
	if (!search->found || !label) {
		__sync_fetch_and_or(&head->flags, PC_LABEL_UNRECORDED);
		pc_label_mark_dirty(&work->file.stat.object, 0);
		return 0;
	}
	if (is_own && search->is_claimed && search->found > 1)
		pc_crowd_note_claim(pc_crowd_of(&work->file.stat.object), work->file.who.writer,
				    search->found - 1);
	merge(label, &work->file);
	crowd = head->flags & PC_LABEL_MORE ? pc_crowd_of(&work->file.stat.object) : NULL;
	if (crowd && !is_own)
		pc_crowd_void(crowd);
	if (crowd)
		__sync_fetch_and_add(&crowd->additions, 1);
	pc_label_mark_dirty(&work->file.stat.object, search->found - 1);
	return search->found;
}

__noinline __u32 pc_label_add(struct pc_work *work, struct pc_label *head)
{
	return work && head ? add(work, head, work->file.who.writer == work->session.id) : 0;
}

__noinline __u32 pc_label_add_inherited(struct pc_work *work)
{
	struct pc_label *head = work ? pc_label_head(work) : NULL;

	return work && head ? add(work, head, false) : 0;
}
