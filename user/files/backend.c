// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/backend.h"

#include <string.h>

#include "cgroup/probe.h"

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

int pc_backend_choose(struct pc_instance *instance, const struct pc_backend **backend)
{
	const char *wanted = getenv("PORTCULLIS_FILE_BACKEND") ?: "";
	__free char *causes = NULL;

	if (*wanted && !pc_backend_named(wanted))
		return pc_fail(EINVAL,
			       "PORTCULLIS_FILE_BACKEND is '%.80s'; set it to hooks or fsnotify",
			       wanted);
	PC_TRY(pc_prog_group_load(instance, PC_PROGS_LABELS, NULL));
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
