// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/roots.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/pattern.h"
#include "sys/overlay.h"

#define CSI "kubernetes.io~csi"

static const struct pc_root *find_twin(const struct pc_roots *roots, const struct pc_root *root)
{
	struct stat wanted, found;

	if (stat(root->path, &wanted))
		return NULL;
	pc_vec_each(other, &roots->list)
		if (!other->volume == !root->volume && !fstat(other->fd, &found) &&
		    found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino)
			return other;
	return NULL;
}

static void clear_root(struct pc_root *root)
{
	pc_close_at(&root->fd);
	pc_close_at(&root->directory);
	free(root->path);
	free(root->parent);
	free(root->name);
	free(root->inside);
	free(root->host_path);
	pc_strings_clear(&root->unfollowed);
}

static int open_path(const char *path, int flags, int *fd)
{
	*fd = open(path, O_PATH | O_CLOEXEC | flags);
	return *fd < 0 ? pc_fail(errno, "%m; name a directory that exists") : 0;
}

static int open_root(struct pc_roots *roots, struct pc_root *root)
{
	struct pc_filesystems *all = &roots->filesystems;
	int index, result = open_path(root->path, root->volume ? O_DIRECTORY : 0, &root->fd);

	if (root->volume || *root->prefix || result != -ENOENT)
		PC_TRY(result);
	if (root->secret && !*root->prefix) {
		__free char *copy = pc_strdup(root->path);

		root->parent = pc_strdup(dirname(copy));
		if (open_path(root->parent, O_DIRECTORY, &root->directory))
			return pc_context(-ENOENT, "%s", root->parent);
	}
	index = root->fd >= 0 ? pc_filesystems_add(all, root->path, root->fd) :
				pc_filesystems_add(all, root->parent, root->directory);
	/* A mount point cannot be replaced, and its name is on another filesystem. */
	if (root->fd >= 0 && root->parent &&
	    pc_mounts_find(&all->mounts, root->path) != pc_mounts_find(&all->mounts, root->parent))
		pc_close_at(&root->directory);
	PC_TRY(index);
	root->filesystem = index;
	root->inside = pc_filesystems_inside(all, root->path);
	if (root->volume)
		pc_root_filesystem(roots, root)->has_volumes = true;
	pc_root_filesystem(roots, root)->traced.has_secrets |= root->secret != NULL;
	return 0;
}

/* Takes root->path over. */
static int add_root(struct pc_roots *roots, struct pc_root *root, size_t base_len)
{
	int result;

	root->fd = root->directory = -1;
	root->prefix = root->path + base_len + (root->path[base_len] == '/');
	result = open_root(roots, root);
	if (result)
		clear_root(root);
	else
		pc_vec_push(&roots->list, *root);
	return result;
}

static bool has_settings(const struct pc_policy_volume *v)
{
	return v->access.foreign || v->access.write || v->access.has_exec ||
	       v->access.trusts_nobody || v->paths.len || v->has_unknown || v->expect.len;
}

static void note_symlinks(const struct pc_roots *roots, struct pc_root *root, const char *path)
{
	for (const char *rest = path; *rest;) {
		__free char *head = NULL, *link = NULL, *below = NULL, *whole = NULL;
		struct stat file;

		rest = strchrnul(rest + 1, '/');
		head = pc_must(strndup(path, rest - path));
		if (lstat(head, &file) || !S_ISLNK(file.st_mode))
			continue;
		link = pc_path_resolve(head, false);
		below = pc_path_tidy(rest);
		whole = strcmp(below, ".") ? pc_format("%s/%s", link, below) : pc_strdup(link);
		pc_vec_push(&root->unfollowed, pc_filesystems_inside(&roots->filesystems, whole));
	}
}

static int add_volume(struct pc_roots *roots, const struct pc_policy_volume *volume,
		      const char *path)
{
	struct pc_root root = { .path = realpath(path, NULL),
				.volume = volume,
				.base = roots->list.len };
	const struct pc_root *twin;

	if (!root.path)
		return pc_fail(errno, "%m; name a directory that exists");
	twin = find_twin(roots, &root);
	if (!twin) {
		note_symlinks(roots, &root, path);
		return add_root(roots, &root, strlen(root.path));
	}
	free(root.path);
	if (twin->volume != volume && has_settings(volume))
		return pc_fail(EINVAL, "it is the same directory as %s; merge the two",
			       twin->volume->path);
	return 0;
}

/* The kubelet has DIRECTORY/KIND/NAME for each volume, and for some kinds a mount below that. */
static int add_persistent_kind(struct pc_roots *roots, const struct pc_policy_volume *volume,
			       const char *directory)
{
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_DIR, &names);
	pc_vec_each(name, &names) {
		__free char *path =
			pc_format("%s/%s%s", directory, *name,
				  strcmp(strrchr(directory, '/') + 1, CSI) ? "" : "/mount");
		size_t count = roots->list.len;

		if (!pc_pattern_matches(pc_policy_persistent_volumes(volume->path), *name))
			continue;
		PC_TRY(add_volume(roots, volume, path));
		if (roots->list.len > count)
			roots->list.items[count].name = pc_strdup(*name);
	}
	return 0;
}

static int add_persistent(struct pc_roots *roots, const struct pc_policy_volume *volume,
			  const char *directory)
{
	static const char *const own_kinds[] = {
		"kubernetes.io~configmap", "kubernetes.io~downward-api", "kubernetes.io~empty-dir",
		"kubernetes.io~projected", "kubernetes.io~secret",	 NULL
	};
	__strings pc_strings kinds = { 0 };

	if (!directory)
		return pc_fail(EINVAL, "only a pod has persistent volumes");
	if (access(directory, F_OK))
		return pc_fail(errno, "%s: %m; tell the agent the kubelet's directory", directory);
	pc_dir_list(AT_FDCWD, directory, DT_DIR, &kinds);
	pc_vec_each(kind, &kinds) {
		__free char *path = pc_format("%s/%s", directory, *kind);

		if (pc_text_choice(*kind, own_kinds) < 0)
			PC_TRY(add_persistent_kind(roots, volume, path));
	}
	return 0;
}

/* One that is not there yet is known by its name. */
static int add_secret(struct pc_roots *roots, const struct pc_policy_secret *secret)
{
	struct pc_root root = { .path = pc_path_resolve(secret->path, true), .secret = secret };

	return add_root(roots, &root, strlen(root.path));
}

static int add_mount(struct pc_roots *roots, size_t first, size_t count, const char *point,
		     bool for_volume)
{
	const struct pc_root *base = NULL;
	struct pc_root root;
	struct stat file;

	for (const struct pc_root *r = roots->list.items + first; r < roots->list.items + count;
	     r++)
		if (!r->secret == for_volume && pc_path_is_within(point, r->path) &&
		    (!base || strlen(r->path) > strlen(base->path)))
			base = r;
	if (!base)
		return 0;
	root = (struct pc_root){ .path = (char *)point,
				 .base = base - roots->list.items,
				 .volume = base->volume,
				 .secret = base->secret };
	if (find_twin(roots, &root))
		return 0;
	if (for_volume && (stat(point, &file) || !S_ISDIR(file.st_mode))) {
		pc_say("warning: the mount %s is not traced, as it is no directory", point);
		return 0;
	}
	root.path = pc_strdup(point);
	return add_root(roots, &root, strlen(base->path));
}

/*
 * The kernel's walk ends at a filesystem's root, so each one that is mounted below is a root too.
 */
static int add_mounts(struct pc_roots *roots, size_t first)
{
	size_t count = roots->list.len;

	pc_vec_each(mount, &roots->filesystems.mounts.list) {
		bool is_below = false;
		int result;

		for (size_t i = first; i < count; i++)
			is_below |= pc_path_is_within(mount->point, roots->list.items[i].path);
		if (!is_below || !pc_mount_is_visible(mount) || pc_mount_is_private_overlay(mount))
			continue;
		result = add_mount(roots, first, count, mount->point, true) ?:
				 add_mount(roots, first, count, mount->point, false);
		if (result)
			return pc_context(result, "cannot trace the mount %s", mount->point);
	}
	return 0;
}

struct search {
	struct pc_roots *roots;
	const struct pc_policy *policy;
	const char *pod_volumes;
	bool skips_missing;
	pc_strings *found; /* paths that need not be in this view, as another one has them */
};

static bool is_skipped(const struct search *search, const char *path)
{
	if (!access(path, F_OK)) {
		pc_vec_push(search->found, pc_strdup(path));
		return false;
	}
	return search->skips_missing || pc_strings_contain(search->found, path);
}

/* When a container is given a new policy, it has its mounts already. */
static bool is_covered(const struct pc_roots *roots, const char *path)
{
	return pc_mount_is_private_overlay(pc_mounts_find(&roots->filesystems.mounts, path));
}

static int add_stated(const struct search *search, const struct pc_policy_volume *volume)
{
	if (search->skips_missing && is_covered(search->roots, volume->path))
		return 0;
	if (pc_policy_persistent_volumes(volume->path))
		return add_persistent(search->roots, volume, search->pod_volumes);
	return is_skipped(search, volume->path) ? 0 :
						  add_volume(search->roots, volume, volume->path);
}

static int add_all(int proc, void *context)
{
	const struct search *search = context;
	struct pc_roots *roots = search->roots;
	size_t first = roots->list.len;

	PC_TRY(pc_filesystems_read_mounts(&roots->filesystems, proc));
	pc_vec_each(volume, &search->policy->volumes)
		if (!pc_volume_is_url(volume) && add_stated(search, volume))
			return pc_context(-EINVAL, "cannot use the volume %s", volume->path);
	pc_vec_each(secret, &search->policy->secrets)
		if (!is_skipped(search, secret->path) && add_secret(roots, secret))
			return pc_context(-EINVAL, "cannot watch for the secret %s", secret->path);
	return add_mounts(roots, first);
}

/* People and other sessions know a volume by where it is on the host. */
static void find_on_host(const struct pc_roots *roots, struct pc_root *root)
{
	const char *device = pc_root_filesystem(roots, root)->mount->device;
	struct stat wanted, found;

	if (!root->volume || fstat(root->fd, &wanted) ||
	    (!stat(root->path, &found) && found.st_dev == wanted.st_dev &&
	     found.st_ino == wanted.st_ino))
		return;
	pc_vec_each(mount, &roots->filesystems.mounts.list)
		if (!root->host_path)
			root->host_path = pc_mount_path_to(mount, device, root->inside);
}

/* An image decides what a container's paths mean, so the host's own count as well. */
int pc_roots_open(struct pc_roots *roots, const struct pc_policy *policy,
		  const struct pc_mount_view *view)
{
	__strings pc_strings found = { 0 };
	struct search search = { roots, policy, view->pod_volumes, view->is_container, &found };

	if (!pc_policy_has_files(policy))
		return 0;
	PC_TRY(pc_mount_view_visit(view, add_all, &search));
	search.skips_missing = false;
	if (view->is_container)
		PC_TRY(pc_mount_view_visit(&(struct pc_mount_view){ 0 }, add_all, &search));
	else if (view->pod_volumes)
		return 0; /* those paths are the node's already */
	else if (!pc_mount_view_is_own(view))
		PC_TRY(pc_filesystems_read_mounts(&roots->filesystems, -1));
	pc_vec_each(root, &roots->list)
		find_on_host(roots, root);
	return 0;
}

const char *pc_root_volume_name(const struct pc_roots *roots, const struct pc_root *root)
{
	const struct pc_root *base = &roots->list.items[root->base];

	return root->volume->name ?: base->name ?: pc_root_host_path(base);
}

void pc_roots_clear(struct pc_roots *roots)
{
	pc_vec_each(root, &roots->list)
		clear_root(root);
	free(roots->list.items);
	pc_filesystems_clear(&roots->filesystems);
}

static json_t *root_json(const struct pc_roots *roots, const struct pc_root *root)
{
	if (root->secret)
		return json_pack("{s:o}", "prefix", pc_json_text(root->path));
	return json_pack(
		"{s:o,s:o,s:o,s:o*}", "volume", pc_json_text(pc_root_volume_name(roots, root)),
		"prefix", pc_json_text(root->prefix), "path", pc_json_text(pc_root_host_path(root)),
		"expect", root->volume->expect.len ? pc_json_strings(&root->volume->expect) : NULL);
}

json_t *pc_roots_to_json(const struct pc_roots *roots)
{
	json_t *list = json_array();

	pc_vec_each(root, &roots->list)
		json_array_append_new(list, root_json(roots, root));
	return list;
}
