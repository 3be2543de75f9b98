// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The security hooks for open files. */
#include <linux/mman.h>

#include "file/backend_hooks.h"
#include "file/open_file.h"

/* open(2) creates files without vfs_create. */
SEC("fentry/security_file_open")
int BPF_PROG(hook_opening, struct file *file)
{
	struct pc_session *session = pc_hooks_session();
	struct pc_place place = { 0 };

	if (!session)
		return 0;
	pc_open_file_begin(session, pc_address(&file->f_path), file->f_mode);
	if (!(file->f_mode & FMODE_CREATED))
		return 0;
	pc_place_read(&place, pc_address(file->f_path.dentry), true);
	pc_file_changed(session, PC_OP_CREATE, &place);
	return 0;
}

SEC("fmod_ret/security_file_open")
int BPF_PROG(hook_may_open, struct file *file)
{
	struct pc_session *session = pc_hooks_session();
	struct pc_place place = { 0 };
	int error = 0;

	if (!session)
		return 0;
	if (file->f_mode & FMODE_WRITE) {
		pc_place_read(&place, pc_address(file->f_path.dentry), false);
		error = pc_file_permit(session, PC_OP_WRITE, &place);
	}
	if (!error && (file->f_mode & FMODE_READ) && !(file->f_flags & O_TRUNC) &&
	    (file->f_inode->i_mode & S_IFMT) != S_IFDIR)
		error = pc_open_file_read(session, pc_address(&file->f_path),
					  file->f_flags & FMODE_EXEC ? PC_CONSUME_EXEC :
								       PC_CONSUME_READ);
	/* When an overlay's file is mapped, no hook is told of the one in its layer. */
	if (!error && (file->f_mode & FMODE_NOACCOUNT) && (file->f_mode & FMODE_READ) &&
	    (file->f_mode & FMODE_WRITE))
		error = pc_open_file_write(session, pc_address(&file->f_path), PC_USE_MAP);
	return pc_hook_verdict(error);
}

SEC("fmod_ret/security_file_permission")
int BPF_PROG(hook_may_use, struct file *file, int mask)
{
	struct pc_session *session = pc_hooks_session();

	if (!session)
		return 0;
	if (mask & MAY_WRITE)
		return pc_hook_verdict(
			pc_open_file_write(session, pc_address(&file->f_path), PC_USE_WRITE));
	return pc_hook_verdict(pc_open_file_read(
		session, pc_address(&file->f_path),
		(file->f_inode->i_mode & S_IFMT) == S_IFDIR ? PC_CONSUME_LIST : PC_CONSUME_READ));
}

/* Stores pass no hook, so a shared mapping counts as a write if it could ever be made writable. */
SEC("fmod_ret/security_mmap_file")
int BPF_PROG(hook_may_map, struct file *file, unsigned long prot, unsigned long flags)
{
	struct pc_session *session = file ? pc_hooks_session() : NULL;
	int error;

	if (!session)
		return 0;
	error = pc_open_file_read(session, pc_address(&file->f_path),
				  prot & PROT_EXEC ? PC_CONSUME_EXEC : PC_CONSUME_READ);
	if (!error && (flags & MAP_SHARED) && (file->f_mode & FMODE_WRITE))
		error = pc_open_file_write(session, pc_address(&file->f_path), PC_USE_MAP);
	return pc_hook_verdict(error);
}

SEC("fentry/__fput")
int BPF_PROG(hook_close, struct file *file)
{
	struct pc_session *session = file->f_mode & FMODE_WRITE ? pc_hooks_session() : NULL;

	if (session)
		pc_open_file_close(session, pc_address(&file->f_path));
	return 0;
}
