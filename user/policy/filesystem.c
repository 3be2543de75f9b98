// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/filesystem.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "policy/reading.h"

#define PRIVATE_SIZE_MIN (1 << 20)

const char *const pc_place_kind_names[] = { "writable", "private", "read_only", "hidden" };
const char *const pc_default_private_places[] = { "/tmp", "/var/tmp", "/dev/shm", NULL };

void pc_policy_filesystem_turn_on(struct pc_policy_filesystem *fs)
{
	for (const char *const *place = pc_default_private_places; *place && !fs->is_on; place++)
		pc_vec_push(&fs->places[PC_PLACE_PRIVATE], pc_strdup(*place));
	fs->is_on = true;
}

void pc_policy_filesystem_clear(struct pc_policy_filesystem *fs)
{
	for (int kind = 0; kind < PC_PLACE_KINDS; kind++)
		pc_strings_clear(&fs->places[kind]);
	*fs = (struct pc_policy_filesystem){ 0 };
}

json_t *pc_policy_filesystem_to_json(const struct pc_policy_filesystem *fs)
{
	json_t *object = fs->is_on ? json_object() : NULL;

	for (int kind = 0; object && kind < PC_PLACE_KINDS; kind++)
		json_object_set_new(object, pc_place_kind_names[kind],
				    pc_json_strings(&fs->places[kind]));
	if (fs->private_size)
		json_object_set_new(object, "private_size",
				    json_integer((json_int_t)fs->private_size));
	return object;
}

int pc_place_check(const char *place)
{
	if (!place || !*place || strlen(place) >= PATH_MAX)
		return pc_fail(EINVAL, "write a path of 1 to %d bytes", PATH_MAX - 1);
	if (*place == '~' && place[1] && place[1] != '/')
		return pc_fail(EINVAL, "'%.300s' names another user's home; write its whole path",
			       place);
	if (*place == '$' || strchr(place, '*'))
		return pc_fail(
			EINVAL,
			"'%.300s' has a variable or a pattern, and neither is expanded here; write the path itself",
			place);
	return 0;
}

int pc_place_expand(const char *place, const char *home, char **path)
{
	__free char *directory = strchr("/~", *place) ? NULL : getcwd(NULL, 0);
	__free char *whole = NULL, *tidy = NULL;

	if (*place == '~' && (!home || *home != '/'))
		return pc_fail(EINVAL,
			       "there is no home directory for %s here; write the whole path",
			       place);
	if (!strchr("/~", *place) && !directory)
		return pc_fail_errno("cannot find the working directory");
	whole = pc_format("%s/%s", *place == '~' ? home : directory ?: "", place + (*place == '~'));
	tidy = pc_path_tidy(whole);
	*path = pc_format("/%s", strcmp(tidy, ".") ? tidy : "");
	return 0;
}

/* To YAML a lone ~ is null. */
int pc_read_place(const struct pc_yaml *value, pc_strings *places)
{
	if (!value->text || strcmp(value->text, "~") != 0)
		PC_TRY(pc_schema_scalar(value, "a path, or [] for none"));
	PC_TRY(pc_read_check_room(value, places->len));
	PC_TRY(pc_schema_check(value, pc_place_check(value->text)));
	if (!pc_strings_contain(places, value->text))
		pc_vec_push(places, pc_strdup(value->text));
	return 0;
}

static int read_writable(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_read_place(value, &r->policy->filesystem.places[PC_PLACE_WRITABLE]);
}

static int read_read_only(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_read_place(value, &r->policy->filesystem.places[PC_PLACE_READ_ONLY]);
}

static int read_hidden(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_read_place(value, &r->policy->filesystem.places[PC_PLACE_HIDDEN]);
}

static int read_one_private(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_read_place(value, &r->policy->filesystem.places[PC_PLACE_PRIVATE]);
}

static int read_private(struct pc_reader *r, const struct pc_yaml *value)
{
	struct pc_policy_filesystem *fs = &r->policy->filesystem;

	if (!fs->has_own_private) {
		pc_strings_clear(&fs->places[PC_PLACE_PRIVATE]);
		fs->places[PC_PLACE_PRIVATE] = (pc_strings){ 0 };
	}
	fs->has_own_private = true;
	return pc_schema_list(r, value, read_one_private);
}

static int read_private_size(struct pc_reader *r, const struct pc_yaml *value)
{
	uint64_t *size = &r->policy->filesystem.private_size;

	PC_TRY(pc_schema_scalar(value, "a size like 2GiB"));
	PC_TRY(pc_schema_check(value, pc_text_size(value->text, size)));
	return *size < PRIVATE_SIZE_MIN ?
		       pc_fail_at(&value->origin, "this is too small; write at least 1MiB") :
		       0;
}

int pc_read_filesystem(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "writable", read_writable, PC_KEY_LIST | PC_KEY_NOT_NULL },
		{ "private", read_private, PC_KEY_NOT_NULL },
		{ "read_only", read_read_only, PC_KEY_LIST | PC_KEY_NOT_NULL },
		{ "hidden", read_hidden, PC_KEY_LIST | PC_KEY_NOT_NULL },
		{ "private_size", read_private_size, PC_KEY_MAIN_ONLY },
		{ NULL },
	};

	pc_policy_filesystem_turn_on(&r->policy->filesystem);
	return value->kind == PC_YAML_NULL ? 0 : pc_read_map(r, value, keys, "filesystem");
}
