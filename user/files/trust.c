// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Each side stores itself before it looks for the other, so of two that start at once, at least one
 * sees both. A list is stored as a group whose name is its patterns, each after a control
 * character.
 */
#include "files/trust.h"

#include <string.h>

#include "base/json.h"
#include "loader/maps.h"
#include "policy/files.h"
#include "store/labels.h"

#define SEPARATOR "\t"

/* A list's entry for this says that all earlier groups have been tried. No group has the number. */
#define COMPLETE 0

static int add_match(const struct pc_instance *instance, uint32_t list, uint32_t group)
{
	int result = pc_map_put(instance, "label_matches",
				&(uint64_t){ PC_TRUST_MATCH(list, group) }, &(uint32_t){ 1 });

	return result == -E2BIG ?
		       pc_fail(E2BIG,
			       "the kernel's table of groups that patterns match is full; run 'portcullis unload'") :
		       result;
}

static bool list_matches(const char *list, const char *group)
{
	__free char *copy = pc_strdup(list);
	char *rest = copy + 1, *pattern;

	while (*group != *SEPARATOR && (pattern = strsep(&rest, SEPARATOR)))
		if (pc_trust_matches(pattern, group))
			return true;
	return false;
}

static char *join_patterns(const pc_strings *trust)
{
	char *list = pc_strdup("");

	pc_vec_each(entry, trust) {
		__free char *earlier = list;

		list = pc_trust_is_pattern(*entry) ?
			       pc_format("%s" SEPARATOR "%s", earlier, *entry) :
			       pc_take(earlier);
	}
	return list;
}

int pc_trust_add_patterns(const struct pc_label_journal *journal, const pc_strings *trust,
			  uint32_t *number)
{
	__free char *list = join_patterns(trust);
	json_auto_t *groups = json_array();
	json_t *group;
	size_t i;

	*number = 0;
	if (!*list)
		return 0;
	PC_TRY(pc_store_group(journal->store, list, number));
	if (!pc_map_get(journal->instance, "label_matches",
			&(uint64_t){ PC_TRUST_MATCH(*number, COMPLETE) }, &(uint32_t){ 0 }))
		return 0;
	PC_TRY(pc_store_groups(journal->store, "", groups));
	json_array_foreach(groups, i, group)
		if (list_matches(list, pc_json_string(group, "name")))
			PC_TRY(add_match(journal->instance, *number,
					 pc_json_number(group, "number")));
	return add_match(journal->instance, *number, COMPLETE);
}

int pc_trust_add_group(const struct pc_label_journal *journal, const char *name, uint32_t *number)
{
	json_auto_t *lists = json_array();
	json_t *list;
	size_t i;

	PC_TRY(pc_store_group(journal->store, name, number));
	PC_TRY(pc_store_groups(journal->store, SEPARATOR, lists));
	json_array_foreach(lists, i, list)
		if (list_matches(pc_json_string(list, "name"), name))
			PC_TRY(add_match(journal->instance, pc_json_number(list, "number"),
					 *number));
	return 0;
}
