// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "net/eviction.h"

#define QUOTA_OF_GRANTS 8192
#define QUOTA_OF_OTHERS 2048

/* For each new entry, so many are looked at. Past twice the quota, a renewal saves none. */
#define LOOKS 3

/* Whether an entry that has left the queue may join it again. */
static __always_inline bool is_spared(__u64 session, enum pc_quota_table table, __u32 size,
				      __u64 renewed, __u64 *queued)
{
	struct pc_quota *quota =
		bpf_map_lookup_elem(&shares, &(struct pc_id_key){ session, table });

	if (renewed <= *queued || !quota || quota->added - quota->room >= 2ULL * size)
		return false;
	*queued = bpf_ktime_get_boot_ns();
	return true;
}

struct trim {
	struct pc_work *work;
};

/* The walk's state is in the workspace, where the verifier does not follow it. */
static long slot_step(__u32 slot, struct trim *trim)
{
	struct pc_queuing *queuing = &trim->work->queuing;
	struct pc_grant_key key = { trim->work->session.id, queuing->grant.addr, slot };
	struct pc_grant *grant = bpf_map_lookup_elem(&grants, &key);

	if (!grant)
		return PC_STOP;
	queuing->last_slot = slot;
	if (grant->learned < queuing->oldest) {
		queuing->oldest = grant->learned;
		queuing->oldest_slot = slot;
	}
	return PC_NEXT;
}

/* An address's slots are read up to the first gap, so the last takes the place of the oldest. */
static __always_inline void drop_oldest_grant(const struct pc_work *work)
{
	const struct pc_queuing *queuing = &work->queuing;
	struct pc_grant_key key = { work->session.id, queuing->grant.addr, queuing->last_slot };
	struct pc_grant *last = bpf_map_lookup_elem(&grants, &key);

	key.slot = queuing->oldest_slot;
	if (last && queuing->oldest_slot != queuing->last_slot)
		bpf_map_update_elem(&grants, &key, last, BPF_EXIST);
	key.slot = queuing->last_slot;
	bpf_map_delete_elem(&grants, &key);
}

static long grant_step(__u32 i, struct trim *trim)
{
	struct pc_queuing *queuing = &trim->work->queuing;
	struct pc_queued_grant *front = &queuing->grant;
	__u32 quota = trim->work->new_grants.quota;
	__u64 session = trim->work->session.id;

	if (!pc_queue_pop(&grant_queue, session, PC_QUEUE_GRANTS, quota, front, sizeof(*front)))
		return PC_STOP;
	queuing->oldest = ~0ULL;
	queuing->oldest_slot = queuing->last_slot = 0;
	bpf_loop(PC_GRANT_SLOTS, slot_step, trim, 0);
	if (queuing->oldest != ~0ULL &&
	    is_spared(session, PC_QUEUE_GRANTS, quota, queuing->oldest, &front->queued) &&
	    pc_queue_push(&grant_queue, &queuing->place, session, PC_QUEUE_GRANTS, front))
		return PC_NEXT;
	drop_oldest_grant(trim->work);
	pc_quota_add_to_total(PC_QUEUE_GRANTS, -1);
	return PC_NEXT;
}

static long alias_step(__u32 i, struct trim *trim)
{
	struct pc_queuing *queuing = &trim->work->queuing;
	struct pc_queued_alias *front = &queuing->alias;
	__u32 quota = trim->work->new_aliases.quota;
	__u64 session = trim->work->session.id;
	struct pc_grant *alias;

	if (!pc_queue_pop(&alias_queue, session, PC_QUEUE_ALIASES, quota, front, sizeof(*front)))
		return PC_STOP;
	alias = bpf_map_lookup_elem(&aliases, &front->key);
	if (alias && is_spared(session, PC_QUEUE_ALIASES, quota, alias->learned, &front->queued) &&
	    pc_queue_push(&alias_queue, &queuing->place, session, PC_QUEUE_ALIASES, front))
		return PC_NEXT;
	bpf_map_delete_elem(&aliases, &front->key);
	pc_quota_add_to_total(PC_QUEUE_ALIASES, -1);
	return PC_NEXT;
}

__noinline pc_void pc_prepare_for_answers(struct pc_work *work)
{
	if (!work)
		return 0;
	pc_quota_open(work->session.id, PC_QUEUE_GRANTS);
	pc_quota_open(work->session.id, PC_QUEUE_ALIASES);
	work->new_grants.quota = pc_quota_now(PC_QUEUE_GRANTS, PC_ENTRIES(grants), QUOTA_OF_GRANTS);
	work->new_aliases.quota =
		pc_quota_now(PC_QUEUE_ALIASES, PC_ENTRIES(aliases), QUOTA_OF_OTHERS);
	work->new_grants.count = work->new_aliases.count = work->new_grants.excess =
		work->new_aliases.excess = 0;
	return 0;
}

/* However small the quota has become, the answer that is being delivered stays whole. */
static __always_inline void settle(struct pc_learning *added, enum pc_quota_table table)
{
	pc_quota_add_to_total(table, added->count);
	if (added->quota < added->count)
		added->quota = added->count;
}

__noinline pc_void pc_evict_answers(struct pc_work *work)
{
	struct trim trim = { pc_work_for_maps(work) };

	work = trim.work;
	if (!work)
		return 0;
	settle(&work->new_grants, PC_QUEUE_GRANTS);
	settle(&work->new_aliases, PC_QUEUE_ALIASES);
	bpf_loop(LOOKS * work->new_grants.excess, grant_step, &trim, 0);
	bpf_loop(LOOKS * work->new_aliases.excess, alias_step, &trim, 0);
	return 0;
}

/* Returns whether there was one to look at. */
__noinline bool pc_evict_caller(__u64 session)
{
	__u32 quota = pc_quota_now(PC_QUEUE_CALLERS, PC_ENTRIES(callers), QUOTA_OF_OTHERS);
	struct pc_queued_caller front = { 0 };
	struct pc_id_key place;
	__u64 *heard;

	if (!pc_queue_pop(&caller_queue, session, PC_QUEUE_CALLERS, quota, &front, sizeof(front)))
		return false;
	heard = bpf_map_lookup_elem(&callers, &front.key);
	if (heard && is_spared(session, PC_QUEUE_CALLERS, quota, *heard, &front.queued) &&
	    pc_queue_push(&caller_queue, &place, session, PC_QUEUE_CALLERS, &front))
		return true;
	bpf_map_delete_elem(&callers, &front.key);
	pc_quota_add_to_total(PC_QUEUE_CALLERS, -1);
	return true;
}

__noinline pc_void pc_note_caller(const struct pc_session *session, const struct pc_caller_key *key,
				  bool may_add)
{
	struct pc_queued_caller entry = { bpf_ktime_get_boot_ns() };
	struct pc_id_key place;
	__u64 *heard;

	if (!session || !key)
		return 0;
	entry.key = *key;
	heard = bpf_map_lookup_elem(&callers, &entry.key);
	if (heard)
		*heard = entry.queued;
	if (heard || !may_add ||
	    bpf_map_update_elem(&callers, &entry.key, &entry.queued, BPF_NOEXIST))
		return 0;
	pc_quota_open(session->id, PC_QUEUE_CALLERS);
	if (pc_queue_push(&caller_queue, &place, session->id, PC_QUEUE_CALLERS, &entry))
		pc_quota_add_to_total(PC_QUEUE_CALLERS, 1);
	else
		bpf_map_delete_elem(&callers, &entry.key);
	for (int i = 0; i < LOOKS && pc_evict_caller(session->id); i++)
		;
	return 0;
}
