// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/labels.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "loader/maps.h"

int pc_labels_open(struct pc_labels *labels, const struct pc_instance *instance)
{
	PC_TRY(labels->table = pc_instance_map(instance, "labels"));
	PC_TRY(labels->identify = pc_instance_get(instance, "core", "identify"));
	PC_TRY(labels->change = pc_instance_get(instance, "labels", "labels_change"));
	return 0;
}

void pc_labels_close(struct pc_labels *labels)
{
	pc_close_at(&labels->table);
	pc_close_at(&labels->identify);
	pc_close_at(&labels->change);
}

bool pc_labels_get(const struct pc_labels *labels, const struct pc_label_key *key,
		   struct pc_label *label)
{
	return !bpf_map_lookup_elem(labels->table, key, label);
}

bool pc_labels_put(const struct pc_labels *labels, const struct pc_label_key *key,
		   const struct pc_label *label)
{
	return !bpf_map_update_elem(labels->table, key, label, BPF_ANY);
}

int pc_labels_stat(const struct pc_labels *labels, int fd, const struct pc_traced_fs *fs,
		   struct pc_inode_stat *stat)
{
	struct pc_identify file;

	PC_TRY(pc_map_identify_by(labels->identify, fd, fs, &file));
	*stat = file.stat;
	return 0;
}

int pc_labels_change(const struct pc_labels *labels, const struct pc_relabel *request)
{
	struct pc_relabel context = *request;
	int result = pc_program_run(labels->change, &context, sizeof(context));

	if (result < 0)
		return pc_context(result, "cannot change a label");
	if (result)
		return pc_fail(
			ENOSPC,
			"the kernel's table of labels is full; run 'portcullis unload', and set PORTCULLIS_MAX_LABELS higher");
	return 0;
}

uint64_t pc_labels_hash(const struct pc_traced_fs *fs, const struct pc_object *object,
			const char *name)
{
	struct pc_hashed_name hashed = { *object };
	size_t len = strnlen(name, NAME_MAX);

	memcpy(hashed.words, name, len);
	return pc_hash_name(fs->hash_key, &hashed, len);
}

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
