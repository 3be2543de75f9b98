/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Hiding what looks like a credential in a command line or a query. */
#pragma once

#include "base/memory.h"

/*
 * Sets @key to the list of NUL-terminated @words, as pc_text_set_list does. With @mask, each such
 * value becomes "***", and @key_masked is set if there was one.
 */
void pc_mask_set_list(json_t *object, const char *key, const char *words, size_t len, bool mask);

/* The same for the query of a URL, which is one string and is always masked. */
void pc_mask_set_query(json_t *object, const char *key, const char *query);
