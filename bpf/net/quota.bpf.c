// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "net/quota.h"

#define QUOTA_OF_GRANTS 8192
#define QUOTA_OF_OTHERS 2048

struct trim {
	__u64 session;
	__u64 before;
	struct pc_quota *quota;
};

static __always_inline long trim_entry(void *map, const void *key, bool is_old, struct trim *trim)
{
	if (is_old || --trim->quota->room < 0)
		bpf_map_delete_elem(map, key);
	return PC_NEXT;
}

/* An address's slots are read up to the first gap, so an old one stays while another follows it. */
static long grant_step(void *map, struct pc_grant_key *key, struct pc_grant *grant,
		       struct trim *trim)
{
	struct pc_grant_key next;

	if (key->session != trim->session)
		return PC_NEXT;
	next = *key;
	next.slot++;
	return trim_entry(map, key,
			  grant->learned < trim->before && !bpf_map_lookup_elem(map, &next), trim);
}

/* The keys of the other two begin with the session, and their values with a time. */
static long other_step(void *map, __u64 *session, __u64 *renewed, struct trim *trim)
{
	return *session == trim->session ? trim_entry(map, session, *renewed < trim->before, trim) :
					   PC_NEXT;
}

__noinline pc_void pc_quota_charge(const struct pc_session *session, enum pc_quota_table table,
				   __u32 count)
{
	__u64 size = table == PC_QUOTA_GRANTS ? QUOTA_OF_GRANTS : QUOTA_OF_OTHERS;
	struct pc_id_key key = { session ? session->id : 0, table };
	struct pc_quota *quota;
	struct trim trim;

	if (!session || !count)
		return 0;
	if (!bpf_map_lookup_elem(&shares, &key))
		bpf_map_update_elem(&shares, &key, &(struct pc_quota){ 0 }, BPF_NOEXIST);
	quota = bpf_map_lookup_elem(&shares, &key);
	if (!quota || __sync_fetch_and_add(&quota->added, count) + count < size ||
	    __sync_lock_test_and_set(&quota->added, 0) < size)
		return 0;
	trim = (struct trim){ session->id, quota->since, quota };
	quota->room = (__s64)(2 * size);
	quota->since = bpf_ktime_get_boot_ns();
	/* The barriers keep the calls apart, as 6.1 wants one map at each. */
	if (table == PC_QUOTA_GRANTS)
		bpf_for_each_map_elem(&grants, grant_step, &trim, 0);
	barrier_var(table);
	if (table == PC_QUOTA_ALIASES)
		bpf_for_each_map_elem(&aliases, other_step, &trim, 0);
	barrier_var(table);
	if (table == PC_QUOTA_CALLERS)
		bpf_for_each_map_elem(&callers, other_step, &trim, 0);
	return 0;
}

__noinline pc_void pc_quota_note_caller(const struct pc_session *session,
					const struct pc_caller_key *key, bool may_add)
{
	__u64 now = bpf_ktime_get_boot_ns(), *heard;
	struct pc_caller_key copy;

	if (!key)
		return 0;
	copy = *key;
	heard = bpf_map_lookup_elem(&callers, &copy);
	if (heard)
		*heard = now;
	else if (may_add && !bpf_map_update_elem(&callers, &copy, &now, BPF_NOEXIST))
		pc_quota_charge(session, PC_QUOTA_CALLERS, 1);
	return 0;
}
