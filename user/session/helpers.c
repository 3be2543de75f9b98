// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/helpers.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/mounts.h"
#include "base/text.h"
#include "kernel/maps.h"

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
	const struct pc_enclosure *enclosure;
	PC_VEC(struct stat) open;
	pc_strings *closed;
};

static int leave_open(struct sorter *s, const char *path, bool wanted)
{
	__close int fd = open(path, O_PATH | O_CLOEXEC);
	struct pc_inode_key key = { .session = s->enclosure->id };
	struct pc_identify known;
	struct stat file;

	if (fd < 0 || fstat(fd, &file) || !S_ISSOCK(file.st_mode)) {
		if (wanted)
			pc_say("warning: network.sockets names %s, but there is no socket there",
			       path);
		return 0;
	}
	pc_vec_push(&s->open, file);
	PC_TRY(pc_map_identify(s->enclosure->instance, fd, NULL, &known));
	key.inode = known.inode;
	return pc_map_put(s->enclosure->instance, "open_sockets", &key, &(uint32_t){ 1 });
}

static void consider(struct sorter *s, const char *path)
{
	__free char *real = NULL;
	struct stat file;

	if (fstatat(AT_FDCWD, path, &file, AT_NO_AUTOMOUNT) || !S_ISSOCK(file.st_mode))
		return;
	pc_vec_each(open, &s->open)
		if (open->st_dev == file.st_dev && open->st_ino == file.st_ino)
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

static int sort(struct sorter *s, const pc_strings *wanted)
{
	for (size_t i = 0; i < PC_COUNT(harmless); i++)
		PC_TRY(leave_open(s, harmless[i], false));
	pc_vec_each(path, wanted)
		PC_TRY(leave_open(s, *path, true));
	consider_tree(s, "/run", 0, RUN_DEPTH);
	PC_TRY(consider_bound(s));
	return consider_mounts(s);
}

int pc_helpers_sort(const pc_strings *wanted, const struct pc_enclosure *enclosure,
		    pc_strings *closed)
{
	struct sorter sorter = { enclosure, .closed = closed };
	int result = sort(&sorter, wanted);

	free(sorter.open.items);
	return result;
}
