// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/path_query.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "store/lineage.h"

static void add_place(json_t *places, const char *volume, const char *top, const char *path)
{
	json_auto_t *place = json_pack("{s:s,s:s}", "volume", volume, "top", top);
	__free char *tidy = pc_path_tidy(path);

	pc_text_set(place, "path", tidy, strlen(tidy));
	if (!pc_json_contains(places, place))
		json_array_append(places, place);
}

static void add_places_of_host_path(json_t *places, const json_t *volumes, const char *path)
{
	json_t *volume;
	size_t i;

	json_array_foreach(volumes, i, volume) {
		const char *top = pc_json_string(volume, "path");

		if (*top == '/' && pc_path_is_within(path, top))
			add_place(places, pc_json_string(volume, "name"), top, path + strlen(top));
	}
}

/* Sessions can have different names for one directory, and one name for different ones. */
int pc_path_query_resolve(struct pc_store *store, const char *argument, json_t *places)
{
	json_auto_t *volumes = json_array();
	__free char *real = pc_path_resolve(argument, false);
	json_t *volume;
	size_t i;

	PC_TRY(pc_store_volumes(store, volumes));
	json_array_foreach(volumes, i, volume) {
		const char *name = pc_json_string(volume, "name");
		__free char *on_host = NULL;

		if (!pc_text_starts_with(argument, name) || argument[strlen(name)] != ':')
			continue;
		add_place(places, name, "", argument + strlen(name) + 1);
		on_host = pc_format("%s/%s", pc_json_string(volume, "path"),
				    argument + strlen(name) + 1);
		add_places_of_host_path(places, volumes, on_host);
	}
	if (!json_array_size(places))
		add_places_of_host_path(places, volumes, real);
	/* The path may be another machine's, where links are not as they are here. */
	if (!json_array_size(places))
		add_places_of_host_path(places, volumes, argument);
	return 0;
}
