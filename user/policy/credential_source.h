/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A credential's value, and the stand-in that a session has for it.
 *
 * A source says where one session's credential is to be had. It is a JSON object with `env` and
 * `stand_in`, perhaps a `match`, and either the variable's `value` or a `path` with its `owner`.
 */
#pragma once

#include "policy/credentials.h"

#define PC_CREDENTIAL_MIN 8
#define PC_CREDENTIAL_MAX 8192

/* Gives the value as it is now. No message has any part of it. */
int pc_credential_read(const json_t *source, char **value);

/* The source with that `env` in an array of them, or NULL. */
json_t *pc_credential_source_find(const json_t *sources, const char *name);

/* A random text with the length and the prefix of @value. */
char *pc_stand_in_make(const char *value);
