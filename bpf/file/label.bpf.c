// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Heads and their stamps, and what is done to all of an object's slots at once. */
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

__noinline __u32 pc_label_compare(struct pc_work *work, const struct pc_label *head,
				  enum pc_stamp stamp)
{
	struct slot_walk walk = { work };
	struct pc_inode_stat *stat;

	if (!work || !head)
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

__noinline pc_void pc_label_verify(struct pc_work *work, struct pc_label *head, enum pc_stamp stamp)
{
	__u32 uncertain = pc_label_compare(work, head, stamp);

	if (!head || !uncertain)
		return 0;
	__sync_fetch_and_or(&head->flags, uncertain);
	return pc_label_stamp(work, head);
}

__noinline pc_void pc_label_prepare(struct pc_work *work, struct pc_label *head)
{
	__u32 busy;

	if (!head)
		return 0;
	pc_label_verify(work, head, PC_STAMP_WHOLE);
	busy = head->busy;
	head->busy = (busy_clock() + BUSY_TICKS) |
		     (is_busy(busy) ? pc_min((busy & BUSY_COUNT) + 1, BUSY_COUNT) : 1);
	return 0;
}

__noinline pc_void pc_label_stamp(struct pc_work *work, struct pc_label *head)
{
	__u32 busy;

	if (!work || !head)
		return 0;
	read_again(&work->file);
	pc_label_set_stamp(head, &work->file);
	busy = head->busy;
	if (busy)
		head->busy = is_busy(busy - 1) ? busy - 1 : 0;
	return pc_label_mark_dirty(&work->file.stat.object, 0);
}

static long clear_step(__u32 slot, struct slot_walk *walk)
{
	struct pc_label *label = pc_label_at(&walk->work->file.stat.object, slot);

	if (!label)
		return PC_STOP;
	if (slot && !pc_label_is_active(label) && !(label->flags & PC_LABEL_UNCERTAIN))
		return next_slot(label);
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
	if (bpf_loop(PC_LABEL_SLOTS_MAX, forget_step, &key, 0) > PC_CROWD_SIZE)
		bpf_map_delete_elem(&label_crowds, &key.object);
	return 0;
}
