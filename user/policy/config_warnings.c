// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What is valid in a config but probably not meant. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/config_parts.h"
#include "policy/warnings.h"

/* Several rules may name one policy, and several files lie in one directory. */
static void drop_repeats(pc_strings *lines)
{
	json_auto_t *seen = json_object();
	size_t kept = 0;

	pc_vec_each(line, lines) {
		if (json_object_get(seen, *line)) {
			free(*line);
			continue;
		}
		json_object_set_nocheck(seen, *line, json_true());
		lines->items[kept++] = *line;
	}
	lines->len = kept;
}

/* The kubelet gives a ConfigMap's directory every permission, and mounts it so. */
static bool is_read_only_here(const char *path)
{
	__free char *mark = pc_format("%s/..data", path);

	return !access(mark, F_OK) && access(path, W_OK) && errno == EROFS;
}

/* In a sticky directory, nobody can replace what is root's. */
static bool others_can_write(const char *path)
{
	struct stat file;

	if (stat(path, &file) || is_read_only_here(path))
		return false;
	if (S_ISDIR(file.st_mode) && (file.st_mode & S_ISVTX))
		return file.st_uid;
	return file.st_uid || (file.st_mode & S_IWOTH) || ((file.st_mode & S_IWGRP) && file.st_gid);
}

/* Whoever can write a directory on the way can put another file there. */
static void check_way_to(const char *file, bool follow, pc_strings *warnings)
{
	__free char *path = pc_path_resolve(file, follow);

	for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
		*end = 0;
		if (!others_can_write(path))
			continue;
		pc_vec_push(
			warnings,
			pc_format(
				"%s: warning: a user other than root can write this, and so choose the policies",
				path));
		return;
	}
}

static void check_file(const char *file, pc_strings *warnings)
{
	check_way_to(file, false, warnings);
	check_way_to(file, true, warnings);
}

static void check_policy(const struct pc_policy *policy, pc_policy_checker *more,
			 pc_strings *warnings)
{
	if (!policy)
		return;
	pc_policy_warnings(policy, warnings);
	if (more)
		more(policy, warnings);
	pc_vec_each(file, &policy->files)
		check_file(*file, warnings);
	pc_vec_each(file, &policy->upstream_ca)
		check_file(*file, warnings);
}

void pc_config_warnings(const struct pc_config *config, pc_policy_checker *more,
			pc_strings *warnings)
{
	const struct pc_agent_settings *agent = &config->agent;
	struct stat file;

	check_file(config->path, warnings);
	check_policy(config->fallback, more, warnings);
	pc_vec_each(rule, &config->rules) {
		check_policy(rule->policy, more, warnings);
		pc_vec_each(choice, &rule->choices)
			check_policy(choice->policy, more, warnings);
	}
	if (agent->listens && !pc_addr_is_loopback(&agent->address.addr))
		pc_vec_push(
			warnings,
			pc_format(
				"%s: warning: 'listen' is not a loopback address, and the endpoints ask for no password",
				config->path));
	if (pc_config_has_password(config) && !stat(config->path, &file) &&
	    (file.st_mode & (S_IRGRP | S_IROTH)))
		pc_vec_push(
			warnings,
			pc_format(
				"%s: warning: it has the fleet's password, and others than its owner can read it; run chmod 600 on it",
				config->path));
	drop_repeats(warnings);
}
