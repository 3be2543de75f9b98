// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Every read and write call of a session comes here. A read is judged again only when the file or
 * its label has changed. From its first write to its close, an open file holds its writer's slot.
 */
#include "file/open_file.h"
#include "file/change.h"
#include "file/crowd.h"
#include "file/inherit.h"
#include "file/path_rules.h"
#include "file/unjudged.h"
#include "file/writer_lookup.h"

/* Sums up all that a verdict on the file rests on, or gives 0 where that would take a search. */
__noinline __u64 pc_open_file_state(const struct pc_traced_fs *fs, __u64 inode, __u64 session)
{
	struct pc_filesystem *system = fs ? pc_filesystem_of(fs) : NULL;
	struct pc_inode_stat stat = { 0 };
	struct pc_label *head;
	__u64 state = inode;

	if (!system || !pc_inode_read(&stat, fs, inode))
		return state;
	state = pc_mix(pc_mix(state, system->epoch), system->gap);
	head = pc_label_at(&stat.object, 0);
	if (!session)
		return head ? 0 : pc_mix(state, BPF_CORE_READ((struct inode *)inode, i_nlink));
	if (!head)
		return pc_mix(state, stat.ctime);
	if (stat.locked || head->busy)
		return 0;
	if (head->flags & PC_LABEL_MORE) {
		struct pc_crowd *crowd = stat.open_for_writing ? NULL : pc_crowd_of(&stat.object);

		if (!crowd)
			return 0;
		state = pc_mix(state, crowd->additions);
	}
	state = pc_mix(pc_mix(state, head->flags), head->writer);
	if (head->count && stat.type != S_IFDIR)
		return head->writer == session ? state : 0;
	return pc_mix(pc_mix(pc_mix(state, head->version), stat.ctime), stat.size);
}

/* A verdict does not outlast its policy. */
static __always_inline __u64 state_of(const struct pc_session *session,
				      const struct pc_traced_fs *fs, __u64 inode, __u64 reader)
{
	__u64 state = pc_open_file_state(fs, inode, reader);

	return state ? state + session->generation : 0;
}

static __always_inline bool is_settled(const struct pc_id_key *key, __u64 state)
{
	__u64 *settled = state ? bpf_map_lookup_elem(&file_verdicts, key) : NULL;

	return settled && *settled == state;
}

__noinline int pc_open_file_read(const struct pc_session *session, __u64 f_path, __u32 op)
{
	struct pc_id_key key = { .id = PC_FOR_READING(f_path) };
	struct pc_traced_fs *fs;
	struct pc_place place = { 0 };
	__u64 state;
	int error;

	pc_place_read_file(&place, f_path);
	fs = session && place.inode ? pc_traced_fs_on(session, place.dev) : NULL;
	if (!session || !fs)
		return 0;
	key.session = session->id;
	state = state_of(session, fs, place.inode, session->id);
	/* Leave to read it is no leave to run it. */
	if (state && op == PC_CONSUME_EXEC && fs->has_sharing)
		state = ~state;
	if (is_settled(&key, state))
		return 0;
	error = pc_writer_check(session, op, &place);
	if (!error && state)
		bpf_map_update_elem(&file_verdicts, &key, &state, BPF_ANY);
	return error;
}

static __always_inline void sign(const struct pc_session *session, struct pc_label *label)
{
	label->version = bpf_ktime_get_tai_ns();
	__sync_fetch_and_or(&label->flags,
			    PC_LABEL_CONTENT | (pc_is_tainted(session) ? PC_LABEL_TAINTED : 0));
}

static __always_inline void hold(struct pc_work *work, const struct pc_id_key *key, enum pc_use use)
{
	struct pc_hold held = { { work->file.stat.object }, work->file.place.inode };
	struct pc_label *head = pc_label_ensure(work, pc_directory_of(&work->file.place));

	pc_label_verify(work, head, PC_STAMP_WHOLE);
	pc_label_sign(work, use == PC_USE_MAY_WRITE ? 0 : PC_LABEL_CONTENT, 1);
	/*
	 * If this finds no room, the slot stays held: its writer counts, and the stamp goes stale.
	 */
	held.key.slot = pc_label_add(work, head) - 1;
	pc_quota_put(&file_holds, PC_QUOTA_HOLDS,
		     pc_quota_now(PC_QUOTA_HOLDS, PC_ENTRIES(file_holds), PC_QUOTA_OF_HOLDS), key,
		     &held);
}

/* Returns 1 if the file is in no volume. */
__noinline int pc_open_file_first_write(const struct pc_session *session,
					const struct pc_place *place, __u64 f_path, enum pc_use use)
{
	struct pc_work *work __work = session && place ? pc_file_claim(session, place) : NULL;
	struct pc_id_key key = { .id = f_path };
	struct pc_hold *held;
	bool can_deny;

	if (!work)
		return pc_unjudged_change(session, place);
	if (!pc_volume_lookup(work) && !pc_volume_may_hold_link(work))
		return 1;
	pc_path_rules_apply(work, PC_REACH_ITSELF);
	key.session = work->session.id;
	can_deny = work->session.file_backend == PC_FILES_HOOKS;
	if (!can_deny || !pc_file_write_is_denied(work)) {
		held = bpf_map_lookup_elem(&file_holds, &key);
		if (!held || held->inode != work->file.place.inode)
			hold(work, &key, use);
		if ((use == PC_USE_MAY_WRITE || work->file.lookup.linked) && !work->file.opened_gap)
			return 0;
	}
	pc_file_describe(work);
	pc_file_begin_event(work, PC_EVENT_FILE, PC_OP_WRITE);
	return pc_file_submit(work, can_deny);
}

__noinline int pc_open_file_write(const struct pc_session *session, __u64 f_path, enum pc_use use)
{
	struct pc_id_key key = { .id = f_path };
	struct pc_traced_fs *fs;
	struct pc_label *label;
	struct pc_place place = { 0 };
	struct pc_hold *held;
	__u64 state;
	int result;

	pc_place_read_file(&place, f_path);
	fs = session && place.inode ? pc_traced_fs_on(session, place.dev) : NULL;
	if (!session || !fs || !fs->number)
		return 0;
	key.session = session->id;
	held = bpf_map_lookup_elem(&file_holds, &key);
	if (!held || held->inode != place.inode || !held->wrote ||
	    held->generation != session->generation || session->taint == PC_TAINT_CUT) {
		key.id = PC_FOR_WRITING(f_path);
		state = held ? 0 : state_of(session, fs, place.inode, 0);
		if (is_settled(&key, state))
			return 0;
		result = pc_open_file_first_write(session, &place, f_path, use);
		if (result > 0 && state)
			bpf_map_update_elem(&file_verdicts, &key, &state, BPF_ANY);
		if (result)
			return result < 0 ? result : 0;
		key.id = f_path;
		held = bpf_map_lookup_elem(&file_holds, &key);
	}
	if (!held || use == PC_USE_MAY_WRITE)
		return 0;
	held->wrote = true;
	held->generation = session->generation;
	held->mapped |= use == PC_USE_MAP;
	label = bpf_map_lookup_elem(&labels, &held->key);
	if (label)
		sign(session, label);
	return 0;
}

__noinline pc_void pc_open_file_close(const struct pc_session *session, __u64 f_path)
{
	struct pc_id_key key = { session ? session->id : 0, f_path };
	struct pc_hold *held = bpf_map_lookup_elem(&file_holds, &key);
	struct pc_work *work __work = NULL;
	struct pc_label *label;
	struct pc_place place = { 0 };

	if (!session || !held)
		return 0;
	pc_place_read_file(&place, f_path);
	label = held->inode == place.inode ? bpf_map_lookup_elem(&labels, &held->key) : NULL;
	work = label ? pc_file_claim(session, &place) : NULL;
	if (work) {
		/* A last write may have landed after someone else emptied the file. */
		if (held->mapped)
			sign(session, label);
		else if (held->wrote)
			__sync_fetch_and_or(&label->flags, PC_LABEL_CONTENT);
		pc_inode_read(&work->file.stat, &work->file.fs, place.inode);
		pc_label_stamp(work, held->key.slot ? pc_label_head(work) : label);
		__sync_fetch_and_sub(&label->count, 1);
		pc_label_mark_dirty(&held->key.object, held->key.slot);
	}
	pc_quota_delete(&file_holds, PC_QUOTA_HOLDS, &key);
	return 0;
}
