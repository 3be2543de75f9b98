// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/unix_sockets.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "loader/maps.h"
#include "sys/mounts.h"

#define RUN_DEPTH 4

/* Logging and user lookups, without which ordinary programs fail. */
static const char *const harmless[] = {
	"/dev/log",
	"/run/systemd/journal/dev-log",
	"/run/systemd/journal/socket",
	"/run/systemd/journal/stdout",
	"/run/systemd/userdb/io.systemd.DynamicUser",
	"/run/systemd/userdb/io.systemd.Multiplexer",
	"/var/lib/sss/pipes/nss",
};

struct sorter {
	const pc_unix_sockets *open;
	pc_strings *closed;
};

bool pc_unix_sockets_add(pc_unix_sockets *sockets, const char *path)
{
	__close int fd = open(path, O_PATH | O_CLOEXEC);
	struct stat file;

	if (fd < 0 || fstat(fd, &file) || !S_ISSOCK(file.st_mode))
		return false;
	pc_vec_push(sockets, (struct pc_unix_socket){ pc_take_fd(&fd), file.st_dev, file.st_ino });
	return true;
}

void pc_unix_sockets_find(pc_unix_sockets *sockets, const pc_strings *wanted)
{
	for (size_t i = 0; i < PC_COUNT(harmless); i++)
		pc_unix_sockets_add(sockets, harmless[i]);
	pc_vec_each(path, wanted)
		if (!pc_unix_sockets_add(sockets, *path))
			pc_say("warning: network.sockets names %s, but there is no socket there",
			       *path);
}

void pc_unix_sockets_clear(pc_unix_sockets *sockets)
{
	pc_vec_each(each, sockets)
		close(each->fd);
	free(sockets->items);
	*sockets = (pc_unix_sockets){ 0 };
}

int pc_unix_sockets_leave_open(const pc_unix_sockets *sockets, const struct pc_session_cgroup *cg)
{
	pc_vec_each(each, sockets) {
		struct pc_identify known;

		PC_TRY(pc_map_identify(cg->instance, each->fd, NULL, &known));
		PC_TRY(pc_map_put(cg->instance, "open_sockets",
				  &(struct pc_inode_key){ pc_session_cgroup_key(cg), known.inode },
				  &(uint32_t){ 1 }));
	}
	return 0;
}

static void consider(struct sorter *s, const char *path)
{
	__free char *real = NULL;
	struct stat file;

	if (fstatat(AT_FDCWD, path, &file, AT_NO_AUTOMOUNT) || !S_ISSOCK(file.st_mode))
		return;
	pc_vec_each(open, s->open)
		if (open->device == file.st_dev && open->inode == file.st_ino)
			return;
	real = realpath(path, NULL);
	if (real && !pc_strings_contain(s->closed, real))
		pc_vec_push(s->closed, pc_take(real));
}

/* Sockets bound in this network namespace. A line has seven fields before the path. */
static int consider_bound(struct sorter *s)
{
	__free char *table = NULL;
	const char *previous = "";
	char *rest, *line;

	PC_TRY(pc_file_read(AT_FDCWD, "/proc/net/unix", SIZE_MAX, &table, NULL));
	rest = table;
	while ((line = strsep(&rest, "\n"))) {
		for (int field = 0; field < 7; field++) {
			line += strcspn(line, " ");
			line += strspn(line, " ");
		}
		if (*line == '/' && strcmp(line, previous) != 0)
			consider(s, previous = line);
	}
	return 0;
}

/* Sockets where daemons keep them, whichever namespace they were bound in. */
static void consider_tree(struct sorter *s, const char *path, dev_t device, int depth)
{
	__closedir DIR *directory = NULL;
	const struct dirent *entry;
	struct stat file;

	if (!depth || fstatat(AT_FDCWD, path, &file, AT_NO_AUTOMOUNT) ||
	    (device && file.st_dev != device))
		return;
	directory = opendir(path);
	while (directory && (entry = readdir(directory))) {
		__free char *child = NULL;

		if (entry->d_name[0] == '.' && !entry->d_name[strspn(entry->d_name, ".")])
			continue;
		if (entry->d_type != DT_DIR && entry->d_type != DT_SOCK)
			continue;
		child = pc_format("%s/%s", path, entry->d_name);
		if (entry->d_type == DT_DIR)
			consider_tree(s, child, file.st_dev, depth - 1);
		else
			consider(s, child);
	}
}

/* Sockets that were mounted in, as into a container, and each user's runtime directory. */
static int consider_mounts(struct sorter *s)
{
	__mounts struct pc_mounts mounts = { 0 };

	PC_TRY(pc_mounts_read(&mounts));
	pc_vec_each(mount, &mounts.list) {
		if (pc_text_starts_with(mount->type, "nfs") ||
		    pc_text_starts_with(mount->type, "fuse"))
			continue; /* a stat could hang */
		if (pc_path_is_within(mount->point, "/run") && !strcmp(mount->type, "tmpfs"))
			consider_tree(s, mount->point, 0, RUN_DEPTH);
		if (strcmp(mount->root, "/") != 0)
			consider(s, mount->point);
	}
	return 0;
}

int pc_unix_sockets_list_others(const pc_unix_sockets *sockets, pc_strings *others)
{
	struct sorter s = { sockets, others };

	consider_tree(&s, "/run", 0, RUN_DEPTH);
	PC_TRY(consider_bound(&s));
	return consider_mounts(&s);
}
