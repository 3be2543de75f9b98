// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The program through which a gateway has reads judged and changes labelled. */
#include <linux/errno.h>

#include "core/gateway.h"
#include "file/path_rules.h"
#include "file/url.h"

static __always_inline void take_path(struct pc_work *work, const struct pc_url_call *call)
{
	__u32 len = pc_cap(work->url.request.path_len, PC_PART_MAX);

	work->path.start = PC_PART_MAX - len;
	work->path.done = !bpf_probe_read_kernel(
		&work->path.text[pc_index(work->path.start, PC_PART_MAX)], len, call->text);
}

/* A request stays under the policy that it began with, for as long as the kernel has that. */
static __always_inline bool enter_volume(struct pc_work *work)
{
	const struct pc_url_request *request = &work->url.request;
	struct pc_file_work *file = &work->file;
	struct pc_traced_fs *server;

	work->session.generation = request->generation;
	server = bpf_map_lookup_elem(&file_systems,
				     &(struct pc_id_key){ pc_policy_key(&work->session),
							  PC_URL_SERVER_OF(request->root) });
	if (!server || request->target.depth >= PC_URL_LEVELS ||
	    request->source.depth >= PC_URL_LEVELS)
		return false;
	file->fs = *server;
	file->place = (struct pc_place){ 0 };
	file->stat = (struct pc_inode_stat){ 0 };
	file->lookup = (struct pc_volume_match){ .root = request->root };
	file->opened_gap = file->is_taken = file->changed_outside = false;
	file->error = 0;
	return pc_volume_load(work);
}

SEC("syscall")
int url_call(struct pc_url_call *call)
{
	struct pc_session *session = pc_gateway_session(&call->request.id);
	struct pc_work *work __work = session ? pc_work_claim(session) : NULL;

	if (!work)
		return ESRCH;
	bpf_probe_read_kernel(&work->url.request, sizeof(call->request), &call->request);
	bpf_probe_read_kernel(&work->task, sizeof(call->task), &call->task);
	work->task_started = 0; /* so that no hook takes it for a task that it has described */
	work->url.call = pc_address(call);
	work->url.is_full = work->url.is_unrecorded = false;
	if (!enter_volume(work))
		return ESTALE;
	take_path(work, call);
	pc_path_rules_apply(work, pc_url_has(work, PC_URL_WRITES_TREE | PC_URL_REMOVES) ?
					  PC_REACH_BELOW :
					  PC_REACH_ITSELF);
	work->file.lookup.redirects &= pc_url_has(work, PC_URL_WRITES_TREE);
	work->file.ignored = pc_volume_ignores(work);
	work->url.ignored_by = work->file.ignored ? work->file.ignores_beside : 0;
	switch (work->url.request.op) {
	case PC_URL_READ:
		return -pc_url_read(work);
	case PC_URL_PREPARE:
		return -pc_url_prepare(work);
	case PC_URL_FINISH:
		return -pc_url_finish(work);
	default:
		return EINVAL;
	}
}
