// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The program that user space runs to learn how the others know one of its open files. */
#include "file/inode.h"

SEC("syscall")
int identify(struct pc_identify *request)
{
	struct pc_identify answer = *request;
	struct file *file = pc_file_of(answer.fd);
	struct inode *inode;

	if (!file)
		return 1;
	inode = BPF_CORE_READ(file, f_path.dentry, d_inode);
	pc_inode_read(&answer.stat, &answer.fs, (__u64)inode);
	answer.stat.address = 0;
	answer.thread = bpf_get_current_pid_tgid();
	answer.inode = pc_inode_in(inode, &answer.fs);
	BPF_CORE_READ_INTO(&answer.uuid, inode, i_sb, s_uuid.b);
	*request = answer;
	return 0;
}
