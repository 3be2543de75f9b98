// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The last config that the agent accepted, which stands in while the file is bad. */
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/config_parts.h"

static json_t *policy_or_none(const struct pc_policy *policy)
{
	return policy ? pc_policy_to_json(policy) : NULL;
}

/* An earlier version, which may read the saved config too, refuses a key that it does not know. */
static json_t *taint_setting(const struct pc_config *config, bool fails)
{
	return fails || config->fail_on_taint ? json_boolean(fails) : NULL;
}

static json_t *rule_json(const struct pc_config *config, const struct pc_config_rule *rule)
{
	json_t *choices = rule->choices.len ? json_object() : NULL;

	pc_vec_each(choice, &rule->choices)
		json_object_set_new(choices, choice->name, pc_policy_to_json(choice->policy));
	return json_pack("{s:s*,s:s*,s:O*,s:O*,s:o*,s:o*,s:b,s:s*,s:b,s:o*}", "cgroup",
			 rule->cgroup, "namespace", rule->namespace, "labels", rule->tags, "job",
			 rule->job, "policy", policy_or_none(rule->policy), "choices", choices,
			 "exempt", rule->exempt, "group", rule->group, "fail_on_deny",
			 rule->fail_on_deny, "fail_on_taint",
			 taint_setting(config, rule->fail_on_taint));
}

/* YAML reads JSON, except for surrogate pairs and a bare DEL. */
static char *json_to_yaml(const char *json)
{
	char *text;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	for (const char *at = json; *at; at++) {
		if (pc_text_starts_with(at, "\\uD") && at[3] >= '8') {
			unsigned long high = strtoul(at + 2, NULL, 16) & 0x3ff;
			unsigned long low = strtoul((char[]){ at[9], at[10], at[11], 0 }, NULL, 16);

			fprintf(out, "\\U%08lX", 0x10000 + (high << 10 | (low & 0x3ff)));
			at += strlen("\\uD83D\\uDE00") - 1;
		} else if (*at == 0x7f) {
			fputs("\\x7F", out);
		} else {
			if (*at == '\\')
				fputc(*at++, out);
			fputc(*at, out);
		}
	}
	fclose(out);
	return pc_must(text);
}

char *pc_config_dump(const struct pc_config *config)
{
	const struct pc_agent_settings *agent = &config->agent;
	__free char *address =
		pc_host_port(pc_addr_format(&agent->address.addr).text, agent->address.port);
	json_t *rules = json_array();
	json_auto_t *document = NULL;
	__free char *json = NULL;

	pc_vec_each(rule, &config->rules)
		json_array_append_new(rules, rule_json(config, rule));
	document = json_pack("{s:i,s:o*,s:b,s:o*,s:o,s:o,s:s,s:s*}", "version", 1, "default",
			     policy_or_none(config->fallback), "fail_on_deny", config->fail_on_deny,
			     "fail_on_taint", taint_setting(config, config->fail_on_taint), "rules",
			     rules, "events", pc_json_text(agent->events ?: "none"), "listen",
			     agent->listens ? address : "none", "fleet", agent->fleet);
	json = pc_json_dump(document);
	return json_to_yaml(json);
}

static char *saved_path(const char *path, const char *state_dir)
{
	__free char *absolute = pc_path_resolve(path, false);

	return pc_format("%s/config-%08x.yaml", state_dir, pc_text_digest(absolute));
}

static int replace_file(const char *path, const char *text)
{
	__free char *draft = pc_format("%s.new", path);
	int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
	__fclose FILE *file = fd < 0 ? NULL : pc_must(fdopen(fd, "w"));
	int result;

	if (file && fputs(text, file) >= 0 && !fflush(file) && !fsync(fd) && !rename(draft, path))
		return 0;
	result = pc_fail_errno("cannot write %s", path);
	unlink(draft);
	return result;
}

int pc_config_save(const struct pc_config *config, const char *state_dir)
{
	__free char *saved = saved_path(config->path, state_dir), *text = pc_config_dump(config);
	int result = replace_file(saved, text);

	if (result)
		unlink(saved);
	return result;
}

static int load_saved(const char *path, const char *state_dir, struct pc_config **config)
{
	__free char *saved = saved_path(path, state_dir), *text = NULL;
	size_t len;

	PC_TRY(pc_file_read(AT_FDCWD, saved, SIZE_MAX, &text, &len));
	PC_TRY(pc_config_parse(saved, text, len, config));
	free((*config)->path);
	(*config)->path = pc_path_resolve(path, false);
	return 0;
}

int pc_config_load_last_good(const char *path, const char *state_dir, struct pc_config **config)
{
	int result = pc_config_load(path, config);
	__free char *fault = NULL;

	if (!result)
		return 0;
	fault = pc_strdup(pc_error_message());
	if (load_saved(path, state_dir, config))
		return pc_fail(-result, "%s", fault);
	pc_say_plain(fault);
	pc_say("warning: using the last form of %s that the agent accepted", path);
	return 0;
}
