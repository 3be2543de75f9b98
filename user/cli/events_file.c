// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/events_file.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/text.h"
#include "events/render.h"
#include "store/events.h"

static int create_or_open(const char *path, uint64_t resolve, bool *created)
{
	const uint64_t flags = O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY;
	struct open_how how = { flags | O_CREAT | O_EXCL, 0644, resolve };
	int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	*created = fd >= 0;
	if (fd >= 0 || errno != EEXIST)
		return fd;
	how = (struct open_how){ .flags = flags, .resolve = resolve };
	return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

static bool names_a_descriptor(const char *path)
{
	uint64_t number;

	return !strcmp(path, "/dev/stdout") || !strcmp(path, "/dev/stderr") ||
	       (pc_text_starts_with(path, "/dev/fd/") &&
		pc_text_number(path + 8, INT32_MAX, &number));
}

/*
 * An earlier session may have left a symbolic link on the way, so links get only its user's rights.
 */
static int open_safely(const char *path, const struct pc_identity *user, bool *created)
{
	int fd = create_or_open(path, names_a_descriptor(path) ? 0 : RESOLVE_NO_SYMLINKS, created);
	int error;

	if (fd >= 0 || errno != ELOOP)
		return fd;
	setfsgid(user->gid);
	setfsuid(user->uid);
	fd = create_or_open(path, 0, created);
	error = errno;
	setfsuid(geteuid());
	setfsgid(getegid());
	errno = error;
	return fd;
}

int pc_events_file_open(struct pc_events_file *file, const char *path,
			const struct pc_identity *user)
{
	bool created;
	int fd = open_safely(path, user, &created);

	if (fd < 0)
		return pc_fail(
			errno, "cannot write --events %s: %m; %s", path,
			errno == EACCES ?
				"a symbolic link is followed only as the command's user, so give the real path" :
				"name a file in a directory that exists");
	*file = (struct pc_events_file){ pc_must(fdopen(fd, "a")), path, created ? user : NULL };
	return 0;
}

static bool is_standard_stream(const struct stat *file)
{
	struct stat stream;

	for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
		if (!fstat(fd, &stream) && stream.st_dev == file->st_dev &&
		    stream.st_ino == file->st_ino)
			return true;
	return false;
}

int pc_events_file_write(struct pc_events_file *file, struct pc_store *store, uint64_t session)
{
	struct pc_event_query query = { .session = session, .order = PC_BY_SEQ };
	struct stat opened;
	int fd;

	if (!file->stream)
		return 0;
	fd = fileno(file->stream);
	file->written = true;
	if (fstat(fd, &opened) ||
	    (S_ISREG(opened.st_mode) && !is_standard_stream(&opened) && ftruncate(fd, 0)))
		return pc_fail_errno("cannot write %s", file->path);
	if (session)
		PC_TRY(pc_store_query_events(store, &query, pc_render_json, file->stream));
	if (fflush(file->stream))
		return pc_fail_errno("cannot write %s", file->path);
	if (S_ISREG(opened.st_mode) && !opened.st_nlink)
		return pc_fail(ENOENT, "the command removed or replaced %s", file->path);
	if (file->owner && file->owner->changes && fchown(fd, file->owner->uid, file->owner->gid))
		pc_say("warning: %s stays root's: %m", file->path);
	return 0;
}

void pc_events_file_close(struct pc_events_file *file)
{
	if (file->owner && !file->written)
		unlink(file->path);
	pc_fclose_at(&file->stream);
}
