/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The first start after a boot is spent in the verifier, which checks one program at a time. So a
 * thread has the file programs checked while the core is. It attaches nothing.
 */
#pragma once

#include "loader/programs.h"

/*
 * Loads the first of the groups from @first to @last that the kernel takes, unless the core is
 * loaded already. Call pc_load_ahead_wait before a fork.
 */
void pc_load_ahead(struct pc_instance *instance, enum pc_prog_group first, enum pc_prog_group last);

void pc_load_ahead_wait(struct pc_load_ahead *ahead);

/* As pc_programs_load, but with the thread's result if it has one for the group. */
int pc_load_ahead_take(struct pc_instance *instance, struct pc_programs *set);

void pc_load_ahead_free(struct pc_load_ahead *ahead);
