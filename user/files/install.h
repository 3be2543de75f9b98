/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Putting a session's volumes and secrets under the file programs. */
#pragma once

#include "files/backend.h"
#include "files/fanotify.h"
#include "files/roots.h"
#include "files/url_volumes.h"

struct pc_files {
	struct pc_roots roots;
	pc_url_roots url_roots;
	const struct pc_backend *backend; /* NULL with no directories and no secrets */
	struct pc_fanotify fanotify;
	json_t *mount_plan; /* NULL if it needs no mounts */
};

#define PC_FILES_INIT                        \
	{                                    \
		.fanotify = PC_FANOTIFY_INIT \
	}

/* Checks what can be checked before anything is changed. Borrows from @policy. */
int pc_files_open(struct pc_files *files, const struct pc_policy *policy,
		  const struct pc_mount_view *view);
void pc_files_clear(struct pc_files *files);

/*
 * Chooses a back end and tells the kernel. Sets the back end and the group in @settings. The mounts
 * of `mount_plan` are the caller's to make.
 */
int pc_files_install(struct pc_files *files, const struct pc_policy *policy,
		     struct pc_label_journal *journal, const struct pc_session_cgroup *cg,
		     struct pc_session *settings);

/* Whether, once installed, they are traced only while a process keeps @files open. */
bool pc_files_need_holding(const struct pc_files *files);

/* Closes what need not be held, so that volumes can be unmounted. */
void pc_files_release(struct pc_files *files);
