/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Running a program for what it prints. */
#pragma once

/*
 * @words end with NULL, and the first is looked for on PATH. @output has both standard output and
 * error. If the program fails, the end of that is the message. @output may be NULL.
 */
int pc_output_of(const char *const *words, char **output);
