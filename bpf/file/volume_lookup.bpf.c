// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* From a place to its volume's policy, and to the path that events give it. */
#include "file/volume_lookup.h"
#include "file/label.h"

struct walk {
	struct pc_work *work;
};

/* Mounts play no part, so the answer is the same through bind mounts and in other namespaces. */
static long root_step(__u32 i, struct walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	__u64 dentry = file->lookup.top;
	struct pc_inode_key key = { pc_policy_key(&walk->work->session) };
	__u64 parent = pc_inode_climb(&key.inode, &file->fs, dentry);
	__u32 *root = bpf_map_lookup_elem(&file_roots, &key);

	if (root) {
		file->lookup.root = *root;
		return PC_STOP;
	}
	file->lookup.top = parent;
	if (file->lookup.top != dentry)
		return PC_NEXT;
	file->lookup.root = 0;
	return PC_STOP;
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
	struct walk walk = { work };
	struct pc_file_work *file;
	struct pc_volume *volume;
	bool exists;

	if (!work)
		return false;
	file = &work->file;
	exists = pc_inode_read(&file->stat, &file->fs, file->place.inode);
	file->lookup = (struct pc_volume_match){ file->place.dentry,
						 file->fs.number ? PC_ROOT_UNKNOWN : 0 };
	if (file->fs.number)
		bpf_loop(PC_DEPTH_MAX, root_step, &walk, 0);
	if (!file->lookup.root && exists) {
		file->lookup.root = root_by_label(work);
		file->lookup.outside = true;
	}
	volume = bpf_map_lookup_elem(
		&file_volumes,
		&(struct pc_id_key){ pc_policy_key(&work->session), file->lookup.root });
	if (volume)
		file->volume = *volume;
	else
		file->lookup.root = 0;
	return volume != NULL;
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

__noinline bool pc_volume_ignores(struct pc_work *work)
{
	struct match match = { work };

	if (!work)
		return false;
	work->file.ignores_below = 0;
	if (!work->file.volume.ignore || work->file.lookup.outside)
		return false;
	match.glob = bpf_map_lookup_elem(
		&file_ignores,
		&(struct pc_id_key){ pc_policy_key(&work->session), work->file.lookup.root });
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
	if (file->place.inode) {
		work->event.file.object = pc_inode_hash(work, &file->stat.object, 0, 0);
		work->event.flags |= file->stat.type == S_IFDIR ? PC_EVENT_DIRECTORY : 0;
	}
	work->event.flags |= file->lookup.outside ? PC_EVENT_OUTSIDE : 0;
	pc_file_add_path(work, PC_PART_SUBJECT);
	return 0;
}
