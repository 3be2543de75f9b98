// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cgroup/control.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "sys/mounts.h"
#include "sys/process.h"

static int call(const struct pc_instance *instance, const char *name, void *request, size_t size)
{
	__close int program =
		instance->pins < 0 ? -ENOENT : pc_instance_get(instance, "core", name);
	int result;

	if (program == -ENOENT)
		return pc_fail(ENOENT, "its programs are not this version's");
	PC_TRY(program);
	PC_TRY(result = pc_program_run(program, request, size));
	return result ? pc_fail(ENOENT, "it has ended") : 0;
}

static int ask(const struct pc_instance *instance, struct pc_control *request)
{
	return call(instance, "control", request, sizeof(*request));
}

int pc_control_swap(const struct pc_instance *instance, struct pc_session settings)
{
	return call(instance, "swap_policy", &settings, sizeof(settings));
}

int pc_control_cut(const struct pc_instance *instance, uint64_t session)
{
	return ask(instance, &(struct pc_control){ session, .cut = true });
}

int pc_control_fire(const struct pc_instance *instance, struct pc_id_key trigger)
{
	return call(instance, "fire_trigger", &trigger, sizeof(trigger));
}

int pc_control_next_seq(const struct pc_instance *instance, uint64_t session, uint64_t *seq)
{
	struct pc_control request = { session };

	PC_TRY(ask(instance, &request));
	*seq = request.seq;
	return 0;
}

/* The first result other than 0 is that of the whole. */
typedef int cgroup_visitor(int cgroup, const char *file, const char *text);

static int each_cgroup(const struct pc_instance *instance, uint64_t session, cgroup_visitor *visit,
		       const char *file, const char *text)
{
	__free char *own = pc_instance_session_dir(instance, session);
	__strings pc_strings pin_dirs = { 0 };
	bool found = false;
	int result = 0;

	pc_link_pins_list_all(own, &pin_dirs);
	pc_vec_each(pin_dir, &pin_dirs) {
		__close int cgroup = pc_link_pins_open_cgroup(*pin_dir);
		int outcome = cgroup < 0 ? 0 : visit(cgroup, file, text);

		found |= cgroup >= 0;
		result = result ?: outcome;
	}
	return found ? result : pc_fail(ENOENT, "it has ended");
}

int pc_control_freeze(const struct pc_instance *instance, uint64_t session, bool frozen)
{
	return each_cgroup(instance, session, pc_file_write, "cgroup.freeze", frozen ? "1" : "0");
}

int pc_control_kill(const struct pc_instance *instance, uint64_t session)
{
	return each_cgroup(instance, session, pc_file_write, "cgroup.kill", "1");
}

static int file_holds(int cgroup, const char *file, const char *line)
{
	__free char *text = NULL;

	return !pc_file_read(cgroup, file, SIZE_MAX, &text, NULL) && strstr(text, line);
}

bool pc_control_shows(const struct pc_instance *instance, uint64_t session, const char *line)
{
	return each_cgroup(instance, session, file_holds, "cgroup.events", line) > 0;
}

static bool protect_in(int mounts, const pc_strings *paths)
{
	struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };

	if (setns(mounts, CLONE_NEWNS))
		return false;
	pc_vec_each(path, paths)
		if (mount(*path, *path, NULL, MS_BIND | MS_REC, NULL) ||
		    mount_setattr(AT_FDCWD, *path, AT_RECURSIVE, &read_only, sizeof(read_only)))
			return false;
	return true;
}

/*
 * Until a command has confined itself it has the host's mounts, which need not be the caller's, and
 * then for a moment ones that propagate to them. Its first cover comes after that.
 */
static bool is_confined(int process)
{
	__mounts struct pc_mounts mounts = { 0 };

	if (pc_mounts_read_at(process, "mountinfo", &mounts))
		return false;
	pc_vec_each(mount, &mounts.list)
		if (!strcmp(mount->source, PC_COVER_SOURCE) && !strcmp(mount->type, "tmpfs"))
			return true;
	return false;
}

/* The directory in /proc stands for one process for good, whoever has its id later. */
int pc_control_protect(uint64_t session, pid_t pid, const pc_strings *paths)
{
	__free char *name = pc_format("/proc/%d", pid), *id = pc_format(PC_ID_FORMAT, session);
	__close int process = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	__close int mounts =
		is_confined(process) ? openat(process, "ns/mnt", O_RDONLY | O_CLOEXEC) : -1;
	__free char *cgroups = NULL;
	int status = -1;
	pid_t child;

	if (mounts < 0 || pc_process_shares(pid, "ns/mnt") ||
	    pc_file_read(process, "cgroup", SIZE_MAX, &cgroups, NULL) || !strstr(cgroups, id))
		return pc_fail(ESRCH, "its command has ended, or has no mounts of its own");
	child = fork();
	if (!child)
		_exit(!protect_in(mounts, paths));
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		return pc_fail(EIO, "cannot mount them read-only");
	return 0;
}
