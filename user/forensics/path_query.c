// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/path_query.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "http/layouts.h"
#include "policy/url.h"
#include "store/lineage.h"

static void add_place(json_t *places, const json_t *volume, const char *top, const char *path)
{
	const char *url = pc_json_string(volume, "path");
	json_auto_t *place = json_pack("{s:s,s:s,s:s*}", "volume", pc_json_string(volume, "name"),
				       "top", top, "url", pc_is_url(url) ? url : NULL);
	__free char *tidy = pc_path_tidy(path);

	pc_text_set(place, "path", tidy, strlen(tidy));
	if (!pc_json_contains(places, place))
		json_array_append(places, place);
}

/* A path on the host begins with a slash, and a place on a server does not. Else NULL. */
static char *place_of(const json_t *volume)
{
	const char *top = pc_json_string(volume, "path");

	return *top == '/' ? pc_strdup(top) : pc_url_place(top);
}

static void add_places_of(json_t *places, const json_t *volumes, const char *path)
{
	json_t *volume;
	size_t i;

	json_array_foreach(volumes, i, volume) {
		__free char *top = place_of(volume);

		if (top && path && pc_path_is_within(path, top))
			add_place(places, volume, pc_json_string(volume, "path"),
				  path + strlen(top));
	}
}

/* A lock file has the URL of a tarball, whose events are its package's. */
static int name_packages(struct pc_store *store, json_t *places)
{
	json_t *place;
	size_t i;

	json_array_foreach(places, i, place) {
		__free char *path = pc_text_exact(place, "path");
		size_t len = pc_npm_package_length(path);
		int is_npm =
			pc_json_has(place, "url") && pc_text_starts_with(path + len, "/-/") ?
				pc_store_is_npm_volume(store, pc_json_string(place, "volume")) :
				false;

		PC_TRY(is_npm);
		if (is_npm)
			pc_text_set(place, "path", path, len);
	}
	return 0;
}

/* Sessions can have different names for one directory, and one name for different ones. */
int pc_path_query_resolve(struct pc_store *store, const char *argument, json_t *places)
{
	json_auto_t *volumes = json_array();
	__free char *real =
		pc_is_url(argument) ? pc_url_place(argument) : pc_path_resolve(argument, false);
	json_t *volume;
	size_t i;

	PC_TRY(pc_store_volumes(store, volumes));
	json_array_foreach(volumes, i, volume) {
		const char *name = pc_json_string(volume, "name");
		__free char *top = NULL, *whole = NULL;

		if (!pc_text_starts_with(argument, name) || argument[strlen(name)] != ':')
			continue;
		add_place(places, volume, "", argument + strlen(name) + 1);
		top = place_of(volume);
		whole = top ? pc_format("%s/%s", top, argument + strlen(name) + 1) : NULL;
		add_places_of(places, volumes, whole);
	}
	if (!json_array_size(places))
		add_places_of(places, volumes, real);
	/* The path may be another machine's, where links are not as they are here. */
	if (!json_array_size(places) && *argument == '/')
		add_places_of(places, volumes, argument);
	return name_packages(store, places);
}
