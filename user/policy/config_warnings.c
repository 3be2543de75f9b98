// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What is valid in a config but probably not meant. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/config_parts.h"
#include "policy/warnings.h"

static void add_once(pc_strings *warnings, char *line)
{
	if (pc_strings_contain(warnings, line))
		free(line);
	else
		pc_vec_push(warnings, line);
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
		add_once(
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

static void check_policy(const struct pc_policy *policy, pc_strings *warnings)
{
	__strings pc_strings own = { 0 };

	if (!policy)
		return;
	pc_policy_warnings(policy, &own);
	pc_vec_each(line, &own)
		add_once(warnings, pc_strdup(*line));
	pc_vec_each(file, &policy->files)
		check_file(*file, warnings);
}

void pc_config_warnings(const struct pc_config *config, pc_strings *warnings)
{
	const struct pc_agent_settings *agent = &config->agent;

	check_file(config->path, warnings);
	check_policy(config->fallback, warnings);
	pc_vec_each(rule, &config->rules) {
		check_policy(rule->policy, warnings);
		pc_vec_each(choice, &rule->choices)
			check_policy(choice->policy, warnings);
	}
	if (agent->listens && !pc_addr_is_loopback(&agent->address.addr))
		add_once(
			warnings,
			pc_format(
				"%s: warning: 'listen' is not a loopback address, and the endpoints ask for no password",
				config->path));
}
