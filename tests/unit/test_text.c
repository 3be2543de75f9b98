// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/clock.h"
#include "base/text.h"
#include "confine/environment.h"
#include "unit/unit.h"

TEST(escaping_leaves_text_and_disarms_the_rest)
{
	static const char *const rows[][2] = {
		{ "caf\xc3\xa9 \xf0\x9f\x94\x92", "caf\xc3\xa9 \xf0\x9f\x94\x92" },
		{ "a\n\x1b[2J\x7f", "a\\x0a\\x1b[2J\\x7f" },
		{ "\xc2\x9b", "\\xc2\\x9b" },	       /* CSI */
		{ "\xe2\x80\xa8", "\\xe2\\x80\\xa8" }, /* a line separator */
		{ "\xc0\xaf", "\\xc0\\xaf" },	       /* overlong */
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" }, /* a surrogate */
		{ "\xff\xe2\x82", "\\xff\\xe2\\x82" }, /* cut short */
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__free char *escaped = pc_text_escape(rows[i][0], strlen(rows[i][0]));

		ASSERT_TEXT(escaped, rows[i][1]);
	}
}

TEST(bytes_that_are_not_utf8_can_be_recovered)
{
	json_auto_t *object = json_object();
	__free char *dumped = NULL, *shown = NULL;

	pc_text_set(object, "path", "a\xff", 2);
	pc_text_set_list(object, "argv", "x\0\0\xfe", 4);
	dumped = pc_json_dump(object);
	shown = pc_text_get(object, "path");
	ASSERT_TEXT(dumped, "{\"path\":\"a\\uFFFD\",\"path_hex\":\"61ff\","
			    "\"argv\":[\"x\",\"\",\"\\uFFFD\"],\"argv_hex\":[\"78\",\"\",\"fe\"]}");
	ASSERT_TEXT(shown, "a\\xff");
}

TEST(sizes_and_durations)
{
	static const char *const bad[] = { "", "-1", "1e3", "0x10", "1,000", "10M", "99999999TB" };
	uint64_t value = 0;

	CU_ASSERT(!pc_text_size("1.5 kb", &value) && value == 1500);
	CU_ASSERT(!pc_text_size("2GiB", &value) && value == 2ULL << 30);
	CU_ASSERT(!pc_text_duration("2h", &value) && value == 7200);
	CU_ASSERT_EQUAL(pc_text_duration("2", &value), -EINVAL);
	for (size_t i = 0; i < PC_COUNT(bad); i++)
		CU_ASSERT_EQUAL(pc_text_size(bad[i], &value), -EINVAL);
}

TEST(times)
{
	static const char *const rows[][2] = {
		{ "2030-01-31", "2030-01-31T00:00:00.000000000Z" },
		{ "2030-01-31T12:00:00.000000001Z", "2030-01-31T12:00:00.000000001Z" },
		{ "2030-01-31 00:30:00.5+01:00", "2030-01-30T23:30:00.500000000Z" },
	};
	int64_t time = 0;

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		CU_ASSERT_FALSE(pc_time_parse(rows[i][0], &time));
		ASSERT_TEXT(pc_time_format(time).text, rows[i][1]);
	}
	CU_ASSERT_EQUAL(pc_time_parse("2030-01-31T12:00:00", &time), -EINVAL); /* whose noon? */
}

TEST(environment_files)
{
	__strings pc_strings environment = { 0 };

	WRITE("lines", "A=1\nAB = ' two ' \nA=\n");
	WRITE("exact", "AB= x\ny\0");
	CU_ASSERT_FALSE(pc_environment_read_file(&environment, "lines"));
	CU_ASSERT(pc_strings_contain(&environment, "AB= two "));
	CU_ASSERT_FALSE(pc_environment_read_file(&environment, "exact"));
	CU_ASSERT(pc_strings_contain(&environment, "A=") &&
		  pc_strings_contain(&environment, "AB= x\ny") && environment.len == 2);
}
