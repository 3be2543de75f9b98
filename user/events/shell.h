/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Commands as a person would type them. */
#pragma once

#include <stdio.h>

#include "base/json.h"

/* Writes the list at @key as one printable line, which a POSIX shell reads as the same words. */
void pc_shell_put_command(FILE *out, const json_t *object, const char *key);
