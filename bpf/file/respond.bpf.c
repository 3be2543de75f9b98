// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The taint is set before the event is made, and in the map that the packet programs read, so it
 * holds whether or not the event fits and whether or not anyone collects it.
 */
#include <linux/errno.h>

#include "core/quota.h"
#include "file/respond.h"

__noinline bool pc_respond_is_unreported(struct pc_work *work, __u64 version)
{
	const struct pc_object *object;
	struct pc_id_key key;
	int error;

	if (!work)
		return false;
	object = &work->file.stat.object;
	key.session = work->session.id;
	key.id = pc_mix(pc_mix(work->session.secret, object->ino),
			(__u64)object->filesystem << 32 | object->generation);
	key.id = pc_mix(key.id, version) + work->session.generation;
	if (bpf_map_lookup_elem(&file_reported, &key))
		return false;
	if (!pc_quota_take(key.session, PC_QUOTA_REPORTED,
			   pc_quota_now(PC_QUOTA_REPORTED, PC_ENTRIES(file_reported),
					PC_QUOTA_OF_REPORTED)))
		return true;
	error = (int)bpf_map_update_elem(&file_reported, &key, &(__u32){ 1 }, BPF_NOEXIST);
	if (error)
		pc_quota_give_back(key.session, PC_QUOTA_REPORTED);
	return error != -EEXIST;
}

/* Returns whether the session has just become tainted. */
__noinline bool pc_respond_again(struct pc_work *work, enum pc_response response, bool audit)
{
	if (!work)
		return false;
	if (response == PC_RESPOND_TAINT)
		return pc_taint_raise(work, audit ? PC_TAINT_AUDIT : PC_TAINT_NARROW);
	if (audit || response < PC_RESPOND_DENY)
		return false;
	if (response != PC_RESPOND_MISS || !work->file.error)
		work->file.error = response == PC_RESPOND_MISS ? -ENOENT : -EPERM;
	if (response == PC_RESPOND_KILL) {
		/* A program can signal only the current process. The collector ends the others. */
		pc_taint_raise(work, PC_TAINT_CUT);
		if (!pc_is_url(&work->file))
			bpf_send_signal(SIGKILL);
	}
	return false;
}

__noinline pc_void pc_respond(struct pc_work *work, enum pc_response response, bool audit)
{
	bool first_kill, tainted;

	if (!work)
		return 0;
	first_kill = response == PC_RESPOND_KILL && !audit && work->session.taint != PC_TAINT_CUT;
	tainted = pc_respond_again(work, response, audit);
	work->event.file.response = response;
	if (pc_response_denies(response))
		work->event.verdict = audit ? PC_VERDICT_AUDIT : PC_VERDICT_DENY;
	work->event.flags |= (audit ? PC_EVENT_AUDIT : 0) | (first_kill ? PC_EVENT_KILL : 0) |
			     (tainted || first_kill ? PC_EVENT_URGENT : 0);
	pc_event_submit(work);
	if (!tainted)
		return 0;
	work->event.type = PC_EVENT_TAINT;
	return pc_event_submit(work);
}
