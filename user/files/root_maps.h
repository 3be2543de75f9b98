/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Telling the kernel of a session's volumes and secrets. @fd is open on the file concerned. */
#pragma once

#include "cgroup/session_cgroup.h"
#include "pc/glob.h"

int pc_roots_add_filesystem(const struct pc_session_cgroup *cg, int fd,
			    const struct pc_traced_fs *fs);

/* With an @fd of -1, @number is PC_ROOT_UNKNOWN or a PC_PATH_RULE. */
int pc_roots_add_volume(const struct pc_session_cgroup *cg, int fd, const struct pc_traced_fs *fs,
			uint32_t number, const struct pc_volume *volume);

/* Has whatever comes to be at @inside, a path from the filesystem's root, count as that volume. */
int pc_roots_add_path(const struct pc_session_cgroup *cg, const struct pc_traced_fs *fs,
		      const char *inside, uint32_t number);
int pc_roots_add_server(const struct pc_session_cgroup *cg, uint32_t number,
			const struct pc_traced_fs *server);

int pc_roots_add_sharing(const struct pc_session_cgroup *cg, uint32_t number,
			 const struct pc_sharing *sharing);

/* A root's `ignore`, or a path rule's `match`. */
int pc_roots_add_patterns(const struct pc_session_cgroup *cg, uint32_t number,
			  const struct pc_glob *glob);
int pc_roots_add_trust(const struct pc_session_cgroup *cg, uint32_t number, uint32_t group);

/* Lets one event of the session stand for many trusted writers. */
int pc_roots_sum_up_writers(const struct pc_session_cgroup *cg);

/* With a @name, the secret is whatever has that name in the directory @fd. -1 is as above. */
int pc_roots_add_secret(const struct pc_session_cgroup *cg, int fd, const struct pc_traced_fs *fs,
			const char *name, const struct pc_secret *secret);

/* Has the session tainted if the calling thread ends first, or takes that back. */
int pc_roots_depend_on_caller(const struct pc_session_cgroup *cg, bool depends);
