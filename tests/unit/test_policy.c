// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <sys/stat.h>

#include "base/text.h"
#include "policy/reader.h"
#include "unit/unit.h"

/* The policy's normal form, or the error. */
static char *read_bytes(const char *text, size_t len)
{
	__policy struct pc_policy *policy = NULL;
	json_auto_t *document = NULL;

	if (pc_policy_parse("p.yaml", text, len, &policy))
		return pc_strdup(pc_error_message());
	document = pc_policy_to_json(policy);
	return pc_json_dump(document);
}

static char *read_text(const char *text)
{
	return read_bytes(text, strlen(text));
}

static void assert_result(const char *text, const char *wanted)
{
	__free char *result = read_text(text);

	ASSERT_HOLDS(result, wanted);
}

static char *repeat(const char *before, const char *piece, size_t count, const char *after)
{
	char *text = pc_alloc(strlen(before) + strlen(piece) * count + strlen(after) + 1);
	char *end = stpcpy(text, before);

	while (count--)
		end = stpcpy(end, piece);
	stpcpy(end, after);
	return text;
}

TEST(every_key_is_read_and_the_normal_form_reads_back)
{
	__free char *once = read_text(
		"version: 1\nmode: Audit\ngroup: prs\n"
		"network:\n"
		"  allow: [a.test, {host: '*.b.test:443', max_upload: 10MiB, max_names: 5,\n"
		"                   check_server_name: no, shared: true}]\n"
		"  deny: c.test\n  proxies: [p.test:3128]\n  sockets: [/run/x.sock]\n"
		"  resolvers: ['2001:DB8::53']\n  record_types: [a, NULL, TYPE99]\n"
		"  loopback: deny\n  dns_grace: 2m\n"
		"volumes: [{path: /v, name: cache, trust: [x], ignore: ['**/s'], mode: audit}, /w]\n"
		"tainted: {allow: [a.test]}\n");
	__free char *twice = read_text(once);

	ASSERT_TEXT(
		once,
		"{\"version\":1,\"mode\":\"audit\",\"group\":\"prs\",\"network\":{\"allow\":[\"a.test\","
		"{\"host\":\"*.b.test:443\",\"max_upload\":10485760,\"max_names\":5,"
		"\"check_server_name\":false,\"shared\":true}],\"deny\":[\"c.test\"],"
		"\"proxies\":[\"p.test:3128\"],\"sockets\":[\"/run/x.sock\"],"
		"\"resolvers\":[\"2001:db8::53\"],\"record_types\":[\"A\",\"NULL\",\"TYPE99\"],"
		"\"loopback\":\"deny\",\"dns_grace\":\"120s\"},"
		"\"volumes\":[{\"path\":\"/v\",\"name\":\"cache\",\"trust\":[\"x\"],\"ignore\":[\"**/s\"],\"mode\":\"audit\"},"
		"{\"path\":\"/w\"}],\"tainted\":{\"allow\":[\"a.test\"]}}");
	ASSERT_TEXT(twice, once);
}

TEST(empty_files_and_keys_allow_nothing)
{
	static const char *const texts[] = { "", "# note\n", "---\n", "{}",
					     "network:\n  allow:\n" };

	for (size_t i = 0; i < PC_COUNT(texts); i++)
		assert_result(texts[i], "\"allow\":[]");
}

TEST(encodings_and_line_ends_make_no_difference)
{
	static const char utf16[] = "\xff\xfeg\0r\0o\0u\0p\0:\0 \0x\0\r\0\n\0";
	__free char *wide = read_bytes(utf16, sizeof(utf16) - 1);

	ASSERT_HOLDS(wide, "\"group\":\"x\"");
	assert_result("\xef\xbb\xbfnetwork:\r\n  allow:\r\n    - A.Test.  \r\n", "[\"a.test\"]");
}

TEST(errors_give_the_place_and_the_remedy)
{
	static const char *const rows[][2] = {
		{ "netwrok: {}", "p.yaml:1:1: unknown key 'netwrok' in the policy; use version," },
		{ "mode: audit\nmode: enforce", "p.yaml:2:1: 'mode' is given twice" },
		{ "version: 2", "p.yaml:1:10: version '2' is not known" },
		{ "- a.test", "p.yaml:1:1: the policy must be a map" },
		{ "mode: audit\n---\nmode: enforce", "p.yaml:3:1: a second document" },
		{ "network:\n\tallow: []", "indent with spaces" },
		{ "network:\n  allow:\n    - *.a.test", "put a wildcard in quotes" },
		{ "network:\n  allow:\n    - [2001:db8::1]:443", "in quotes" },
		{ "network:\n  allow:\n    - a.test: 22",
		  "p.yaml:3:7: YAML reads a colon and a space as a key; write 'a.test:22'" },
		{ "network:\n  allow:\n    - a..test", "p.yaml:3:7: bad rule 'a..test'" },
		{ "network: {allow: [{max_upload: 1}]}", "needs 'host'" },
		{ "network: {allow: [{host: a.test, max_upload: lots}]}",
		  "1:46: 'lots' is not a size" },
		{ "network: {allow: [{host: a.test, max_upload: }]}",
		  "this is empty; write a size" },
		{ "version:\xc2\xa0x\nmode: audit", "no-break space" },
		{ "```yaml\nversion: 1", "remove the Markdown fence" },
		{ "network: {deny: [{host: a.test, max_upload: 1}]}", "only an allow rule" },
		{ "network: {allow: [\"a.test\\0.b\"]}", "holds a NUL" },
		{ "network: {resolvers: [dns.test]}", "not an address" },
		{ "network: {record_types: [AAA]}", "not a record type" },
		{ "volumes: [{path: cache}]", "not an absolute path" },
		{ "volumes: [{path: /a, name: x}, {path: /b, name: x}]", "two volumes are named" },
		{ "group: x\n# caf\xe9\n", "p.yaml:2:" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++)
		assert_result(rows[i][0], rows[i][1]);
}

TEST(volumes_secrets_and_what_a_taint_keeps_read_back_the_same)
{
	static const char *const rows[][2] = {
		{ "volumes: [/v]", "\"volumes\":[{\"path\":\"/v\"}]}" },
		{ "volumes: [{path: /v, write: deny, foreign: Kill, trust: a, unknown: trust, ignore: ['*.x'],"
		  " expect: [b], mode: enforce}]",
		  "\"write\":\"deny\",\"foreign\":\"kill\",\"trust\":[\"a\"],\"unknown\":\"trust\","
		  "\"ignore\":[\"*.x\"],\"expect\":[\"b\"],\"mode\":\"enforce\"" },
		{ "volumes: [{path: /v, write: private, private_size: 2MiB, exec: kill, trust: nobody,"
		  " paths: [{match: a, foreign: miss, trust: [], write: allow, exec: none}]}]",
		  "\"write\":\"private\",\"trust\":\"nobody\",\"exec\":\"kill\",\"paths\":[{\"match\":[\"a\"],"
		  "\"write\":\"allow\",\"foreign\":\"miss\",\"trust\":[],\"exec\":\"none\"}],"
		  "\"private_size\":2097152" },
		{ "volumes: [{path: /v, preset: pip, ignore: [own], exec: none}]",
		  "\"preset\":\"pip\",\"exec\":\"none\",\"ignore\":[\"own\",\"selfcheck\"]" },
		{ "volumes: [{path: /v, preset: ccache, foreign: kill, paths: {match: own}}]",
		  "\"paths\":[{\"match\":[\"own\"]},{\"match\":[\"ccache.conf\"],\"foreign\":\"kill\"," },
		{ "volumes: [{path: /a, preset: npm}, {path: /b, preset: cargo}, {path: /c, preset: go},"
		  " {path: /d, preset: git-mirror}]",
		  "\"foreign\":\"taint\",\"trust\":\"nobody\"" },
		{ "volumes: [{path: /v, preset: git-mirror, paths: {match: [config, hooks/x], write: deny}}]",
		  "\"hooks/x\"],\"write\":\"deny\",\"foreign\":\"taint\",\"trust\":\"nobody\"}," },
		{ "volumes: [{path: /v, preset: yarn}]",
		  "'yarn' is not a choice here; write npm, pip" },
		{ "volumes: [{path: /v, paths: [{trust: a}]}]", "a rule in paths needs 'match'" },
		{ "volumes: [{path: /v, paths: [{match: []}]}]", "this matches nothing" },
		{ "volumes: [{path: /v, private_size: 0}]", "'0' is not a usable size" },
		{ "secrets: [{path: /s, read: miss}]", "only a volume's files can miss" },
		{ "secrets: [/s, {path: /t, read: log}]",
		  "[{\"path\":\"/s\",\"read\":\"taint\"},{\"path\":\"/t\",\"read\":\"log\"}]" },
		{ "respond: {on_alert: freeze, on_denials: {count: 3, action: kill}}",
		  "{\"on_alert\":\"freeze\",\"on_denials\":{\"count\":3,\"action\":\"kill\"}}" },
		{ "respond: {on_denials: {count: 0, action: kill}}",
		  "1:31: '0' is not a number of denials" },
		{ "tainted: {allow: [A.test]}", "\"tainted\":{\"allow\":[\"a.test\"]}" },
		{ "volumes: [{path: /v, foreign: block}]", "1:31: 'block' is not a choice" },
		{ "volumes: [{path: /v, trust: [a], ignore: [a, /]}]",
		  "1:46: '/' is not a usable pattern" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++)
		assert_result(rows[i][0], rows[i][1]);
}

TEST(includes_are_relative_and_only_add)
{
	CU_ASSERT_FALSE(mkdir("lists", 0700));
	WRITE("lists/a.yaml", "include: b.yaml\nnetwork: {deny: [x.test]}");
	WRITE("lists/b.yaml", "- b.test");
	WRITE("lists/mode.yaml", "mode: audit");
	WRITE("lists/loop.yaml", "include: [../lists/loop.yaml]");
	assert_result("include: [lists/a.yaml, lists/b.yaml]",
		      "[\"b.test\"],\"deny\":[\"x.test\"]");
	assert_result("include: lists/mode.yaml", "lists/mode.yaml:1:1: an included file can only");
	assert_result("include: lists/loop.yaml", "includes itself");
	assert_result("include: missing.yaml", "p.yaml:1:10: cannot open the policy missing.yaml");
	assert_result("include: /dev/zero", "not a regular file");
}

TEST(limits_are_refused)
{
	__free char *deep = repeat("network: ", "[", 100000, "");
	__free char *aliases = repeat("network: {allow: [&a a.test", ", *a", 1001, "]}");
	__free char *rules = repeat("network: {allow: [", "a.test,", PC_POLICY_RULES_MAX + 1, "]}");
	__free char *bomb = pc_strdup("a0: &a0 [x, x]\n");

	for (int i = 1; i < 30; i++) {
		__free char *before = bomb;

		bomb = pc_format("%sa%d: &a%d [*a%d, *a%d]\n", before, i, i, i - 1, i - 1);
	}
	for (int i = 0; i < PC_POLICY_FILES_MAX; i++) {
		__free char *name = pc_format("%d.yaml", i),
			    *text = pc_format("include: %d.yaml", i + 1);

		pc_test_write(name, text, strlen(text));
	}
	assert_result(deep, "nested more than 16 deep");
	assert_result(aliases, "more than 1000 aliases");
	assert_result(rules, "more than 250000 rules");
	assert_result(bomb, "counting what aliases stand for");
	assert_result("a: &a [*a]", "inside its own anchor");
	assert_result("include: 0.yaml", "more than 64 files");
}
