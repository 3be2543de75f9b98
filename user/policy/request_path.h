/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The path of an HTTP request, as a server will take it. */
#pragma once

#include "base/memory.h"

#define PC_ENCODED_SLASH '\1' /* no path that is accepted has this byte of its own */

/* All are decoded, and have no slash at either end. */
struct pc_request_path {
	char *text;
	char *unsplit; /* for a server to which %2F is no slash; NULL if that makes no difference */
	char *scoped;  /* with npm's @scope%2Fname as one name too; NULL if it has none */
	bool is_directory;
};

/*
 * Reads the part of @target before any query. Returns NULL, or else why servers differ on what it
 * means; @path is then left empty.
 */
const char *pc_request_path_parse(const char *target, struct pc_request_path *path);

/*
 * The same, but a GET or a HEAD may have one `/./`, as apt's do. Some servers take the dot for a
 * name, so `unsplit` then has PC_ENCODED_SLASH in its place.
 */
const char *pc_request_path_parse_for(const char *method, const char *target,
				      struct pc_request_path *path);
void pc_request_path_clear(struct pc_request_path *path);

#define __request_path __cleanup(pc_request_path_clear)

/* Whether a pattern matches the whole of such a path. Its slashes at either end do not count. */
bool pc_request_path_matches(const char *pattern, const char *path);

/* A pattern that matches just @path. */
char *pc_request_path_quote(const char *path);
