// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/text.h"
#include "http/scrubber.h"
#include "policy/credential_source.h"
#include "unit/unit.h"

#define VALUE "tok_real/value+1"
#define STAND_IN "tok_STANDINSTAND"

TEST(a_stand_in_has_the_length_and_only_the_prefix)
{
	static const char *const rows[][2] = {
		{ "ghp_0123456789abcdefghijABCDEFGHIJ012345", "ghp_" },
		{ "sk-ant-api03-0123456789abcdefghijABCDEFGHIJ", "sk-ant-api03-" },
		{ "github_pat_0123456789_abcdefghijABCDEFGHIJ", "github_pat_" },
		{ "AKIA0123456789ABCDEF", "AKIA" },
		{ "3f2a9c1d-7b11-4c0e-9d3a-0123456789ab", "3f2a" },
		{ "correct-horse-battery-staple-and-more", "correct-" },
		{ "job-token", "" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		size_t common = strlen(rows[i][0]);
		__free char *prefix = NULL;

		/* One stand-in may have more in common by chance. */
		for (int tries = 0; tries < 32; tries++) {
			__free char *stand_in = pc_stand_in_make(rows[i][0]);

			CU_ASSERT_EQUAL(strlen(stand_in), strlen(rows[i][0]));
			while (strncmp(stand_in, rows[i][0], common) != 0)
				common--;
		}
		prefix = strndup(rows[i][0], common);
		ASSERT_TEXT(prefix, rows[i][1]);
	}
}

TEST(the_stand_in_of_a_uuid_is_one)
{
	__free char *stand_in = pc_stand_in_make("3f2a9c1d-7b11-4c0e-9d3a-0123456789ab");

	CU_ASSERT(!stand_in[strspn(stand_in, "0123456789abcdef-")]);
	CU_ASSERT(stand_in[8] == '-' && stand_in[23] == '-');
}

TEST(a_value_is_read_or_refused_and_never_told)
{
	static const char *const rows[][3] = {
		{ "  made-up-value\r\n", NULL, "made-up-value" },
		{ "a=1\nt=made-up-value\n", "^t=(.*)$", "made-up-value" },
		{ "https://me:made%2Fup%40value@a.test\n", "me:([^@]+)@", "made/up@value" },
		{ "made%2Fup-value", "(.*)", "made%2Fup-value" },
		{ "\n", NULL, "the value in token is empty" },
		{ "made-up\nvalue", NULL,
		  "the value in token is not one line of plain ASCII, which a header needs" },
		{ "made-up", NULL,
		  "the value in token has fewer than 8 characters, or more than 8192" },
		{ "made-up-value", "^t=(.*)", "'match' finds nothing in token" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		json_auto_t *source = json_pack("{s:s,s:i,s:s*}", "path", "token", "owner",
						geteuid(), "match", rows[i][1]);
		__free char *value = NULL;

		pc_test_write("token", rows[i][0], strlen(rows[i][0]));
		ASSERT_TEXT(pc_credential_read(source, &value) ? pc_error_message() : value,
			    rows[i][2]);
	}
}

static void append(const char *bytes, size_t len, void *text)
{
	strncat(text, bytes, len);
}

TEST(a_value_is_swapped_wherever_its_pieces_end)
{
	static const char text[] = "tok_tok_real/valu " VALUE VALUE " tok_real%2Fvalue%2B1 tok_re";

	for (size_t step = 1; step < sizeof(text); step++) {
		__swapper struct pc_swapper swapper = { 0 };
		char out[sizeof(text)] = "";

		pc_swapper_add_all_forms(&swapper, VALUE, STAND_IN);
		for (size_t at = 0; at < strlen(text); at += step)
			pc_swapper_feed(&swapper, text + at, strnlen(text + at, step), append, out);
		pc_swapper_finish(&swapper, append, out);
		ASSERT_TEXT(out, "tok_tok_real/valu " STAND_IN STAND_IN " " STAND_IN "xxxx tok_re");
	}
}

TEST(a_message_that_ends_like_the_prefix_is_not_kept_back)
{
	__swapper struct pc_swapper swapper = { 0 };
	char out[32] = "";

	pc_swapper_add_all_forms(&swapper, VALUE, STAND_IN);
	pc_swapper_feed(&swapper, "the tok_", strlen("the tok_"), append, out);
	ASSERT_TEXT(out, "the tok_");
	pc_swapper_feed(&swapper, "real", strlen("real"), append, out);
	ASSERT_TEXT(out, "the tok_");
}

TEST(what_is_kept_back_does_not_tell_a_right_guess_from_a_wrong)
{
	static const char *const guesses[] = { "the tok_real/", "the tok_fake-", "the tok_STAND" };

	for (size_t i = 0; i < PC_COUNT(guesses); i++) {
		__swapper struct pc_swapper swapper = { 0 };
		char out[32] = "";

		pc_swapper_add_all_forms(&swapper, VALUE, STAND_IN);
		pc_swapper_feed(&swapper, guesses[i], strlen(guesses[i]), append, out);
		ASSERT_TEXT(out, "the tok_");
		pc_swapper_feed(&swapper, "\n", 1, append, out);
		CU_ASSERT_EQUAL(strlen(out), strlen(guesses[i]) + 1);
	}
}

static void count(const char *bytes, size_t len, void *total)
{
	*(size_t *)total += len;
}

TEST(nothing_of_a_whole_message_is_kept_back)
{
	static const struct {
		int kind;
		size_t head_len, payload_len;
		const char *head;
	} rows[] = {
		{ PC_WEBSOCKET_FRAMES, 2, 4, "\x81\x04" },
		{ PC_WEBSOCKET_FRAMES, 4, 258, "\x81\x7e\x01\x02" },
		{ PC_WEBSOCKET_FRAMES, 10, 259, "\x81\x7f\0\0\0\0\0\0\x01\x03" },
		{ PC_GRPC_MESSAGES, 5, 257, "\0\0\0\x01\x01" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__cleanup(pc_scrubber_clear) struct pc_scrubber s = { .messages.kind =
									      rows[i].kind };
		size_t len = rows[i].head_len + rows[i].payload_len, total = 0;
		char message[512];

		memcpy(memset(message, 'a', sizeof(message)), rows[i].head, rows[i].head_len);
		pc_swapper_add_all_forms(&s.swapper, "password", "STANDINS");
		for (size_t round = 1; round <= 2; round++) {
			pc_scrubber_feed(&s, message, len - 1, count, &total);
			CU_ASSERT(total < round * len - 1);
			pc_scrubber_feed(&s, message + len - 1, 1, count, &total);
			CU_ASSERT_EQUAL(total, round * len);
		}
	}
}

TEST(a_value_is_found_with_the_escapes_of_common_json_writers)
{
	static const char *const texts[] = { "made+up/\\u0026\\u003d", "made+up/\\u0026=",
					     "made\\u002Bup/\\u0026=", "made+up\\/&=" };
	__swapper struct pc_swapper swapper = { 0 };

	pc_swapper_add_all_forms(&swapper, "made+up/&=", "STANDINSTA");
	for (size_t i = 0; i < PC_COUNT(texts); i++) {
		__free char *text = pc_strdup(texts[i]);

		CU_ASSERT(pc_swapper_apply(&swapper, text, strlen(text)));
	}
}

TEST(a_value_is_found_in_base64_at_any_offset)
{
	for (int offset = 0; offset < 3; offset++) {
		__free char *text = pc_format("%.*s" VALUE " and more", offset, "me");
		__free char *code = pc_text_to_base64(text), *plain = NULL;
		__swapper struct pc_swapper swapper = { 0 };

		pc_swapper_add_all_forms(&swapper, VALUE, STAND_IN);
		CU_ASSERT(pc_swapper_apply(&swapper, code, strlen(code)));
		plain = pc_text_from_base64(code);
		ASSERT_HOLDS(plain, "tok_STANDINSTAN");
	}
}

TEST(a_file_gets_a_stand_in_that_its_client_can_use)
{
	static const char *const rows[][2] = {
		{ "t=" VALUE "\n", "t=" STAND_IN "\n" },
		{ "https://me:tok_real%2fvalue%2b1@a.test", "https://me:" STAND_IN "@a.test" },
		{ "_auth=\"bWU6dG9rX3JlYWwvdmFsdWUrMQ==\"",
		  "_auth=\"bWU6dG9rX1NUQU5ESU5TVEFORA==\"" },
		{ "https://me:%74ok_real/value+1@a.test", "none" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__free char *shown = pc_text_with_stand_in(rows[i][0], VALUE, STAND_IN);

		ASSERT_TEXT(shown ?: "none", rows[i][1]);
	}
}
