/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Hiding what looks like a credential in a command line. */
#pragma once

#include "base/memory.h"

/*
 * Sets @key to the list of NUL-terminated @words, as pc_text_set_list does. With @mask, each such
 * value becomes "***", and @key_masked is set if there was one.
 */
void pc_mask_set_list(json_t *object, const char *key, const char *words, size_t len, bool mask);
