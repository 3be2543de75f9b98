// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/sessions.h"

#include <string.h>

#include "base/text.h"
#include "forensics/exposure.h"
#include "policy/policy.h"

static int add_label(json_t *labels, const char *text, const char *value)
{
	const char *equals = strchr(text, '=');
	__free char *key = equals ? pc_must(strndup(text, equals - text)) : NULL;

	if (!key)
		return pc_fail(EINVAL, "--label '%.80s' has no '='; write KEY=%s", text, value);
	if (pc_policy_check_name(key))
		return pc_context(-EINVAL, "--label");
	if (json_object_get(labels, key))
		return pc_fail(EINVAL, "--label '%.80s' is given twice", key);
	if (json_object_set_new(labels, key, json_string(equals + 1)))
		return pc_fail(EINVAL, "the value of --label '%.80s' is not UTF-8", key);
	return 0;
}

int pc_cli_parse_labels(const pc_strings *given, const char *value, json_t **labels)
{
	json_auto_t *parsed = given->len ? json_object() : NULL;

	pc_vec_each(text, given)
		PC_TRY(add_label(parsed, *text, value));
	*labels = pc_take(parsed);
	return 0;
}

int pc_cli_parse_sessions(const struct pc_session_options *options,
			  struct pc_session_filter *filter)
{
	filter->group = options->group;
	return pc_cli_parse_labels(&options->labels, "PATTERN", &filter->labels);
}

int pc_cli_trace_sessions(struct pc_store *store, const char *traced, const char *session,
			  struct pc_session_filter *filter, uint64_t *id)
{
	if (session)
		return pc_fail(EINVAL, "give either --session or --trace");
	filter->ids = json_object();
	return pc_exposure_find(store, traced, filter->ids, id);
}

int pc_cli_read_sessions(char *const *words, size_t count, pc_strings *names)
{
	__free char *line = NULL;
	size_t size = 0;

	for (size_t i = 0; i < count; i++) {
		if (strcmp(words[i], "-") != 0)
			pc_vec_push(names, pc_strdup(words[i]));
		while (!strcmp(words[i], "-") && getline(&line, &size, stdin) > 0)
			if (*pc_text_trim(line))
				pc_vec_push(names, pc_strdup(pc_text_trim(line)));
	}
	return ferror(stdin) ? pc_fail_errno("cannot read sessions from standard input") : 0;
}
