/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Replacing another build's programs under live sessions. The maps stay, and with them all that has
 * been learned. Either build's programs can judge a socket that the other's have seen, so it does
 * no harm to be stopped halfway.
 */
#pragma once

#include "loader/instance.h"

/* Ends the name of a link that holds why this kernel refused a group. */
#define PC_REFUSED "-refused"

/*
 * Whether this process runs a binary that has been replaced. It must not undo its successor's work.
 */
bool pc_upgrade_is_behind_us(void);

/* Call with PC_LOCK_LOAD. */
int pc_upgrade(const struct pc_instance *instance);

/* The same for one session's links. */
int pc_upgrade_session(const struct pc_instance *instance, uint64_t session);
