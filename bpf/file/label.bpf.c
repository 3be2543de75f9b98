// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * There are no locks. Only a slot's own writer adds to it, and a slot passes to another only when
 * it is idle and its writer has ended. Slots are deleted only with their file.
 */
#include <linux/errno.h>

#include "file/label.h"

__noinline pc_void pc_label_mark_dirty(const struct pc_object *object, __u64 slot)
{
	struct pc_label_key key = { .slot = slot };
	__u64 *misses;

	if (!object)
		return 0;
	key.object = *object;
	if (!bpf_ringbuf_output(&label_journal, &key, sizeof(key), BPF_RB_NO_WAKEUP))
		return 0;
	misses = bpf_map_lookup_elem(&label_misses, &(__u32){ 0 });
	if (misses)
		__sync_fetch_and_add(misses, 1);
	return 0;
}

__noinline bool pc_label_insert(struct pc_work *work, __u64 slot, bool blank)
{
	struct pc_filesystem *system;
	struct pc_label_key key;
	long error;

	work = pc_work_for_maps(work);
	if (!work || work->file.fs.number == PC_FILESYSTEM_OF_PROBES)
		return false;
	key = (struct pc_label_key){ work->file.stat.object, slot };
	error = bpf_map_update_elem(&labels, &key, blank ? &work->file.blank : &work->file.who,
				    BPF_NOEXIST);
	if (!(int)error || (int)error == -EEXIST)
		return true;

	system = pc_filesystem_of(&work->file.fs);
	if (!system)
		return false;
	system->full = true;
	/* Behind a URL, the change is refused instead. */
	if (!pc_is_url(&work->file) && pc_label_open_gap(system, &work->file.fs))
		work->file.opened_gap = true;
	return false;
}

struct slot_walk {
	struct pc_work *work;
	__u32 found;
	__u32 roles;
};

static __always_inline long next_slot(const struct pc_label *label)
{
	return pc_stop_if(!(label->flags & PC_LABEL_MORE));
}

static long holder_step(__u32 slot, struct slot_walk *walk)
{
	struct pc_label *label = pc_label_at(&walk->work->file.stat.object, slot);

	if (!label)
		return PC_STOP;
	walk->found = label->count;
	return walk->found ? PC_STOP : next_slot(label);
}

/* Many calls unlock the inode before their last hook. One that fails never sets the stamp. */
#define BUSY_COUNT 0xff
#define BUSY_TICKS (4 << 8) /* about a second */

static __always_inline __u32 busy_clock(void)
{
	return (bpf_ktime_get_boot_ns() >> 28) << 8;
}

static __always_inline bool is_busy(__u32 busy)
{
	return (busy & BUSY_COUNT) && (busy & ~BUSY_COUNT) - busy_clock() <= BUSY_TICKS;
}

static __always_inline bool differs(const struct pc_label *head, const struct pc_file_work *file,
				    enum pc_stamp stamp)
{
	const struct pc_inode_stat *stat = &file->stat;

	if (stamp == PC_STAMP_WHOLE && !is_busy(head->busy) &&
	    (file->fs.remote ? stat->ctime > head->ctime : stat->ctime != head->ctime))
		return true;
	return stat->type != S_IFDIR && (head->size != pc_label_digest(stat->size) ||
					 (stamp != PC_STAMP_SIZE && !file->fs.remote &&
					  head->mtime != pc_label_digest(stat->mtime)));
}

static __always_inline void read_again(struct pc_file_work *file)
{
	pc_inode_read(&file->stat, &file->fs, file->stat.address);
}

__noinline __u32 pc_label_compare(struct pc_work *work, enum pc_stamp stamp)
{
	struct slot_walk walk = { work };
	struct pc_label *head = work ? pc_label_head(work) : NULL;
	struct pc_inode_stat *stat;

	if (!head)
		return 0;
	stat = &work->file.stat;
	if (stat->locked || !differs(head, &work->file, stamp))
		return 0;
	/* No hook follows a store into a mapping, so the stamp waits for the close. */
	if (stat->open_for_writing)
		bpf_loop(PC_LABEL_SLOTS_MAX, holder_step, &walk, 0);
	/* Another session may have finished a change in the meantime. */
	if (!walk.found)
		read_again(&work->file);
	if (walk.found || stat->locked || !differs(head, &work->file, stamp))
		return 0;
	return pc_label_in_gap(&work->file.fs, stat) ? PC_LABEL_UNCERTAIN : PC_LABEL_UNKNOWN;
}

__noinline pc_void pc_label_verify(struct pc_work *work, enum pc_stamp stamp)
{
	__u32 uncertain = pc_label_compare(work, stamp);
	struct pc_label *head = work && uncertain ? pc_label_head(work) : NULL;

	if (!head)
		return 0;
	__sync_fetch_and_or(&head->flags, uncertain);
	return pc_label_stamp(work);
}

__noinline pc_void pc_label_prepare(struct pc_work *work)
{
	struct pc_label *head = work ? pc_label_head(work) : NULL;
	__u32 busy;

	if (!head)
		return 0;
	pc_label_verify(work, PC_STAMP_WHOLE);
	busy = head->busy;
	head->busy = (busy_clock() + BUSY_TICKS) |
		     (is_busy(busy) ? pc_min((busy & BUSY_COUNT) + 1, BUSY_COUNT) : 1);
	return 0;
}

__noinline pc_void pc_label_stamp(struct pc_work *work)
{
	struct pc_label *head = work ? pc_label_head(work) : NULL;
	__u32 busy;

	if (!head)
		return 0;
	read_again(&work->file);
	pc_label_set_stamp(head, &work->file);
	busy = head->busy;
	if (busy)
		head->busy = is_busy(busy - 1) ? busy - 1 : 0;
	return pc_label_mark_dirty(&work->file.stat.object, 0);
}

/* A directory keeps apart the names that a writer made before its taint, and those it ignores. */
static __always_inline bool is_for(const struct pc_label *label, const struct pc_file_work *file)
{
	return label->writer == file->who.writer &&
	       (file->stat.type != S_IFDIR ||
		(label->ignored_by == file->who.ignored_by &&
		 !((label->flags ^ file->who.flags) & PC_LABEL_TAINTED)));
}

static __always_inline bool is_spare(const struct pc_label *label)
{
	return !label->count && !(label->flags & PC_LABEL_ROLES) && !pc_session_of(label->writer);
}

/* Looks for the writer's slot, and else for the first that is spare or missing. */
static long find_step(__u32 slot, struct slot_walk *walk)
{
	struct pc_label *label = pc_label_at(&walk->work->file.stat.object, slot);

	if (label && is_for(label, &walk->work->file)) {
		walk->found = slot + 1;
		return PC_STOP;
	}
	if (!walk->work->file.spare && (!label || is_spare(label)))
		walk->work->file.spare = slot + 1;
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

/* One try at a slot. Another task may take it first. */
static long claim_step(__u32 try, struct slot_walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	struct pc_label *label;
	__u64 before;

	walk->work->file.spare = 0;
	bpf_loop(PC_LABEL_SLOTS_MAX, find_step, walk, 0);
	if (walk->found || !walk->work->file.spare)
		return PC_STOP;
	label = pc_label_at(&file->stat.object, walk->work->file.spare - 1);
	if (!label)
		return pc_stop_if(!append_slot(walk->work, walk->work->file.spare - 1));
	before = label->writer;
	if (!is_spare(label) ||
	    __sync_val_compare_and_swap(&label->writer, before, file->who.writer) != before)
		return PC_NEXT;
	label->group = file->who.group;
	if (file->stat.type == S_IFDIR)
		label->ignored_by = file->who.ignored_by;
	__sync_fetch_and_and(&label->flags, ~PC_LABEL_TAINTED);
	walk->found = walk->work->file.spare;
	return PC_STOP;
}

#define CLAIM_TRIES 256

__noinline __u32 pc_label_add(struct pc_work *work)
{
	struct slot_walk walk = { work };
	struct pc_label *head = work ? pc_label_head(work) : NULL, *label;

	if (!head)
		return 0;
	bpf_loop(CLAIM_TRIES, claim_step, &walk, 0);
	label = walk.found ? pc_label_at(&work->file.stat.object, walk.found - 1) : NULL;
	if (!label) {
		__sync_fetch_and_or(
			&head->flags,
			PC_LABEL_UNRECORDED |
				(work->file.who.flags & PC_LABEL_TREE ? PC_LABEL_HAS_TREE : 0));
		pc_label_mark_dirty(&work->file.stat.object, 0);
		return 0;
	}
	/* An open file alone is no new version of what the writer wrote before. */
	if (work->file.stat.type == S_IFDIR || (work->file.who.flags & PC_LABEL_ROLES) ||
	    !(label->flags & PC_LABEL_ROLES)) {
		label->version = work->file.who.version;
		__sync_fetch_and_or(&label->flags, work->file.who.flags);
	}
	__sync_fetch_and_add(&label->count, work->file.who.count);
	if (work->file.who.flags & PC_LABEL_TREE)
		__sync_fetch_and_or(&head->flags, PC_LABEL_HAS_TREE);
	pc_label_mark_dirty(&work->file.stat.object, walk.found - 1);
	return walk.found;
}

static long clear_step(__u32 slot, struct slot_walk *walk)
{
	struct pc_label *label = pc_label_at(&walk->work->file.stat.object, slot);

	if (!label)
		return PC_STOP;
	if (label->count && walk->work->file.stat.type != S_IFDIR && !pc_session_of(label->writer))
		label->count = 0;
	__sync_fetch_and_and(&label->flags, ~(walk->roles | PC_LABEL_UNCERTAIN));
	pc_label_mark_dirty(&walk->work->file.stat.object, slot);
	return next_slot(label);
}

__noinline pc_void pc_label_clear(struct pc_work *work, __u32 roles)
{
	struct slot_walk walk = { work, .roles = roles };

	if (work)
		bpf_loop(PC_LABEL_SLOTS_MAX, clear_step, &walk, 0);
	return 0;
}

static long forget_step(__u32 slot, struct pc_label_key *key)
{
	key->slot = slot;
	if (bpf_map_delete_elem(&labels, key))
		return PC_STOP;
	pc_label_mark_dirty(&key->object, slot);
	return PC_NEXT;
}

__noinline pc_void pc_label_forget(const struct pc_object *object)
{
	struct pc_label_key key = { 0 };

	if (!object)
		return 0;
	key.object = *object;
	bpf_loop(PC_LABEL_SLOTS_MAX, forget_step, &key, 0);
	return 0;
}
