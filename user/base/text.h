/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Text from outside: making it safe to show, and reading it leniently. */
#pragma once

#include "base/json.h"

/*
 * Returns a copy for a terminal. Control characters, invisible and direction-changing ones, and
 * bytes that are not UTF-8 become \xNN. Escaping twice changes nothing more.
 */
char *pc_text_escape(const char *bytes, size_t len);

bool pc_text_is_utf8(const char *bytes, size_t len);

/* A JSON string in which bytes that are not UTF-8 are U+FFFD. */
json_t *pc_text_json(const char *bytes, size_t len);

/* Sets @key to such a string, and @key_hex to the exact bytes if they differ. */
void pc_text_set(json_t *object, const char *key, const char *bytes, size_t len);

/* The same for an array of the NUL-terminated strings in @bytes. The last NUL may be missing. */
void pc_text_set_list(json_t *object, const char *key, const char *bytes, size_t len);

/*
 * The exact bytes of what pc_text_set stored, or of item @index of a list; escaped for a terminal.
 */
char *pc_text_get(const json_t *object, const char *key);
char *pc_text_get_item(const json_t *object, const char *key, size_t index);

/* The same, not escaped. */
char *pc_text_exact(const json_t *object, const char *key);

/* Cuts spaces, no-break spaces and byte-order marks from both ends, in place. */
char *pc_text_trim(char *text);

bool pc_text_starts_with(const char *text, const char *prefix);

/* Adds @more to @text, which may be NULL, with @separator first unless @text is empty. */
void pc_text_append(char **text, const char *separator, const char *more);

/* A copy in which each @old, which is not empty, has become @new. */
char *pc_text_replace(const char *text, const char *old, const char *new);

/* A copy with each %XX but %00 decoded. */
char *pc_text_percent_decode(const char *text);

char *pc_text_to_base64(const char *text);

/* NULL unless @code is the base64 of a text with no NUL. */
char *pc_text_from_base64(const char *code);

/* The index of @word in @choices, which ends with NULL; or -1. */
int pc_text_choice(const char *word, const char *const *choices);

/* The first 32 bits of its SHA-256. */
uint32_t pc_text_digest(const char *text);

/* 128 random bits, in hex. */
char *pc_text_random(void);

/* Whether @path is @directory or lies below it. */
bool pc_path_is_within(const char *path, const char *directory);

/* @path with no empty or "." names and no slash at either end; "." if nothing is left. */
char *pc_path_tidy(const char *path);

/* Reads a decimal number that is all of @text. Sets no message. */
bool pc_text_number(const char *text, uint64_t max, uint64_t *number);

/* Reads 4096, 10MiB or 1.5 GB. */
int pc_text_size(const char *text, uint64_t *bytes);

/* Reads 30s, 10m, 2h or 7d. */
int pc_text_duration(const char *text, uint64_t *seconds);

/* Whether it has the form of a session's id. */
bool pc_text_is_id(const char *text);
