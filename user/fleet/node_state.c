// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fleet/node_state.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

#define KEY_BYTES 32

char *pc_node_state_take_variable(void)
{
	char *value = getenv(PC_FLEET_VARIABLE), *copy = value && *value ? pc_strdup(value) : NULL;

	if (copy)
		memset(value, 'x', strlen(value));
	unsetenv(PC_FLEET_VARIABLE);
	return copy;
}

static int open_file(const char *state_dir, const char *name, int flags, bool is_fifo)
{
	__free char *directory = pc_format("%s/fleet", state_dir),
		    *path = pc_format("%s/%s", directory, name);
	int fd;

	PC_TRY(pc_dir_create(directory, 0700));
	if (is_fifo)
		mkfifo(path, 0600);
	fd = open(path, flags | (is_fifo ? O_NONBLOCK : O_CREAT) | O_CLOEXEC, 0600);
	return fd < 0 ? pc_fail_errno("cannot open %s", path) : fd;
}

int pc_node_state_open_member(const char *state_dir, int access)
{
	return open_file(state_dir, "member", access, false);
}

int pc_node_state_open_wakeup(const char *state_dir)
{
	return open_file(state_dir, "wakeup", O_RDWR, true);
}

char *pc_node_state_config_path(const char *state_dir)
{
	__free char *path = pc_format("%s/fleet/member", state_dir), *text = NULL;

	if (pc_file_read(AT_FDCWD, path, PATH_MAX, &text, NULL) || !*text)
		return NULL;
	text[strcspn(text, "\n")] = 0;
	return pc_take(text);
}

/* Gateways have it open, so it is written in place, and is never empty in between. */
int pc_node_state_set_member(const char *state_dir, bool is_member, const char *secret)
{
	__free char *before = pc_node_state_config_path(state_dir),
		    *text = pc_format("%s\n", secret ?: "");
	ssize_t len = is_member ? (ssize_t)strlen(text) : 0;
	__close int fd = -1;

	if (is_member ? before && !strcmp(before, secret ?: "") : !before)
		return is_member;
	PC_TRY(fd = pc_node_state_open_member(state_dir, O_WRONLY));
	if (pwrite(fd, text, len, 0) != len || ftruncate(fd, len) || fsync(fd))
		return pc_fail_errno("cannot write %s/fleet/member", state_dir);
	return before != NULL;
}

int pc_node_state_load_config(const char *path, const char *state_dir, struct pc_config **config)
{
	__free char *member = NULL;

	PC_TRY(pc_config_load_last_good(path, state_dir, config));
	if (!pc_config_agent(*config)->fleet || (member = pc_node_state_config_path(state_dir)))
		return 0;
	PC_TRY(pc_node_state_set_member(
		state_dir, true, pc_config_has_password(*config) ? pc_config_path(*config) : NULL));
	return 0;
}

int pc_node_state_key(const char *state_dir, char **key)
{
	__close int fd = open_file(state_dir, "key", O_RDWR, false);
	char text[KEY_BYTES + 1] = "";

	PC_TRY(fd);
	if (lockf(fd, F_LOCK, 0))
		return pc_fail_errno("cannot lock %s/fleet/key", state_dir);
	if (pread(fd, text, KEY_BYTES, 0) == KEY_BYTES) {
		*key = pc_strdup(text);
		return 0;
	}
	*key = pc_text_random();
	if (pwrite(fd, *key, KEY_BYTES, 0) != KEY_BYTES || fsync(fd))
		return pc_fail_errno("cannot write %s/fleet/key", state_dir);
	return 0;
}

static char *writer_path(const char *state_dir, const char *name)
{
	return pc_format("%s/fleet/writers/%s", state_dir, name);
}

int pc_node_state_put_writer(const char *state_dir, uint64_t id, const json_t *writer)
{
	__free char *directory = writer_path(state_dir, ""),
		    *path = writer_path(state_dir, pc_id_format(id).text);
	__free char *draft = pc_format("%s.%d", path, getpid());

	PC_TRY(pc_dir_create(directory, 0700));
	if (json_dump_file(writer, draft, JSON_COMPACT) || rename(draft, path))
		return pc_fail_errno("cannot write %s", path);
	return 0;
}

json_t *pc_node_state_get_writer(const char *state_dir, uint64_t id)
{
	__free char *path = writer_path(state_dir, pc_id_format(id).text);

	return json_load_file(path, JSON_ALLOW_NUL, NULL);
}

void pc_node_state_forget_writers(const char *state_dir, int64_t time)
{
	__free char *directory = writer_path(state_dir, "");
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_REG, &names);
	pc_vec_each(name, &names) {
		__free char *path = writer_path(state_dir, *name);
		struct stat file;

		if (!stat(path, &file) && file.st_mtime < time / PC_SECOND)
			unlink(path);
	}
}
