// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The program through which user space changes a label. */
#include "file/crowd.h"
#include "file/dir_entry.h"
#include "file/inherit.h"

static __always_inline int accept(struct pc_work *work, __u32 volume_id)
{
	work->file.lookup = (struct pc_volume_match){ .root = 1 };
	work->file.volume.volume_id = volume_id;
	if (!pc_label_ensure(work, 0))
		return !work->file.stat.lower;
	pc_label_clear(work, PC_LABEL_ROLES);
	return pc_label_stamp(work, pc_label_head(work));
}

static __always_inline int mark_lost(struct pc_work *work, __u32 volume_id)
{
	work->file.who = (struct pc_label){ .flags = PC_LABEL_UNCERTAIN, .volume_id = volume_id };
	pc_label_set_stamp(&work->file.who, &work->file);
	if (!pc_label_insert(work, 0, false))
		return 1;
	pc_label_verify(work, pc_label_head(work), PC_STAMP_WHOLE);
	return pc_label_mark_dirty(&work->file.stat.object, 0);
}

static __always_inline int move_gap(struct pc_filesystem *system, const struct pc_relabel *request)
{
	__u64 epoch, *age = pc_crowd_age();

	if (!system || !age)
		return 0;
	if (request->op == PC_RELABEL_NEW_EPOCH)
		__sync_fetch_and_add(age, 1);
	epoch = __sync_fetch_and_add(&system->epoch, 1);
	if (request->op == PC_RELABEL_CLOSE_GAP && epoch == request->version)
		system->gap = system->full = 0;
	if (request->op == PC_RELABEL_PRUNED)
		system->moves = system->full = 0;
	if (request->op == PC_RELABEL_OPEN_GAP && (!system->gap || request->version < system->gap))
		system->gap = request->version;
	return 0;
}

static __always_inline int add_name(struct pc_work *work, const struct pc_relabel *request)
{
	work->file.who =
		(struct pc_label){ .flags = PC_LABEL_UNKNOWN, .volume_id = request->volume_id };
	if (!pc_label_insert(work, 0, false))
		return 1;
	work->file.who = request->label;
	return pc_dir_entry_put(work, pc_label_head(work), request->slot);
}

static __always_inline int add_writer(struct pc_work *work, const struct pc_relabel *request)
{
	struct pc_label *who = &work->file.who;

	*who = (struct pc_label){ .flags = request->label.flags & PC_LABEL_UNCERTAIN,
				  .volume_id = request->volume_id };
	pc_label_set_stamp(who, &work->file);
	if (!pc_label_insert(work, 0, false))
		return 1;
	*who = request->label;
	who->flags = (who->flags & PC_LABEL_TAINTED) | pc_label_whole(&work->file.stat);
	return !pc_label_add(work, pc_label_head(work));
}

static __always_inline int stamp(struct pc_work *work, __u32 flags)
{
	struct pc_label *head = pc_label_head(work);

	if (head)
		__sync_fetch_and_or(&head->flags, flags);
	return pc_label_stamp(work, head);
}

static __always_inline int drop_name(struct pc_work *work, const struct pc_relabel *request)
{
	struct pc_label *entry = pc_label_at(&work->file.stat.object, request->slot);

	return entry && entry->version == request->version ?
		       pc_dir_entry_drop(work, request->slot, 0) :
		       0;
}

struct idle_walk {
	struct pc_work *work;
	bool is_in_use;
};

static long idle_step(__u32 slot, struct idle_walk *walk)
{
	struct pc_label *label = pc_label_at(&walk->work->file.stat.object, slot);

	walk->is_in_use = label && (label->count || label->version >= walk->work->request.version ||
				    (label->flags & (PC_LABEL_ROLES | PC_LABEL_UNRECORDED)));
	return pc_stop_if(!label || walk->is_in_use);
}

static __always_inline int forget_idle(struct pc_work *work)
{
	struct idle_walk walk = { work };

	bpf_loop(PC_LABEL_SLOTS_MAX, idle_step, &walk, 0);
	return walk.is_in_use ? 0 : pc_label_forget(&work->file.stat.object);
}

/* Returns 1 if there is no room. */
SEC("syscall")
int labels_change(struct pc_relabel *context)
{
	struct pc_work *work __work = pc_work_claim(&(struct pc_session){ 0 });
	const struct pc_relabel *request;

	if (!work)
		return 1;
	bpf_probe_read_kernel(&work->request, sizeof(*context), context);
	request = &work->request;
	work->file.stat = request->stat;
	work->file.stat.address = 0;
	work->file.fs = (struct pc_traced_fs){ .number = request->stat.object.filesystem,
					       .remote = request->stat.remote };
	switch (request->op) {
	case PC_RELABEL_DROP_NAME:
		return drop_name(work, request);
	case PC_RELABEL_ADD_NAME:
		return add_name(work, request);
	case PC_RELABEL_ADD_WRITER:
		return add_writer(work, request);
	case PC_RELABEL_VERIFY:
		return pc_label_verify(work, pc_label_head(work), PC_STAMP_WHOLE);
	case PC_RELABEL_STAMP:
		return stamp(work, request->label.flags);
	case PC_RELABEL_FORGET:
		return pc_label_forget(&work->file.stat.object);
	case PC_RELABEL_FORGET_IDLE:
		return forget_idle(work);
	case PC_RELABEL_ACCEPT:
		return accept(work, request->volume_id);
	case PC_RELABEL_MARK_LOST:
		return mark_lost(work, request->volume_id);
	default:
		return move_gap(pc_filesystem_of(&work->file.fs), request);
	}
}
