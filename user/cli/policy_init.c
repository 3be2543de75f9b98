// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"
#include "confine/identity.h"
#include "init/draft.h"
#include "init/tools.h"
#include "policy/reader.h"
#include "policy/url.h"

struct options {
	pc_strings credentials;
};

static int add_credential(struct pc_survey *survey, const char *text)
{
	__free char *name = pc_must(strndup(text, strcspn(text, "="))), *url = NULL;
	const char *host = text + strlen(name) + !!text[strlen(name)];

	url = pc_format("%s%s", pc_is_url(host) ? "" : "https://", host);
	if (!*host || !getenv(name))
		return pc_fail(EINVAL,
			       "--credential takes NAME=HOST, where the variable NAME is set");
	if (!strcmp(host, getenv(name) ?: ""))
		return pc_fail(EINVAL, "--credential %s: this is the key itself; name its host",
			       name);
	if (!pc_survey_add_api(survey, name, url, "--credential"))
		return pc_context(-EINVAL, "--credential %s", name);
	return 0;
}

static int draft(const struct options *options, const char *home)
{
	__cleanup(pc_survey_clear) struct pc_survey survey = { 0 };
	__policy struct pc_policy *policy = NULL;
	__free char *text = NULL;
	size_t len;
	FILE *out;

	pc_survey_init(&survey, home);
	pc_vec_each(given, &options->credentials)
		PC_TRY(add_credential(&survey, *given));
	pc_survey_tools(&survey);
	pc_survey_variables(&survey);
	pc_survey_note_other_logins(&survey);
	if (pc_path_is_within(home, survey.project))
		pc_survey_note(
			&survey,
			"This was drafted in or above your home. Draft it, and start sessions, in a project's directory.");
	out = pc_must(open_memstream(&text, &len));
	pc_init_draft(out, &survey);
	fclose(out);
	fputs(text, stdout);
	pc_vec_each(note, &survey.notes)
		pc_say("%s", *note);
	return pc_policy_parse("the draft", text, len, &policy);
}

/* Under sudo, the settings are still those of the user who called it. */
static int init(void *options, char **operands)
{
	__cleanup(pc_identity_clear) struct pc_identity identity = { 0 };
	char **own = environ;
	__free char *home = NULL;
	int result;

	PC_TRY(pc_identity_resolve(&identity, NULL, NULL));
	identity.changes &= !geteuid();
	PC_TRY(pc_identity_assume(&identity));
	home = realpath(getenv("HOME") ?: "", NULL);
	result = home ? draft(options, home) : pc_fail(ENOENT, "HOME does not name a directory");
	environ = own;
	return result;
}

const struct pc_cli_command pc_cli_policy_init = {
	.name = "policy init",
	.summary = "Draft a first policy from the settings of your package tools and git",
	.details =
		"Run it in the project's directory. It reads the settings of npm, pip, cargo, go, apt and\n"
		"git, contacts nothing, and prints no token's value.\n",
	.options =
		(const struct pc_option[]){
			{ "credential", 0, "NAME=HOST", PC_OPTION_LIST,
			  offsetof(struct options, credentials),
			  "allow HOST, with the variable NAME as its key; may be repeated" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = init,
};
