// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The program through which a gateway has reads judged and changes labelled, and the one through
 * which the agent has a writer judged that it has found late. Both know a file only by its path.
 */
#include <linux/errno.h>

#include "core/gateway.h"
#include "file/path_rules.h"
#include "file/url.h"
#include "file/writer_lookup.h"

static __always_inline void take_path(struct pc_work *work, const struct pc_url_call *call)
{
	__u32 len = pc_cap(work->url.request.path_len, PC_PART_MAX);

	work->path.start = PC_PART_MAX - len;
	work->path.done = !bpf_probe_read_kernel(
		&work->path.text[pc_index(work->path.start, PC_PART_MAX)], len, call->text);
}

static __always_inline void take_call(struct pc_work *work, const struct pc_url_call *call)
{
	bpf_probe_read_kernel(&work->url.request, sizeof(call->request), &call->request);
	bpf_probe_read_kernel(&work->task, sizeof(call->task), &call->task);
	work->task_started = 0; /* so that no hook takes it for a task that it has described */
	work->url.call = pc_address(call);
	work->url.is_full = work->url.is_unrecorded = false;
}

/* A request stays under the policy that it began with, for as long as the kernel has that. */
static __always_inline bool enter_server(struct pc_work *work)
{
	const struct pc_url_request *request = &work->url.request;
	struct pc_traced_fs *server;

	work->session.generation = request->generation;
	server = bpf_map_lookup_elem(&file_systems,
				     &(struct pc_id_key){ pc_policy_key(&work->session),
							  PC_URL_SERVER_OF(request->root) });
	if (!server || request->target.depth >= PC_URL_LEVELS ||
	    request->source.depth >= PC_URL_LEVELS)
		return false;
	work->file.fs = *server;
	return true;
}

static __always_inline bool enter_volume(struct pc_work *work, const struct pc_url_call *call)
{
	struct pc_file_work *file = &work->file;

	file->place = (struct pc_place){ 0 };
	file->stat = (struct pc_inode_stat){ 0 };
	file->lookup = (struct pc_volume_match){ .root = work->url.request.root };
	file->opened_gap = file->is_taken = file->changed_outside = false;
	file->error = 0;
	if (!pc_volume_load(work))
		return false;
	take_path(work, call);
	pc_path_rules_apply(work, pc_url_has(work, PC_URL_WRITES_TREE | PC_URL_REMOVES) ?
					  PC_REACH_BELOW :
					  PC_REACH_ITSELF);
	file->lookup.redirects &= pc_url_has(work, PC_URL_WRITES_TREE);
	file->ignored = pc_volume_ignores(work);
	work->url.ignored_by = file->ignored ? file->ignores_beside : 0;
	return true;
}

SEC("syscall")
int url_call(struct pc_url_call *call)
{
	struct pc_session *session = pc_gateway_session(&call->request.id);
	struct pc_work *work __work = session ? pc_work_claim(session) : NULL;

	if (!work)
		return ESRCH;
	take_call(work, call);
	work->url.request.flags &= ~PC_URL_LATE;
	if (!enter_server(work) || !enter_volume(work, call))
		return ESTALE;
	call->request.ignored_by = work->url.ignored_by;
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

/*
 * The read has taken place, so what would have been denied or missed taints. No gateway has this
 * program.
 */
SEC("syscall")
int url_late_read(struct pc_url_call *call)
{
	struct pc_session *session = pc_session_of(call->request.id.key.session);
	struct pc_work *work __work = NULL;
	struct pc_file_work *file;

	if (!session || session->closed)
		return ESRCH;
	work = pc_work_claim(session);
	if (!work)
		return EAGAIN;
	file = &work->file;
	take_call(work, call);
	file->fs = (struct pc_traced_fs){ .kind = PC_FS_URL, .has_sharing = true };
	if (!enter_volume(work, call))
		return ESRCH;
	if (!pc_url_load_fleet_writer(work, 0))
		return EFAULT;
	pc_url_select_target(work, pc_url_has(work, PC_URL_DIRECTORY));
	file->op = work->url.request.event_op;
	file->is_taken = true;
	file->many_writers = false;
	if (file->volume.foreign == PC_RESPOND_DENY)
		file->volume.foreign = PC_RESPOND_TAINT;
	if (file->sharing.exec == PC_RESPOND_DENY)
		file->sharing.exec = PC_RESPOND_TAINT;
	return pc_writer_report(work, pc_writer_judge(work));
}
