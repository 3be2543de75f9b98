// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Secrets are found as volumes are, by walking up the dentries, but each step also tries the name.
 */
#include "file/secret.h"
#include "file/respond.h"

struct climb {
	struct pc_work *work;
	bool done;
};

static __always_inline struct pc_secret *secret_at(const struct pc_work *work,
						   struct pc_inode inode)
{
	return bpf_map_lookup_elem(&file_secrets,
				   &(struct pc_inode_key){ pc_policy_key(&work->session), inode });
}

/* Events give the path below the secret, so lookup.top is the last directory that was left. */
static long climb_step(__u32 i, struct climb *climb)
{
	struct pc_work *work = climb->work;
	struct pc_place *at = &work->file.step;
	struct pc_secret *secret = secret_at(work, pc_inode_in((void *)at->inode, &work->file.fs));
	__u64 above = pc_inode_at(at->dentry);
	struct pc_inode named = pc_inode_in((void *)above, &work->file.fs);

	if (!secret || !secret->number) {
		secret = secret_at(work, named);
		if (secret && secret->has_names) {
			named.ino = pc_inode_hash(work, &(struct pc_object){ named.ino }, at->name,
						  at->name_len);
			secret = secret_at(work, named);
		} else {
			secret = NULL;
		}
	}
	if (secret && secret->number) {
		work->file.secret = *secret;
		climb->done = true;
		return PC_STOP;
	}
	work->file.lookup.top = at->dentry;
	climb->done = above == at->inode;
	if (climb->done)
		return PC_STOP;
	*at = pc_entry_of((void *)at->dentry);
	return PC_NEXT;
}

__noinline bool pc_secret_find(struct pc_work *work)
{
	struct climb climb = { work };
	struct pc_secret *strictest;

	if (!work || !work->file.fs.has_secrets)
		return false;
	work->file.step = work->file.place;
	if (!work->file.step.name)
		work->file.step = pc_entry_of((void *)work->file.step.dentry);
	work->file.secret.number = 0;
	work->file.lookup = (struct pc_volume_match){ 0 };
	work->file.steps += bpf_loop(PC_DEPTH_MAX, climb_step, &climb, 0);
	strictest = climb.done ? NULL : secret_at(work, PC_SECRET_UNKNOWN);
	if (strictest)
		work->file.secret = *strictest;
	work->file.lookup.root = work->file.secret.number;
	return work->file.secret.number != 0;
}

__noinline pc_void pc_secret_read(struct pc_work *work)
{
	struct pc_file_work *file;
	struct pc_place place;

	if (!work)
		return 0;
	file = &work->file;
	pc_inode_read(&file->stat, &file->fs, file->place.inode);
	if (!pc_respond_is_unreported(work, pc_mix(file->secret.number, file->stat.mtime))) {
		pc_respond_again(work, file->secret.response, file->secret.audit);
		return 0;
	}

	/* With no top, the place is the secret itself, and has no path below it. */
	place = file->place;
	if (!file->lookup.top)
		file->place = (struct pc_place){ .inode = place.inode };
	pc_file_describe(work);
	pc_file_begin_event(work, PC_EVENT_SECRET, file->op);
	file->place = place;
	work->event.reason = PC_REASON_SECRET;
	return pc_respond(work, file->secret.response, file->secret.audit);
}
