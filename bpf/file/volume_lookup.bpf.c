// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From a place to its volume's policy, and to the path that events give it. */
#include "file/volume_lookup.h"
#include "file/label.h"

struct walk {
	struct pc_work *work;
};

static __always_inline __u64 *dentry_at(struct pc_work *work, __u32 step)
{
	return &work->file.passed[pc_index(step, PC_ROOT_LEVELS_MAX)];
}

/* Mounts play no part, so the answer is the same through bind mounts and in other namespaces. */
static long up_step(__u32 i, struct walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	__u64 dentry = file->trail.at;
	struct pc_inode_key key = { pc_policy_key(&walk->work->session) };
	__u32 *root;

	file->trail.at = pc_inode_climb(&key.inode, &file->fs, dentry);
	*dentry_at(walk->work, i) = dentry;
	if (!file->lookup.root) {
		root = bpf_map_lookup_elem(&file_roots, &key);
		file->lookup.root = root ? *root : 0;
		file->lookup.top = dentry;
		file->trail.nearest = i;
	}
	if (file->trail.at != dentry)
		return PC_NEXT;
	file->trail.length = i + 1;
	return PC_STOP;
}

/* The entry for the trail's path with one more name: that of @dentry, or with 0 the place's. */
static __always_inline __u32 step_down(struct pc_work *work, __u64 dentry)
{
	struct pc_inode_key key = { pc_policy_key(&work->session) };
	__u32 *root;

	work->file.trail.hash = pc_inode_hash_below(work, dentry);
	key.inode = PC_ROOT_BY_NAME(work->file.trail.hash, work->file.fs.number);
	root = bpf_map_lookup_elem(&file_roots, &key);
	return root ? *root : 0;
}

/* Follows the volumes' paths down the trail. */
static long down_step(__u32 level, struct walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	__u32 step = file->trail.length - level - 2, root;

	file->trail.leads_on = level + 1 >= file->trail.length;
	if (file->trail.leads_on)
		return PC_STOP;
	file->trail.at = *dentry_at(walk->work, step);
	root = step_down(walk->work, file->trail.at);
	if (root && !(root & PC_ROOT_BELOW) && step < file->trail.nearest) {
		file->lookup.root = root;
		file->lookup.top = file->trail.at;
	}
	return pc_stop_if(!root);
}

/*
 * The nearest volume at or above @directory counts, whether it is known by its inode or its path.
 */
static __always_inline void walk_from(struct pc_work *work, __u64 directory)
{
	struct pc_file_work *file = &work->file;
	struct walk walk = { work };

	file->trail = (struct pc_trail){ directory };
	file->steps += bpf_loop(PC_DEPTH_MAX, up_step, &walk, 0);
	if (file->trail.length)
		bpf_loop(PC_ROOT_LEVELS_MAX - 1, down_step, &walk, 0);
	else if (!file->lookup.root)
		file->lookup.root = PC_ROOT_UNKNOWN;
}

/*
 * A process tends to stay in one directory, and its dentries are quicker to check than to look up.
 */
static __always_inline void find_root_of_directory(struct pc_work *work, __u64 directory)
{
	struct pc_file_work *file = &work->file;
	struct pc_last_directory *last = &file->last_directory;
	__u64 ancestry = pc_dentry_ancestry(directory);

	if (ancestry && ancestry == last->ancestry &&
	    last->policy == pc_policy_key(&work->session)) {
		file->lookup.root = last->root;
		file->lookup.top = last->top;
		file->trail.hash = last->hash;
		file->trail.leads_on = last->leads_on;
		return;
	}
	last->ancestry = ancestry;
	walk_from(work, directory);
	if (last->ancestry && last->ancestry != pc_dentry_ancestry(*dentry_at(work, 0)))
		last->ancestry = 0;
	last->policy = pc_policy_key(&work->session);
	last->root = file->lookup.root;
	last->top = file->lookup.top;
	last->hash = file->trail.hash;
	last->leads_on = file->trail.leads_on;
}

/* Only a directory is a volume by its inode, but anything can take the place of one. */
static __always_inline void find_root(struct pc_work *work)
{
	struct pc_file_work *file = &work->file;
	bool is_directory = !file->place.name && file->stat.type == S_IFDIR;
	__u32 root;

	find_root_of_directory(work,
			       is_directory ? file->place.dentry : pc_directory_of(&file->place));
	if (!file->trail.leads_on || (!file->place.name && file->stat.type == S_IFDIR))
		return;
	root = step_down(work, file->place.name ? 0 : file->place.dentry);
	if (file->place.name) {
		file->lookup.below = root & ~PC_ROOT_BELOW;
	} else if (root && !(root & PC_ROOT_BELOW)) {
		file->lookup.root = root;
		file->lookup.top = file->place.dentry;
	}
}

static __always_inline __u32 root_by_label(const struct pc_work *work)
{
	struct pc_label *head = pc_label_head(work);
	struct pc_id_key key = { pc_policy_key(&work->session),
				 PC_VOLUME_ID(head ? head->volume_id : 0) };
	__u32 *root = head ? bpf_map_lookup_elem(&file_marks, &key) : NULL;

	return root ? *root : 0;
}

__noinline bool pc_volume_lookup(struct pc_work *work)
{
	struct pc_file_work *file;
	bool exists;

	if (!work)
		return false;
	file = &work->file;
	exists = pc_inode_read(&file->stat, &file->fs, file->place.inode);
	file->lookup = (struct pc_volume_match){ file->place.dentry };
	if (file->fs.number)
		find_root(work);
	if (!file->lookup.root && exists) {
		file->lookup.root = root_by_label(work);
		file->lookup.outside = true;
	}
	return pc_volume_load(work);
}

__noinline bool pc_volume_enter_from_above(struct pc_work *work)
{
	struct pc_file_work *file;

	if (!work)
		return false;
	file = &work->file;
	if (!file->lookup.below || (file->lookup.root && !file->lookup.outside))
		return false;
	file->lookup = (struct pc_volume_match){ file->place.dentry, file->lookup.below };
	file->place.name = 0;
	return pc_volume_load(work);
}

struct match {
	struct pc_work *work;
	const struct pc_glob *glob;
};

/* Stands for what the patterns would match below the directory that has just been entered. */
static __always_inline __u32 digest_of_state(const struct pc_file_work *file)
{
	__u64 digest = file->volume.ignore + file->glob.covered;

	for (int i = 0; i < PC_GLOB_WORDS; i++)
		digest = pc_mix(digest, file->glob.at[i]);
	return digest | 1;
}

/* The last round feeds the slash that would lead below the place. */
static long match_step(__u32 i, struct match *match)
{
	struct pc_file_work *file = &match->work->file;
	struct pc_path *path = &match->work->path;
	__u8 byte = path->start + i < PC_PART_MAX ?
			    path->text[pc_index(path->start + i, PC_PART_MAX)] :
			    '/';

	pc_glob_feed(match->glob, &file->glob, byte);
	if (byte == '/') {
		file->ignores_beside = file->ignores_below;
		file->ignores_below = digest_of_state(file);
	}
	return PC_NEXT;
}

__noinline bool pc_volume_match_path(struct pc_work *work, __u32 patterns)
{
	struct match match = { work };

	if (!work)
		return false;
	match.glob = bpf_map_lookup_elem(
		&file_ignores, &(struct pc_id_key){ pc_policy_key(&work->session), patterns });
	if (!match.glob || !work->path.done)
		return false;
	work->file.glob = match.glob->start;
	work->file.ignores_below = digest_of_state(&work->file);
	if (pc_path_len(&work->path))
		bpf_loop(pc_path_len(&work->path) + 1, match_step, &match, 0);
	return work->file.glob.covered;
}

__noinline pc_void pc_file_begin_event(struct pc_work *work, enum pc_event_type type, __u32 op)
{
	struct pc_file_work *file;

	if (!work)
		return 0;
	file = &work->file;
	pc_event_begin(work, type, &work->task);
	work->event.file.op = op;
	work->event.file.root = file->lookup.root == PC_ROOT_UNKNOWN ? 0 : file->lookup.root;
	if (file->place.inode || pc_is_url(file)) {
		work->event.file.object = pc_inode_hash(work, &file->stat.object, 0, 0);
		work->event.flags |= file->stat.type == S_IFDIR ? PC_EVENT_DIRECTORY : 0;
	}
	work->event.flags |= file->lookup.outside ? PC_EVENT_OUTSIDE : 0;
	pc_file_add_path(work, PC_PART_SUBJECT);
	return 0;
}
