// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/mount_plan.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/text.h"
#include "policy/document.h"
#include "policy/path_rules.h"

struct planner {
	const struct pc_roots *roots;
	const struct pc_root *root;
	pc_path_matcher matcher;
	json_t *places;
};

bool pc_volume_needs_mounts(const struct pc_policy *policy, const struct pc_policy_volume *volume,
			    enum pc_file_backend backend)
{
	enum pc_write write = pc_volume_strictest(volume).write;

	return !pc_policy_audits(policy, volume) && !pc_volume_is_url(volume) &&
	       (write == PC_WRITE_PRIVATE || (write && backend == PC_FILES_FSNOTIFY));
}

int pc_mount_plan_check(const struct pc_policy_volume *volume)
{
	__strings pc_strings paths = { 0 };

	pc_vec_each(rule, &volume->paths) {
		if (!(rule->access.stated & PC_ACCESS_WRITE) ||
		    rule->access.write == volume->access.write)
			continue;
		pc_vec_each(pattern, &rule->match)
			if (!pc_glob_literal(*pattern, &paths))
				return pc_fail_at(
					&volume->origin,
					"'write: %s' for '%s' takes a mount, which cannot cover a pattern; name each path",
					pc_write_names[rule->access.write], *pattern);
	}
	return 0;
}

static enum pc_write write_at(const struct planner *p, const char *path)
{
	return pc_volume_access(p->root->volume, pc_path_matcher_find(&p->matcher, path)).write;
}

static bool is_within(const json_t *inner, const json_t *outer)
{
	return pc_json_is(inner, "device", pc_json_string(outer, "device")) &&
	       pc_path_is_within(pc_json_string(inner, "inside"), pc_json_string(outer, "inside"));
}

static void add_place(struct planner *p, const char *inside, enum pc_write write)
{
	json_auto_t *place = json_pack(
		"{s:o,s:s,s:s}", "volume", pc_json_text(pc_root_volume_name(p->roots, p->root)),
		"device", pc_root_filesystem(p->roots, p->root)->mount->device, "write",
		pc_write_names[write]);
	json_t *other;
	size_t i;

	pc_text_set(place, "inside", inside, strlen(inside));
	if (write == PC_WRITE_PRIVATE)
		json_object_set_new(place, "size",
				    json_integer((json_int_t)(p->root->volume->private_size ?:
								      PC_DEFAULT_PRIVATE_SIZE)));
	json_array_foreach(p->places, i, other)
		if (is_within(place, other) && is_within(other, place))
			return;
	json_array_append(p->places, place);
}

/* @path is from the volume's top. One that lies in a mount below it is that root's business. */
static int add_path(struct planner *p, const char *path)
{
	const struct pc_root *root = p->root;
	const char *below = path + strlen(root->prefix) + !!*root->prefix;
	__free char *parent = pc_strdup(path), *inside = NULL;
	enum pc_write write = write_at(p, path);
	struct statx top, found;
	__close int fd = -1;

	if (write == write_at(p, dirname(parent)) ||
	    (*root->prefix &&
	     (!pc_path_is_within(path, root->prefix) || !strcmp(path, root->prefix))))
		return 0;
	fd = pc_mount_open_point(root->fd, below);
	if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_MNT_ID, &found) ||
	    statx(root->fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &top))
		return pc_fail_at(
			&root->volume->origin,
			"'write: %s' for '%s' takes a mount, so it has to exist, with no symlink on the way: %m",
			pc_write_names[write], path);
	if (write == PC_WRITE_PRIVATE && !S_ISDIR(found.stx_mode))
		return pc_fail_at(&root->volume->origin,
				  "'%s' cannot be private, as it is no directory", path);
	inside = pc_format("%s/%s", root->inside, below);
	if (found.stx_mnt_id == top.stx_mnt_id || !S_ISDIR(found.stx_mode))
		add_place(p, inside, write);
	return 0;
}

static int add_root(struct planner *p)
{
	const struct pc_policy_volume *volume = p->root->volume;
	__strings pc_strings paths = { 0 };

	PC_TRY(pc_mount_plan_check(volume));
	PC_TRY(pc_path_matcher_init(&p->matcher, volume));
	add_place(p, p->root->inside, write_at(p, p->root->prefix));
	pc_vec_each(rule, &volume->paths)
		pc_vec_each(pattern, &rule->match)
			pc_glob_literal(*pattern, &paths);
	pc_vec_each(path, &paths)
		PC_TRY(add_path(p, *path));
	return 0;
}

/* A place that may be written needs a mount only within one that may not. */
static bool matters(const json_t *place, const json_t *places)
{
	json_t *outer;
	size_t i;

	json_array_foreach(places, i, outer)
		if (is_within(place, outer) && !pc_json_is(outer, "write", "allow"))
			return true;
	return false;
}

int pc_mount_plan_make(const struct pc_roots *roots, const struct pc_policy *policy,
		       enum pc_file_backend backend, json_t **plan)
{
	json_auto_t *places = json_array(), *kept = json_array();
	json_t *place;
	size_t i;

	pc_vec_each(root, &roots->list) {
		struct planner p = { roots, root, .places = places };
		int result = 0;

		if (root->volume && pc_volume_needs_mounts(policy, root->volume, backend))
			result = add_root(&p);
		else if (root->volume)
			add_place(&p, root->inside, PC_WRITE_ALLOW);
		pc_path_matcher_clear(&p.matcher);
		PC_TRY(result);
	}
	json_array_foreach(places, i, place)
		if (matters(place, places))
			json_array_append(kept, place);
	*plan = json_array_size(kept) ? json_incref(kept) : NULL;
	return 0;
}

static bool is_mounted_read_only(const struct pc_roots *roots, const json_t *place)
{
	__free char *inside = pc_text_exact(place, "inside");
	struct statvfs found;

	pc_vec_each(root, &roots->list)
		if (root->volume && !strcmp(root->inside, inside) &&
		    pc_json_is(place, "device", pc_root_filesystem(roots, root)->mount->device))
			return !fstatvfs(root->fd, &found) && (found.f_flag & ST_RDONLY);
	return false;
}

int pc_mount_plan_check_is_met(const json_t *plan, const struct pc_roots *roots, const char *kind)
{
	json_t *place;
	size_t i;

	json_array_foreach(plan, i, place) {
		if (pc_json_is(place, "write", "private"))
			return pc_fail(
				ENOTSUP,
				"the volume %s cannot have 'write: private', as %s has no mount namespace that portcullis could change; use 'run' or a container, or 'write: deny'",
				pc_json_string(place, "volume"), kind);
		if (pc_json_is(place, "write", "deny") && !is_mounted_read_only(roots, place))
			return pc_fail(
				ENOTSUP,
				"the volume %s cannot have 'write: deny', as this kernel's fsnotify back end cannot refuse a write, and %s has no mount namespace that portcullis could change; mount the volume read-only for it, or give it 'mode: audit'",
				pc_json_string(place, "volume"), kind);
	}
	return 0;
}
