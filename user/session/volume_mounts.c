// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/volume_mounts.h"

#include <sys/stat.h>

#include "files/mount_plan.h"
#include "loader/admitted_pods.h"
#include "session/job_mounts.h"
#include "sys/cgroup.h"
#include "sys/process.h"
#include "sys/volume_mounts.h"

static bool has_mounts(const struct pc_live_session *s)
{
	return s->kind == PC_KIND_JOB ? pc_json_has(s->row.details, "job_mounts") :
					s->kind != PC_KIND_CGROUP;
}

static int check_is_met(const struct pc_live_session *s)
{
	return pc_mount_plan_check_is_met(s->files.mount_plan, &s->files.roots,
					  s->kind == PC_KIND_JOB ? "a CI job" :
								   "an attached cgroup");
}

/* A pod that is running already has containers. */
static int mount_in_pod(const struct pc_live_session *s)
{
	__free char *admission = NULL;
	__vec pc_pids pids = { 0 };
	struct stat cgroup;

	if (fstat(s->cgroup->fd, &cgroup))
		return pc_fail_errno("cannot find the pod's cgroup");
	admission = pc_admitted_pod_path(s->host->instance->pin_dir, cgroup.st_ino);
	PC_TRY(pc_admitted_pod_set_mounts(admission, s->files.mount_plan));
	if (s->files.mount_plan)
		pc_cgroup_collect_pids(s->cgroup->path, &pids);
	pc_vec_each(pid, &pids)
		if (*pid != s->view.pid)
			PC_TRY(pc_admitted_pod_mount(admission, s->view.pid, *pid, true));
	return 0;
}

int pc_session_mount_volumes(struct pc_live_session *s)
{
	switch (s->kind) {
	case PC_KIND_RUN:
		s->confinement.volume_mounts = s->files.mount_plan;
		return 0;
	case PC_KIND_CONTAINER:
		return pc_volume_mounts_make(s->files.mount_plan,
					     &(struct pc_mount_target){ s->view });
	case PC_KIND_POD:
		return mount_in_pod(s);
	case PC_KIND_JOB:
		return pc_job_mounts_make(s);
	default:
		return check_is_met(s);
	}
}

int pc_session_mount_volumes_of_member(const struct pc_session_row *row,
				       const struct pc_mount_view *container)
{
	const json_t *holder = json_object_get(row->details, "job_mounts") ?: row->details;
	pid_t first = (pid_t)pc_json_number(holder, "pid");
	bool runs = pc_process_is_alive(first, pc_json_number(holder, "pid_started"));

	return pc_volume_mounts_make(json_object_get(row->details, "mounts"),
				     &(struct pc_mount_target){ *container, runs ? first : 0 });
}

static bool has_all(const json_t *plan, const json_t *places)
{
	for (size_t i = 0; i < json_array_size(places); i++)
		if (!pc_json_contains(plan, json_array_get(places, i)))
			return false;
	return true;
}

int pc_session_check_same_mounts(const struct pc_live_session *s)
{
	const json_t *present = json_object_get(s->row.details, "mounts");

	if (!has_mounts(s))
		return check_is_met(s);
	if (has_all(present, s->files.mount_plan) && has_all(s->files.mount_plan, present))
		return 0;
	return pc_fail(
		ENOTSUP,
		"the new policy needs other read-only or private mounts, and a session gets those only at its start; keep its volumes' name, write, mode and private_size as they are");
}
