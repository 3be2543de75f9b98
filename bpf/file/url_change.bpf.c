// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What a request that changes something does to the labels, and its `file` event. While it is under
 * way it holds its writer's slot, as an open file does. If the gateway dies, the slot stays held.
 */
#include <linux/errno.h>

#include "file/change.h"
#include "file/url.h"

struct walk {
	struct pc_work *work;
	bool has_content;
};

/* Merges @change into the session's slot in one of the target's objects. */
__noinline pc_void pc_url_sign(struct pc_work *work, enum pc_url_object kind, __u32 roles,
			       int change)
{
	if (!work)
		return 0;
	pc_url_select(work, work->url.request.target.depth, kind);
	if (!pc_url_ensure_head(work))
		return 0;
	pc_label_sign(work, roles, change);
	work->url.is_full |= !pc_label_add(work, pc_label_head(work));
	return 0;
}

static __always_inline void sign(struct pc_work *work, __u32 roles, int change)
{
	if (pc_url_has(work, PC_URL_WRITES))
		pc_url_sign(work, PC_URL_OF_CONTENT, roles, change);
	if (pc_url_has(work, PC_URL_WRITES_TREE))
		pc_url_sign(work, PC_URL_OF_TREE, roles, change);
}

/* Only a label of content can keep `name` apart from `name/`; see may_mean_another. */
static __always_inline __u32 content_role(const struct pc_work *work)
{
	return pc_url_has(work, PC_URL_DIRECTORY) ? PC_LABEL_TREE : PC_LABEL_CONTENT;
}

/* The paths below the source are not known, so its writers count for all below the target too. */
static long carry_step(__u32 slot, struct walk *walk)
{
	struct pc_work *work = walk->work;
	struct pc_label *label = pc_label_at(&work->url.key.object, slot);

	if (!label)
		return PC_STOP;
	work->url.is_unrecorded |= !!(label->flags & PC_LABEL_UNRECORDED);
	work->file.who = (struct pc_label){ label->writer, bpf_ktime_get_tai_ns(), label->group,
					    (label->flags & (PC_LABEL_TAINTED | PC_LABEL_XATTR)) |
						    content_role(work) };
	if (pc_url_label_counts(work, label)) {
		pc_url_select(work, work->url.request.target.depth, PC_URL_OF_CONTENT);
		work->url.is_full |=
			pc_label_head(work) && !pc_label_add(work, pc_label_head(work));
		pc_url_select(work, work->url.request.target.depth, PC_URL_OF_TREE);
		work->url.is_full |= !pc_label_add(work, pc_label_head(work));
	}
	return pc_stop_if(!(label->flags & PC_LABEL_MORE));
}

/* The trees above the source come first, and then its own content and the names below it. */
static long source_step(__u32 i, struct walk *walk)
{
	struct pc_work *work = walk->work;
	const struct pc_url_path *source = &work->url.request.source;
	enum pc_url_object kind = i <= source->depth	 ? PC_URL_OF_TREE :
				  i == source->depth + 1 ? PC_URL_OF_CONTENT :
							   PC_URL_OF_DEEP_NAMES;

	work->url.key.object = pc_url_object(work, source, pc_min(i, source->depth), kind);
	bpf_loop(PC_LABEL_SLOTS_MAX, carry_step, walk, 0);
	return PC_NEXT;
}

static __always_inline void carry(struct pc_work *work)
{
	struct walk walk = { work };
	struct pc_label *head;

	if (!pc_url_has(work, PC_URL_CARRIES))
		return;
	pc_url_select(work, work->url.request.target.depth, PC_URL_OF_TREE);
	bpf_loop(pc_index(work->url.request.source.depth, PC_URL_LEVELS) + 3, source_step, &walk,
		 0);
	head = work->url.is_unrecorded ? pc_label_head(work) : NULL;
	if (!head)
		return;
	__sync_fetch_and_or(&head->flags, PC_LABEL_UNRECORDED);
	pc_label_mark_dirty(&work->file.stat.object, 0);
}

static long clear_step(__u32 slot, struct walk *walk)
{
	struct pc_work *work = walk->work;
	struct pc_label *label = pc_label_at(&work->file.stat.object, slot);
	__u32 roles = pc_url_has(work, PC_URL_REMOVES) ? PC_LABEL_ROLES : PC_LABEL_CONTENT;

	if (!label)
		return PC_STOP;
	if ((label->count ? !pc_session_of(label->writer) : label->flags & roles) &&
	    label->version < work->url.request.since) {
		label->version = bpf_ktime_get_tai_ns();
		label->count = 0;
		__sync_fetch_and_and(&label->flags, ~roles);
		pc_label_mark_dirty(&work->file.stat.object, slot);
	}
	return pc_stop_if(!(label->flags & PC_LABEL_MORE));
}

static __always_inline __u32 doubt_about_source(const struct pc_work *work)
{
	const struct pc_url_path *source = &work->url.request.source;
	struct pc_object object = pc_url_object(work, source, source->depth, PC_URL_OF_CONTENT);
	struct pc_label *head = pc_label_at(&object, 0);

	if (!pc_url_has(work, PC_URL_CARRIES))
		return 0;
	return head ? head->flags & PC_LABEL_UNCERTAIN : PC_LABEL_UNKNOWN;
}

/* Nothing is left of what one of the target's objects was before the request. */
__noinline pc_void pc_url_clear(struct pc_work *work, enum pc_url_object kind)
{
	struct walk walk = { work };
	struct pc_label *head;

	if (!work)
		return 0;
	pc_url_select(work, work->url.request.target.depth, kind);
	if (!pc_url_has(work, PC_URL_REMOVES))
		pc_url_ensure_head(work);
	head = pc_label_head(work);
	if (!head)
		return 0;
	if (kind < PC_URL_OF_NAMES)
		bpf_loop(PC_LABEL_SLOTS_MAX, clear_step, &walk, 0);
	if (pc_url_has(work, PC_URL_REMOVES)) { /* anyone may put something else there */
		head->ctime = 0;
		__sync_fetch_and_or(&head->flags, PC_LABEL_UNKNOWN);
	} else {
		head->ctime = (__s64)work->url.request.since;
		__sync_fetch_and_and(&head->flags, ~PC_LABEL_UNCERTAIN);
		__sync_fetch_and_or(&head->flags, doubt_about_source(work));
	}
	return pc_label_mark_dirty(&work->file.stat.object, 0);
}

__noinline int pc_url_report(struct pc_work *work, bool can_deny)
{
	const struct pc_url_request *request;

	if (!work)
		return 0;
	request = &work->url.request;
	pc_url_select_target(work, pc_url_has(work, PC_URL_DIRECTORY));
	pc_file_begin_event(work, PC_EVENT_FILE, request->event_op);
	work->event.flags |= pc_url_has(work, PC_URL_NAMES) ? PC_EVENT_MAY_CREATE : 0;
	if (request->from_len)
		pc_event_append(work, PC_PART_DETAIL,
				((struct pc_url_call *)work->url.call)->text + request->path_len,
				request->from_len);
	else if (request->event_op == PC_OP_RENAME && pc_url_has(work, PC_URL_WRITES))
		work->event.flags |= PC_EVENT_MOVED_IN;
	return pc_file_submit(work, can_deny);
}

__noinline int pc_url_prepare(struct pc_work *work)
{
	if (!work)
		return -EPERM;
	if (pc_url_has(work, PC_URL_IF_NEW) && pc_url_name_entry(work))
		return -EEXIST;
	if (pc_file_write_is_denied(work))
		return pc_url_report(work, true);
	sign(work, 0, 1);
	carry(work);
	if (pc_url_has(work, PC_URL_NAMES))
		pc_url_add_names(work);
	pc_url_update_changes(work);
	return work->url.is_full ? -ENOSPC : 0;
}

static long content_step(__u32 slot, struct walk *walk)
{
	struct pc_label *label = pc_label_at(&walk->work->file.stat.object, slot);

	walk->has_content = label && (label->flags & PC_LABEL_CONTENT);
	return pc_stop_if(!label || walk->has_content);
}

/* To S3, `name/` is another key than `name`, and what is done to it leaves that as it was. */
static __always_inline bool may_mean_another(struct pc_work *work)
{
	struct walk walk = { work };

	pc_url_select(work, work->url.request.target.depth, PC_URL_OF_CONTENT);
	if (pc_url_has(work, PC_URL_DIRECTORY))
		bpf_loop(PC_LABEL_SLOTS_MAX, content_step, &walk, 0);
	return walk.has_content;
}

static __always_inline void settle_whole(struct pc_work *work)
{
	if (pc_url_has(work, PC_URL_REMOVES)) {
		pc_url_clear(work, PC_URL_OF_TREE);
		pc_url_remove_name(work);
	}
	if (pc_url_has(work, PC_URL_REMOVES | PC_URL_WRITES))
		pc_url_clear(work, PC_URL_OF_CONTENT);
	if (pc_url_has(work, PC_URL_REMOVES) || work->url.request.event_op == PC_OP_MKDIR) {
		pc_url_clear(work, PC_URL_OF_NAMES);
		pc_url_clear(work, PC_URL_OF_DEEP_NAMES);
	}
}

static __always_inline void carry_doubt(struct pc_work *work)
{
	__u32 doubt = doubt_about_source(work);
	struct pc_label *head;

	pc_url_select(work, work->url.request.target.depth, PC_URL_OF_CONTENT);
	head = doubt ? pc_label_head(work) : NULL;
	if (!head)
		return;
	__sync_fetch_and_or(&head->flags, doubt);
	pc_label_mark_dirty(&work->file.stat.object, 0);
}

static __always_inline void settle(struct pc_work *work)
{
	carry(work);
	carry_doubt(work);
	sign(work, work->url.request.event_op == PC_OP_ATTR ? PC_LABEL_XATTR : content_role(work),
	     -1);
	if (pc_url_has(work, PC_URL_NAMES))
		pc_url_add_names(work); /* again, in case a removal has overtaken it */
	if (pc_url_has(work, PC_URL_WHOLE) && !may_mean_another(work))
		settle_whole(work);
}

__noinline int pc_url_finish(struct pc_work *work)
{
	struct pc_filesystem *server = work ? pc_filesystem_of(&work->file.fs) : NULL;

	if (!work)
		return 0;
	if (!pc_url_has(work, PC_URL_FAILED)) {
		settle(work);
	} else {
		sign(work, 0, -1);
		if (pc_url_has(work, PC_URL_NAMES))
			pc_url_undo_names(work);
	}
	pc_url_update_changes(work);
	if (server && pc_url_has(work, PC_URL_FAILED | PC_URL_REMOVES))
		__sync_fetch_and_add(&server->moves, 1);
	return pc_url_has(work, PC_URL_FAILED | PC_URL_QUIET) ? 0 : pc_url_report(work, false);
}
