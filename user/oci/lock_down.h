/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the containers of a locked-down job may not have. A refusal is an event of that job. */
#pragma once

#include "oci/container.h"

int pc_lock_down_check_container(struct pc_host *host, uint64_t session,
				 const struct pc_container *container);

/* For a further process in one, which the file at @path describes. */
int pc_lock_down_check_exec(const char *path);
