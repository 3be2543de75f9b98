// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The keys under `respond`. */
#include "base/text.h"
#include "policy/reading.h"

#define DENIALS_MAX 10000

static int read_intervention(const struct pc_yaml *value, const char **name)
{
	int choice =
		pc_schema_choice(value, (const char *const[]){ "isolate", "freeze", "kill", NULL });

	PC_TRY(choice);
	*name = pc_intervention_names[choice];
	return 0;
}

static int read_on_alert(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_intervention(value, &r->policy->on_alert);
}

static int read_action(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_intervention(value, &r->policy->on_denials);
}

static int read_count(struct pc_reader *r, const struct pc_yaml *value)
{
	uint64_t count = 0;

	PC_TRY(pc_schema_scalar(value, "a number"));
	if (!pc_text_number(value->text, DENIALS_MAX, &count) || !count)
		return pc_fail_at(&value->origin,
				  "'%.80s' is not a number of denials; write one from 1 to %d",
				  value->text, DENIALS_MAX);
	r->policy->denials = count;
	return 0;
}

static int read_on_denials(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "count", read_count, PC_KEY_REQUIRED },
		{ "action", read_action, PC_KEY_REQUIRED },
		{ NULL },
	};

	return pc_read_map(r, value, keys, "on_denials");
}

int pc_read_respond(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "on_alert", read_on_alert },
		{ "on_denials", read_on_denials },
		{ NULL },
	};

	return pc_read_map(r, value, keys, "respond");
}
