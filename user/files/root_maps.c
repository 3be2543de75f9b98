// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/root_maps.h"

#include <string.h>

#include "base/text.h"
#include "files/labels.h"
#include "loader/maps.h"
#include "pc/gateway.h"

static int put_by_id(const struct pc_session_cgroup *cg, const char *map, uint64_t id,
		     const void *value)
{
	return pc_map_put(cg->instance, map, &(struct pc_id_key){ pc_session_cgroup_key(cg), id },
			  value);
}

int pc_roots_add_filesystem(const struct pc_session_cgroup *cg, int fd,
			    const struct pc_traced_fs *fs)
{
	struct pc_identify file;

	PC_TRY(pc_map_identify(cg->instance, fd, fs, &file));
	return put_by_id(cg, "file_systems", file.inode.dev, fs);
}

int pc_roots_add_volume(const struct pc_session_cgroup *cg, int fd, const struct pc_traced_fs *fs,
			uint32_t number, const struct pc_volume *volume)
{
	struct pc_identify file;

	PC_TRY(put_by_id(cg, "file_volumes", number, volume));
	if (fd < 0)
		return 0;
	PC_TRY(pc_map_identify(cg->instance, fd, fs, &file));
	PC_TRY(put_by_id(cg, "file_marks", PC_VOLUME_ID(volume->volume_id), &number));
	return pc_map_put(cg->instance, "file_roots",
			  &(struct pc_inode_key){ pc_session_cgroup_key(cg), file.inode }, &number);
}

int pc_roots_add_path(const struct pc_session_cgroup *cg, const struct pc_traced_fs *fs,
		      const char *inside, uint32_t number)
{
	struct pc_inode_key key = { pc_session_cgroup_key(cg), PC_ROOT_BY_NAME(0, fs->number) };
	__free char *names = pc_strdup(inside);
	char *rest, *name = strtok_r(names, "/", &rest);

	for (int level = 1; name; level++) {
		uint32_t value;

		if (level == PC_ROOT_LEVELS_MAX - 1) {
			pc_say("warning: %.200s is too deep for a directory that replaces it to be traced",
			       inside);
			break;
		}
		key.inode.ino = pc_labels_hash(fs, &(struct pc_object){ key.inode.ino }, name);
		name = strtok_r(NULL, "/", &rest);
		if (name && !pc_map_get(cg->instance, "file_roots", &key, &value))
			continue;
		value = name ? number | PC_ROOT_BELOW : number;
		PC_TRY(pc_map_put(cg->instance, "file_roots", &key, &value));
	}
	return 0;
}

int pc_roots_add_server(const struct pc_session_cgroup *cg, uint32_t number,
			const struct pc_traced_fs *server)
{
	return put_by_id(cg, "file_systems", PC_URL_SERVER_OF(number), server);
}

int pc_roots_add_sharing(const struct pc_session_cgroup *cg, uint32_t number,
			 const struct pc_sharing *sharing)
{
	return put_by_id(cg, "file_sharing", number, sharing);
}

int pc_roots_add_patterns(const struct pc_session_cgroup *cg, uint32_t number,
			  const struct pc_glob *glob)
{
	return put_by_id(cg, "file_ignores", number, glob);
}

int pc_roots_add_trust(const struct pc_session_cgroup *cg, uint32_t number, uint32_t group)
{
	return put_by_id(cg, "file_marks", PC_TRUST_ID(number, group), &number);
}

int pc_roots_sum_up_writers(const struct pc_session_cgroup *cg)
{
	return put_by_id(cg, "file_marks", PC_SUMS_UP_WRITERS, &(uint32_t){ 1 });
}

/* One inode can be named twice, and can be both a secret and the directory of another. */
static int merge_secret(const struct pc_session_cgroup *cg, struct pc_inode inode,
			struct pc_secret secret)
{
	struct pc_inode_key key = { pc_session_cgroup_key(cg), inode };
	struct pc_secret old = { 0 };
	bool has_names;

	pc_map_get(cg->instance, "file_secrets", &key, &old);
	has_names = old.has_names || secret.has_names;
	if (old.number && (!secret.number || old.response >= secret.response))
		secret = old;
	secret.has_names = has_names;
	return pc_map_put(cg->instance, "file_secrets", &key, &secret);
}

int pc_roots_add_secret(const struct pc_session_cgroup *cg, int fd, const struct pc_traced_fs *fs,
			const char *name, const struct pc_secret *secret)
{
	struct pc_identify file = { .inode = PC_SECRET_UNKNOWN };

	if (fd >= 0)
		PC_TRY(pc_map_identify(cg->instance, fd, fs, &file));
	if (name) {
		PC_TRY(merge_secret(cg, file.inode, (struct pc_secret){ .has_names = true }));
		file.inode.ino = pc_labels_hash(fs, &(struct pc_object){ file.inode.ino }, name);
	}
	return merge_secret(cg, file.inode, *secret);
}

int pc_roots_depend_on_caller(const struct pc_session_cgroup *cg, bool depends)
{
	struct pc_identify file; /* any will do */

	PC_TRY(pc_map_identify(cg->instance, cg->instance->locks, NULL, &file));
	return pc_map_put(cg->instance, "file_owners", &file.thread, depends ? &cg->session : NULL);
}
