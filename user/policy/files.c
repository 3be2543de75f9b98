// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/files.h"

#include "base/text.h"

const char *const pc_response_names[] = {
	[PC_RESPOND_LOG] = "log",   [PC_RESPOND_ALERT] = "alert", [PC_RESPOND_TAINT] = "taint",
	[PC_RESPOND_DENY] = "deny", [PC_RESPOND_KILL] = "kill",	  NULL,
};

const char *const pc_intervention_names[] = { "isolate", "freeze", "kill", "thaw", NULL };
const char *const pc_mode_names[] = { "enforce", "audit", NULL };

void pc_policy_volume_clear(struct pc_policy_volume *volume)
{
	free(volume->path);
	free(volume->name);
	pc_strings_clear(&volume->trust);
	pc_strings_clear(&volume->ignore);
	pc_strings_clear(&volume->expect);
}

static json_t *list_or_none(const pc_strings *list)
{
	return list->len ? pc_json_strings(list) : NULL;
}

json_t *pc_policy_volume_to_json(const struct pc_policy_volume *v)
{
	const char *unknown = v->unknown_is_foreign ? "foreign" : "trust";

	return json_pack("{s:o,s:s*,s:s*,s:s*,s:o*,s:s*,s:o*,s:o*,s:s*}", "path",
			 pc_json_text(v->path), "name", v->name, "write",
			 v->write_denied ? "deny" : NULL, "foreign",
			 v->foreign ? pc_response_names[v->foreign] : NULL, "trust",
			 list_or_none(&v->trust), "unknown", v->has_unknown ? unknown : NULL,
			 "ignore", list_or_none(&v->ignore), "expect", list_or_none(&v->expect),
			 "mode", v->has_mode ? pc_mode_names[v->audit] : NULL);
}

const char *pc_policy_persistent_volumes(const char *path)
{
	return pc_text_starts_with(path, "pv:") ? path + sizeof("pv:") - 1 : NULL;
}
