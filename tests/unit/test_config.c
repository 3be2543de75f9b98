// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/config.h"
#include "policy/pattern.h"
#include "unit/unit.h"

static struct pc_config *parse(const char *text)
{
	struct pc_config *config = NULL;

	ASSERT_TEXT(pc_config_parse("c.yaml", text, strlen(text), &config) ? pc_error_message() :
									     "",
		    "");
	return config;
}

/* The chosen policy's group, "exempt" or the error; with a "!" if a denial is to fail it. */
static void assert_choice(const struct pc_config *config, const char *json, const char *wanted)
{
	json_auto_t *facts = json_loads(json, JSON_ALLOW_NUL, NULL);
	struct pc_choice choice = { 0 };
	__free char *got = NULL;

	CU_ASSERT_PTR_NOT_NULL(facts);
	if (pc_config_choose(config, facts, &choice)) {
		ASSERT_HOLDS(pc_error_message(), wanted);
		return;
	}
	got = pc_format("%s%s", choice.policy ? choice.policy->group : "exempt",
			choice.fail_on_deny ? "!" : "");
	ASSERT_TEXT(got, wanted);
	pc_policy_free(choice.policy);
}

TEST(patterns)
{
	static const struct {
		const char *pattern, *text;
		bool matches;
	} rows[] = {
		{ "", "", true },
		{ "*", "", true },
		{ "main", "main2", false },
		{ "main", "xmain", false },
		{ "refs/heads/release-*", "refs/heads/release-1.2", true },
		{ "refs/heads/release-*", "refs/heads/release-1/mine", false },
		{ "refs/pull/**", "refs/pull/7/merge", true },
		{ "**/merge", "refs/pull/7/merge", true },
		{ "a?c", "abc", true },
		{ "a?c", "a/c", false },
		{ "v[0-9].*", "v1.x", true },
		{ "v[0-9].*", "vx.1", false },
		{ "a[!b]c", "a/c", false },
		{ "a[!b]c", "axc", true },
		{ "a[]]", "a]", true },
		{ "a[", "a[", true },
		{ "a[!", "a[!", true },
		{ "ci\\x2d*.service", "ci\\x2d1.service", true },
		{ "**a**a**a**a**a**a**a**a**a**a**b", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa",
		  false },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++)
		ASSERT_TEXT(pc_pattern_matches(rows[i].pattern, rows[i].text) == rows[i].matches ?
				    "" :
				    rows[i].pattern,
			    "");
}

#define RULES                                                                         \
	"fail_on_deny: true\n"                                                        \
	"rules:\n"                                                                    \
	"  - {cgroup: /ci/admin, exempt: true, fail_on_deny: false}\n"                \
	"  - {cgroup: /ci/*, labels: {team: web, tier: '*'}, policy: {group: web}}\n" \
	"  - {cgroup: //ci/*/, policy: {group: own}, group: ci, fail_on_deny: no}\n"  \
	"  - {job: {ref: refs/heads/main, fork: false}, policy: {group: main}}\n"

TEST(the_first_rule_whose_selectors_all_match_decides)
{
	__config struct pc_config *config = parse(RULES "default: {group: rest}");
	__config struct pc_config *strict = parse(RULES);
	__config struct pc_config *lax = parse(RULES "  - exempt: true");

	assert_choice(config, "{\"cgroup\": \"/ci/admin\"}", "exempt");
	assert_choice(config, "{\"cgroup\":\"/ci/a\",\"labels\":{\"team\":\"web\",\"tier\":\"\"}}",
		      "web!");
	assert_choice(config, "{\"cgroup\": \"/ci/a\", \"labels\": {\"team\": \"web\"}}", "ci");
	assert_choice(config, "{\"cgroup\": \"/ci/a/b\"}", "rest!");
	assert_choice(config, "{\"job\":{\"ref\":\"refs/heads/main\",\"fork\":\"false\"}}",
		      "main!");
	assert_choice(config, "{\"job\":{\"ref\":\"refs/heads/main\",\"fork\":\"true\"}}", "rest!");
	assert_choice(config, "{\"job\":{\"ref\":\"refs/heads/main\"}}", "rest!");
	assert_choice(config, "{\"cgroup\": \"/ci/admin\\u0000x\"}", "rest!");
	assert_choice(strict, "{}", "c.yaml matches, and it has no default");
	assert_choice(lax, "{}", "exempt!");
}

TEST(the_agent_takes_only_cgroups_that_a_rule_names_by_path_alone)
{
	__config struct pc_config *config = parse(RULES "default: {}");
	__strings pc_strings patterns = { 0 };

	pc_config_cgroup_patterns(config, &patterns);
	CU_ASSERT(patterns.len == 1 && pc_strings_contain(&patterns, "/ci/*"));
	CU_ASSERT(pc_config_claims_cgroup(config, "/ci/a"));
	CU_ASSERT(!pc_config_claims_cgroup(config, "/ci/admin"));
	CU_ASSERT(!pc_config_claims_cgroup(config, "/other"));
}

TEST(mistakes_are_refused_at_their_place)
{
	static const char *const rows[][2] = {
		{ "version: 2", "c.yaml:1:10: version '2' is not known" },
		{ "\nrule: []", "c.yaml:2:1: unknown key 'rule' in the config" },
		{ "default: gone.yaml", "c.yaml:1:10: cannot open the policy gone.yaml" },
		{ "default: /dev/null", "c.yaml:1:10: /dev/null is not a regular file" },
		{ "default: bad.yaml", "bad.yaml:2:1: unknown key 'nets'" },
		{ "default: [a.test]", "c.yaml:1:10: this is no policy" },
		{ "default:\n  mode: lax", "c.yaml:2:9: 'lax' is not a choice" },
		{ "rules: [{cgroup: /a}]", "c.yaml:1:9: a rule needs 'policy'" },
		{ "rules: [{cgroup: /a, exempt: no}]", "c.yaml:1:9: a rule needs 'policy'" },
		{ "rules: [{exempt: true, policy: {}}]", "c.yaml:1:9: what is exempt" },
		{ "rules: [{exempt: true}, {cgroup: /a}]", "c.yaml:1:25: the rule before" },
		{ "rules:\n- cgroup:\n  exempt: true", "c.yaml:2:10: this is empty" },
		{ "rules:\n- labels:\n  exempt: true", "c.yaml:2:10: this selects nothing" },
		{ "rules: [{job: {}}]", "c.yaml:1:15: this selects nothing" },
		{ "rules: [{job: {branch: a}}]", "c.yaml:1:16: 'branch' is not a choice" },
		{ "rules: [{job: {fork: no}}]", "c.yaml:1:22: 'no' would match no job" },
		{ "rules: [{labels: {a: b, a: c}}]", "c.yaml:1:25: 'a' is given twice" },
		{ "rules: [{labels: {a: [b]}}]", "c.yaml:1:22: this is a list or a map" },
		{ "rules: [{cgroup: a.service}]", "c.yaml:1:18: 'a.service' is not an absolute" },
		{ "rules: [{cgroup: /a/**}]", "c.yaml:1:18: a session covers all below" },
		{ "rules: [{cgroup: /sys/fs/cgroup/a}]", "c.yaml:1:18: this is a path in the" },
		{ "events: ''", "c.yaml:1:9: this is empty" },
		{ "listen: 9474", "c.yaml:1:9: '9474' is not an address and a port" },
		{ "listen: localhost:1", "is not an address and a port" },
		{ "listen: 127.0.0.1:65536", "is not an address and a port" },
		{ "listen: '::1:80'", "is not an address and a port" },
		{ "listen: ':80'", "is not an address and a port" },
	};

	WRITE("bad.yaml", "mode: audit\nnets: {}");
	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__config struct pc_config *config = NULL;

		CU_ASSERT(pc_config_parse("c.yaml", rows[i][0], strlen(rows[i][0]), &config) < 0);
		ASSERT_HOLDS(pc_error_message(), rows[i][1]);
	}
}

TEST(the_agents_settings)
{
	__config struct pc_config *plain = parse("");
	__config struct pc_config *off = parse("events: none\nlisten: none");
	__config struct pc_config *set = parse("events: e.jsonl\nlisten: '[::1]:0'");
	__free char *file = pc_path_resolve("e.jsonl", false);

	ASSERT_TEXT(pc_config_agent(plain)->events, "-");
	ASSERT_TEXT(pc_addr_format(&pc_config_agent(plain)->address.addr).text, "127.0.0.1");
	CU_ASSERT_EQUAL(pc_config_agent(plain)->address.port, 9474);
	CU_ASSERT(!pc_config_agent(off)->events && !pc_config_agent(off)->listens);
	ASSERT_TEXT(pc_config_agent(set)->events, file);
	ASSERT_TEXT(pc_addr_format(&pc_config_agent(set)->address.addr).text, "::1");
}

TEST(a_chosen_policy_outlives_its_config_and_keeps_its_places)
{
	struct pc_config *config = NULL;
	struct pc_choice choice = { 0 };

	mkdir("etc", 0755);
	WRITE("etc/more.yaml", "\n- b.test");
	WRITE("etc/c.yaml", "default:\n  include: more.yaml\n  volumes: [{path: /v, trust: [x]}]");
	CU_ASSERT_FATAL(!pc_config_load("etc/c.yaml", &config));
	CU_ASSERT_FATAL(!pc_config_choose(config, NULL, &choice));
	pc_config_free(config);
	ASSERT_TEXT(choice.policy->rules.items[0].origin.file, "etc/more.yaml");
	ASSERT_TEXT(choice.policy->volumes.items[0].origin.file, "etc/c.yaml");
	CU_ASSERT_EQUAL(choice.policy->volumes.items[0].origin.line, 3);
	ASSERT_TEXT(choice.policy->volumes.items[0].access.trust.items[0], "x");
	pc_policy_free(choice.policy);
}

TEST(the_last_good_form_stands_in_for_a_bad_file)
{
	__config struct pc_config *good = NULL, *saved = NULL, *none = NULL;
	__free char *before = NULL, *after = NULL;

	WRITE("p.yaml", "group: p\nvolumes: [\"/\\U0001F4E6 \\x7f \\x85 \\\\uD83D\"]");
	WRITE("c.yaml", RULES "default: p.yaml");
	CU_ASSERT_FATAL(!pc_config_load("c.yaml", &good));
	CU_ASSERT(!pc_config_save(good, "."));
	unlink("p.yaml");
	CU_ASSERT_FATAL(!pc_config_load_last_good("./c.yaml", ".", &saved));
	before = pc_config_dump(good);
	after = pc_config_dump(saved);
	ASSERT_TEXT(after, before);
	ASSERT_HOLDS(after, "/\\U0001F4E6 \\x7F \\u0085 \\\\uD83D");
	ASSERT_TEXT(pc_config_path(saved), pc_config_path(good));
	assert_choice(saved, "{}", "p!");

	CU_ASSERT(pc_config_load_last_good("other.yaml", ".", &none) < 0);
}

TEST(the_configs_volumes_and_fail_on_taint_reach_pods_and_the_saved_form)
{
	__config struct pc_config *config = parse(
		"volumes: [{path: /v, name: v, trust: [x]}, /own]\nfail_on_taint: true\n"
		"rules: [{namespace: a, fail_on_taint: false, choices: {c: {volumes: [/own/]}}}]");
	json_auto_t *facts =
		json_pack("{s:s,s:{s:s}}", "namespace", "a", "labels", PC_POLICY_TAG, "c");
	__free char *text = pc_config_dump(config);
	__config struct pc_config *saved = parse(text);
	const struct pc_config *both[] = { config, saved };

	for (size_t i = 0; i < PC_COUNT(both); i++) {
		struct pc_choice choice = { 0 };

		CU_ASSERT_FATAL(!pc_config_choose(both[i], facts, &choice));
		CU_ASSERT_FATAL(choice.policy->volumes.len == 2);
		ASSERT_TEXT(choice.policy->volumes.items[0].path, "/own/");
		ASSERT_TEXT(choice.policy->volumes.items[1].access.trust.items[0], "x");
		ASSERT_TEXT(choice.policy->volumes.items[1].origin.file, "c.yaml");
		CU_ASSERT(!choice.fail_on_taint);
		pc_policy_free(choice.policy);
	}
	ASSERT_HOLDS(text, "\"fail_on_taint\":true");
}

static void assert_too_many(const char *policy, size_t count)
{
	__config struct pc_config *config = NULL;
	__free char *text = NULL;
	size_t len;
	FILE *out = open_memstream(&text, &len);

	pc_test_write("p.yaml", policy, strlen(policy));
	fputs("rules:\n- namespace: a\n  choices:\n", out);
	for (size_t i = 0; i < count; i++)
		fprintf(out, "    n%zu: p.yaml\n", i);
	fclose(out);
	CU_ASSERT_EQUAL(pc_config_parse("c.yaml", text, len, &config), -EINVAL);
	ASSERT_HOLDS(pc_error_message(), "more than 4096 policies, or they have");
}

TEST(a_config_cannot_multiply_a_policy_without_limit)
{
	__free char *large = pc_format("#%*s", 1 << 20, "");

	assert_too_many("", 4097);
	assert_too_many(large, 65);
}
