// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/text.h"
#include "events/mask.h"
#include "unit/unit.h"

/* Words are separated by '|', here and in the result. */
static void assert_masked(const char *given, const char *wanted)
{
	__free char *words = pc_strdup(given), *got = pc_strdup("");
	json_auto_t *event = json_object();

	for (char *bar = words; (bar = strchr(bar, '|'));)
		*bar++ = 0;
	pc_mask_set_list(event, "argv", words, strlen(given) + 1, true);
	for (size_t i = 0; i < json_array_size(json_object_get(event, "argv")); i++) {
		__free char *before = got, *word = pc_text_get_item(event, "argv", i);

		got = pc_format("%s%s%s", before, i ? "|" : "", word);
	}
	ASSERT_TEXT(got, wanted ?: given);
	CU_ASSERT_EQUAL(pc_json_has(event, "argv_masked"), wanted != NULL);
}

TEST(what_looks_like_a_credential_is_masked)
{
	static const char *const rows[][2] = {
		{ "x|--password=a b|y", "x|--password=***|y" },
		{ "x|--api-key|k 1|y", "x|--api-key|***|y" },
		{ "env|AWS_SECRET_ACCESS_KEY=k|DB_PASS=p|x",
		  "env|AWS_SECRET_ACCESS_KEY=***|DB_PASS=***|x" },
		{ "sh|-c|NPM_TOKEN=t npm i; x --token 'a b' y",
		  "sh|-c|NPM_TOKEN=*** npm i; x --token '***' y" },
		{ "curl|-H|Authorization: Bearer t|-H|X-Api-Key: k",
		  "curl|-H|Authorization: Bearer ***|-H|X-Api-Key: ***" },
		{ "sh|-c|curl -H 'Authorization: Basic t' x",
		  "sh|-c|curl -H 'Authorization: Basic ***' x" },
		{ "curl|-u|me:pw|x", "curl|-u|me:***|x" },
		{ "curl|-ume:pw|-su|me:pw", "curl|-ume:***|-su|me:***" },
		{ "env|DB_PASSWORD=a&b; c|SecretAccessKey=k",
		  "env|DB_PASSWORD=***|SecretAccessKey=***" },
		{ "sh|-ec|x \"{\\\"token\\\" : \\\"t\\\"}\"",
		  "sh|-ec|x \"{\\\"token\\\" : \\\"***\\\"}\"" },
		{ "sh|-c|x --token  t --secret \\\n s y",
		  "sh|-c|x --token  *** --secret \\\\x0a *** y" },
		{ "sh|-c|x -H \"Cookie: a=1; b=2\" y", "sh|-c|x -H \"Cookie: ***\" y" },
		{ "git|https://me:p@w@a.test/x@y", "git|https://me:***@a.test/x@y" },
		{ "curl|a.test/?access_token=t&b=1", "curl|a.test/?access_token=***&b=1" },
		{ "x|{\"password\": \"p\", \"a\": 1}", "x|{\"password\": \"***\", \"a\": 1}" },
		{ "npm|//a.test/:_authToken=t", "npm|//a.test/:_authToken=***" },
		{ "echo|ghp_000000000000000000|x", "echo|ghp_***|x" },
		{ "mysql|-uroot|-pa b|db", "mysql|-uroot|-p***|db" },
		{ "sudo|/usr/bin/mariadb-dump|-ps3!x", "sudo|/usr/bin/mariadb-dump|-p***" },
		{ "sh|-c|mysqldump -p'a b' db; mkdir -pv x",
		  "sh|-c|mysqldump -p'***' db; mkdir -pv x" },
		{ "sh|-c|mysql -e 'a; b' -ps db", "sh|-c|mysql -e 'a; b' -p*** db" },
		{ "sshpass|-p|s|ssh|-p|22", "sshpass|-p|***|ssh|-p|22" },
		{ "docker|login|-u|me|-p|s|a.test", "docker|login|-u|me|-p|***|a.test" },
		{ "sh|-c|redis-cli -p 1 -a s ping", "sh|-c|redis-cli -p 1 -a *** ping" },
		{ "docker|login|mysql.a.test|-p|s", "docker|login|mysql.a.test|-p|***" },
		{ "redis-cli|-h|mongo|-a|s", "redis-cli|-h|mongo|-a|***" },
		{ "7z|x|-ps|a.7z", "7z|x|-p***|a.7z" },
		{ "unzip|-P|s|a.zip", "unzip|-P|***|a.zip" },
		{ "ldapsearch|-w|s", "ldapsearch|-w|***" },
		{ "keytool|-storepass|s", "keytool|-storepass|***" },
		{ "openssl|rsa|-passin|pass:s", "openssl|rsa|-passin|pass:***" },
		{ "git|https://glpat-000000000000000000@a.test", "git|https://glpat-***@a.test" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++)
		assert_masked(rows[i][0], rows[i][1]);
}

TEST(ordinary_words_are_left_alone)
{
	static const char *const rows[] = {
		"cat|/etc/passwd|token.c|secret",
		"docker|login|--password-stdin|-u|me",
		"docker|run|-u|1000:1000|https://a.test:8443/a@b",
		"x|--token|--verbose|--max-tokens=5|PWD=/src",
		"sh|-c|TOKEN=$TOKEN x",
		"x|npm_config_cache_directory|sk-learn",
		"x|--password",
		";x",
		"mysql|-p|db|-P3306|--port=1",
		"mkdir|-pv|mysql",
		"cp|/var/lib/mysql/x|-pr|y",
		"docker|run|--name|mysql|-p|3306:3306|x",
		"sshpass|-e|ssh|-p|22",
		"sh|-c|mysql -p$PW db && cp -pr a b",
		"x||--token=",
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++)
		assert_masked(rows[i], NULL);
}
