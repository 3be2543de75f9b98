// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/file.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

static int read_all(int fd, const char *path, size_t max, char **text, size_t *len)
{
	size_t have = 0, room = 4096;
	__free char *bytes = pc_alloc(room);
	ssize_t got;

	if (fd < 0)
		return pc_fail_errno("cannot open %s", path);
	while ((got = read(fd, bytes + have, room - have - 1)) > 0) {
		have += got;
		if (have > max)
			return pc_fail(EFBIG, "%s is larger than %zu bytes", path, max);
		if (have + 1 == room)
			bytes = pc_must(realloc(bytes, room *= 2));
	}
	if (got < 0)
		return pc_fail_errno("cannot read %s", path);
	bytes[have] = 0;
	*text = pc_take(bytes);
	if (len)
		*len = have;
	return 0;
}

int pc_file_read(int dir, const char *path, size_t max, char **text, size_t *len)
{
	__close int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return read_all(fd, path, max, text, len);
}

int pc_file_read_regular(const char *path, size_t max, char **text, size_t *len)
{
	__close int fd = -1;
	struct stat file;

	if (!stat(path, &file) && !S_ISREG(file.st_mode))
		return pc_fail(EINVAL, "%s is not a regular file", path);
	fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY);
	return read_all(fd, path, max, text, len);
}

int pc_file_write(int dir, const char *path, const char *text)
{
	__close int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

	if (fd < 0 || write(fd, text, strlen(text)) < 0)
		return pc_fail_errno("cannot write %s", path);
	return 0;
}

char *pc_file_read_link(int dir, const char *path)
{
	char target[PATH_MAX];
	ssize_t len = readlinkat(dir, path, target, sizeof(target));

	return len < 0 ? NULL : pc_must(strndup(target, len));
}

int pc_file_put_link(const char *path, const char *target)
{
	__free char *draft = pc_format("%s-%d", path, getpid());

	unlink(draft);
	if (symlink(target, draft) || rename(draft, path))
		return pc_fail_errno("cannot create %s", path);
	return 0;
}

char *pc_path_resolve(const char *path, bool follow)
{
	__free char *head = pc_strdup(path), *tail = pc_strdup(path), *parent = NULL;
	const char *name = basename(tail), *above = dirname(head);
	bool is_name = strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, "/") != 0;
	char *real = follow || !is_name ? realpath(path, NULL) : NULL;

	if (real || !is_name)
		return real ?: pc_strdup(path);
	parent = pc_path_resolve(above, true);
	return pc_format("%s/%s", strcmp(parent, "/") ? parent : "", name);
}

int pc_dir_create(const char *path, mode_t mode)
{
	__free char *parent = pc_strdup(path);
	char *slash = strrchr(parent, '/');

	if (slash && slash != parent && access(path, F_OK)) {
		*slash = 0;
		PC_TRY(pc_dir_create(parent, 0755));
	}
	if (mkdir(path, mode) && errno != EEXIST)
		return pc_fail_errno("cannot create %s", path);
	return 0;
}

void pc_dir_list(int dir, const char *path, unsigned char type, pc_strings *names)
{
	int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	__closedir DIR *stream = fd < 0 ? NULL : pc_must(fdopendir(fd));
	const struct dirent *entry;

	while (stream && (entry = readdir(stream)))
		if ((type == DT_UNKNOWN || entry->d_type == type) &&
		    strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			pc_vec_push(names, pc_strdup(entry->d_name));
}

int pc_dir_remove(int dir, const char *path)
{
	__strings pc_strings names = { 0 };

	pc_dir_list(dir, path, DT_UNKNOWN, &names);
	pc_vec_each(name, &names) {
		__free char *child = pc_format("%s/%s", path, *name);

		if (unlinkat(dir, child, 0) && errno == EISDIR)
			PC_TRY(pc_dir_remove(dir, child));
	}
	if (unlinkat(dir, path, AT_REMOVEDIR) && errno != ENOENT)
		return pc_fail_errno("cannot remove %s", path);
	return 0;
}

union handle {
	struct file_handle head;
	uint8_t bytes[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

char *pc_file_handle(int fd)
{
	union handle handle = { .head.handle_bytes = MAX_HANDLE_SZ };
	char *text = pc_alloc(2 * sizeof(handle) + 1);
	int mount;

	if (!name_to_handle_at(fd, "", &handle.head, &mount, AT_EMPTY_PATH))
		for (size_t i = 0; i < sizeof(handle.head) + handle.head.handle_bytes; i++)
			sprintf(text + 2 * i, "%02x", handle.bytes[i]);
	return text;
}

int pc_dir_open_handle(int near, const char *text)
{
	__close int mount = openat(near, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	union handle handle = { 0 };
	int fd;

	for (size_t i = 0; i < sizeof(handle) && i < strlen(text) / 2; i++)
		handle.bytes[i] = strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
	fd = open_by_handle_at(mount, &handle.head, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return fd < 0 ? pc_fail_errno("cannot find a directory by its handle") : fd;
}
