// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/places.h"

#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

/* Whoever works in a project runs what these say. */
static const char *const run_from_projects[] = { ".git/hooks", ".git/config", ".envrc",
						 ".vscode/tasks.json" };

static const char *const run_from_anywhere[] = {
	"~/.bashrc",	     "~/.bash_profile", "~/.profile",		"~/.zshrc",
	"~/.gitconfig",	     "~/.ssh",		"~/.local/bin",		"~/.config/autostart",
	"~/.config/systemd", "~/.cargo/bin",	"~/.cargo/config.toml", "/etc",
	"/usr/bin",	     "/usr/local/bin",	"/var/spool/cron",
};

void pc_places_clear(struct pc_places *places)
{
	pc_vec_each(place, &places->list)
		free(place->path);
	free(places->list.items);
	pc_strings_clear(&places->kept);
	*places = (struct pc_places){ 0 };
}

const struct pc_place *pc_places_around(const struct pc_places *places, const char *path)
{
	const struct pc_place *found = NULL;

	pc_vec_each(place, &places->list)
		if (pc_path_is_within(path, place->path))
			found = place;
	return found;
}

static bool is_writable(const struct pc_places *places, const char *path)
{
	const struct pc_place *place = pc_places_around(places, path);

	return place && place->kind == PC_PLACE_WRITABLE;
}

/* A tool makes its directory in the home at its first run, which it could not do in the session. */
static void make_as_user(const char *path, const struct pc_place_user *user, bool is_told)
{
	setfsgid(user->gid);
	setfsuid(user->uid);
	if (!pc_dir_create(path, 0700) && is_told)
		pc_say("%s did not exist, and has been made as a directory", path);
	setfsuid(geteuid());
	setfsgid(getegid());
}

static bool is_default(const char *place, enum pc_place_kind kind)
{
	return kind == PC_PLACE_PRIVATE && pc_text_choice(place, pc_default_private_places) >= 0;
}

/* Takes @path over. What the policy names comes before a default, and else the stricter. */
static void add(struct pc_places *places, char *path, enum pc_place_kind kind)
{
	pc_vec_each(place, &places->list) {
		if (strcmp(place->path, path) != 0)
			continue;
		place->kind = is_default(path, kind) ? place->kind : kind;
		free(path);
		return;
	}
	pc_vec_push(&places->list, (struct pc_place){ path, kind });
}

static int find_place(struct pc_places *places, const char *place, enum pc_place_kind kind,
		      const struct pc_place_user *user)
{
	__free char *path = NULL, *real = NULL;
	struct stat file;
	bool is_made;

	PC_TRY(pc_place_expand(place, user->home, &path));
	is_made = kind != PC_PLACE_READ_ONLY && strchr("~/", *place) &&
		  strlen(user->home ?: "") > 1 && pc_path_is_within(path, user->home);
	if (is_made && user->makes_missing && access(path, F_OK))
		make_as_user(path, user, kind == PC_PLACE_WRITABLE);
	real = realpath(path, NULL);
	if (!real && errno == ENOENT &&
	    (kind == PC_PLACE_READ_ONLY || is_default(place, kind) ||
	     (is_made && !user->makes_missing)))
		return 0;
	if (!real || stat(real, &file))
		return pc_fail(errno, "cannot use %s: %m; make it first", path);
	if (kind == PC_PLACE_PRIVATE && (!S_ISDIR(file.st_mode) || !real[1]))
		return pc_fail(EINVAL, "%s cannot be private; name a directory below /", real);
	add(places, pc_take(real), kind);
	return 0;
}

/* An earlier session could have put it there, to have this one write somewhere else. */
static int check_links(const struct pc_places *places, const char *place, const char *home)
{
	__free char *path = NULL;
	struct stat file;

	PC_TRY(pc_place_expand(place, home, &path));
	for (char *slash; (slash = strrchr(path, '/')); *slash = 0) {
		__free char *link = pc_path_resolve(path, false);

		if (!lstat(path, &file) && S_ISLNK(file.st_mode) && is_writable(places, link))
			return pc_fail(
				ELOOP,
				"%s is a link that a session could have made, as it lies in a writable place; name its target",
				link);
	}
	return 0;
}

static int by_path(const void *one, const void *other)
{
	return strcmp(((const struct pc_place *)one)->path, ((const struct pc_place *)other)->path);
}

int pc_places_find(struct pc_places *places, const struct pc_policy_filesystem *fs,
		   const pc_strings *volumes, const struct pc_place_user *user)
{
	places->is_on = true;
	places->private_size = fs->private_size ?: PC_DEFAULT_PRIVATE_SIZE;
	pc_vec_each(path, volumes)
		add(places, pc_strdup(*path), PC_PLACE_WRITABLE);
	for (enum pc_place_kind kind = 0; kind < PC_PLACE_HIDDEN; kind++)
		pc_vec_each(place, &fs->places[kind])
			if (find_place(places, *place, kind, user))
				return pc_context(-EINVAL, "filesystem.%s",
						  pc_place_kind_names[kind]);
	if (places->list.len)
		qsort(places->list.items, places->list.len, sizeof(struct pc_place), by_path);
	pc_vec_each(place, &fs->places[PC_PLACE_WRITABLE])
		if (check_links(places, *place, user->home))
			return pc_context(-EINVAL, "filesystem.writable");
	return 0;
}

static bool is_hidden(const struct pc_policy *policy, const char *home, const char *path)
{
	pc_vec_each(place, &policy->filesystem.places[PC_PLACE_HIDDEN]) {
		__free char *named = NULL;
		__free char *real =
			pc_place_expand(*place, home, &named) ? NULL : realpath(named, NULL);

		if (real && pc_path_is_within(path, real))
			return true;
	}
	return false;
}

struct search {
	const struct pc_places *places;
	const struct pc_policy *policy;
	const char *home;
	char *found; /* a list with commas, or NULL */
};

static void consider(struct search *s, const char *place)
{
	__free char *path = NULL;
	__free char *real = pc_place_expand(place, s->home, &path) ? NULL : realpath(path, NULL);

	if (real && is_writable(s->places, real) && !is_hidden(s->policy, s->home, real))
		pc_text_append(&s->found, ", ", real);
}

static void warn_of_found(struct search *s, const char *why)
{
	if (s->found)
		pc_say("warning: the session can change %s, %s; prevent that with filesystem.read_only",
		       s->found, why);
	free(pc_take(s->found));
}

void pc_places_warn(const struct pc_places *places, const struct pc_policy *policy,
		    const char *home)
{
	struct search s = { places, policy, home };

	pc_vec_each(file, &policy->files)
		consider(&s, *file);
	warn_of_found(&s, "and so its own policy");
	pc_vec_each(place, &places->list) {
		for (size_t i = 0; i < PC_COUNT(run_from_projects); i++) {
			__free char *path = pc_format("%s/%s", place->path, run_from_projects[i]);

			consider(&s, path);
		}
	}
	for (size_t i = 0; i < PC_COUNT(run_from_anywhere); i++)
		consider(&s, run_from_anywhere[i]);
	warn_of_found(&s, "and so what runs later outside it");
}
