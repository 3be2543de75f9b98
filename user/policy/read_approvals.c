// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The keys under `approvals`. */
#include "base/text.h"
#include "policy/reading.h"

#define TIMEOUT_MAX 3000 /* less than a gateway lets a connection be quiet */

static int read_timeout(struct pc_reader *r, const struct pc_yaml *value)
{
	uint64_t *timeout = &r->policy->approvals.timeout;

	PC_TRY(pc_schema_scalar(value, "a duration like 2m"));
	PC_TRY(pc_schema_check(value, pc_text_duration(value->text, timeout)));
	if (!*timeout || *timeout > TIMEOUT_MAX)
		return pc_fail_at(&value->origin, "write a duration from 1s to %dm",
				  TIMEOUT_MAX / 60);
	return 0;
}

static int read_word(struct pc_reader *r, const struct pc_yaml *value)
{
	pc_strings *words = &r->policy->approvals.decider;

	PC_TRY(pc_read_check_room(value, words->len));
	PC_TRY(words->len ? pc_schema_scalar(value, "an argument") : pc_read_path(r, value));
	pc_vec_push(words, pc_strdup(value->text));
	return 0;
}

static int read_user(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_read_name(r, value));
	if (!r->policy->approvals.decider.len)
		return pc_fail_at(&value->origin,
				  "'user' is who the decider runs as; add 'decider'");
	r->policy->approvals.user = pc_strdup(r->name);
	return 0;
}

int pc_read_approvals(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "timeout", read_timeout },
		{ "decider", read_word, PC_KEY_LIST },
		{ "user", read_user },
		{ NULL },
	};

	return pc_read_map(r, value, keys, "approvals");
}
