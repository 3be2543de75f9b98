// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Who made each name behind a URL. A server may create the directories above a name unasked, so a
 * request is taken to make each of them that has no entry yet.
 *
 * An entry's version is the time at which its request began, with the lowest bit clear. Any other
 * request for that name sets the bit, and from then on a failure no longer takes the entry back.
 */
#include "file/dir_entry.h"
#include "file/url.h"

struct walk {
	struct pc_work *work;
};

static __always_inline __u64 hash_at(const struct pc_work *work, __u64 level)
{
	return work->url.request.target.hashes[pc_index(level, PC_URL_LEVELS)];
}

static __always_inline __u64 target_hash(const struct pc_work *work)
{
	return hash_at(work, work->url.request.target.depth);
}

static __always_inline __u64 own_version(const struct pc_work *work)
{
	return work->url.request.since & ~1ULL;
}

/*
 * These act on work->url.slot of the selected object. A frame for the first would be the ninth. Its
 * entry is the session's own, unless it is given a @writer.
 */
static __always_inline void put(struct pc_work *work, const struct pc_label *writer,
				__u32 ignored_by)
{
	if (!pc_url_ensure_head(work))
		return;
	pc_label_sign(work, 0, 0);
	if (writer)
		work->file.who = (struct pc_label){ writer->writer, .group = writer->group,
						    .flags = writer->flags & PC_LABEL_TAINTED };
	work->file.who.version = own_version(work);
	work->file.who.ignored_by = ignored_by;
	pc_dir_entry_put(work, pc_label_head(work), work->url.slot);
	work->url.is_full |= !pc_label_at(&work->file.stat.object, work->url.slot);
}

__noinline pc_void pc_url_entry_drop(struct pc_work *work, bool whoever_made_it)
{
	struct pc_label *entry = work ? pc_label_at(&work->file.stat.object, work->url.slot) : NULL;
	struct pc_label *counter =
		entry ? pc_label_at(&work->file.stat.object, entry->count) : NULL;
	bool is_undone;

	if (!work || !entry)
		return 0;
	is_undone = entry->writer == work->session.id && entry->version == own_version(work);
	if (!whoever_made_it &&
	    (pc_url_has(work, PC_URL_REMOVES) ? entry->version >= own_version(work) : !is_undone))
		return 0;
	if (counter)
		counter->version = bpf_ktime_get_tai_ns();
	return pc_dir_entry_drop(work, work->url.slot, 0);
}

static __always_inline void add(struct pc_work *work, __u64 hash, __u32 ignored_by)
{
	struct pc_label *entry = pc_label_at(&work->file.stat.object, PC_URL_NAME_SLOT(hash));

	work->url.slot = PC_URL_NAME_SLOT(hash);
	if (entry)
		entry->version = bpf_ktime_get_tai_ns() | 1;
	else
		put(work, NULL, ignored_by);
}

static __always_inline void drop(struct pc_work *work, __u64 slot)
{
	work->url.slot = slot;
	pc_url_entry_drop(work, false);
}

static __always_inline bool is_parent(const struct pc_work *work, __u32 level)
{
	return level + 1 == work->url.request.target.depth;
}

/* Steps go through each pair of a directory and a name below it, by the levels of the two. */
static __always_inline bool enter_pair(struct pc_work *work, __u32 i, __u32 *directory, __u32 *name)
{
	__u32 depth = pc_index(work->url.request.target.depth, PC_URL_LEVELS) ?: 1;

	*directory = i % depth;
	*name = i / depth + 1;
	pc_url_select(work, *directory, PC_URL_OF_DEEP_NAMES);
	return *directory<*name && * name> work->url.request.top;
}

/* A session with a wider volume on the same server may list from above this one's top. */
static long add_step(__u32 i, struct walk *walk)
{
	struct pc_work *work = walk->work;
	__u32 directory, name, ignored_by;

	if (!enter_pair(work, i, &directory, &name))
		return PC_NEXT;
	ignored_by = is_parent(work, directory) ? work->url.ignored_by : 0;
	add(work, hash_at(work, name), ignored_by);
	pc_url_select(work, directory, PC_URL_OF_NAMES);
	if (directory + 1 == name)
		add(work, hash_at(work, name), ignored_by);
	return PC_NEXT;
}

static long undo_step(__u32 i, struct walk *walk)
{
	struct pc_work *work = walk->work;
	__u32 directory, name;

	if (!enter_pair(work, i, &directory, &name))
		return PC_NEXT;
	drop(work, PC_URL_NAME_SLOT(hash_at(work, name)));
	pc_url_select(work, directory, PC_URL_OF_NAMES);
	drop(work, PC_URL_NAME_SLOT(hash_at(work, name)));
	return PC_NEXT;
}

static __always_inline bool speaks_for(const struct pc_label *name, const struct pc_label *label)
{
	return name && name->writer == label->writer &&
	       !((name->flags ^ label->flags) & PC_LABEL_TAINTED);
}

/*
 * Goes through each pair of a directory and a slot of the target's content. A plain listing shows
 * the properties of what is in a directory, and so who set them.
 */
static long change_step(__u32 i, struct walk *walk)
{
	struct pc_work *work = walk->work;
	__u32 depth = pc_index(work->url.request.target.depth, PC_URL_LEVELS) ?: 1;
	__u32 level = i % depth, slot = i / depth;
	struct pc_label *label;

	pc_url_select(work, depth, PC_URL_OF_CONTENT);
	label = pc_label_at(&work->file.stat.object, slot);
	if (!label)
		return PC_STOP;
	work->url.slot = PC_URL_CHANGE_SLOT(target_hash(work), slot);
	pc_url_select(work, level, PC_URL_OF_DEEP_NAMES);
	if (!pc_label_is_active(label))
		pc_url_entry_drop(work, true);
	else if ((label->writer == work->session.id || pc_url_has(work, PC_URL_CARRIES)) &&
		 !speaks_for(pc_url_name_entry(work), label))
		put(work, label, 0);
	pc_url_select(work, level, PC_URL_OF_NAMES);
	if (!label->count && !(label->flags & PC_LABEL_XATTR))
		pc_url_entry_drop(work, true);
	else if (label->writer == work->session.id && is_parent(work, level) &&
		 work->url.request.event_op == PC_OP_ATTR)
		put(work, NULL, work->url.ignored_by);
	return PC_NEXT;
}

static long remove_step(__u32 level, struct walk *walk)
{
	struct pc_work *work = walk->work;

	for (int kind = PC_URL_OF_NAMES; kind <= PC_URL_OF_DEEP_NAMES; kind++) {
		pc_url_select(work, level, kind);
		drop(work, PC_URL_NAME_SLOT(target_hash(work)));
	}
	return PC_NEXT;
}

static __always_inline pc_void each_directory(struct pc_work *work, void *step, __u32 times)
{
	struct walk walk = { work };

	bpf_loop(pc_index(work->url.request.target.depth, PC_URL_LEVELS) * times, step, &walk, 0);
	return 0;
}

__noinline pc_void pc_url_add_names(struct pc_work *work)
{
	return work ? each_directory(work, add_step, work->url.request.target.depth) : 0;
}

__noinline pc_void pc_url_undo_names(struct pc_work *work)
{
	return work ? each_directory(work, undo_step, work->url.request.target.depth) : 0;
}

__noinline pc_void pc_url_update_changes(struct pc_work *work)
{
	return work ? each_directory(work, change_step, PC_LABEL_SLOTS_MAX) : 0;
}

__noinline pc_void pc_url_remove_name(struct pc_work *work)
{
	return work ? each_directory(work, remove_step, 1) : 0;
}
