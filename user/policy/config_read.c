// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A config file's keys. */
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/config_parts.h"
#include "policy/copy.h"
#include "policy/reader.h"
#include "policy/reading.h"

#define RULES_MAX 1024
#define POLICIES_MAX 4096
#define POLICY_RULES_MAX 2000000
#define POLICY_BYTES_MAX (64 << 20)

static struct pc_config_rule *last_rule(const struct pc_reader *r)
{
	return &r->config->rules.items[r->config->rules.len - 1];
}

/* Reading a pipe or a device could block the agent for good. */
static int check_file(const char *path, const char *what)
{
	struct stat file;

	if (stat(path, &file))
		return pc_fail(errno, "cannot open the %s %s: %m; check the path", what, path);
	if (!S_ISREG(file.st_mode))
		return pc_fail(EINVAL, "%s is not a regular file; name a %s file", path, what);
	return 0;
}

static int load_policy(const struct pc_yaml *value, struct pc_policy **policy)
{
	__free char *path = NULL;
	int result;

	if (value->kind == PC_YAML_MAP)
		return pc_read_inline_policy(value, policy);
	if (value->kind != PC_YAML_SCALAR)
		return pc_fail_at(&value->origin,
				  "this is no policy; write a file's name, or a policy's keys");
	path = pc_read_named_file(value);
	PC_TRY(pc_schema_check(value, check_file(path, "policy")));
	result = pc_policy_load(path, policy);
	/* A mistake in the policy has a place of its own. */
	return result == -EINVAL ? result : pc_schema_check(value, result);
}

static struct pc_policy_volume *find_volume(const struct pc_policy *policy, size_t count,
					    const char *path)
{
	__free char *wanted = pc_path_tidy(path);

	for (size_t i = 0; i < count; i++) {
		__free char *own = pc_path_tidy(policy->volumes.items[i].path);

		if (!strcmp(own, wanted))
			return &policy->volumes.items[i];
	}
	return NULL;
}

static bool is_bare(const struct pc_policy_volume *volume)
{
	json_auto_t *keys = pc_policy_volume_to_json(volume);

	return json_object_size(keys) == 1 && !volume->access.stated;
}

/* An entry from before the config had the volume must not lift its settings unnoticed. */
static int check_replacement(const struct pc_policy_volume *own,
			     const struct pc_policy_volume *shared)
{
	const char *dropped = NULL;

	if (shared->access.write && !(own->access.stated & PC_ACCESS_WRITE))
		dropped = "write";
	else if (shared->access.foreign && !(own->access.stated & PC_ACCESS_FOREIGN))
		dropped = "foreign";
	return dropped ?
		       pc_fail(EINVAL,
			       "this policy's entry for %s replaces the config's, and would drop its '%s'; state that key, or remove the entry",
			       own->path, dropped) :
		       0;
}

/*
 * A policy's own entry for a path stands, so that one rule can treat a shared volume differently.
 */
static int add_shared_volumes(const struct pc_policy *shared, struct pc_policy *policy)
{
	__policy struct pc_policy *copy = pc_policy_copy(shared);
	size_t own = policy->volumes.len;

	/* The volumes' places borrow these names. */
	pc_vec_each(file, &copy->files)
		pc_vec_push(&policy->files, pc_take(*file));
	policy->bytes += shared->bytes;
	pc_vec_each(volume, &copy->volumes) {
		struct pc_policy_volume *stated = find_volume(policy, own, volume->path);
		struct pc_policy_volume moved = *volume;

		if (stated && (!is_bare(stated) || is_bare(volume))) {
			PC_TRY(check_replacement(stated, volume));
			continue;
		}
		*volume = (struct pc_policy_volume){ 0 };
		if (stated) {
			pc_policy_volume_clear(stated);
			*stated = policy->volumes.items[--policy->volumes.len];
		}
		if (pc_policy_add_volume(policy, &moved))
			return pc_context(-EINVAL, "this policy cannot take the config's volumes");
	}
	return 0;
}

static int read_any_policy(struct pc_reader *r, const struct pc_yaml *value,
			   struct pc_policy **policy)
{
	typeof(r->config->total) *total = &r->config->total;
	__policy struct pc_policy *loaded = NULL;

	PC_TRY(load_policy(value, &loaded));
	if (r->config->shared)
		PC_TRY(pc_schema_check(value, add_shared_volumes(r->config->shared, loaded)));
	total->rules += loaded->rules.len;
	total->bytes += loaded->bytes;
	if (++total->policies > POLICIES_MAX || total->rules > POLICY_RULES_MAX ||
	    total->bytes > POLICY_BYTES_MAX)
		return pc_fail_at(
			&value->origin,
			"the config has more than %d policies, or they have more than %d rules or %d MiB together; merge rules that name the same policy",
			POLICIES_MAX, POLICY_RULES_MAX, POLICY_BYTES_MAX >> 20);
	*policy = pc_take(loaded);
	return 0;
}

static int read_cgroup(struct pc_reader *r, const struct pc_yaml *value)
{
	__free char *tidy = NULL;

	PC_TRY(pc_read_path(r, value));
	if (strstr(r->path, "**"))
		return pc_fail_at(
			&value->origin,
			"a session covers all below its cgroup, so '**' has no use; write '*' for each level");
	if (pc_path_is_within(r->path, "/sys/fs/cgroup"))
		return pc_fail_at(
			&value->origin,
			"this is a path in the filesystem; write it as /proc/PID/cgroup shows it");
	tidy = pc_path_tidy(r->path);
	last_rule(r)->cgroup = pc_format("/%s", strcmp(tidy, ".") ? tidy : "");
	return 0;
}

/* An empty selector would match everything, so it is refused. */
static int read_patterns(const struct pc_yaml *map, const char *const *keys, json_t **patterns)
{
	if (map->kind != PC_YAML_MAP || !map->children.len)
		return pc_fail_at(&map->origin, "this selects nothing; write {KEY: PATTERN}");
	*patterns = json_object();
	for (size_t i = 0; i < map->children.len; i += 2) {
		const struct pc_yaml *key = map->children.items[i];
		const struct pc_yaml *value = map->children.items[i + 1];
		const char *name = key->text;

		PC_TRY(pc_schema_scalar(key, "a key"));
		if (keys) {
			int known = pc_schema_choice(key, keys);

			PC_TRY(known);
			name = keys[known];
		}
		PC_TRY(pc_schema_scalar(value, "a pattern, in quotes if it begins with '*'"));
		if (json_object_get(*patterns, name))
			return pc_fail_at(&key->origin, "'%.80s' is given twice; write two rules",
					  name);
		if (keys && !strcmp(name, "fork") && strcmp(value->text, "true") != 0 &&
		    strcmp(value->text, "false") != 0 && strcmp(value->text, "*") != 0)
			return pc_fail_at(&value->origin,
					  "'%.80s' would match no job; write true or false",
					  value->text);
		if (json_object_set_new(*patterns, name, pc_json_text(value->text)))
			return pc_fail_at(&key->origin, "this key is not UTF-8; retype it");
	}
	return 0;
}

static int read_tags(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_patterns(value, NULL, &last_rule(r)->tags);
}

static int read_job(struct pc_reader *r, const struct pc_yaml *value)
{
	static const char *const keys[] = {
		"repository", "ref", "fork", "event", "provider", NULL
	};

	return read_patterns(value, keys, &last_rule(r)->job);
}

static int read_policy(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_any_policy(r, value, &last_rule(r)->policy);
}

static int read_namespace(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a pattern, in quotes if it begins with '*'"));
	last_rule(r)->namespace = pc_strdup(value->text);
	return 0;
}

static int read_choices(struct pc_reader *r, const struct pc_yaml *value)
{
	struct pc_config_rule *rule = last_rule(r);

	if (value->kind != PC_YAML_MAP || !value->children.len)
		return pc_fail_at(&value->origin, "this offers nothing; write {NAME: POLICY}");
	for (size_t i = 0; i < value->children.len; i += 2) {
		const struct pc_yaml *key = value->children.items[i];
		struct pc_policy *policy = NULL;

		PC_TRY(pc_schema_scalar(key, "a name"));
		PC_TRY(pc_schema_check(key, pc_policy_check_name(key->text)));
		pc_vec_each(earlier, &rule->choices)
			if (!strcmp(earlier->name, key->text))
				return pc_fail_at(&key->origin,
						  "'%.80s' is given twice; rename one", key->text);
		PC_TRY(read_any_policy(r, value->children.items[i + 1], &policy));
		pc_vec_push(&rule->choices,
			    (struct pc_config_choice){ pc_strdup(key->text), policy });
	}
	return 0;
}

static int read_exempt(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_bool(value, &last_rule(r)->exempt);
}

static int read_group(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_read_name(r, value));
	last_rule(r)->group = pc_strdup(r->name);
	return 0;
}

static int read_rule_fails(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_bool(value, &last_rule(r)->fail_on_deny);
}

static int read_rule_fails_on_taint(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_bool(value, &last_rule(r)->fail_on_taint);
}

static int check_place_for_rule(const struct pc_reader *r, const struct pc_yaml *value)
{
	const struct pc_config_rule *before = r->config->rules.len ? last_rule(r) : NULL;

	if (r->config->rules.len == RULES_MAX)
		return pc_fail_at(&value->origin, "there are more than %d rules; use patterns",
				  RULES_MAX);
	if (before && !before->cgroup && !before->namespace && !before->tags && !before->job)
		return pc_fail_at(
			&value->origin,
			"the rule before this one matches everything; give that one a cgroup, namespace, labels or job");
	return 0;
}

static int read_rule(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "cgroup", read_cgroup, PC_KEY_NOT_NULL },
		{ "namespace", read_namespace, PC_KEY_NOT_NULL },
		{ "labels", read_tags, PC_KEY_NOT_NULL },
		{ "job", read_job, PC_KEY_NOT_NULL },
		{ "policy", read_policy },
		{ "choices", read_choices },
		{ "exempt", read_exempt },
		{ "group", read_group },
		{ "fail_on_deny", read_rule_fails },
		{ "fail_on_taint", read_rule_fails_on_taint },
		{ NULL },
	};
	const struct pc_config_rule *rule;

	PC_TRY(check_place_for_rule(r, value));
	pc_vec_push(&r->config->rules,
		    (struct pc_config_rule){ .fail_on_deny = r->config->fail_on_deny,
					     .fail_on_taint = r->config->fail_on_taint });
	PC_TRY(pc_read_map(r, value, keys, "a rule"));
	rule = last_rule(r);
	if (rule->exempt && (rule->policy || rule->group || rule->choices.len))
		return pc_fail_at(&value->origin,
				  "what is exempt has no policy and no group; remove one side");
	if (rule->choices.len && !rule->namespace)
		return pc_fail_at(&value->origin,
				  "choices are for the pods of a namespace; add 'namespace'");
	if (!rule->exempt && !rule->policy && !rule->choices.len)
		return pc_fail_at(&value->origin,
				  "a rule needs 'policy' or 'exempt: true'; add one");
	return 0;
}

static int read_default(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_any_policy(r, value, &r->config->fallback);
}

static int read_fails(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_bool(value, &r->config->fail_on_deny);
}

static int read_fails_on_taint(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_bool(value, &r->config->fail_on_taint);
}

static int read_volumes(struct pc_reader *r, const struct pc_yaml *value)
{
	__policy struct pc_policy *read = pc_policy_new();
	json_auto_t *document = NULL;
	__free char *text = NULL;

	pc_vec_push(&read->files, pc_strdup(value->origin.file));
	PC_TRY(pc_schema_list(&(struct pc_reader){ .policy = read }, value, pc_read_volume));
	document = pc_policy_to_json(read);
	text = pc_json_dump(json_object_get(document, "volumes"));
	read->bytes = strlen(text);
	r->config->shared =
		pc_policy_copy(read); /* whose places no longer point into the document */
	return 0;
}

static int read_events(struct pc_reader *r, const struct pc_yaml *value)
{
	static const char *const wanted = "a file's name, \"-\" for standard output, or none";
	struct pc_agent_settings *agent = &r->config->agent;
	__free char *path = NULL;

	PC_TRY(pc_schema_scalar(value, wanted));
	if (!*value->text)
		return pc_fail_at(&value->origin, "this is empty; write %s", wanted);
	if (!strcmp(value->text, "-"))
		return 0;
	path = strcmp(value->text, "none") ? pc_read_named_file(value) : NULL;
	free(agent->events);
	agent->events = path && *path != '/' ? pc_path_resolve(path, false) : pc_take(path);
	return 0;
}

static bool parse_endpoint(const char *text, struct pc_endpoint *endpoint)
{
	__free char *host = pc_strdup(text);
	char *colon = strrchr(host, ':');
	bool bracketed = colon && *host == '[' && colon[-1] == ']';
	uint64_t port;

	if (!colon || !pc_text_number(colon + 1, UINT16_MAX, &port))
		return false;
	*(colon - bracketed) = 0;
	endpoint->port = port;
	return bracketed == !!strchr(host, ':') && pc_addr_parse(host + bracketed, &endpoint->addr);
}

static int read_listen(struct pc_reader *r, const struct pc_yaml *value)
{
	static const char *const wanted = "127.0.0.1:9474, \"[::1]:9474\" or none";
	struct pc_agent_settings *agent = &r->config->agent;

	PC_TRY(pc_schema_scalar(value, wanted));
	agent->listens = strcmp(value->text, "none") != 0;
	if (agent->listens && !parse_endpoint(value->text, &agent->address))
		return pc_fail_at(&value->origin, "'%.80s' is not an address and a port; write %s",
				  value->text, wanted);
	return 0;
}

/* No message quotes it, as it may hold a password. */
static int read_fleet(struct pc_reader *r, const struct pc_yaml *value)
{
	static const char *const wanted = "a URI that begins with postgresql://";

	PC_TRY(pc_schema_scalar(value, wanted));
	if (!pc_text_starts_with(value->text, "postgresql://") &&
	    !pc_text_starts_with(value->text, "postgres://"))
		return pc_fail_at(&value->origin, "write %s", wanted);
	r->config->agent.fleet = pc_strdup(value->text);
	return 0;
}

int pc_config_parse(const char *path, const char *text, size_t len, struct pc_config **config)
{
	static const struct pc_key keys[] = {
		{ "version", pc_read_version },
		/* These three come before the policies and the rules, which start from them. */
		{ "volumes", read_volumes },
		{ "fail_on_deny", read_fails },
		{ "fail_on_taint", read_fails_on_taint },
		{ "default", read_default },
		{ "rules", read_rule, PC_KEY_LIST },
		{ "events", read_events },
		{ "listen", read_listen },
		{ "fleet", read_fleet },
		{ NULL },
	};
	__cleanup(pc_document_clear) struct pc_document document = { 0 };
	__config struct pc_config *parsed = pc_config_new(path);
	struct pc_reader reader = { .config = parsed };

	PC_TRY(pc_document_parse(&document, path, text, len, PC_POLICY_BYTES_MAX));
	if (document.root && document.root->kind != PC_YAML_NULL)
		PC_TRY(pc_read_map(&reader, document.root, keys, "the config"));
	parsed->is_read = true;
	*config = pc_take(parsed);
	return 0;
}

int pc_config_load(const char *path, struct pc_config **config)
{
	__free char *text = NULL;
	size_t len;

	PC_TRY(check_file(path, "config"));
	PC_TRY(pc_file_read(AT_FDCWD, path, PC_POLICY_BYTES_MAX, &text, &len));
	return pc_config_parse(path, text, len, config);
}
