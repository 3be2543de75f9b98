// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A place can be reached through several mounts, and a mount can show just a part of it. Each such
 * path gets a cover. A cover hides the mounts below it, so those are mounted again on top. All the
 * new mounts are made first, while every path still leads where it did, and then attached, the
 * shortest path first.
 */
#include "sys/volume_mounts.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/file.h"
#include "base/text.h"
#include "sys/overlay.h"
#include "sys/process.h"

struct place {
	const char *volume, *device;
	char *inside;
	uint64_t size;
	bool is_private, is_read_only;
	int layer;
};

struct cover {
	char *path;
	const struct pc_mount *mount; /* that the path is on now */
	const struct place *place;    /* NULL for a mount that has only to stay in sight */
	const char *part;	      /* of the place, which the path leads to */
	bool changes;		      /* it is more than a copy of what is there */
	int fd;
};

struct work {
	pid_t pid;
	PC_VEC(struct place) places;
	struct pc_mounts mounts;
	PC_VEC(struct cover) covers;
};

static void clear_work(struct work *w)
{
	pc_vec_each(place, &w->places) {
		free(place->inside);
		pc_close_at(&place->layer);
	}
	pc_vec_each(cover, &w->covers) {
		free(cover->path);
		pc_close_at(&cover->fd);
	}
	free(w->places.items);
	free(w->covers.items);
	pc_mounts_clear(&w->mounts);
}

static uint64_t attributes_at(const char *path)
{
	struct statvfs found = { 0 };

	statvfs(path, &found);
	return (found.f_flag & ST_RDONLY ? MOUNT_ATTR_RDONLY : 0) |
	       (found.f_flag & ST_NOSUID ? MOUNT_ATTR_NOSUID : 0) |
	       (found.f_flag & ST_NODEV ? MOUNT_ATTR_NODEV : 0) |
	       (found.f_flag & ST_NOEXEC ? MOUNT_ATTR_NOEXEC : 0);
}

/* Takes cover.path over. */
static void add_cover(struct work *w, struct cover cover)
{
	const struct place *place = cover.place;

	cover.fd = -1;
	cover.changes = place && (place->is_private || place->is_read_only) &&
			!(attributes_at(cover.path) & MOUNT_ATTR_RDONLY && place->is_read_only);
	pc_vec_push(&w->covers, cover);
}

static void cover_whole_mount(struct work *w, const struct pc_mount *mount)
{
	struct cover cover = { pc_strdup(mount->point), mount };

	pc_vec_each(place, &w->places)
		if (!strcmp(place->device, mount->device) &&
		    pc_path_is_within(mount->root, place->inside) &&
		    (!cover.place || strlen(place->inside) > strlen(cover.place->inside)))
			cover.place = place;
	if (cover.place)
		cover.part = mount->root + strlen(cover.place->inside);
	add_cover(w, cover);
}

static int find_covers(struct work *w, const struct pc_mount *mount)
{
	pc_vec_each(place, &w->places) {
		__close int fd = pc_mount_open_inside(mount, place->device, place->inside);

		if (fd < 0 && fd != -ENOENT)
			return pc_fail(-fd, "cannot find the volume %s below %s: %s", place->volume,
				       mount->point, strerror(-fd));
		if (fd >= 0 && *place->inside && strcmp(place->inside, mount->root) != 0)
			add_cover(w, (struct cover){
					     pc_mount_path_to(mount, place->device, place->inside),
					     mount, place, "" });
	}
	cover_whole_mount(w, mount);
	return 0;
}

static bool is_needed(const struct work *w, const struct cover *cover)
{
	pc_vec_each(above, &w->covers)
		if (above->changes && pc_path_is_within(cover->path, above->path))
			return true;
	return false;
}

/* Whatever is mounted on the clone, or beneath the cover, must not propagate to the host. */
static int clone_for(struct cover *cover, int dir, const char *path, uint64_t attributes)
{
	struct mount_attr settings = { .attr_set = attributes, .propagation = MS_SLAVE };
	__close int source = pc_mount_open_point(dir, path);

	if (source < 0 ||
	    (cover->fd = open_tree(source, "",
				   OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH |
					   AT_RECURSIVE)) < 0 ||
	    mount_setattr(cover->fd, "", AT_EMPTY_PATH | AT_RECURSIVE, &settings,
			  sizeof(settings)) ||
	    mount(NULL, cover->mount->point, NULL, MS_SLAVE, NULL))
		return pc_fail_errno("cannot make a mount for %s", cover->path);
	return 0;
}

static int clone_layer(struct work *w, const struct place *place)
{
	int result = 0;

	if (!pc_mount_attach_aside(place->layer))
		return pc_fail_errno("cannot attach the private layer of %s", place->volume);
	pc_vec_each(cover, &w->covers) {
		__free char *part = cover->place == place ? pc_path_tidy(cover->part) : NULL;

		if (part && !result)
			result = clone_for(cover, place->layer, part, attributes_at(cover->path));
	}
	if (!pc_mount_detach_aside(place->layer))
		return pc_fail_errno("cannot detach the private layer of %s", place->volume);
	return result;
}

static bool is_in_use(const struct work *w, const struct place *place)
{
	pc_vec_each(cover, &w->covers)
		if (cover->place == place)
			return true;
	return false;
}

static int attach(const struct cover *cover)
{
	__close int point = pc_mount_open_point(AT_FDCWD, cover->path);
	struct stat found;

	if (point < 0 || fstat(point, &found))
		return pc_fail_errno("cannot cover %s", cover->path);
	if (cover->changes && S_ISDIR(found.st_mode))
		PC_TRY(pc_mount_fix_in_place(cover->path, cover->path));
	if (move_mount(cover->fd, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH))
		return pc_fail_errno("cannot cover %s", cover->path);
	return 0;
}

/* A process that is in a directory already goes on seeing what lies beneath a cover. */
static int check_directory(const struct work *w, int proc)
{
	__free char *link = pc_format("%d/cwd", w->pid);
	__free char *directory = w->pid ? pc_file_read_link(proc, link) : NULL;

	pc_vec_each(cover, &w->covers)
		if (directory && cover->changes && pc_path_is_within(directory, cover->path))
			return pc_fail(
				EBUSY,
				"process %d works in the volume %s already, and would get around its mount; start it in another directory",
				w->pid, cover->place->volume);
	return 0;
}

static int by_length(const void *one, const void *other)
{
	return (int)strlen(((const struct cover *)one)->path) -
	       (int)strlen(((const struct cover *)other)->path);
}

static int cover_all(int proc, void *context)
{
	struct work *w = context;

	PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &w->mounts));
	pc_vec_each(mount, &w->mounts.list)
		if (pc_mount_is_visible(mount))
			PC_TRY(find_covers(w, mount));
	if (w->covers.len)
		qsort(w->covers.items, w->covers.len, sizeof(*w->covers.items), by_length);
	PC_TRY(check_directory(w, proc));
	pc_vec_each(cover, &w->covers)
		if (is_needed(w, cover) && !(cover->place && cover->place->is_private))
			PC_TRY(clone_for(cover, AT_FDCWD, cover->path,
					 cover->changes ? MOUNT_ATTR_RDONLY : 0));
	pc_vec_each(place, &w->places)
		if (place->is_private && is_in_use(w, place))
			PC_TRY(clone_layer(w, place));
	pc_vec_each(cover, &w->covers)
		if (cover->fd >= 0)
			PC_TRY(attach(cover));
	return 0;
}

/* A pod's volumes are where its runtime sees them. */
static int find_host(const struct pc_mount_target *target, struct pc_mount_view *host)
{
	struct pc_process_stat sandbox = { 0 };

	if (target->is_in_pod && pc_process_stat(target->holder, &sandbox))
		return pc_fail(ESRCH, "the pod's sandbox is not running");
	*host = (struct pc_mount_view){ sandbox.parent };
	return 0;
}

static bool has_own_mounts(pid_t pid, const struct pc_mount_view *host)
{
	return !pc_processes_share(pid, host->pid, "ns/mnt") &&
	       !pc_processes_share(pid, 1, "ns/mnt");
}

static int get_layer(const struct place *place, const struct pc_mount_target *target,
		     const struct pc_mount_view *host)
{
	struct pc_overlay overlay = { place->device, place->inside, place->size };
	int fd = target->holder ? pc_overlay_borrow(&overlay, target->holder) : -ENOENT;
	__close int made = -1;

	if (fd != -ENOENT)
		return fd;
	if (target->is_by_agent)
		return pc_fail(
			ENOTSUP,
			"only portcullis-gate can do that, as a container is made; have the runtime call the gate, and start the pod anew");
	if (target->is_in_pod && !has_own_mounts(target->holder, host))
		return pc_fail(ENOTSUP, "the pod's sandbox has no mount namespace of its own");
	made = pc_overlay_create(&overlay, host);
	if (made < 0 || !target->is_in_pod)
		return pc_take_fd(&made);
	PC_TRY(pc_overlay_leave_with(&overlay, made, target->holder));
	return pc_overlay_borrow(&overlay, target->holder);
}

int pc_volume_mounts_make(const json_t *plan, const struct pc_mount_target *target)
{
	__cleanup(clear_work) struct work w = { target->view.pid };
	struct pc_mount_view host;
	json_t *entry;
	size_t i;

	if (!json_array_size(plan))
		return 0;
	PC_TRY(find_host(target, &host));
	if (w.pid && !has_own_mounts(w.pid, &host))
		return pc_fail(
			ENOTSUP,
			"process %d has no mount namespace of its own, which a read-only or private volume needs",
			w.pid);
	json_array_foreach(plan, i, entry)
		pc_vec_push(&w.places, (struct place){ pc_json_string(entry, "volume"),
						       pc_json_string(entry, "device"),
						       pc_text_exact(entry, "inside"),
						       pc_json_number(entry, "size"),
						       pc_json_is(entry, "write", "private"),
						       pc_json_is(entry, "write", "deny"), -1 });
	pc_vec_each(place, &w.places) {
		place->layer = place->is_private ? get_layer(place, target, &host) : -1;
		if (place->is_private && place->layer < 0)
			return pc_context(place->layer, "cannot make the volume %s private",
					  place->volume);
	}
	return pc_mount_view_visit(&target->view, cover_all, &w);
}
