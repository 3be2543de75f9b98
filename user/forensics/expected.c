// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/expected.h"

#include <string.h>

#include "base/text.h"
#include "store/sessions.h"

static const struct pc_glob *glob_of(const pc_expected *expected, const char *name)
{
	pc_vec_each(volume, expected)
		if (!strcmp(volume->name, name))
			return volume->glob;
	return NULL;
}

/* Patterns that cannot be read, as from a forged file, expect nothing. */
static struct pc_glob *compile(const json_t *list)
{
	__strings pc_strings patterns = { 0 };
	struct pc_glob *glob;

	for (size_t i = 0; i < json_array_size(list); i++)
		pc_vec_push(&patterns, pc_strdup(json_string_value(json_array_get(list, i)) ?: ""));
	return pc_glob_compile(&patterns, "", &glob) ? pc_alloc(sizeof(*glob)) : glob;
}

int pc_expected_read(struct pc_store *store, uint64_t session, pc_expected *expected)
{
	json_auto_t *roots = json_array();
	json_t *root;
	size_t i;

	PC_TRY(pc_store_roots_of(store, session, roots));
	json_array_foreach(roots, i, root) {
		const json_t *list = json_object_get(root, "expect");
		const char *name = pc_json_string(root, "volume");

		if (json_array_size(list) && !glob_of(expected, name))
			pc_vec_push(expected,
				    (struct pc_expected_volume){ pc_strdup(name), compile(list) });
	}
	return 0;
}

void pc_expected_clear(pc_expected *expected)
{
	pc_vec_each(volume, expected) {
		free(volume->name);
		free(volume->glob);
	}
	free(expected->items);
	*expected = (pc_expected){ 0 };
}

enum pc_name_standing pc_expected_judge(const pc_expected *expected, const json_t *fields)
{
	const struct pc_glob *glob = glob_of(expected, pc_json_string(fields, "volume"));
	const char *path = pc_json_string(fields, "path");
	bool directory = pc_json_has(fields, "directory") || pc_json_is(fields, "op", "list") ||
			 pc_json_is(fields, "op", "mkdir");

	if (!glob)
		return PC_NAME_UNCHECKED;
	if (pc_json_has(fields, "path_truncated"))
		return PC_NAME_UNEXPECTED;
	if (!strcmp(path, ".") || pc_glob_covers(glob, path) ||
	    (directory && pc_glob_leads_through(glob, path)))
		return PC_NAME_EXPECTED;
	return PC_NAME_UNEXPECTED;
}
