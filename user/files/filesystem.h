/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the programs and the store need to know of a filesystem. */
#pragma once

#include "loader/instance.h"
#include "pc/volume.h"
#include "sys/mounts.h"

/*
 * Together these fill in all of @fs but its number, its key and `has_secrets`. The second reads
 * /sys.
 */
void pc_filesystem_describe(const struct pc_mount *mount, struct pc_traced_fs *fs);
void pc_filesystem_find_fields(struct pc_traced_fs *fs);

/*
 * A name that is the same after a reboot, or on another device. @fd is open on a directory in it.
 */
int pc_filesystem_name(const struct pc_instance *instance, const struct pc_mount *mount, int fd,
		       char **name);

/* Whether its files are gone after a reboot. */
bool pc_filesystem_is_volatile(const struct pc_mount *mount);
