// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/label_repair.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "files/labels.h"
#include "loader/maps.h"

struct name {
	uint64_t slot, version;
	bool found;
};

typedef PC_VEC(struct name) names;

static int collect_name(const struct pc_label_key *key, const struct pc_label *label, void *list)
{
	if (key->slot & PC_SLOT_OF_NAME)
		pc_vec_push((names *)list, (struct name){ key->slot, label->version });
	return 0;
}

/* The store gives them in this order, as all have the sign bit. */
static int compare_slots(const void *slot, const void *name)
{
	uint64_t a = *(const uint64_t *)slot, b = ((const struct name *)name)->slot;

	return (a > b) - (a < b);
}

/* The labels are read before the directory, so a name that is made meanwhile keeps its own. */
int pc_label_prune_names(struct pc_label_journal *journal, const struct pc_labels *labels, int fd,
			 const struct pc_traced_fs *fs, const struct pc_inode_stat *directory)
{
	__vec names labelled = { 0 };
	__closedir DIR *listing = NULL;
	const struct dirent *entry;
	bool empty = true;

	PC_TRY(pc_store_each_label(journal->store, fs->number, &directory->object, collect_name,
				   &labelled));
	listing = fdopendir(openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	errno = listing ? 0 : errno;
	while (listing && (empty || labelled.len) && (entry = readdir(listing))) {
		uint64_t slot =
			PC_SLOT_OF_NAME | pc_labels_hash(fs, &directory->object, entry->d_name);
		struct name *name = labelled.len ? bsearch(&slot, labelled.items, labelled.len,
							   sizeof(*name), compare_slots) :
						   NULL;

		if (name)
			name->found = true;
		empty &= !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
	}
	/* On NFS, root may have fewer rights than the session's user. The labels then stay. */
	if (errno)
		return false;
	pc_vec_each(name, &labelled)
		if (!name->found)
			PC_TRY(pc_labels_change(
				labels, &(struct pc_relabel){ *directory, name->slot, name->version,
							      PC_RELABEL_DROP_NAME }));
	return empty;
}

int pc_label_prune_root(struct pc_label_journal *journal, int fd, const struct pc_traced_fs *fs,
			uint32_t volume_id)
{
	__labels struct pc_labels labels = PC_LABELS_INIT;
	struct pc_relabel accept = { .op = PC_RELABEL_ACCEPT, .volume_id = volume_id };
	struct pc_label head;
	int result;

	PC_TRY(pc_labels_open(&labels, journal->instance));
	PC_TRY(pc_labels_stat(&labels, fd, fs, &accept.stat));
	if (pc_labels_get(&labels, &(struct pc_label_key){ accept.stat.object }, &head)) {
		if (head.ctime == accept.stat.ctime)
			return 0;
		PC_TRY(pc_label_journal_save(journal));
	}
	result = pc_label_prune_names(journal, &labels, fd, fs, &accept.stat);
	if (result > 0)
		result = pc_labels_change(&labels, &accept);
	return result == -ENOSPC ? 0 : result;
}

struct repair {
	struct pc_label_journal *journal;
	const struct pc_filesystems *filesystems;
	const struct pc_used_filesystem *used;
	struct pc_labels labels;
	struct pc_filesystem system; /* as it was at the start */
	int64_t started;
	uint32_t volume_id;
	PC_VEC(struct pc_object) found;
};

static void clear_repair(struct repair *m)
{
	pc_labels_close(&m->labels);
	free(m->found.items);
}

/* Returns a descriptor, or -ESTALE if no directory is there. */
static int open_by_path(const struct repair *m, const char *inside)
{
	pc_vec_each(mount, &m->filesystems->mounts.list) {
		__free char *path = pc_mount_path_to(mount, m->used->mount->device, inside);
		const char *top = path && !*path ? "/" : path;
		int fd = top ? open(top, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) : -1;

		if (top && fd < 0)
			return -ESTALE;
		if (top && pc_mounts_find(&m->filesystems->mounts, top) == mount)
			return fd;
		pc_close_at(&fd);
	}
	return pc_fail(ENOENT, "its volume %s/ is not mounted here", inside);
}

static int walk_directory(struct repair *m, int fd, pc_walk_visitor *visit)
{
	__free char *top = pc_format("/proc/self/fd/%d/.", fd);

	return fd < 0 ? fd : pc_walk(&m->labels, top, &m->used->traced, false, visit, m);
}

/*
 * The volume is the directory that it was, wherever that is now, and any that has taken its path.
 */
static int walk_volume(struct repair *m, const char *inside, const char *handle,
		       pc_walk_visitor *visit)
{
	__close int present = open_by_path(m, inside);
	__close int original =
		*handle ? pc_dir_open_handle(m->used->fd, handle) : pc_take_fd(&present);
	__free char *present_handle = present >= 0 ? pc_file_handle(present) : NULL;

	m->volume_id = pc_filesystem_volume_id(m->used, inside);
	if (present_handle && strcmp(present_handle, handle) != 0) {
		PC_TRY(pc_store_put_volume_dir(m->journal->store, m->used->traced.number, inside,
					       present_handle, true));
		PC_TRY(walk_directory(m, present, visit));
	}
	if (original == -ESTALE)
		return pc_store_put_volume_dir(m->journal->store, m->used->traced.number, inside,
					       handle, false);
	return walk_directory(m, original, visit);
}

static int walk_volumes(struct repair *m, pc_walk_visitor *visit)
{
	__strings pc_strings paths = { 0 }, handles = { 0 };

	PC_TRY(pc_store_volume_dirs(m->journal->store, m->used->traced.number, &paths, &handles));
	for (size_t i = 0; i < paths.len; i++)
		PC_TRY(walk_volume(m, paths.items[i], handles.items[i], visit));
	return 0;
}

static int note_file(const struct pc_walk_entry *entry, void *context)
{
	struct repair *m = context;

	if (!entry->labelled)
		return 0;
	pc_vec_push(&m->found, entry->stat.object);
	if (entry->stat.type == S_IFDIR)
		PC_TRY(pc_label_prune_names(m->journal, &m->labels, entry->fd, &m->used->traced,
					    &entry->stat));
	return 0;
}

static int compare_objects(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct pc_object));
}

/* A file that a session has moved during the walk may have been missed, and has a newer stamp. */
static int forget_if_gone(const struct pc_label_key *key, const struct pc_label *label,
			  void *context)
{
	struct repair *m = context;
	struct pc_relabel request = { { key->object },
				      key->slot,
				      label->version,
				      key->slot ? PC_RELABEL_DROP_NAME : PC_RELABEL_FORGET };
	struct pc_label head;

	if ((key->slot && !(key->slot & PC_SLOT_OF_NAME)) ||
	    (m->found.len && bsearch(&key->object, m->found.items, m->found.len,
				     sizeof(key->object), compare_objects)) ||
	    (pc_labels_get(&m->labels, &(struct pc_label_key){ key->object }, &head) &&
	     (head.ctime >= m->started || (head.flags & PC_LABEL_LEFT))))
		return 0;
	return pc_labels_change(&m->labels, &request);
}

static int read_system(const struct repair *m, struct pc_filesystem *system)
{
	return pc_map_get(m->journal->instance, "label_systems", &m->used->traced.number, system);
}

/* Another machine's clock cannot tell which files have moved. */
static int prune(struct repair *m)
{
	struct pc_filesystem now;

	PC_TRY(pc_label_journal_save(m->journal));
	PC_TRY(walk_volumes(m, note_file));
	PC_TRY(read_system(m, &now));
	if (now.moves != m->system.moves || m->used->traced.remote)
		return 0;
	if (m->found.len)
		qsort(m->found.items, m->found.len, sizeof(*m->found.items), compare_objects);
	return pc_store_each_label(m->journal->store, m->used->traced.number, NULL, forget_if_gone,
				   m);
}

/* A directory that has changed may have been moved in, with all that is in it. */
static int mark_if_lost(const struct pc_walk_entry *entry, void *context)
{
	struct repair *m = context;
	const struct pc_inode_stat *stat = &entry->stat;
	bool changed = m->used->traced.remote || stat->ctime >= (int64_t)m->system.gap * PC_SECOND;
	bool stale = !entry->labelled || entry->head.ctime != stat->ctime;
	bool below = entry->file->fts_level && entry->file->fts_parent->fts_number;

	entry->file->fts_number =
		entry->file->fts_level &&
		(below || (changed && (stale || (entry->head.flags & PC_LABEL_UNRECORDED))));
	if (!stale || stat->lower || !(changed || below))
		return 0;
	return pc_labels_change(&m->labels, &(struct pc_relabel){ *stat, .op = PC_RELABEL_MARK_LOST,
								  .volume_id = m->volume_id });
}

int pc_label_repair(struct pc_label_journal *journal, const struct pc_filesystems *filesystems,
		    const struct pc_used_filesystem *used)
{
	__cleanup(clear_repair) struct repair m = { journal, filesystems, used, PC_LABELS_INIT };
	struct pc_relabel close = { .stat.object.filesystem = used->traced.number,
				    .op = PC_RELABEL_CLOSE_GAP };

	PC_TRY(read_system(&m, &m.system));
	if (!m.system.gap)
		return 0;
	m.started = pc_clock_now(CLOCK_REALTIME_COARSE);
	PC_TRY(pc_labels_open(&m.labels, journal->instance));
	if (m.system.full)
		PC_TRY(prune(&m));
	PC_TRY(read_system(&m, &m.system));
	PC_TRY(walk_volumes(&m, mark_if_lost));

	close.version = m.system.epoch;
	PC_TRY(pc_labels_change(&m.labels, &close));
	PC_TRY(read_system(&m, &m.system));
	if (m.system.gap)
		return pc_fail(EAGAIN, "they kept changing, and the next session will try again");
	PC_TRY(pc_label_journal_save(journal));
	return pc_store_set_gap(journal->store, used->traced.number, 0);
}
