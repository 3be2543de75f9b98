// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/volumes.h"

#include <fcntl.h>
#include <string.h>

#include "base/mounts.h"
#include "base/text.h"

static bool is_root(const struct pc_volumes *volumes, const char *path)
{
	pc_vec_each(root, &volumes->roots)
		if (!strcmp(root->path, path))
			return true;
	return false;
}

/* @name is NULL for a volume that goes by its path. */
static int add_root(struct pc_volumes *volumes, const char *path, const char *name, size_t base_len)
{
	struct pc_volume_root root = { open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) };

	if (root.fd < 0)
		return -errno;
	root.path = pc_strdup(path);
	root.volume = name ?: root.path;
	root.prefix = root.path + base_len + (path[base_len] == '/');
	pc_vec_push(&volumes->roots, root);
	return 0;
}

static int add_volume(struct pc_volumes *volumes, const struct pc_policy_volume *volume)
{
	__free char *path = realpath(volume->path, NULL);
	int result = path ? 0 : -errno;

	if (path && !is_root(volumes, path))
		result = add_root(volumes, path, volume->name, strlen(path));
	if (result)
		return pc_fail(-result,
			       "cannot use the volume %s: %s; name a directory that exists",
			       volume->path, strerror(-result));
	return 0;
}

/* The kernel's walk ends at a filesystem's root, so each one mounted in a volume is a root too. */
static int add_mounts(struct pc_volumes *volumes)
{
	__mounts struct pc_mounts mounts = { 0 };
	size_t count = volumes->roots.len;

	PC_TRY(pc_mounts_read(&mounts));
	pc_vec_each(mount, &mounts.list) {
		const struct pc_volume_root *base = NULL;
		int result = 0;

		for (size_t i = 0; i < count; i++) {
			const struct pc_volume_root *root = &volumes->roots.items[i];

			if (pc_path_is_within(mount->point, root->path) &&
			    (!base || strlen(root->path) > strlen(base->path)))
				base = root;
		}
		if (base && !is_root(volumes, mount->point) && pc_mount_is_visible(mount))
			result = add_root(volumes, mount->point, base->volume, strlen(base->path));
		if (result)
			pc_say("warning: writes to the mount %s are not traced: %s", mount->point,
			       strerror(-result));
	}
	return 0;
}

int pc_volumes_open(struct pc_volumes *volumes, const struct pc_policy *policy)
{
	pc_vec_each(volume, &policy->volumes)
		PC_TRY(add_volume(volumes, volume));
	return volumes->roots.len ? add_mounts(volumes) : 0;
}

void pc_volumes_clear(struct pc_volumes *volumes)
{
	pc_vec_each(root, &volumes->roots) {
		close(root->fd);
		free(root->path);
	}
	free(volumes->roots.items);
	pc_watch_clear(&volumes->watch);
}

int pc_volumes_install(struct pc_volumes *volumes, struct pc_enclosure *enclosure)
{
	if (!volumes->roots.len)
		return 0;
	PC_TRY(pc_backend_choose(enclosure->instance, &volumes->backend));
	pc_vec_each(root, &volumes->roots) {
		int result =
			pc_enclosure_add_root(enclosure, root->fd, root - volumes->roots.items + 1);

		if (!result && volumes->backend->id == PC_FILES_FSNOTIFY)
			result = pc_watch_add(&volumes->watch, enclosure, root->fd);
		if (result < 0)
			return pc_context(result, "cannot trace %s", root->path);
		if (result)
			pc_say("warning: on the filesystem of %s, this kernel does not report changes of a file's attributes",
			       root->path);
	}
	return 0;
}

json_t *pc_volumes_to_json(const struct pc_volumes *volumes)
{
	json_t *roots = json_array();

	pc_vec_each(root, &volumes->roots)
		json_array_append_new(
			roots, json_pack("{s:o,s:o}", "volume",
					 pc_text_json(root->volume, strlen(root->volume)), "prefix",
					 pc_text_json(root->prefix, strlen(root->prefix))));
	return roots;
}
