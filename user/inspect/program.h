/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Running the gateway's program, which is built into this one. */
#pragma once

#include "pc/gateway_start.h"

#include <sys/types.h>

/*
 * Starts it in a process group of its own, with no environment, and with just @fds, of which -1 is
 * /dev/null. @words are its arguments, and end with NULL.
 */
int pc_gateway_program_spawn(char *const *words, const int fds[PC_GATEWAY_FDS], pid_t *pid);
