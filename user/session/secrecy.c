// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/secrecy.h"

#include <libgen.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "confine/environment.h"
#include "fleet/node_state.h"
#include "inspect/ca_bundles.h"
#include "inspect/credentials.h"
#include "sys/process.h"

#define SHOWN_MAX (1 << 20)
#define ANY_USER ((uid_t)-1) /* but root */

struct plan {
	const struct pc_policy *policy;
	const json_t *sources;
	pc_strings pairs; /* each value, and its stand-in */
	const char *home;
	pc_covers *covers;
};

static void clear_plan(struct plan *p)
{
	pc_strings_clear(&p->pairs);
}

static bool has_cover(const pc_covers *covers, const char *path)
{
	__free char *real = pc_path_resolve(path, true);

	pc_vec_each(cover, covers) {
		__free char *other = pc_path_resolve(cover->path, true);

		if (!cover->only_protects && pc_path_is_within(real, other))
			return true;
	}
	return false;
}

static bool holds_value(const struct plan *p, const char *text)
{
	__free char *copy = pc_strdup(text);

	return pc_credentials_replace_in(&p->pairs, &copy);
}

/* Returns whether it has a value in it. */
static int show_with_stand_ins(struct plan *p, const char *path)
{
	__free char *text = NULL;
	size_t len;
	int result;

	if (has_cover(p->covers, path))
		return true;
	PC_TRY(pc_file_read_regular(path, SHOWN_MAX, &text, &len));
	if (strlen(text) != len)
		return pc_fail(EINVAL, "%s is not a text file", path);
	result = pc_credentials_replace_in(&p->pairs, &text);
	if (result < 0)
		return pc_context(result, "%s", path);
	pc_vec_push(p->covers, (struct pc_cover){ pc_strdup(path), pc_take(text) });
	return result;
}

static int show_files(struct plan *p)
{
	pc_vec_each(credential, &p->policy->credentials) {
		pc_vec_each(place, &credential->files) {
			__free char *path = NULL;
			int result = pc_place_expand(*place, p->home, &path) ?:
					     show_with_stand_ins(p, path);

			if (result < 0 && result != -ENOENT)
				return pc_context(result, "the credential %s", credential->env);
			if (result <= 0)
				pc_say("warning: the credential %s is not in %s, so nothing is replaced there",
				       credential->env, path);
		}
	}
	return 0;
}

static bool is_source(const json_t *sources, const char *path)
{
	for (size_t i = 0; i < json_array_size(sources); i++)
		if (pc_json_is(json_array_get(sources, i), "path", path))
			return true;
	return false;
}

/* Kubernetes keeps the versions of a Secret under names that begin with two dots. */
static bool has_only_sources(const json_t *sources, const char *directory)
{
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_UNKNOWN, &names);
	pc_vec_each(name, &names) {
		__free char *path = pc_format("%s/%s", directory, *name);

		if (!pc_text_starts_with(*name, "..") && !is_source(sources, path))
			return false;
	}
	return true;
}

/* A directory's cover stays when a file in it is replaced. @needed must stay in sight. */
static void hide_sources(struct plan *p, const pc_strings *needed)
{
	for (size_t i = 0; i < json_array_size(p->sources); i++) {
		__free char *path = pc_text_exact(json_array_get(p->sources, i), "path");
		__free char *copy = pc_strdup(path), *real = pc_path_resolve(dirname(copy), true);
		bool hides_all;
		struct stat file;

		if (!*path)
			continue;
		if (!stat(path, &file) && file.st_nlink > 1)
			pc_say("warning: %s has other names too, which are not hidden", path);
		if (has_cover(p->covers, path))
			continue;
		hides_all = has_only_sources(p->sources, copy);
		pc_vec_each(each, needed)
			hides_all &= !pc_path_is_within(*each, real);
		if (hides_all)
			pc_vec_push(p->covers, (struct pc_cover){ pc_take(real) });
		if (!has_cover(p->covers, path))
			pc_vec_push(p->covers, (struct pc_cover){ pc_take(path) });
	}
}

/* Any process can read any other's command line. */
static int check_command_lines(const struct plan *p)
{
	struct pc_process_stat stat;

	for (pid_t pid = getpid(); pid && !pc_process_stat(pid, &stat); pid = stat.parent) {
		__strings pc_strings words = { 0 };
		bool has_value = false;

		pc_process_words(pid, &words);
		pc_vec_each(word, &words)
			has_value = has_value || holds_value(p, *word);
		if (has_value && pid == getpid())
			return pc_fail(
				EINVAL,
				"a credential's value is on the command line, where the session could read it; let the command take it from its variable");
		if (has_value)
			pc_say("warning: a credential's value is on the command line of %s[%d], where the session can read it",
			       stat.comm, pid);
	}
	return 0;
}

/* What /proc shows of our variables is their first copy. */
static void wipe_own_variables(const struct plan *p)
{
	prctl(PR_SET_DUMPABLE, 0);
	for (char **entry = environ; *entry; entry++) {
		char *value = strchrnul(*entry, '=');

		if (*value && holds_value(p, value))
			memset(value + 1, 'x', strlen(value + 1));
	}
}

static int plan_credentials(struct pc_live_session *s, struct plan *p, pc_strings *environment,
			    const char *env_file, const pc_strings *needed)
{
	__free char *variables = env_file ? realpath(env_file, NULL) : NULL;
	struct stat file;

	PC_TRY(pc_credentials_gather(p->policy, environment, p->home, &s->credentials));
	p->sources = s->credentials;
	PC_TRY(pc_credentials_list_values(p->sources, &p->pairs));
	PC_TRY(check_command_lines(p));
	PC_TRY(show_files(p));
	hide_sources(p, needed);
	if (variables && !stat(variables, &file) && S_ISREG(file.st_mode) &&
	    !has_cover(p->covers, variables) && show_with_stand_ins(p, variables) < 0)
		pc_vec_push(p->covers, (struct pc_cover){ pc_take(variables) });
	wipe_own_variables(p);
	if (p->policy->audit)
		pc_say("warning: a command in audit mode is not confined, and may find its credentials in other processes");
	return pc_credentials_put_stand_ins(p->sources, environment);
}

static int hide_places(struct plan *p, const pc_strings *needed)
{
	pc_vec_each(place, &p->policy->filesystem.places[PC_PLACE_HIDDEN]) {
		__free char *path = NULL, *real = NULL;

		PC_TRY(pc_place_expand(*place, p->home, &path));
		real = pc_path_resolve(path, true);
		pc_vec_each(each, needed)
			if (pc_path_is_within(*each, real))
				return pc_fail(EINVAL,
					       "%s cannot be hidden, as the session needs %s", real,
					       *each);
		pc_vec_push(p->covers, (struct pc_cover){ pc_take(path) });
	}
	return 0;
}

/* Their first mounts are made with the other places'. These are for what is put there later. */
static int protect_places(struct plan *p)
{
	pc_vec_each(place, &p->policy->filesystem.places[PC_PLACE_READ_ONLY]) {
		char *path = NULL;

		PC_TRY(pc_place_expand(*place, p->home, &path));
		pc_vec_push(p->covers, (struct pc_cover){ path, .only_protects = true });
	}
	return 0;
}

/* Whoever could rewrite it could approve. Its script may be an argument. */
static void protect_decider(struct plan *p)
{
	struct stat file;

	pc_vec_each(word, &p->policy->approvals.decider)
		if (!p->policy->audit && **word == '/' && !stat(*word, &file) &&
		    S_ISREG(file.st_mode))
			pc_vec_push(p->covers,
				    (struct pc_cover){ pc_strdup(*word), .only_protects = true });
}

static void hide_fleet_password(struct plan *p)
{
	__free char *path = pc_node_state_config_path(pc_instance_state_dir());

	if (path && *path)
		pc_vec_push(p->covers, (struct pc_cover){ pc_take(path) });
}

static void keep(struct pc_places *places, const char *path)
{
	char *real = realpath(path, NULL);

	if (real)
		pc_vec_push(&places->kept, real);
}

static int plan_places(struct pc_live_session *s, struct plan *p,
		       const struct pc_identity *identity, pc_strings *needed)
{
	struct pc_place_user user = { p->home, true, identity->changes ? identity->uid : getuid(),
				      identity->changes ? identity->gid : getgid() };
	struct pc_places *places = &s->confinement.places;
	__strings pc_strings volumes = { 0 };

	pc_vec_each(root, &s->files.roots.list)
		if (root->volume && !*root->prefix)
			pc_vec_push(&volumes, pc_path_resolve(pc_root_host_path(root), true));
	PC_TRY(pc_places_find(places, &p->policy->filesystem, &volumes, &user));
	pc_vec_each(place, &places->list)
		if (place->kind == PC_PLACE_WRITABLE)
			pc_vec_push(needed, pc_strdup(place->path));
	keep(places, ".");
	pc_vec_push(&places->kept, pc_strdup(PC_HOST_CA_ROOT));
	pc_vec_each(path, &p->policy->sockets)
		keep(places, *path);
	if (hide_places(p, needed))
		return pc_context(-EINVAL, "filesystem.hidden");
	pc_places_warn(places, p->policy, p->home);
	return protect_places(p);
}

/* A TMPDIR that the session cannot write to would fail most builds. */
static void check_temporary(const struct pc_places *places, pc_strings *environment)
{
	const char *named = pc_environment_get(environment, "TMPDIR");
	__free char *real = named ? realpath(named, NULL) : NULL;
	const struct pc_place *place = real ? pc_places_around(places, real) : NULL;

	if (real &&
	    (!place || (place->kind != PC_PLACE_WRITABLE && strcmp(place->path, real) != 0)))
		pc_environment_set(environment, "TMPDIR", NULL);
}

int pc_secrecy_plan_for_command(struct pc_live_session *s, const struct pc_policy *policy,
				struct pc_identity *identity, const char *env_file)
{
	const char *home = identity->home;
	__cleanup(clear_plan) struct plan p = { policy, .home = home,
						.covers = &s->confinement.covers };
	bool has_places = policy->filesystem.is_on && !policy->audit;
	__strings pc_strings needed = { 0 };

	protect_decider(&p);
	hide_fleet_password(&p);
	if (!policy->filesystem.is_on && !policy->credentials.len)
		return 0;
	if (policy->filesystem.is_on && policy->audit)
		pc_say("warning: in audit mode, 'filesystem' is neither enforced nor recorded");
	pc_vec_push(&needed, pc_path_resolve(".", true));
	if (has_places) {
		PC_TRY(plan_places(s, &p, identity, &needed));
		check_temporary(&s->confinement.places, &identity->environment);
	}
	pc_vec_push(&needed, pc_path_resolve(*home ? home : "/", true));
	if (policy->credentials.len)
		PC_TRY(plan_credentials(s, &p, &identity->environment, env_file, &needed));
	pc_vec_each(cover, p.covers)
		if (cover->text)
			keep(&s->confinement.places, cover->path);
	return 0;
}

static int show_in_container(int proc, void *context)
{
	struct plan *p = context;

	return show_files(p) ?: pc_covers_make_here(p->covers, proc);
}

static int plan_for_container(struct pc_live_session *s, struct plan p,
			      const pc_strings *environment, char *const *command)
{
	__covers pc_covers inside = { 0 }, outside = { 0 };
	__strings pc_strings seen = { 0 };
	bool has_value = false;

	pc_vec_each(entry, environment)
		has_value = has_value || holds_value(&p, *entry);
	while (command && *command)
		has_value = holds_value(&p, *command++) || has_value;
	if (has_value)
		return pc_fail(
			EINVAL,
			"a credential's value is in the container's variables or command; leave it out");
	p.home = pc_environment_get(environment, "HOME");
	p.covers = &inside;
	PC_TRY(pc_mount_view_visit(&s->view, show_in_container, &p));
	p.covers = &outside;
	hide_sources(&p, &(pc_strings){ 0 });
	PC_TRY(pc_covers_make(&outside, &s->view, &seen));
	pc_vec_each(path, &seen)
		pc_say("warning: %s is mounted in the container, and stays hidden only until it is replaced",
		       *path);
	return 0;
}

/* Any group but root's may be one of the user's. */
static bool permits(const char *path, uid_t user, mode_t right)
{
	struct stat file;

	return !stat(path, &file) &&
	       ((user == ANY_USER ? file.st_uid : file.st_uid == user) || (file.st_mode & right) ||
		(file.st_gid && (file.st_mode & right << 3)));
}

static bool can_read(uid_t user, const char *path)
{
	__free char *real = pc_path_resolve(path, true);
	bool can = permits(real, user, S_IROTH);

	for (char *slash; can && (slash = strrchr(real, '/')) && slash != real;) {
		*slash = 0;
		can = permits(real, user, S_IXOTH);
	}
	return can;
}

/* With no mounts of its own, only a file's owner and mode can keep a session from it. */
static int check_sources(const struct plan *p, pid_t first)
{
	uid_t user = ANY_USER;

	if (first && !pc_process_user(first, &user) && !user)
		pc_say("warning: whatever runs as root in this session can read its credentials' files");
	for (size_t i = 0; user && i < json_array_size(p->sources); i++) {
		__free char *path = pc_text_exact(json_array_get(p->sources, i), "path");

		if (can_read(user, path))
			return pc_fail(
				EPERM,
				"the session could read the credential in %s; let only root read it",
				path);
	}
	return 0;
}

int pc_secrecy_plan_for_others(struct pc_live_session *s, const struct pc_policy *policy,
			       pid_t first, const pc_strings *environment, char *const *command)
{
	__cleanup(clear_plan) struct plan p = { policy };

	if (policy->filesystem.is_on)
		return pc_fail(
			ENOTSUP,
			"only 'run' can enforce 'filesystem', and this is a %s; give it a policy without that key",
			pc_kind_names[s->kind]);
	if (!policy->credentials.len)
		return 0;
	PC_TRY(pc_credentials_gather(policy, environment, NULL, &s->credentials));
	p.sources = s->credentials;
	PC_TRY(pc_credentials_list_values(p.sources, &p.pairs));
	if (s->kind == PC_KIND_CONTAINER)
		return plan_for_container(s, p, environment, command);
	pc_vec_each(credential, &policy->credentials)
		if (credential->files.len)
			return pc_fail(
				ENOTSUP,
				"the credential %s has 'files', which a %s cannot be given; let that file refer to the variable",
				credential->env, pc_kind_names[s->kind]);
	return s->kind == PC_KIND_POD ? 0 : check_sources(&p, first);
}
