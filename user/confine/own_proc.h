/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Letting a sandbox inside a session mount a /proc of its own.
 *
 * The kernel allows that only while the namespace has a writable proc with nothing mounted over its
 * parts, so the session gets a spare one, out of sight. But no mount of ours protects a new proc,
 * and root may write to its sysctls and sysrq-trigger without any capability. Those are therefore
 * closed by what they are, not by their path, and there is a spare only where that is certain.
 */
#pragma once

#include "confine/confine.h"

/* Whether sysrq-trigger would be closed in a new proc, to a command that this process starts. */
bool pc_own_proc_is_safe(bool has_hooks);

/* Sets `has_spare_proc` if @user is not root, and it is safe even if that user gains root. */
void pc_own_proc_permit(struct pc_confinement *confinement, const struct pc_session_cgroup *cg,
			uid_t user);
