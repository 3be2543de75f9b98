/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* An http:// or https:// URL, as a policy or a command names one. */
#pragma once

#include "pc/gateway.h"
#include "policy/request_path.h"
#include "policy/rule.h"

struct pc_url {
	/* Ports 80 and 443 of a host usually serve the same files, so either stands for both. */
	struct pc_policy_rule host;
	unsigned int port; /* the one that it names */
	char *origin;	   /* its scheme, host and port, in their normal form */
	char *target;	   /* the rest, as it was written; at least a slash */
};

bool pc_is_url(const char *text);

int pc_url_parse(const char *text, struct pc_url *url);
void pc_url_clear(struct pc_url *url);

#define __url __cleanup(pc_url_clear)

/* The same for the URL of a volume or of something in one, whose @path is wanted too. */
int pc_url_parse_place(const char *text, struct pc_url *url, struct pc_request_path *path);

/* HOST/PATH, decoded: one text for all the ways to write a place's URL. NULL if it is none. */
char *pc_url_place(const char *text);

/*
 * What labels know the server's @path by. Returns false if it is too deep. This is a stored format.
 */
bool pc_url_hash(const __u64 key[2], const char *path, struct pc_url_path *hashed);

/*
 * What a fleet's labels know it by, in hex; see fleet/sql/labels.sql. This is a stored format too.
 */
char *pc_url_digests(const char *server, const char *path);

/* The part of a request's target that follows any scheme and host. */
const char *pc_target_path(const char *target);
