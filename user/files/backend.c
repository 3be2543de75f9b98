// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/backend.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cgroup/probe.h"
#include "files/fanotify.h"
#include "files/root_maps.h"
#include "loader/load_ahead.h"
#include "pc/event.h"

/* A tmpfs that is mounted nowhere. */
struct probe_volume {
	enum pc_file_backend backend;
	int root;
	struct pc_fanotify fanotify;
};

static int make_volume(const struct pc_session_cgroup *cg, void *context)
{
	__close int tmpfs = fsopen("tmpfs", FSOPEN_CLOEXEC);
	struct pc_traced_fs fs = { .number = PC_FILESYSTEM_OF_PROBES };
	struct probe_volume *volume = context;

	if (tmpfs < 0 || fsconfig(tmpfs, FSCONFIG_SET_STRING, "size", "1m", 0) ||
	    fsconfig(tmpfs, FSCONFIG_CMD_CREATE, NULL, NULL, 0) ||
	    (volume->root = fsmount(tmpfs, FSMOUNT_CLOEXEC, 0)) < 0)
		return pc_fail_errno("cannot make a tmpfs for a live try");
	PC_TRY(pc_roots_add_filesystem(cg, volume->root, &fs));
	PC_TRY(pc_roots_add_volume(cg, volume->root, &fs, 1,
				   &(struct pc_volume){ .unknown_is_foreign = true }));
	return volume->backend == PC_FILES_FSNOTIFY ?
		       pc_fanotify_add(&volume->fanotify, cg, volume->root) :
		       0;
}

static bool change_files(const struct pc_session_cgroup *cg, void *context)
{
	int directory = ((struct probe_volume *)context)->root;
	__close int fd = openat(directory, "a", O_WRONLY | O_CREAT, 0600);
	__strings pc_strings names = { 0 };

	pc_dir_list(directory, ".", DT_UNKNOWN, &names);
	return write(fd, "x", 1) == 1 && !ftruncate(fd, 0) && !fchmod(fd, 0400) &&
	       !mkdirat(directory, "d", 0700) && !renameat(directory, "a", directory, "b") &&
	       !linkat(directory, "b", directory, "c", 0) && !symlinkat("b", directory, "s") &&
	       !unlinkat(directory, "b", 0) && !unlinkat(directory, "d", AT_REMOVEDIR);
}

static int probe(struct pc_instance *instance, enum pc_file_backend backend)
{
	uint64_t every_op = PC_SEEN_FILE_OP(PC_FILE_OPS) - PC_SEEN_FILE_OP(0);
	struct probe_volume volume = { backend, -1, PC_FANOTIFY_INIT };
	int result = pc_probe_run(
		instance,
		(struct pc_probe){ change_files, every_op | PC_SEEN_TYPE(PC_EVENT_FOREIGN),
				   "some file operations went unseen", make_volume, &volume,
				   .settings.file_backend = backend });

	pc_close_at(&volume.root);
	pc_fanotify_clear(&volume.fanotify);
	return result;
}

int pc_probe_file_hooks(struct pc_instance *instance)
{
	return probe(instance, PC_FILES_HOOKS);
}

int pc_probe_file_fsnotify(struct pc_instance *instance)
{
	return probe(instance, PC_FILES_FSNOTIFY);
}

const struct pc_backend pc_backends[2] = {
	{ "hooks", PC_FILES_HOOKS, PC_PROGS_FILE_HOOKS, pc_probe_file_hooks,
	  "It does not see stat, or later changes to a file that is already mapped." },
	{ "fsnotify", PC_FILES_FSNOTIFY, PC_PROGS_FILE_FSNOTIFY, pc_probe_file_fsnotify,
	  "It can log, alert, taint and kill, but not deny a read or a write. It does not see stat,\n"
	  "readlink or extended attributes; a symlink still surfaces when its directory is listed.\n"
	  "It does not see mmap, so an open counts as all that it would allow." },
};

const struct pc_backend *pc_backend_named(const char *name)
{
	for (size_t i = 0; i < PC_COUNT(pc_backends); i++)
		if (!strcmp(name, pc_backends[i].name))
			return &pc_backends[i];
	return NULL;
}

static const char *wanted_name(void)
{
	return getenv("PORTCULLIS_FILE_BACKEND") ?: "";
}

void pc_backend_load_ahead(struct pc_instance *instance)
{
	const struct pc_backend *wanted = pc_backend_named(wanted_name());

	pc_load_ahead(instance, (wanted ?: pc_backends)->group,
		      (wanted ?: &pc_backends[PC_COUNT(pc_backends) - 1])->group);
}

int pc_backend_choose(struct pc_instance *instance, const struct pc_backend **backend)
{
	const char *wanted = wanted_name();
	__free char *causes = NULL;

	if (*wanted && !pc_backend_named(wanted))
		return pc_fail(EINVAL,
			       "PORTCULLIS_FILE_BACKEND is '%.80s'; set it to hooks or fsnotify",
			       wanted);
	PC_TRY(pc_prog_group_load(instance, PC_PROGS_LABELS, NULL));
	pc_load_ahead_wait(instance->ahead);
	for (size_t i = 0; i < PC_COUNT(pc_backends); i++) {
		const struct pc_backend *candidate = &pc_backends[i];
		__free char *earlier = NULL;

		if (*wanted && strcmp(wanted, candidate->name) != 0)
			continue;
		if (!pc_prog_group_load(instance, candidate->group, candidate->probe)) {
			*backend = candidate;
			return 0;
		}
		earlier = causes;
		causes = pc_format("%s%s%s: %s", earlier ?: "", earlier ? "; " : "",
				   candidate->name, pc_error_message());
	}
	return pc_fail(
		ENOTSUP,
		"this kernel cannot trace volumes or secrets (%s); leave them out, or use a kernel that allows fexit programs or has the fsnotify tracepoint",
		causes);
}
