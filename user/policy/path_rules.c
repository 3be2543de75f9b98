// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/path_rules.h"

#include <string.h>

int pc_path_matcher_init(pc_path_matcher *matcher, const struct pc_policy_volume *volume)
{
	pc_vec_each(rule, &volume->paths) {
		struct pc_glob *glob;

		PC_TRY(pc_glob_compile(&rule->match, "", &glob));
		pc_vec_push(matcher, glob);
	}
	return 0;
}

void pc_path_matcher_clear(pc_path_matcher *matcher)
{
	pc_vec_each(glob, matcher)
		free(*glob);
	free(matcher->items);
}

size_t pc_path_matcher_find(const pc_path_matcher *matcher, const char *path)
{
	if (!*path || !strcmp(path, "."))
		return 0;
	pc_vec_each(glob, matcher)
		if (pc_glob_covers(*glob, path))
			return glob - matcher->items + 1;
	return 0;
}
