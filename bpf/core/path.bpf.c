// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "core/path.h"

struct walk {
	struct pc_path *path;
};

static long absolute_step(__u32 i, struct walk *walk)
{
	struct pc_path *path = walk->path;
	struct dentry *dentry = (void *)path->dentry;
	struct mount *mount = (void *)path->mount;

	if (dentry != BPF_CORE_READ(mount, mnt.mnt_root))
		return pc_path_climb(path, dentry);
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
	pc_path_begin(path, room);
	path->dentry = (__u64)BPF_CORE_READ(f, f_path.dentry);
	path->mount = (__u64)pc_container_of(BPF_CORE_READ(f, f_path.mnt), struct mount, mnt);
	path->done = !f;
	if (f)
		bpf_loop(PC_PART_MAX, absolute_step, &walk, 0);
	return 0;
}
