// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/environment.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "sys/process.h"

#define ENV_FILE_MAX (1 << 20)

const char *pc_environment_get(const pc_strings *environment, const char *name)
{
	size_t len = strlen(name);

	pc_vec_each(entry, environment)
		if (!strncmp(*entry, name, len) && (*entry)[len] == '=')
			return *entry + len + 1;
	return NULL;
}

void pc_environment_set(pc_strings *environment, const char *name, const char *value)
{
	size_t len = strlen(name), kept = 0;

	pc_vec_each(entry, environment) {
		if (!strncmp(*entry, name, len) && (*entry)[len] == '=')
			free(*entry);
		else
			environment->items[kept++] = *entry;
	}
	environment->len = kept;
	if (value)
		pc_vec_push(environment, pc_format("%s=%s", name, value));
}

void pc_environment_drop_sudo(pc_strings *environment)
{
	static const char *const names[] = { "SUDO_COMMAND", "SUDO_GID", "SUDO_HOME",
					     "SUDO_TTY",     "SUDO_UID", "SUDO_USER" };

	for (size_t i = 0; i < PC_COUNT(names); i++)
		pc_environment_set(environment, names[i], NULL);
}

/* Looks for PATH= among the words of /proc/PID/@file, up to a "--". */
static char *path_in(pid_t pid, const char *file)
{
	__free char *name = pc_format("/proc/%d/%s", pid, file), *words = NULL;
	size_t len;

	if (pc_file_read(AT_FDCWD, name, SIZE_MAX, &words, &len))
		return NULL;
	for (char *word = words; word < words + len && strcmp(word, "--") != 0;
	     word += strlen(word) + 1)
		if (pc_text_starts_with(word, "PATH="))
			return pc_strdup(word + strlen("PATH="));
	return NULL;
}

void pc_environment_restore_path(pc_strings *environment)
{
	struct pc_process_stat parent;
	pid_t pid = getppid();
	__free char *given = NULL, *original = NULL;

	/* sudo stays as our parent, with the environment that it was started with. */
	if (pc_process_stat(pid, &parent) || strcmp(parent.comm, "sudo") != 0)
		return;
	given = path_in(pid, "cmdline");
	original = path_in(pid, "environ");
	if (original && !given)
		pc_environment_set(environment, "PATH", original);
}

static char *unquote(char *value)
{
	size_t len = strlen(value);

	if (len < 2 || (*value != '"' && *value != '\'') || value[len - 1] != *value)
		return value;
	value[len - 1] = 0;
	return value + 1;
}

static bool is_name(const char *name)
{
	for (const char *c = name; *c; c++)
		if (!isalnum((uint8_t)*c) && !strchr("_.-", *c))
			return false;
	return *name;
}

static bool read_line(pc_strings *environment, char *line)
{
	char *name;

	line = pc_text_trim(line);
	if (!*line || *line == '#')
		return true;
	if (pc_text_starts_with(line, "export "))
		line += strlen("export ");
	name = pc_text_trim(strsep(&line, "="));
	if (!line || !is_name(name))
		return false;
	pc_environment_set(environment, name, unquote(pc_text_trim(line)));
	return true;
}

int pc_environment_read_file(pc_strings *environment, const char *path)
{
	__free char *text = NULL;
	unsigned int number = 1;
	size_t len;
	bool exact;

	PC_TRY(pc_file_read(AT_FDCWD, path, ENV_FILE_MAX, &text, &len));
	exact = strlen(text) < len;
	for (char *entry = text, *end; entry < text + len; entry = end + 1, number++) {
		char *equals;

		end = strchrnul(entry, exact ? 0 : '\n');
		*end = 0;
		equals = exact ? strchr(entry, '=') : NULL;
		if (equals) {
			*equals = 0;
			pc_environment_set(environment, entry, equals + 1);
		} else if (exact || !read_line(environment, entry)) {
			return pc_fail(
				EINVAL,
				"%s:%u:1: this is not an assignment; write NAME=value, in UTF-8",
				path, number);
		}
	}
	return 0;
}
