/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Who a command runs as, and with what environment. */
#pragma once

#include "base/memory.h"

struct pc_identity {
	bool changes; /* false: it stays who we are */
	uid_t uid;
	gid_t gid;
	gid_t *groups;
	int group_count;
	pc_strings environment;
	char *home; /* what ~ stands for, or "" */
};

/*
 * @user is NAME or UID, then :GROUP if wanted; NULL means whoever called sudo. @env_file may be
 * NULL. Clear the identity after a failure too.
 */
int pc_identity_resolve(struct pc_identity *identity, const char *user, const char *env_file);
void pc_identity_clear(struct pc_identity *identity);

/* For the new process: becomes the user and takes the environment. */
int pc_identity_assume(struct pc_identity *identity);
