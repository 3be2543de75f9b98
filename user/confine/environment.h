/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A command's environment, as a list of NAME=value. */
#pragma once

#include "base/memory.h"

/* NULL if it is not set. */
const char *pc_environment_get(const pc_strings *environment, const char *name);

/* A NULL @value removes the variable. */
void pc_environment_set(pc_strings *environment, const char *name, const char *value);

/* Tools that see SUDO_USER take themselves for root. */
void pc_environment_drop_sudo(pc_strings *environment);

/* Puts back the PATH that sudo replaced, unless the caller gave sudo one. */
void pc_environment_restore_path(pc_strings *environment);

/* Reads NAME=value lines, or the output of `env -0`. */
int pc_environment_read_file(pc_strings *environment, const char *path);
