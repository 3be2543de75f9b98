// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/labels.h"

#include <bpf/bpf.h>
#include <limits.h>
#include <string.h>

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
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &context, .ctx_size_in = sizeof(context));

	if (bpf_prog_test_run_opts(labels->change, &run))
		return pc_fail_errno("cannot change a label");
	if (run.retval)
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
