/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Giving up all that the gateway does not need. */
#pragma once

/* Afterwards it has no capability, a cap on its memory, and no system call that names a file. */
int pc_sandbox_enter(void);

/* For the child that reads the files of credentials. It keeps only the right to read any file. */
int pc_sandbox_enter_as_reader(void);

/* Comes before that. Returns how many connections it has the descriptors for. */
unsigned int pc_sandbox_limit_connections(void);
