// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <linux/errno.h>

#include "file/label.h"
#include "file/respond.h"
#include "file/unjudged.h"

static __always_inline bool can_refuse(const struct pc_session *session)
{
	return session->file_backend == PC_FILES_HOOKS && !session->audit;
}

/* Whether the strictest of the session's volumes or secrets would taint it, or worse. */
static __always_inline bool enforces(const struct pc_session *session)
{
	struct pc_id_key root = { pc_policy_key(session), PC_ROOT_UNKNOWN };
	struct pc_inode_key any = { pc_policy_key(session), PC_SECRET_UNKNOWN };
	struct pc_volume *volume = bpf_map_lookup_elem(&file_volumes, &root);
	struct pc_secret *secret = bpf_map_lookup_elem(&file_secrets, &any);

	return (volume && !volume->audit && volume->foreign >= PC_RESPOND_TAINT) ||
	       (secret && !secret->audit && secret->response >= PC_RESPOND_TAINT);
}

__noinline pc_void pc_unjudged_taken(const struct pc_session *session)
{
	if (session && enforces(session))
		pc_taint_raise_session(session->id, PC_TAINT_NARROW);
	return 0;
}

__noinline int pc_unjudged_read(const struct pc_session *session, const struct pc_place *place)
{
	if (!session || !place || !pc_traced_fs_at(session, place))
		return 0;
	if (!can_refuse(session))
		pc_unjudged_taken(session);
	return session->audit ? 0 : -ENOBUFS;
}

__noinline pc_void pc_unjudged_done(const struct pc_session *session, const struct pc_place *place)
{
	struct pc_traced_fs *fs = session && place ? pc_traced_fs_at(session, place) : NULL;
	struct pc_filesystem *system = fs ? pc_filesystem_of(fs) : NULL;

	if (system)
		pc_label_open_gap(system, fs);
	return 0;
}

__noinline int pc_unjudged_change(const struct pc_session *session, const struct pc_place *place)
{
	if (!session || !place || !pc_traced_fs_at(session, place))
		return 0;
	if (!can_refuse(session))
		pc_unjudged_done(session, place);
	return session->audit ? 0 : -ENOBUFS;
}
