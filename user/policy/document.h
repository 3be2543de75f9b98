/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A YAML document as a tree, read within limits that libyaml does not set. */
#pragma once

#include "policy/rule.h"

#define PC_DOCUMENT_DEPTH_MAX 16
#define PC_DOCUMENT_ALIASES_MAX 1000
#define PC_DOCUMENT_NODES_MAX 2000000 /* an alias counts as all that it stands for */
#define PC_DOCUMENT_TAGS_MAX 100      /* %TAG directives */
#define PC_DOCUMENT_TAG_BYTES_MAX 256

enum pc_yaml_kind {
	PC_YAML_NULL,
	PC_YAML_SCALAR,
	PC_YAML_LIST,
	PC_YAML_MAP,
};

struct pc_yaml {
	enum pc_yaml_kind kind;
	struct pc_origin origin;
	char *text; /* trimmed; also set for null, since NULL is a record type */
	PC_VEC(struct pc_yaml *) children; /* of a map: key, value, key, value */
	size_t weight;			   /* nodes, with aliases expanded */
	size_t bytes;			   /* of text, likewise */
};

struct pc_document {
	struct pc_yaml *root;		/* NULL if the file is empty */
	PC_VEC(struct pc_yaml *) nodes; /* owns them all */
	size_t aliased;			/* bytes that aliases stand for */
};

/*
 * Aliases may stand for @room bytes in all. @file must outlive the document. Clear the document
 * after a failure too.
 */
int pc_document_parse(struct pc_document *document, const char *file, const char *text, size_t len,
		      size_t room);
void pc_document_clear(struct pc_document *document);

/* Puts FILE:LINE:COLUMN in front of the message. */
static inline int pc_error_at(const struct pc_origin *origin, int result)
{
	return pc_context(result, "%s:%u:%u", origin->file, origin->line, origin->column);
}

#define pc_fail_at(origin, ...) pc_error_at(origin, pc_fail(EINVAL, __VA_ARGS__))
