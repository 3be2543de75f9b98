/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reads and writes through an open file, which is given by the address of its f_path. */
#pragma once

#include "core/quota.h"
#include "file/inode.h"

/* What a session has done with an open file, or can now do unseen. */
enum pc_use {
	PC_USE_MAY_WRITE, /* its writes will be reported only once they are done */
	PC_USE_WRITE,
	PC_USE_MAP,
};

/* These two return 0 or -errno. They are quick while nothing has changed. */
int pc_open_file_read(const struct pc_session *session, __u64 f_path, __u32 op);
int pc_open_file_write(const struct pc_session *session, __u64 f_path, enum pc_use use);

pc_void pc_open_file_close(const struct pc_session *session, __u64 f_path);

/* The keys of an open file's two verdicts. */
#define PC_FOR_READING(f_path) (f_path)
#define PC_FOR_WRITING(f_path) ((f_path) + 1)

/* A new open file may have the address of an old one. */
static __always_inline void pc_open_file_begin(const struct pc_session *session, __u64 f_path,
					       __u32 mode)
{
	struct pc_id_key key = { session->id, PC_FOR_READING(f_path) };

	bpf_map_delete_elem(&file_verdicts, &key);
	if (!(mode & FMODE_WRITE))
		return;
	pc_quota_delete(&file_holds, PC_QUOTA_HOLDS, &key);
	key.id = PC_FOR_WRITING(f_path);
	bpf_map_delete_elem(&file_verdicts, &key);
}
