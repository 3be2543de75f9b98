// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kernel/walk.h"

#include <fcntl.h>

#include "kernel/maps.h"

static void close_tree(FTS **tree)
{
	if (*tree)
		fts_close(*tree);
}

int pc_walk(const struct pc_labels *labels, const char *path, const struct pc_traced_fs *fs,
	    bool twice, pc_walk_visitor *visit, void *context)
{
	__cleanup(close_tree) FTS *tree =
		fts_open((char *[]){ (char *)path, NULL }, FTS_PHYSICAL | FTS_NOSTAT, NULL);
	uint32_t device = 0;
	FTSENT *file;

	while (tree && (errno = 0, file = fts_read(tree))) {
		__close int fd = -1;
		struct pc_walk_entry entry = { file };
		struct pc_identify known;
		int skip = 1;

		if ((file->fts_info == FTS_DP && (!twice || file->fts_pointer)) ||
		    (file->fts_errno == ENOENT && file->fts_level))
			continue;
		errno = file->fts_errno;
		fd = errno ? -1 : open(file->fts_accpath, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0 && errno == ENOENT && file->fts_level)
			continue;
		if (fd < 0)
			return pc_fail_errno("cannot read %.300s", file->fts_path);
		PC_TRY(pc_map_identify_by(labels->identify, fd, fs, &known));
		device = file->fts_level ? device : known.inode.dev;
		entry.fd = fd;
		entry.subject = known.subject;
		entry.labelled = pc_labels_get(
			labels, &(struct pc_label_key){ known.subject.object }, &entry.head);
		if (known.inode.dev == device)
			PC_TRY(skip = visit(&entry, context));
		if (skip) {
			file->fts_pointer = file;
			fts_set(tree, file, FTS_SKIP);
		}
	}
	return errno ? pc_fail_errno("cannot read %s", path) : 0;
}
