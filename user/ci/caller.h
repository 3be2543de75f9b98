/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A runner calls us through sudo, and so can its jobs. What the caller names, a file or a process,
 * has to be the caller's own.
 */
#pragma once

#include "base/memory.h"

/* Reads the JSON object in the file that @variable names. No message tells what the file holds. */
int pc_ci_caller_read(const char *variable, json_t **object);

/* Finds the nearest ancestor whose name begins with @name. */
int pc_ci_caller_ancestor(const char *name, pid_t *pid);
