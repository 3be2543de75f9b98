// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/identity.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>

#include "base/text.h"
#include "confine/environment.h"

#define ID_MAX (UINT32_MAX - 1)

static int resolve_group(const char *text, gid_t *gid)
{
	const struct group *entry;
	uint64_t number;

	if (pc_text_number(text, ID_MAX, &number)) {
		*gid = number;
		return 0;
	}
	entry = getgrnam(text);
	if (!entry)
		return pc_fail(EINVAL, "there is no group '%.80s'; give a name or a number", text);
	*gid = entry->gr_gid;
	return 0;
}

static void take_account(struct pc_identity *identity, const struct passwd *account)
{
	pc_strings *environment = &identity->environment;

	pc_environment_set(environment, "HOME", account->pw_dir);
	pc_environment_set(environment, "USER", account->pw_name);
	pc_environment_set(environment, "LOGNAME", account->pw_name);
	pc_environment_set(environment, "SHELL",
			   *account->pw_shell ? account->pw_shell : "/bin/sh");
	pc_environment_set(environment, "MAIL", NULL);
	while (getgrouplist(account->pw_name, identity->gid, identity->groups,
			    &identity->group_count) < 0)
		identity->groups = pc_must(
			reallocarray(identity->groups, identity->group_count, sizeof(gid_t)));
}

static int resolve_user(struct pc_identity *identity, const char *user, const char *group)
{
	uint64_t number = 0;
	bool numeric = pc_text_number(user, ID_MAX, &number);
	const struct passwd *account = numeric ? getpwuid(number) : getpwnam(user);

	if (!account && !numeric)
		return pc_fail(EINVAL, "there is no user '%.80s'; give a name or a number", user);
	identity->changes = true;
	identity->uid = account ? account->pw_uid : number;
	identity->gid = account ? account->pw_gid : number;
	if (group)
		PC_TRY(resolve_group(group, &identity->gid));
	if (account)
		take_account(identity, account);
	else
		pc_environment_set(&identity->environment, "HOME", "/");
	return 0;
}

static char *home_in(const struct pc_identity *identity)
{
	return pc_strdup(pc_environment_get(&identity->environment, "HOME") ?: "");
}

int pc_identity_resolve(struct pc_identity *identity, const char *user, const char *env_file)
{
	const char *sudo_uid = getenv("SUDO_UID");
	__free char *wanted = user ? pc_strdup(user) : NULL;
	char *group = wanted;

	for (char **entry = environ; *entry; entry++)
		pc_vec_push(&identity->environment, pc_strdup(*entry));
	if (wanted) {
		strsep(&group, ":");
		PC_TRY(resolve_user(identity, wanted, group));
	} else if (sudo_uid) {
		PC_TRY(resolve_user(identity, sudo_uid, getenv("SUDO_GID")));
		pc_environment_restore_path(&identity->environment);
	}
	if (sudo_uid)
		pc_environment_drop_sudo(&identity->environment);
	/* A session may have written that file, so it counts only for a user who has no home. */
	identity->home = home_in(identity);
	if (env_file)
		PC_TRY(pc_environment_read_file(&identity->environment, env_file));
	if (strlen(identity->home) <= 1) {
		free(identity->home);
		identity->home = home_in(identity);
	}
	return 0;
}

void pc_identity_clear(struct pc_identity *identity)
{
	free(identity->groups);
	free(identity->home);
	pc_strings_clear(&identity->environment);
}

int pc_identity_assume(struct pc_identity *identity)
{
	if (identity->changes && (setgroups(identity->group_count, identity->groups) ||
				  setgid(identity->gid) || setuid(identity->uid)))
		return pc_fail_errno("cannot become user %u", identity->uid);
	pc_vec_push(&identity->environment, NULL);
	environ = identity->environment.items;
	return 0;
}
