/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Putting a container under the policy of the session that has started it, or under one of its own.
 */
#pragma once

#include "base/memory.h"

/* At most one is set. With none, the host's config is used if there is one. */
struct pc_hook_options {
	const char *policy, *config;
	bool members_only; /* a container that no session has started is left alone */
};

/*
 * @state is what an OCI runtime gives its hooks. For a container that has stopped, it only clears
 * up.
 */
int pc_hook(const struct pc_hook_options *options, json_t *state);

/* With `members_only`, a rootless engine's containers stay in the cgroup that it is in. */
bool pc_hook_stands_aside(const struct pc_hook_options *options);

/* Has a container that is running, with @pid as its first process, join the sessions of @owner. */
int pc_hook_adopt(pid_t pid, pid_t owner);

/* Whether a container that is about to be made could come under a policy that inspects a host. */
bool pc_hook_may_inspect(const struct pc_hook_options *options);

/*
 * For a container that is yet to be made, since a hook cannot change variables. Gives its
 * @environment the stand-ins of the policy that the hook is going to choose, if that has any.
 */
int pc_hook_put_stand_ins(const struct pc_hook_options *options, const char *id, const char *bundle,
			  pc_strings *environment);
