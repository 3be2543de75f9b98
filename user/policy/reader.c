// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A policy file's top keys, and its includes. */
#include "policy/reader.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/copy.h"
#include "policy/reading.h"

static int read_file(struct pc_reader *r, const char *path, const struct pc_yaml *included_at);

int pc_read_map(struct pc_reader *r, const struct pc_yaml *map, const struct pc_key *keys,
		const char *what)
{
	return pc_schema_map(r, map, keys, what, r->include_depth > 0);
}

int pc_read_check_room(const struct pc_yaml *value, size_t len)
{
	if (len == PC_POLICY_LIST_MAX)
		return pc_fail_at(&value->origin, "this list has more than %d items; shorten it",
				  PC_POLICY_LIST_MAX);
	return 0;
}

int pc_read_path(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "an absolute path"));
	if (value->text[0] != '/')
		return pc_fail_at(&value->origin,
				  "'%.300s' is not an absolute path; begin it with '/'",
				  value->text);
	if (strlen(value->text) >= PATH_MAX)
		return pc_fail_at(&value->origin, "this path is longer than %d bytes; shorten it",
				  PATH_MAX - 1);
	r->path = value->text;
	return 0;
}

int pc_read_name(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a name"));
	r->name = value->text;
	return pc_schema_check(value, pc_policy_check_name(value->text));
}

int pc_read_version(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "1"));
	if (strcmp(value->text, "1") != 0)
		return pc_fail_at(&value->origin,
				  "version '%.80s' is not known; write 1, or upgrade portcullis",
				  value->text);
	return 0;
}

static int read_mode(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, pc_mode_names);

	PC_TRY(choice);
	r->policy->audit = choice == 1;
	return 0;
}

static int read_group(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_read_name(r, value));
	r->policy->group = pc_strdup(r->name);
	return 0;
}

char *pc_read_named_file(const struct pc_yaml *value)
{
	__free char *here = pc_strdup(value->origin.file);

	if (value->text[0] == '/' || !strchr(here, '/'))
		return pc_strdup(value->text);
	return pc_format("%s/%s", dirname(here), value->text);
}

static int read_include(struct pc_reader *r, const struct pc_yaml *value)
{
	__free char *path = NULL;
	int result;

	PC_TRY(pc_schema_scalar(value, "a file name"));
	path = pc_read_named_file(value);
	r->include_depth++;
	result = read_file(r, path, value);
	r->include_depth--;
	return result;
}

static int read_top(struct pc_reader *r, const struct pc_yaml *map)
{
	static const struct pc_key keys[] = {
		{ "version", pc_read_version },
		{ "mode", read_mode, PC_KEY_MAIN_ONLY },
		{ "group", read_group, PC_KEY_MAIN_ONLY },
		{ "network", pc_read_network },
		{ "volumes", pc_read_volume, PC_KEY_LIST },
		{ "secrets", pc_read_secret, PC_KEY_LIST },
		{ "credentials", pc_read_credential, PC_KEY_LIST },
		{ "filesystem", pc_read_filesystem, PC_KEY_NOT_NULL },
		{ "tainted", pc_read_tainted },
		{ "approvals", pc_read_approvals, PC_KEY_MAIN_ONLY },
		{ "respond", pc_read_respond, PC_KEY_MAIN_ONLY },
		{ "include", read_include, PC_KEY_LIST },
		{ NULL },
	};

	return pc_read_map(r, map, keys, "the policy");
}

static int read_text(struct pc_reader *r, const char *path, const char *text, size_t len)
{
	__cleanup(pc_document_clear) struct pc_document document = { 0 };
	char *file = pc_strdup(path);

	pc_vec_push(&r->policy->files, file);
	PC_TRY(pc_document_parse(&document, file, text, len, PC_POLICY_BYTES_MAX - r->bytes));
	r->bytes += document.aliased;
	if (!document.root || document.root->kind == PC_YAML_NULL)
		return 0;
	if (r->include_depth && document.root->kind == PC_YAML_LIST)
		return pc_schema_list(r, document.root, pc_read_allow);
	return read_top(r, document.root);
}

/* Returns 1 with the file's text, or 0 if the file has been read before. */
static int open_file(struct pc_reader *r, const char *path, char **text, size_t *len)
{
	size_t count = r->policy->files.len;
	struct stat file;
	int result;

	if (stat(path, &file))
		return pc_fail(errno, "cannot open the policy %s: %m; check the path", path);
	if (r->include_depth && !S_ISREG(file.st_mode))
		return pc_fail(EINVAL, "%s is not a regular file; include a policy file", path);
	for (size_t i = 0; i < count; i++) {
		if (r->files[i].dev != file.st_dev || r->files[i].ino != file.st_ino)
			continue;
		if (r->files[i].open)
			return pc_fail(ELOOP, "%s includes itself; break the cycle", path);
		return 0;
	}
	if (count == PC_POLICY_FILES_MAX)
		return pc_fail(E2BIG, "the policy has more than %d files; merge some",
			       PC_POLICY_FILES_MAX);
	result = pc_file_read(AT_FDCWD, path, PC_POLICY_BYTES_MAX - r->bytes, text, len);
	if (result == -EFBIG)
		return pc_fail(
			EFBIG,
			"%s: the policy is larger than %d MiB, includes counted; make it smaller",
			path, PC_POLICY_BYTES_MAX >> 20);
	PC_TRY(result);
	r->bytes += *len;
	r->files[count] = (typeof(r->files[0])){ file.st_dev, file.st_ino, true };
	return 1;
}

static int read_file(struct pc_reader *r, const char *path, const struct pc_yaml *included_at)
{
	size_t index = r->policy->files.len, len = 0;
	__free char *text = NULL;
	int result = open_file(r, path, &text, &len);

	if (result <= 0)
		return included_at ? pc_schema_check(included_at, result) : result;
	PC_TRY(read_text(r, path, text, len));
	r->files[index].open = false;
	return 0;
}

int pc_policy_load(const char *path, struct pc_policy **policy)
{
	__policy struct pc_policy *loaded = pc_policy_new();
	struct pc_reader reader = { .policy = loaded };

	PC_TRY(read_file(&reader, path, NULL));
	loaded->bytes = reader.bytes;
	*policy = pc_take(loaded);
	return 0;
}

int pc_policy_parse(const char *path, const char *text, size_t len, struct pc_policy **policy)
{
	__policy struct pc_policy *parsed = pc_policy_new();
	struct pc_reader reader = { .policy = parsed };

	PC_TRY(read_text(&reader, path, text, len));
	*policy = pc_take(parsed);
	return 0;
}

int pc_read_inline_policy(const struct pc_yaml *map, struct pc_policy **policy)
{
	__policy struct pc_policy *read = pc_policy_new();
	struct pc_reader reader = { .policy = read };

	pc_vec_push(&read->files, pc_strdup(map->origin.file));
	PC_TRY(read_top(&reader, map));
	read->bytes = reader.bytes;
	*policy = pc_policy_copy(read); /* whose places no longer point into the document */
	return 0;
}
