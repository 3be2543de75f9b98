// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The walks take no lock: under a concurrent rename they give the old path or the new one. */
#include <linux/limits.h>

#include "core/path.h"

struct walk {
	struct pc_path *path;
};

static __always_inline void path_begin(struct pc_path *path, __u32 room)
{
	path->start = PC_PART_MAX;
	path->room = room;
	path->done = false;
}

/* Puts a slash and a name in front. */
static __always_inline bool path_prepend(struct pc_path *path, const void *name, __u32 len)
{
	if (len >= path->room || len > NAME_MAX)
		return false;
	path->room -= len + 1;
	path->start -= len + 1;
	path->text[pc_index(path->start, PC_PART_MAX)] = '/';
	bpf_probe_read_kernel(&path->text[pc_index(path->start + 1, PC_PART_MAX)],
			      pc_cap(len, NAME_MAX), name);
	return true;
}

static __always_inline long path_climb(struct pc_path *path, struct dentry *dentry)
{
	struct dentry *parent = BPF_CORE_READ(dentry, d_parent);

	if (!path_prepend(path, BPF_CORE_READ(dentry, d_name.name),
			  BPF_CORE_READ(dentry, d_name.len)))
		return PC_STOP;
	path->dentry = (__u64)parent;
	path->done = parent == dentry; /* in no directory, like a memfd */
	return pc_stop_if(path->done);
}

static long absolute_step(__u32 i, struct walk *walk)
{
	struct pc_path *path = walk->path;
	struct dentry *dentry = (void *)path->dentry;
	struct mount *mount = (void *)path->mount;

	if (dentry != BPF_CORE_READ(mount, mnt.mnt_root))
		return path_climb(path, dentry);
	path->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
	path->mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
	path->done = path->mount == (__u64)mount;
	return pc_stop_if(path->done);
}

__noinline pc_void pc_path_of_file(struct pc_path *path, __u64 file, __u32 room)
{
	struct walk walk = { path };
	struct file *f = (void *)file;

	if (!path)
		return 0;
	path_begin(path, room);
	path->dentry = (__u64)BPF_CORE_READ(f, f_path.dentry);
	path->mount = (__u64)pc_container_of(BPF_CORE_READ(f, f_path.mnt), struct mount, mnt);
	path->done = !f;
	if (f)
		bpf_loop(PC_PART_MAX, absolute_step, &walk, 0);
	return 0;
}

static long below_step(__u32 i, struct walk *walk)
{
	struct pc_path *path = walk->path;

	path->done = path->dentry == path->stop;
	return path->done ? PC_STOP : path_climb(path, (void *)path->dentry);
}

__noinline pc_void pc_path_below(struct pc_path *path, const struct pc_place *place, __u64 root)
{
	struct walk walk = { path };

	if (!path || !place)
		return 0;
	path_begin(path, PC_PART_MAX);
	if (place->name)
		path_prepend(path, (void *)place->name, place->name_len);
	path->dentry = place->dentry;
	path->stop = root;
	bpf_loop(PC_PART_MAX, below_step, &walk, 0);
	if (pc_path_len(path))
		path->start++;
	return 0;
}
