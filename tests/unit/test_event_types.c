// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* docs/events.md and the table of event types say the same. */
#include "base/file.h"
#include "events/types.h"
#include "events/vocabulary.h"
#include "unit/unit.h"

static char *read_page(void)
{
	char *page = NULL;

	CU_ASSERT_EQUAL_FATAL(
		pc_file_read(AT_FDCWD, PC_TOP "/docs/events.md", SIZE_MAX, &page, NULL), 0);
	return page;
}

/* The words in backquotes in the first column of the table under @heading, as an object's keys. */
static json_t *documented_fields(const char *heading)
{
	__free char *page = read_page();
	char *rest = strstr(page, heading), *line;
	json_t *fields = json_object();

	ASSERT_HOLDS(page, heading);
	strsep(&rest, "\n");
	while ((line = strsep(&rest, "\n")) && *line != '#') {
		char *cell = *line == '|' ? strtok(line, "|") : NULL;

		while (strsep(&cell, "`") && cell)
			json_object_set(fields, strsep(&cell, "`"), json_true());
	}
	return fields;
}

TEST(each_types_table_has_exactly_its_fields)
{
	for (int i = 0; i < PC_EVENT_TYPES; i++) {
		__free char *heading = pc_format("### `%s`\n", pc_event_types[i].name);
		json_auto_t *documented = documented_fields(heading), *declared = json_object();
		__free char *got = NULL, *wanted = NULL;

		pc_each_field(field, &pc_event_types[i])
			json_object_set(declared, field->key, json_true());
		got = json_dumps(documented, JSON_SORT_KEYS);
		wanted = json_dumps(declared, JSON_SORT_KEYS);
		ASSERT_TEXT(got, wanted);
	}
}

TEST(the_common_fields_are_documented)
{
	json_auto_t *documented = documented_fields("## Every event\n");

	for (const struct pc_field *field = pc_common_fields; field->key; field++)
		ASSERT_TEXT(json_object_get(documented, field->key) ? field->key : NULL,
			    field->key);
}

static void assert_documented(const char *page, const char *word)
{
	__free char *quoted = pc_format("`%s`", word);

	ASSERT_TEXT(strstr(page, quoted) ? word : NULL, word);
}

TEST(every_reason_finding_and_operation_is_documented)
{
	__free char *page = read_page();

	for (int i = 0; i < PC_REASONS; i++)
		assert_documented(page, pc_reasons[i].code);
	for (int i = 0; i < PC_FINDINGS; i++)
		assert_documented(page, pc_findings[i].code);
	for (int i = 0; i < PC_EVENT_TYPES; i++)
		for (const char *const *op = pc_event_types[i].ops; op && *op; op++)
			assert_documented(page, *op);
}

TEST(a_field_that_is_not_in_the_table_is_noticed)
{
	json_auto_t *fields = json_pack("{s:s,s:s,s:n}", "path", "a", "path_hex", "61", "pid");

	CU_ASSERT_TRUE(pc_event_type_declares(PC_EVENT_CONTROL, fields));
	CU_ASSERT_FALSE(pc_event_type_declares(PC_EVENT_LOST, fields));
}
