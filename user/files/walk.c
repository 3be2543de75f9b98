// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/walk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "loader/maps.h"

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
	uint64_t mount = 0;
	FTSENT *file;

	while (tree && (errno = 0, file = fts_read(tree))) {
		__close int fd = -1;
		struct pc_walk_entry entry = { file };
		struct pc_identify known;
		struct statx found;
		int skip = 1;

		if ((file->fts_info == FTS_DP && (!twice || file->fts_pointer)) ||
		    (file->fts_errno == ENOENT && file->fts_level))
			continue;
		errno = file->fts_errno;
		fd = errno ? -1 : open(file->fts_accpath, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0 && errno == ENOENT && file->fts_level)
			continue;
		if (fd < 0 ||
		    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID, &found))
			return pc_fail_errno("cannot read %.300s", file->fts_path);
		PC_TRY(pc_map_identify_by(labels->identify, fd, fs, &known));
		mount = file->fts_level ? mount : found.stx_mnt_id;
		entry.fd = fd;
		entry.stat = known.stat;
		entry.labelled = pc_labels_get(labels, &(struct pc_label_key){ known.stat.object },
					       &entry.head);
		if (found.stx_mnt_id == mount)
			PC_TRY(skip = visit(&entry, context));
		if (skip) {
			file->fts_pointer = file;
			fts_set(tree, file, FTS_SKIP);
		}
	}
	return errno ? pc_fail_errno("cannot read %s", path) : 0;
}
