// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/job_mounts.h"

#include <sys/mount.h>

#include "base/text.h"
#include "collector/pinned_rows.h"
#include "files/mount_plan.h"
#include "sys/mounts.h"
#include "sys/process.h"
#include "sys/volume_mounts.h"

static int list_points(int proc, void *points)
{
	__mounts struct pc_mounts mounts = { 0 };

	PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &mounts));
	pc_vec_each(mount, &mounts.list)
		json_object_set_new(points, pc_id_format(mount->id).text,
				    pc_json_text(mount->point));
	return 0;
}

static bool is_kept(const json_t *mounts)
{
	return mounts && pc_process_is_alive((pid_t)pc_json_number(mounts, "pid"),
					     pc_json_number(mounts, "pid_started"));
}

/* One job would write to the other's layer. */
static int check_is_free(const struct pc_live_session *s)
{
	__session_rows pc_session_rows rows = { 0 };

	PC_TRY(pc_store_list_sessions(s->host->store, false, &rows));
	pc_vec_each(row, &rows) {
		const json_t *mounts = json_object_get(row->details, "job_mounts");

		if (is_kept(mounts) && !pc_nest_is_in(&s->cgroup->nest, row->id) &&
		    pc_processes_share((pid_t)pc_json_number(mounts, "pid"), s->mounts_of,
				       "ns/mnt"))
			return pc_fail(
				EBUSY,
				"the job %s has private or read-only volumes in this mount namespace; give each runner one of its own",
				row->name);
	}
	return 0;
}

static pid_t find_holder_of_namespace(pid_t pid)
{
	struct pc_process_stat stat;

	return !pc_process_stat(pid, &stat) && pc_processes_share(pid, stat.parent, "ns/mnt") ?
		       stat.parent :
		       pid;
}

/* After a failure too, the mounts that were made are noted. */
int pc_job_mounts_make(struct pc_live_session *s)
{
	struct pc_mount_view view = { pc_process_shares(s->mounts_of, "ns/mnt") ? 0 :
										  s->mounts_of };
	json_auto_t *before = json_object(), *points = json_object();
	const char *id;
	json_t *point;
	int result;

	if (s->mounts_of)
		PC_TRY(check_is_free(s));
	result = pc_mount_plan_check_is_met(s->files.mount_plan, &s->files.roots, "a CI job");
	if (result && !s->mounts_of)
		return pc_context(result, "the runner has no mount namespace of its own");
	if (!result)
		return 0;
	PC_TRY(pc_mount_view_visit(&view, list_points, before));
	result = pc_volume_mounts_make(s->files.mount_plan, &(struct pc_mount_target){ view });
	PC_TRY(pc_mount_view_visit(&view, list_points, points));
	json_object_foreach(before, id, point)
		json_object_del(points, id);
	s->job_mounts = pc_session_process_details(find_holder_of_namespace(s->mounts_of));
	json_object_update_new(s->job_mounts, json_pack("{s:O}", "points", points));
	return result;
}

/* They can lie on top of each other. */
static int unmount_points(int proc, void *points)
{
	for (bool goes_on = true; goes_on;) {
		__mounts struct pc_mounts mounts = { 0 };

		PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &mounts));
		goes_on = false;
		pc_vec_each(mount, &mounts.list) {
			if (!pc_json_is(points, pc_id_format(mount->id).text, mount->point) ||
			    !pc_mount_is_visible(mount))
				continue;
			if (umount2(mount->point, MNT_DETACH | UMOUNT_NOFOLLOW))
				return pc_fail_errno("cannot unmount %s", mount->point);
			goes_on = true;
		}
	}
	return 0;
}

int pc_job_mounts_remove(const json_t *mounts)
{
	if (!is_kept(mounts))
		return 0;
	return pc_mount_view_visit(&(struct pc_mount_view){ (pid_t)pc_json_number(mounts, "pid") },
				   unmount_points, json_object_get(mounts, "points"));
}

/* A store from a backup has a job end twice, and by then its mounts' ids can be the next job's. */
int pc_job_mounts_remove_after(const struct pc_instance *instance, const struct pc_session_row *row)
{
	json_auto_t *mounts = json_deep_copy(json_object_get(row->details, "job_mounts"));
	__session_rows pc_session_rows live = { 0 };
	const char *id;
	json_t *point;

	if (mounts)
		pc_pinned_rows_list(instance, &live);
	pc_vec_each(other, &live) {
		json_t *kept = json_object_get(other->details, "job_mounts");

		json_object_foreach(json_object_get(kept, "points"), id, point)
			json_object_del(json_object_get(mounts, "points"), id);
	}
	return pc_job_mounts_remove(mounts);
}
