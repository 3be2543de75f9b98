// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/text.h"
#include "events/mask.h"
#include "policy/certificates.h"
#include "policy/reader.h"
#include "policy/requests.h"
#include "unit/unit.h"

#define HTTP(value) "network: {allow: [{host: a.test, http: " value "}]}"

static struct pc_policy *parse(const char *text)
{
	struct pc_policy *policy = NULL;

	if (pc_policy_parse("p.yaml", text, strlen(text), &policy))
		ASSERT_TEXT(pc_error_message(), text);
	CU_ASSERT_PTR_NOT_NULL_FATAL(policy);
	return policy;
}

/* Each of @requests is "+METHOD TARGET" if it is to be allowed, or else begins with a minus. */
static void assert_verdicts(const char *text, const char *const *requests)
{
	__policy struct pc_policy *policy = parse(text);
	__host_rules struct pc_host_rules rules = { 0 };

	pc_host_rules_find(policy, &(struct pc_request_host){ "a.test", NULL, 443 }, &rules);
	for (; *requests; requests++) {
		__free char *got = pc_strdup(*requests), *copy = pc_strdup(*requests);
		char *target = copy + 1, *method = strsep(&target, " ");

		*got = pc_request_judge(&rules, method, target).allowed ? '+' : '-';
		ASSERT_TEXT(got, *requests);
	}
}

#define VERDICTS(text, ...) assert_verdicts(text, (const char *const[]){ __VA_ARGS__, NULL })

TEST(a_request_rule_has_one_normal_form)
{
	static const char *const rows[][2] = {
		{ "GET /", "GET /" },
		{ " get , Head\t/a/** ", "GET,HEAD /a/**" },
		{ "* **", "* /**" },
		{ "PUT **/a b", "PUT /**/a b" },
		{ "websocket /a[%]41", "WEBSOCKET /a[%]41" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__free char *once = NULL, *twice = NULL;

		CU_ASSERT_EQUAL_FATAL(pc_request_rule_parse(rows[i][0], &once), 0);
		CU_ASSERT_EQUAL(pc_request_rule_parse(once, &twice), 0);
		ASSERT_TEXT(once, rows[i][1]);
		ASSERT_TEXT(twice, once);
	}
}

TEST(a_path_is_decoded_or_refused)
{
	static const char *const rows[][2] = {
		{ "/", "" },
		{ "/a/%62/?x=/../", "a/b" },
		{ "/@a%2fb/..c/.d", "@a/b/..c/.d" },
		{ "/100%25", "100%" },
		{ "*", "its target is no path" },
		{ "/a%", "a % in its path begins no escape" },
		{ "/a%4", "a % in its path begins no escape" },
		{ "/a%00", "its path has a control character or overlong UTF-8" },
		{ "/%c0%ae", "its path has a control character or overlong UTF-8" },
		{ "/a%5cb", "its path has a backslash, a ; or a #" },
		{ "/a;b", "its path has a backslash, a ; or a #" },
		{ "/%252e", "its path is encoded twice" },
		{ "//a", "its path has two slashes in a row" },
		{ "/a/%2f", "its path has two slashes in a row" },
		{ "/a/.", "its path has a . or .. in it" },
		{ "/a%2f%2e.%2fb", "its path has a . or .. in it" },
		{ "/..%3b/a", "its path has a . or .. in it" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__request_path struct pc_request_path path = { 0 };

		ASSERT_TEXT(pc_request_path_parse(rows[i][0], &path) ?: path.text, rows[i][1]);
	}
}

TEST(a_pattern_covers_only_what_it_matches)
{
	VERDICTS(
		HTTP("{allow: ['GET /a', 'GET /b/*', 'GET /c/**', 'GET /**/d/**/e?', 'PUT /[x-z]']}"),
		"+GET /a", "+GET /a/?b", "-GET /a/b", "-GET /A", "-GET /", "-HEAD /a", "-get /a",
		"+GET /b/.x", "-GET /b", "-GET /b/x/y", "+GET /c", "+GET /c/x/y", "-GET /cx",
		"+GET /d/e1", "+GET /x/d/d/e1/e2", "-GET /d/e1/x", "+PUT /y", "-PUT /w");
}

TEST(deny_wins_in_both_readings_of_an_encoded_slash)
{
	VERDICTS(
		HTTP("{allow: ['* /a/**', 'GET /b/*/*'], deny: ['PUT,POST /a/x/**', 'GET /a/*.key']}"),
		"+GET /a/x/y", "-POST /a/x", "-PUT /a/%78/y", "-PUT /a/x%2Fy", "-GET /a/b%2Fc.key",
		"+GET /a/b/c.key", "-GET /a%2Fb", "-GET /b/c%2Fd", "+GET /b/@c%2Fd",
		"-PUT /a/y/../x");
}

TEST(a_websocket_needs_a_rule_that_means_it)
{
	VERDICTS(
		HTTP("{allow: ['GET /**', 'GET /a', 'WEBSOCKET /b/*', '* /c/*'], deny: ['GET /c/x*']}"),
		"-WEBSOCKET /z", "+WEBSOCKET /a", "+WEBSOCKET /b/x", "+WEBSOCKET /c/y",
		"-WEBSOCKET /c/x");
}

TEST(every_rule_for_a_host_denies_and_the_most_specific_allow)
{
	VERDICTS(
		"network: {allow: [{host: '*.test', http: {allow: ['* /**'], deny: ['* /x']}}, a.test,"
		" {host: a.test, http: {allow: ['GET /*']}}, {host: 'a.test:22', http: log}]}",
		"+GET /a", "-GET /x", "-PUT /a");
	VERDICTS(HTTP("log"), "+PUT //a/../b", "+OPTIONS *");
	VERDICTS("volumes: [{url: 'http://a.test/v'}]", "+PUT /a", "-PUT /a/../v");
}

TEST(each_preset_allows_its_tool_to_read_and_not_to_write)
{
	VERDICTS(HTTP("{preset: read-only}"), "+GET /", "+PROPFIND /a/", "+OPTIONS /a", "-MKCOL /a",
		 "-POST /a", "-WEBSOCKET /a");
	VERDICTS(HTTP("{preset: git-fetch}"), "+GET /a/b.git/info/refs?service=git-upload-pack",
		 "+POST /a/b.git/git-upload-pack", "+GET /b.git/objects/pack/p.pack",
		 "-POST /a/b.git/git-receive-pack", "-GET /a/b/issues");
	VERDICTS(HTTP("{preset: npm-install, allow: 'PUT /@acme/*'}"), "+GET /@a%2fb",
		 "+GET /a/-/a-1.tgz", "+POST /-/npm/v1/security/advisories/bulk", "-PUT /a",
		 "+PUT /@acme%2fa", "-POST /-/v1/login");
	VERDICTS(HTTP("{preset: pip-install}"), "+GET /simple/a/", "-POST /legacy/");
	VERDICTS(HTTP("{preset: oci-pull}"), "+GET /v2/", "+HEAD /v2/a/b/manifests/1",
		 "+GET /v2/a/blobs/sha256:0f", "+GET /token?scope=a", "-GET /v2/_catalog",
		 "-POST /v2/a/blobs/uploads/", "-PUT /v2/a/manifests/1");
	for (size_t i = 0; pc_http_preset_names[i]; i++) {
		for (const char *const *rule = pc_http_preset_rules[i]; *rule; rule++) {
			__free char *normal = NULL;

			CU_ASSERT_EQUAL(pc_request_rule_parse(*rule, &normal), 0);
			ASSERT_TEXT(normal, *rule);
		}
	}
}

TEST(the_rule_that_is_offered_matches_its_request_or_there_is_none)
{
	static const char *const rows[][3] = {
		{ "GET", "/?a", "GET /" },
		{ "PUT", "/@a%2fb/", "PUT /@a/b" },
		{ "PUT", "/**/%3f[a]", "PUT /\\*\\*/\\?\\[a]" },
		{ "GET", "/a%2541%20", "GET /a[%]41[ ]" },
		{ "GET", "/a/b%2Fc/d", "GET /a/**" },
		{ "GET", "/a%c2%a0", "none" },
		{ "GET", "/a/../b", "none" },
		{ "*", "/a", "none" },
		{ "GET,PUT", "/a", "none" },
		{ "BREW", "/a", "none" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__free char *rule = pc_request_rule_for(rows[i][0], rows[i][1]);

		ASSERT_TEXT(rule ?: "none", rows[i][2]);
		CU_ASSERT(!rule || pc_request_rule_covers(rule, rows[i][0], rows[i][1]));
	}
}

TEST(the_keys_for_requests_read_back_from_the_normal_form)
{
	__free char *once = NULL, *twice = NULL;
	__policy struct pc_policy *first = NULL, *second = NULL;
	json_auto_t *document = NULL, *again = NULL;

	WRITE("ca.pem", PC_PEM_BEGIN "\nAA==\n" PC_PEM_END);
	first = parse(
		"network:\n  upstream_ca: ca.pem\n"
		"  allow: [{host: a.test, http: LOG}, {host: b.test, http: {preset: Git-Fetch, deny: put /a}}]\n"
		"volumes: [{url: 'HTTPS://A.test:443/v/', layout: NPM, pull_through: 'r/**'}]\n");
	document = pc_policy_to_json(first);
	once = pc_json_dump(document);
	second = parse(once);
	again = pc_policy_to_json(second);
	twice = pc_json_dump(again);
	ASSERT_HOLDS(once, "\"http\":\"log\"}");
	ASSERT_HOLDS(once, "\"http\":{\"preset\":\"git-fetch\",\"deny\":[\"PUT /a\"]}");
	ASSERT_HOLDS(once, "/ca.pem\"]");
	ASSERT_HOLDS(
		once,
		"{\"url\":\"https://a.test/v\",\"layout\":\"npm\",\"pull_through\":[\"r/**\"]}");
	ASSERT_TEXT(twice, once);
}

TEST(bad_keys_for_requests_are_refused_with_their_place)
{
	static const char *const rows[][2] = {
		{ HTTP("true"), "write 'http: log'" },
		{ HTTP("read-only"), "'http: {preset: read-only}'" },
		{ HTTP("['GET /']"), "write 'http: log'" },
		{ HTTP("{}"), "can allow no request" },
		{ HTTP("{deny: ['PUT /**']}"), "can allow no request" },
		{ HTTP("{allow: ['GET /a'], deny: ['GET,PUT /a']}"), "can allow no request" },
		{ HTTP("{preset: read-only, deny: ['* /**']}"), "can allow no request" },
		{ HTTP("{preset: npm}"), "npm-install" },
		{ HTTP("{alow: ['GET /']}"), "alow" },
		{ HTTP("{allow: [{GET: /a}]}"), "in quotes" },
		{ HTTP("{allow: [GET,HEAD /a]}"), "write methods, a space and a path" },
		{ HTTP("{allow: ['/a']}"), "write methods, a space and a path" },
		{ HTTP("{allow: ['GET a/b']}"), "write methods, a space and a path" },
		{ HTTP("{allow: ['GTE /a']}"), "'GTE' is not a method" },
		{ HTTP("{allow: ['GET HEAD /a']}"), "is not a method" },
		{ HTTP("{allow: ['GET,* /a']}"), "* alone" },
		{ HTTP("{allow: ['GET, /a']}"), "is not a method" },
		{ HTTP("{allow: ['GET https://a.test/a']}"), "write the path alone" },
		{ HTTP("{allow: ['GET /a?b=c']}"), "the query takes no part" },
		{ HTTP("{allow: ['GET /@a%2Fb']}"), "matched after decoding" },
		{ HTTP("{allow: ['GET /a/../b']}"), "can match no request" },
		{ HTTP("{allow: [\"GET /a\\nb\"]}"), "can match no request" },
		{ "network: {allow: [{host: a.test, http: }]}", "http" },
		{ "network: {allow: [{host: 'a.test:443/udp', http: log}]}", "only TCP" },
		{ "network: {deny: [{host: a.test, http: log}]}", "only an allow rule" },
		{ "tainted: {allow: [{host: a.test, http: log}]}", "network.allow" },
		{ "network: {upstream_ca: [missing.pem]}", "missing.pem" },
		{ "network: {upstream_ca: [/dev/null]}", "not a regular file" },
		{ "network: {upstream_ca: [empty.pem]}", "holds no PEM certificate" },
		{ "network: {upstream_ca: [{a: b}]}", "a file name" },
		{ "volumes: [{url: a.test/v}]", "begin it with https://" },
		{ "volumes: [{url: 'ftp://a.test/v'}]", "begin it with https://" },
		{ "volumes: [{url: 'https://*.a.test/v'}]", "one host and one port" },
		{ "volumes: [{url: 'https://me:pw@a.test/v'}]", "no user or password" },
		{ "volumes: [{url: 'https://a.test/v?x'}]", "a query or a fragment" },
		{ "volumes: [{url: 'https://a.test/v/**'}]", "takes no pattern" },
		{ "volumes: [{url: 'https://a.test/v/..'}]", "not a usable URL" },
		{ "volumes: [{url: 'https://a.test', path: /v}]", "either 'path' or 'url'" },
		{ "volumes: [{path: /v, url: 'https://a.test'}]", "either 'path' or 'url'" },
		{ "volumes: ['https://a.test/v']", "write 'url: " },
		{ "volumes: [{url: 'https://a.test/v'}, {url: 'http://a.test/%76/'}]",
		  "the same volume" },
		{ "volumes: [{url: 'https://a.test', layout: maven}]", "oci" },
		{ "volumes: [{url: 'https://a.test', preset: npm}]", "use 'layout'" },
		{ "volumes: [{url: 'https://a.test', write: private}]", "cannot be private" },
		{ "volumes: [{url: 'https://a.test', exec: deny}]", "remove 'exec'" },
		{ "volumes: [{url: 'https://a.test', pull_through: [{a: b}]}]", "pattern" },
		{ "volumes: [{path: /v, layout: npm}]", "for a volume with 'url'" },
		{ "volumes: [{path: /v, pull_through: [a]}]", "for a volume with 'url'" },
	};

	WRITE("empty.pem", PC_PEM_BEGIN "\n");
	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__policy struct pc_policy *policy = NULL;
		bool fails = pc_policy_parse("p.yaml", rows[i][0], strlen(rows[i][0]), &policy);
		const char *said = fails ? pc_error_message() : rows[i][0];

		ASSERT_HOLDS(said, "p.yaml:1:");
		ASSERT_HOLDS(said, rows[i][1]);
	}
}

TEST(a_querys_secrets_are_masked)
{
	static const char *const rows[][2] = {
		{ "page=2&q=token&&=&key=", "page=2&q=token&&=&key=" },
		{ "access_token=a&b=c&SIG=d=e", "access_token=***&b=c&SIG=***" },
		{ "X-Amz-Credential=a&X-Amz-Signature=b",
		  "X-Amz-Credential=***&X-Amz-Signature=***" },
		{ "a=ghp_0123456789abcdefghij&ghp_0123456789abcdefghij", "a=***&***" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		json_auto_t *fields = json_object();

		pc_mask_set_query(fields, "query", rows[i][0]);
		ASSERT_TEXT(pc_json_string(fields, "query"), rows[i][1]);
		CU_ASSERT_EQUAL(pc_json_has(fields, "query_masked"), i > 0);
	}
}
