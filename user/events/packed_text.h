/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Between packed fields and the text of a JSON object, in the form that pc_json_dump gives. */
#pragma once

#include "events/packed.h"

/* Adds the object's text to @out, without its opening brace. */
void pc_packed_write(struct pc_packed fields, pc_buffer *out);

/* Adds a JSON string to @out, as pc_json_text would make it. */
void pc_packed_write_string(const char *text, pc_buffer *out);

/*
 * Packs the object in @text into @fields, in place of what that holds. Returns false, with @error,
 * if it is not JSON or has a key twice.
 */
bool pc_packed_read(const char *text, pc_buffer *fields, json_error_t *error);

/* The same, so that writing gives exactly @text again, whatever it is. */
void pc_packed_read_exactly(const char *text, pc_buffer *fields);
