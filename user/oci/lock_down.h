/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the containers of a locked-down job may not have. A refusal is an event of that job. */
#pragma once

#include "oci/container.h"

int pc_lock_down_check_container(struct pc_host *host, uint64_t session,
				 const struct pc_container *container);

/* Sets @session to the one that is locked down, or to 0. It opens no store. */
int pc_lock_down_find(uint64_t *session);

/*
 * For a further process in the container of @pid. The file at @path, which may be NULL, describes
 * it.
 */
int pc_lock_down_check_exec(uint64_t session, pid_t pid, const char *path);
