// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/admitted_pods.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "sys/cgroup.h"
#include "sys/process.h"
#include "sys/volume_mounts.h"

char *pc_admitted_pod_path(const char *pin_dir, uint64_t pod_cgroup)
{
	return pc_format("%s/passes/%" PRIu64, pin_dir, pod_cgroup);
}

static char *read_entry(const char *admission, const char *name)
{
	__free char *link = pc_format("%s/%s", admission, name);

	return pc_file_read_link(AT_FDCWD, link);
}

static int put_entry(const char *admission, const char *name, const char *text)
{
	__free char *link = pc_format("%s/%s", admission, name);

	return pc_file_put_link(link, text);
}

int pc_admitted_pod_add(const char *admission, const char *cgroup_path, pid_t sandbox)
{
	__free char *number = pc_format("%d", sandbox);

	PC_TRY(pc_dir_create(admission, 0700));
	PC_TRY(put_entry(admission, "cgroup", cgroup_path));
	return put_entry(admission, "sandbox", number);
}

void pc_admitted_pod_remove(const char *admission)
{
	__free char *link = pc_format("%s/sandbox", admission);

	unlink(link);
}

pid_t pc_admitted_pod_sandbox(const char *admission)
{
	__free char *number = read_entry(admission, "sandbox");

	return number ? (pid_t)strtol(number, NULL, 10) : -ENOENT;
}

int pc_admitted_pod_add_container(const char *admission, pid_t pid, const char *name)
{
	__free char *pod = read_entry(admission, "cgroup"), *own = NULL, *entry = NULL,
		    *known = NULL;
	struct stat child_cgroup;
	char *below;

	PC_TRY(pc_cgroup_of(pid, &own));
	if (!pod || !pc_path_is_within(own, pod) || !strcmp(own, pod))
		return pc_fail(ESRCH, "the container %s is not in its pod's cgroup", name);
	below = own + strlen(pod) + 1;
	below[strcspn(below, "/")] = 0;
	if (stat(own, &child_cgroup))
		return pc_fail_errno("cannot find %s", own);
	entry = pc_format("%" PRIu32, (uint32_t)child_cgroup.st_ino);
	known = read_entry(admission, entry);
	return known ? 0 : put_entry(admission, entry, name) ?: 1;
}

bool pc_admitted_pod_note_privileged(const char *admission, pid_t pid)
{
	__free char *link = pc_format("%s/privileged-%d", admission, pid);

	return !symlink("yes", link);
}

int pc_admitted_pod_set_mounts(const char *admission, const json_t *plan)
{
	__free char *end = pc_format("%s/mount-%zu", admission, json_array_size(plan));

	for (size_t i = 0; i < json_array_size(plan); i++) {
		__free char *name = pc_format("mount-%zu", i),
			    *text = pc_json_dump(json_array_get(plan, i));

		PC_TRY(pc_dir_create(admission, 0700));
		PC_TRY(put_entry(admission, name, text));
	}
	unlink(end);
	return 0;
}

int pc_admitted_pod_mount(const char *admission, pid_t sandbox, pid_t pid, bool is_by_agent)
{
	json_auto_t *plan = json_array();

	while (sandbox > 0) {
		__free char *name = pc_format("mount-%zu", json_array_size(plan));
		__free char *text = read_entry(admission, name);

		if (!text)
			break;
		if (json_array_append_new(plan, json_loads(text, 0, NULL)))
			return pc_fail(EINVAL, "%s/%s is damaged", admission, name);
	}
	return pc_volume_mounts_make(
		plan, &(struct pc_mount_target){ { pid }, sandbox, true, is_by_agent });
}

char *pc_admitted_pod_container(const char *admission, uint32_t child_cgroup)
{
	__free char *entry = pc_format("%" PRIu32, child_cgroup);

	return read_entry(admission, entry);
}

void pc_admitted_pods_list_stale(const char *pin_dir, pc_strings *admissions)
{
	__free char *directory = pc_format("%s/passes", pin_dir);
	__strings pc_strings ids = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_DIR, &ids);
	pc_vec_each(id, &ids) {
		__free char *link = pc_format("%s/%s/cgroup", directory, *id);
		struct stat cgroup;

		if (stat(link, &cgroup) || cgroup.st_ino != strtoull(*id, NULL, 10))
			pc_vec_push(admissions, pc_format("%s/%s", directory, *id));
	}
}

static char *unwatched_path(const char *state_dir, const char *uid)
{
	return pc_format("%s/gate/unwatched/%s", state_dir, uid ? basename(uid) : "");
}

int pc_unwatched_pod_add(const char *state_dir, const char *uid)
{
	__free char *directory = unwatched_path(state_dir, NULL),
		    *link = unwatched_path(state_dir, uid);

	return pc_dir_create(directory, 0700) ?: pc_file_put_link(link, pc_boot_id());
}

void pc_unwatched_pod_remove(const char *state_dir, const char *uid)
{
	__free char *path = unwatched_path(state_dir, uid);

	if (uid)
		unlink(path);
	else
		pc_dir_remove(AT_FDCWD, path);
}

bool pc_unwatched_pod_is_admitted(const char *state_dir, const char *uid)
{
	__free char *link = unwatched_path(state_dir, uid),
		    *boot = pc_file_read_link(AT_FDCWD, link);

	return boot && !strcmp(boot, pc_boot_id());
}

char *pc_gate_path(const char *state_dir)
{
	__free char *link = pc_format("%s/gate/program", state_dir);

	return pc_file_read_link(AT_FDCWD, link);
}
