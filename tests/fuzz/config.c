// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Configs: a refusal has a place, and what is accepted reads back the same once it is saved. */
#include <ctype.h>

#include "base/text.h"
#include "fuzz/fuzz.h"
#include "policy/config.h"

#define PATH "/nonexistent/c.yaml"

static char *saved_form(const char *text, size_t len)
{
	json_auto_t *facts = json_pack("{s:s,s:{s:s},s:{s:s}}", "cgroup", "/nonexistent/b.service",
				       "labels", "team", "web", "job", "ref", "refs/heads/main");
	__config struct pc_config *config = NULL;
	struct pc_choice choice = { 0 };

	if (pc_config_parse(PATH, text, len, &config))
		return NULL;
	if (!pc_config_choose(config, facts, &choice))
		pc_policy_free(choice.policy);
	return pc_config_dump(config);
}

/* Of this machine, as a policy. Paths in the corpus begin with a name that no machine has. */
static bool could_name_a_file(const char *text, size_t len)
{
	for (size_t i = 0; i < len; i++)
		if (text[i] == '/' && (!i || !isalnum((unsigned char)text[i - 1])) &&
		    !pc_text_starts_with(text + i, "/nonexistent"))
			return true;
	return memmem(text, len, "\\x2", 3) || memmem(text, len, "002", 3);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__free char *text = memcpy(pc_alloc(size + 1), data, size);
	__free char *once = NULL, *twice = NULL;

	if (could_name_a_file(text, size))
		return 0;
	once = saved_form(text, size);
	if (!once) {
		REQUIRE(pc_text_starts_with(pc_error_message(), PATH ":"));
		return 0;
	}
	twice = saved_form(once, strlen(once));
	REQUIRE(twice && !strcmp(once, twice));
	return 0;
}
