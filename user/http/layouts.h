/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a request does to a volume, by the volume's layout. Paths are from the volume's top. */
#pragma once

#include "http/head.h"
#include "pc/gateway.h"
#include "policy/glob.h"
#include "policy/policy.h"

struct pc_effect {
	char *path;
	bool is_read;
	unsigned int op;    /* a pc_file_op, or for a read a pc_consume_op */
	unsigned int flags; /* of pc_url_flag */
	bool is_whole;	    /* if it succeeds, nothing is left of what was there */
	bool gains_digest;  /* the answer gives what it has written a second name */
};

typedef PC_VEC(struct pc_effect) pc_effects;

void pc_effects_clear(pc_effects *effects);

#define __effects __cleanup(pc_effects_clear)

struct pc_layout_request {
	const char *method, *path;
	const char *query; /* "" for none */
	bool is_directory;
	const struct pc_head *head;
};

/* Of MOVE and COPY, this appends only what they do to their source. */
void pc_layout_effects(enum pc_layout layout, const struct pc_layout_request *request,
		       pc_effects *effects);

/* Whether a read makes the server fetch and store its name. @pull_through may be NULL. */
bool pc_effect_is_pulled(const struct pc_effect *effect, const char *method,
			 const struct pc_glob *pull_through);

/* Whether @query asks for a listing of an S3 bucket. */
bool pc_query_lists_bucket(const char *query);

/* The decoded value of @key, or NULL unless the query has it just once. */
char *pc_query_value(const char *query, const char *key);

/* Of the name of the package that @path in a registry belongs to, with its scope. */
size_t pc_npm_package_length(const char *path);
