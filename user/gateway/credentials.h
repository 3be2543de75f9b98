/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What one request and its answer have to do with the session's credentials. */
#pragma once

#include "gateway/connection.h"
#include "http/scrubber.h"

/* It starts out zeroed. */
struct pc_credential_use {
	char *wanted; /* the names of those that it carries the stand-ins of, where they count */
	char *given;  /* and of those that have been put in */
	bool is_revocable;	  /* one of these */
	bool names_other_host;	  /* than its connection's, which only audit mode lets pass */
	struct pc_swapper strays; /* finds the stand-ins of other hosts' in its body */
	struct pc_scrubber scrubber;
};

void pc_credential_use_clear(struct pc_credential_use *use);

/*
 * These two look for stand-ins. They return the name of a credential that is not for the
 * connection's host, if they find its stand-in, and else NULL.
 */
const char *pc_credentials_search_head(struct pc_credential_use *use, const struct pc_connection *c,
				       const struct pc_head *head);
const char *pc_credentials_search_body(struct pc_credential_use *use, const char *bytes,
				       size_t len);

/*
 * Puts the values in, and makes ready to take them out of the answer. Fails with -EPERM if one has
 * been withheld, and the request can go on. With @are_revoked only those that outlast a taint
 * count.
 */
int pc_credentials_put_in(struct pc_credential_use *use, const struct pc_connection *c,
			  struct pc_head *head, bool are_revoked);

/* For any head or trailers from the server. */
void pc_credentials_take_out(struct pc_credential_use *use, struct pc_head *head);

/* For the final head, if a body follows. Fails if that could not be searched. */
int pc_credentials_expect_body(struct pc_credential_use *use, struct pc_head *head);
