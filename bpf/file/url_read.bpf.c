// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Whose work an answer holds. From there on it is judged as a file's writers are. */
#include "file/url.h"
#include "file/writer_lookup.h"

struct walk {
	struct pc_work *work;
};

static __always_inline void take_writer(struct pc_work *work)
{
	enum pc_reason reason = pc_writer_judge(work);

	work->url.has_trusted |= !pc_reason_is_foreign(reason);
	if (pc_reason_is_foreign(reason) != work->url.takes_trusted &&
	    !(work->file.error && work->file.who.writer == work->url.refused)) {
		pc_writer_report(work, reason);
		work->url.refused = work->file.error ? work->file.who.writer : 0;
	}
}

/*
 * Only a tree's label outlasts a write on this node. Content's does too if the write was on
 * another.
 */
static __always_inline bool is_overwritten(const struct pc_work *work, const struct pc_label *label)
{
	__u32 kind = work->url.key.object.generation;

	if (kind == PC_URL_OF_TREE)
		return !label->count && label->version < work->url.replaced;
	return kind == PC_URL_OF_CONTENT && !label->count && !(label->flags & PC_LABEL_XATTR) &&
	       label->version < work->url.request.fleet.replaced;
}

static long slot_step(__u32 slot, struct walk *walk)
{
	struct pc_work *work = walk->work;
	struct pc_label *label = pc_label_at(&work->url.key.object, slot);

	if (!label)
		return PC_STOP;
	work->url.is_unrecorded |= !!(label->flags & PC_LABEL_UNRECORDED);
	if (label->writer != work->session.id && pc_url_label_counts(work, label) &&
	    !is_overwritten(work, label)) {
		work->file.who = *label;
		take_writer(work);
	}
	return pc_stop_if(!(label->flags & PC_LABEL_MORE));
}

static long fleet_step(__u32 i, struct walk *walk)
{
	struct pc_work *work = walk->work;

	if (!pc_url_load_fleet_writer(work, i))
		work->url.is_unrecorded = true;
	else if (work->file.who.writer != work->session.id)
		take_writer(work);
	return PC_NEXT;
}

static __always_inline void take(struct walk *walk, __u64 level, enum pc_url_object kind)
{
	struct pc_work *work = walk->work;

	work->url.key.object = pc_url_object(work, &work->url.request.target, level, kind);
	bpf_loop(PC_LABEL_SLOTS_MAX, slot_step, walk, 0);
}

static long tree_step(__u32 level, struct walk *walk)
{
	take(walk, level, PC_URL_OF_TREE);
	return PC_NEXT;
}

static __always_inline void take_all(struct walk *walk, __u64 depth, enum pc_url_object names,
				     bool lists)
{
	take(walk, depth, PC_URL_OF_CONTENT);
	if (lists)
		take(walk, depth, names);
	bpf_loop(depth + 1, tree_step, walk, 0);
	bpf_loop(pc_min(walk->work->url.request.fleet.count, PC_LABEL_SLOTS_MAX), fleet_step, walk,
		 0);
	walk->work->file.who = (struct pc_label){ 0 };
}

static long newer_step(__u32 slot, struct walk *walk)
{
	struct pc_work *work = walk->work;
	struct pc_label *label = pc_label_at(&work->file.stat.object, slot);

	if (label && (label->count || label->version >= work->url.request.modified))
		work->file.changed_outside = false;
	return pc_stop_if(!label || !(label->flags & PC_LABEL_MORE));
}

/* The selected object has been changed from outside if no session has written it since. */
static __always_inline bool has_changed_outside(struct walk *walk)
{
	struct pc_work *work = walk->work;

	work->file.changed_outside = work->url.request.modified > work->url.replaced;
	bpf_loop(PC_LABEL_SLOTS_MAX, newer_step, walk, 0);
	return work->file.changed_outside;
}

/*
 * Nothing tells which objects a gap has touched. Labels are lost only with the kernel's table, so
 * what has been written whole since this boot began is safe.
 */
static __always_inline bool is_in_gap(const struct pc_work *work)
{
	struct pc_filesystem *server = pc_filesystem_of(&work->file.fs);

	return !server || (server->gap &&
			   work->url.replaced < bpf_ktime_get_tai_ns() - bpf_ktime_get_boot_ns());
}

__noinline int pc_url_read(struct pc_work *work)
{
	struct walk walk = { work };
	enum pc_url_object names;
	struct pc_label *head;
	bool lists, is_unknown;
	__u64 depth;

	if (!work)
		return 0;
	depth = pc_index(work->url.request.target.depth, PC_URL_LEVELS);
	names = pc_url_has(work, PC_URL_LISTS_DEEP) ? PC_URL_OF_DEEP_NAMES : PC_URL_OF_NAMES;
	pc_url_select(work, depth, names);
	lists = pc_url_has(work, PC_URL_LISTS | PC_URL_LISTS_DEEP) &&
		(pc_url_has(work, PC_URL_DIRECTORY) || pc_label_head(work));
	pc_url_select(work, depth, lists ? names : PC_URL_OF_CONTENT);
	head = pc_label_head(work);
	if (!head && !work->url.request.fleet.count && pc_url_has(work, PC_URL_IF_LABELLED))
		return 0;
	work->url.is_unrecorded = pc_url_has(work, PC_URL_WITHOUT_FLEET) ||
				  work->url.request.fleet.count > PC_LABEL_SLOTS_MAX;
	is_unknown =
		(!head || (head->flags & PC_LABEL_UNKNOWN) ||
		 work->url.request.fleet.replaced > (__u64)head->ctime) &&
		!pc_url_has(work, PC_URL_UPSTREAM | PC_URL_IF_LABELLED | PC_URL_KNOWN_TO_FLEET);
	work->url.replaced = head && !lists ? head->ctime : 0;
	if (!lists && work->url.request.fleet.replaced > work->url.replaced)
		work->url.replaced = work->url.request.fleet.replaced;
	if ((head || work->url.request.fleet.count) && !lists && has_changed_outside(&walk))
		is_unknown = true;

	work->file.op = work->url.request.event_op;
	if (lists && work->file.op == PC_CONSUME_READ)
		work->file.op = PC_CONSUME_LIST;
	pc_url_select_target(work, lists);
	work->url.has_trusted = work->url.takes_trusted = false;
	work->url.refused = 0;
	take_all(&walk, depth, names, lists);
	if (!work->file.ignored && (work->url.is_unrecorded || is_in_gap(work)))
		pc_writer_report(work, PC_REASON_UNRECORDED);
	else if (!work->file.ignored && is_unknown && work->file.volume.unknown_is_foreign)
		pc_writer_report(work, PC_REASON_UNKNOWN_WRITER);
	/* An answer that is withheld brings nothing of its trusted writers either. */
	work->url.takes_trusted = true;
	if (work->url.has_trusted && !work->file.error)
		take_all(&walk, depth, names, lists);
	return work->file.error;
}
