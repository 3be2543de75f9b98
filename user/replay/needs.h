/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* From calls to the fewest and narrowest network rules that let them pass. */
#pragma once

#include "replay/calls.h"
#include "replay/draft.h"

struct pc_needs {
	struct pc_draft draft;
	json_t *lookups;     /* items as in a draft, by name */
	json_t *hosts;	     /* the names that have a rule */
	json_t *requests;    /* as in request_needs.h, by the rule for their host */
	json_t *uninspected; /* a set of such rules */
	bool drafts_requests, has_urls;
	bool other_resolvers, other_types;
	bool unread; /* some rule has the kernel read what the recording did not */
	bool full;
};

void pc_needs_init(struct pc_needs *needs);
void pc_needs_clear(struct pc_needs *needs);

/* The item at @key, made if need be; NULL if the part has no room. */
json_t *pc_needs_item(struct pc_needs *needs, enum pc_draft_part part, const char *key);

void pc_needs_add(struct pc_needs *needs, const struct pc_calls *calls);

/* Completes the draft after the last job. */
int pc_needs_finish(struct pc_needs *needs);
