// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kernel/backend.h"

#include <string.h>

#include "kernel/trial.h"

const struct pc_backend pc_backends[2] = {
	{ "hooks", PC_FILES_HOOKS, PC_GROUP_FILE_HOOKS, pc_trial_file_hooks },
	{ "fsnotify", PC_FILES_FSNOTIFY, PC_GROUP_FILE_FSNOTIFY, pc_trial_file_fsnotify },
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
	for (size_t i = 0; i < PC_COUNT(pc_backends); i++) {
		const struct pc_backend *candidate = &pc_backends[i];
		__free char *earlier = NULL;

		if (*wanted && strcmp(wanted, candidate->name) != 0)
			continue;
		if (!pc_group_load(instance, candidate->group, candidate->trial)) {
			*backend = candidate;
			return 0;
		}
		earlier = causes;
		causes = pc_format("%s%s%s: %s", earlier ?: "", earlier ? "; " : "",
				   candidate->name, pc_error_message());
	}
	return pc_fail(
		ENOTSUP,
		"this kernel cannot trace volumes (%s); leave the volumes out, or use a kernel that allows fexit programs or has the fsnotify tracepoint",
		causes);
}
