// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A rule, a line break and a request, each as METHOD PATH. */
#include "base/text.h"
#include "fuzz/fuzz.h"
#include "policy/requests.h"

/* Under a host's rule that has only @allow, and @deny unless that is NULL. */
static bool is_allowed(char *allow, char *deny, const char *method, const char *target)
{
	struct pc_http_rules http = { .allow = { &allow, 1 }, .deny = { &deny, !!deny } };
	const struct pc_policy_rule *host = &(struct pc_policy_rule){ .http = &http };

	return pc_request_judge(&(struct pc_host_rules){ { &host, 1 } }, method, target).allowed;
}

static void check_path(const struct pc_request_path *path)
{
	__free char *whole = pc_format("/%s/", path->text);
	__free char *pattern = pc_request_path_quote(path->text);

	REQUIRE(!strstr(whole, "/../") && !strstr(whole, "/./") && !strpbrk(whole, "\\\r\n"));
	REQUIRE(!*path->text || !strstr(whole, "//"));
	REQUIRE(pc_request_path_matches(pattern, path->text));
}

/* What a rule allows, it can deny. */
static void check_rule(const char *text, const char *method, const char *target)
{
	__free char *rule = NULL, *again = NULL;

	if (pc_request_rule_parse(text, &rule))
		return;
	REQUIRE(!pc_request_rule_parse(rule, &again) && !strcmp(rule, again));
	REQUIRE(!is_allowed(rule, NULL, method, target) ||
		!is_allowed((char[]){ "* /**" }, rule, method, target));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__free char *text = pc_must(strndup((const char *)data, size));
	__free char *advised = NULL;
	char *target = text, *rule = strsep(&target, "\n"), *method = strsep(&target, " ");
	__request_path struct pc_request_path path = { 0 };

	if (!target)
		return 0;
	check_rule(rule, method, target);
	if (pc_request_path_parse_for(method, target, &path)) {
		REQUIRE(!is_allowed((char[]){ "* /**" }, NULL, method, target));
		return 0;
	}
	check_path(&path);
	advised = pc_request_rule_for("PUT", target);
	REQUIRE(!advised || is_allowed(advised, NULL, "PUT", target));
	free(pc_request_advice(method, target));
	return 0;
}
