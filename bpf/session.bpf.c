// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The pool of workspaces. */
#include "session.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct claim {
	__u32 start;
	__u32 index;
};

static long claim_step(__u32 i, struct claim *claim)
{
	__u32 index = claim->start + i;
	struct pc_work *work = bpf_map_lookup_elem(&workspaces, &index);

	if (!work)
		return PC_STOP;
	if (__sync_val_compare_and_swap(&work->busy, 0, 1))
		return PC_NEXT;
	claim->index = index + 1;
	return PC_STOP;
}

__noinline int pc_work_reserve(const struct pc_session *session)
{
	/* Each CPU starts at its own few. The array's tail is a reserve for all of them. */
	struct claim claim = { .start = bpf_get_smp_processor_id() * PC_WORKSPACES_PER_CPU };
	struct pc_tally *tally;
	struct pc_work *work;
	__u32 index;

	if (!session)
		return 0;
	bpf_loop(1 << 16, claim_step, &claim, 0);
	index = claim.index - 1;
	work = bpf_map_lookup_elem(&workspaces, &index);
	if (work) {
		work->index = index;
		work->session = *session;
		return (int)claim.index;
	}
	tally = pc_tally_of(session);
	if (tally) {
		__sync_fetch_and_add(&tally->seq, 1);
		__sync_fetch_and_add(&tally->unreported, 1);
	}
	return 0;
}
