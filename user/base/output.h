/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Standard output and error for a command whose work must not depend on them. */
#pragma once

#include <stddef.h>

/*
 * From now on, writing to stdout or with pc_output_write neither waits nor ends the process. What
 * cannot be written yet is kept in memory, in order, until pc_output_finish.
 */
void pc_output_guard(void);

/* @fd is standard output or standard error. */
void pc_output_write(int fd, const char *bytes, size_t len);

/*
 * Waits until all is written, or the process is interrupted. It fails if standard output was lost,
 * unless that is because its reader has left. It can be repeated.
 */
int pc_output_finish(void);
