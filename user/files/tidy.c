// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/tidy.h"

#include <fcntl.h>
#include <string.h>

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
int pc_label_prune_names(struct pc_host *host, const struct pc_labels *labels, int fd,
			 const struct pc_traced_fs *fs, const struct pc_inode_stat *directory)
{
	__vec names labelled = { 0 };
	__closedir DIR *listing = NULL;
	const struct dirent *entry;
	bool empty = true;

	PC_TRY(pc_store_each_label(host->store, fs->number, &directory->object, collect_name,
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

int pc_label_prune_root(struct pc_host *host, int fd, const struct pc_traced_fs *fs,
			uint32_t volume_id)
{
	__labels struct pc_labels labels = PC_LABELS_INIT;
	struct pc_relabel accept = { .op = PC_RELABEL_ACCEPT, .volume_id = volume_id };
	struct pc_label head;
	int result;

	PC_TRY(pc_labels_open(&labels, host->instance));
	PC_TRY(pc_labels_stat(&labels, fd, fs, &accept.stat));
	if (pc_labels_get(&labels, &(struct pc_label_key){ accept.stat.object }, &head)) {
		if (head.ctime == accept.stat.ctime)
			return 0;
		PC_TRY(pc_collector_save_labels(host->collector));
	}
	result = pc_label_prune_names(host, &labels, fd, fs, &accept.stat);
	if (result > 0)
		result = pc_labels_change(&labels, &accept);
	return result == -ENOSPC ? 0 : result;
}
