// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "pc/label.h"
#include "policy/glob.h"
#include "unit/unit.h"

/* From CPython, whose hash of bytes is SipHash-1-3, with PYTHONHASHSEED=0 for a key of zeros. */
TEST(the_hash_of_names_is_siphash)
{
	static const struct {
		const char *name; /* NULL: 255 times 'n' */
		uint64_t hash;
	} rows[] = { { "", 0x8972188433a5c5b7 },
		     { "note", 0xc5eb79b014b04a02 },
		     { "12345678", 0xb6dc7b6e3db726c9 },
		     { NULL, 0x70c1116c86c7c2bd } };

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		struct pc_hashed_name name = { { 0x0706050403020100, 0x0b0a0908, 0x0f0e0d0c } };
		size_t len = rows[i].name ? strlen(rows[i].name) : 255;

		memset(name.words, 'n', len);
		if (rows[i].name)
			memcpy(name.words, rows[i].name, len);
		CU_ASSERT_EQUAL(pc_hash_name((__u64[2]){ 0 }, &name, len), rows[i].hash);
		CU_ASSERT_NOT_EQUAL(pc_hash_name((__u64[2]){ 0, 1 }, &name, len), rows[i].hash);
	}
}

static int compile(const char *pattern, size_t copies, const char *prefix, struct pc_glob **glob)
{
	__strings pc_strings patterns = { 0 };

	while (copies--)
		pc_vec_push(&patterns, pc_strdup(pattern));
	return pc_glob_compile(&patterns, prefix, glob);
}

TEST(patterns_cover_what_they_match_and_all_below)
{
	static const char *const rows[][3] = {
		{ "stats", "stats", "covers" },	    { "stats", "a/stats", "misses" },
		{ "stats", "stats2", "misses" },    { "stats", "stats/a/b", "covers" },
		{ "**/stats", "stats", "covers" },  { "**/stats", "a/b/stats", "covers" },
		{ "**/stats", "mystats", "leads" }, { "**/**/*", "a", "covers" },
		{ "a/**/b", "a/b", "covers" },	    { "a/**/b", "a/x/y/b", "covers" },
		{ "a/**/b", "a/xb", "leads" },	    { "a/**", "a/x", "covers" },
		{ "*.lock", ".lock", "covers" },    { "*.lock", "a.b.lock", "covers" },
		{ "*.lock", "a/b.lock", "misses" }, { "a**b", "a/b", "misses" },
		{ "?/?", "a/b", "covers" },	    { "?/?", "a", "leads" },
		{ "a?b", "a/b", "misses" },	    { "[0-9a-f]x", "cx", "covers" },
		{ "[0-9a-f]x", "gx", "misses" },    { "[!a]", "b", "covers" },
		{ "a[!a]b", "a/b", "misses" },	    { "[]-]", "-", "covers" },
		{ "a[", "a[", "covers" },	    { "\\*", "x", "misses" },
		{ "\\*", "*", "covers" },	    { "/./logs/", "logs/x", "covers" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__free char *wanted = pc_format("%s %s %s", rows[i][0], rows[i][2], rows[i][1]);
		__free struct pc_glob *glob = NULL;
		__free char *got = NULL;

		CU_ASSERT_FALSE_FATAL(compile(rows[i][0], 1, "", &glob));
		got = pc_format("%s %s %s", rows[i][0],
				pc_glob_covers(glob, rows[i][1])	? "covers" :
				pc_glob_leads_through(glob, rows[i][1]) ? "leads" :
									  "misses",
				rows[i][1]);
		ASSERT_TEXT(got, wanted);
	}
}

TEST(patterns_have_limits_and_do_not_run_into_each_other)
{
	__free char *longest = pc_format("%063d", 0), *too_long = pc_format("%064d", 0);
	__free struct pc_glob *full = NULL, *twice = NULL, *below = NULL, *none = NULL;

	CU_ASSERT(!compile(longest, PC_GLOB_WORDS, "", &full) && pc_glob_covers(full, longest));
	CU_ASSERT_EQUAL(compile(longest, PC_GLOB_WORDS + 1, "", &none), -E2BIG);
	CU_ASSERT_EQUAL(compile(too_long, 1, "", &none), -EINVAL);
	CU_ASSERT(!compile("ab", 2, "", &twice) && !pc_glob_covers(twice, "abab"));
	CU_ASSERT(!compile("a/b/c", 1, "a/b", &below) && pc_glob_covers(below, "c"));
}
