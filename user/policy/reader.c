// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The keys of a policy file. */
#include "policy/reader.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/dns_types.h"
#include "base/file.h"
#include "base/text.h"
#include "policy/schema.h"

struct pc_reader {
	struct pc_policy *policy;
	size_t bytes;
	struct {
		dev_t dev;
		ino_t ino;
		bool open;
	} files[PC_POLICY_FILES_MAX]; /* beside policy->files */
	unsigned int include_depth;

	/* The entry being read. */
	struct pc_policy_rule rule;
	const char *path, *name;
	size_t type_count;
};

static int read_file(struct pc_reader *r, const char *path, const struct pc_yaml *included_at);

static int read_map(struct pc_reader *r, const struct pc_yaml *map, const struct pc_key *keys,
		    const char *what)
{
	return pc_schema_map(r, map, keys, what, r->include_depth > 0);
}

static int note_unsupported(struct pc_reader *r, const struct pc_yaml *value, const char *what)
{
	pc_vec_push(&r->policy->unsupported,
		    pc_format("%s:%u:%u: this version cannot enforce %s; remove it",
			      value->origin.file, value->origin.line, value->origin.column, what));
	return 0;
}

static int check_list_room(const struct pc_yaml *value, size_t len)
{
	if (len == PC_POLICY_LIST_MAX)
		return pc_fail_at(&value->origin, "this list has more than %d items; shorten it",
				  PC_POLICY_LIST_MAX);
	return 0;
}

static int read_host(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a rule, in quotes if it begins with '[' or '*'"));
	PC_TRY(pc_schema_check(value, pc_rule_parse(value->text, r->rule.list, &r->rule)));
	r->rule.origin = value->origin;
	return 0;
}

static int read_max_upload(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a size like 10MiB"));
	r->rule.metered = true;
	return pc_schema_check(value, pc_text_size(value->text, &r->rule.max_upload));
}

static int read_max_names(struct pc_reader *r, const struct pc_yaml *value)
{
	uint64_t number = 0;

	PC_TRY(pc_schema_scalar(value, "a number"));
	if (strcasecmp(value->text, "unlimited") != 0 &&
	    (!pc_text_number(value->text, UINT32_MAX, &number) || !number))
		return pc_fail_at(
			&value->origin,
			"'%.80s' is not a number of names; write one from 1, or unlimited",
			value->text);
	r->rule.max_names = number;
	return 0;
}

static int read_check_server_name(struct pc_reader *r, const struct pc_yaml *value)
{
	bool check = true;

	PC_TRY(pc_schema_bool(value, &check));
	r->rule.unchecked = !check;
	return 0;
}

static int read_shared(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_bool(value, &r->rule.shared);
}

static const struct pc_key rule_keys[] = {
	{ "host", read_host, PC_KEY_REQUIRED },
	{ "max_upload", read_max_upload, PC_KEY_NOT_NULL },
	{ "max_names", read_max_names },
	{ "check_server_name", read_check_server_name },
	{ "shared", read_shared },
	{ NULL },
};

/* Leaves the rule in r->rule, which the caller clears on failure. */
static int parse_rule(struct pc_reader *r, const struct pc_yaml *value, enum pc_list list)
{
	struct pc_yaml *const *pair = value->children.items;

	r->rule = (struct pc_policy_rule){ .list = list };
	if (value->kind != PC_YAML_MAP)
		return read_host(r, value);
	if (value->children.len == 2 && pair[0]->text && strchr(pair[0]->text, '.') &&
	    pair[1]->text)
		return pc_fail_at(&value->origin,
				  "YAML reads a colon and a space as a key; write '%.300s:%.80s'",
				  pair[0]->text, *pair[1]->text ? pair[1]->text : "PORT");
	if (list != PC_LIST_ALLOW && value->children.len > 2)
		return pc_fail_at(&value->origin,
				  "only an allow rule takes settings; write the host alone");
	return read_map(r, value, rule_keys, "a rule");
}

static int read_rule(struct pc_reader *r, const struct pc_yaml *value, enum pc_list list)
{
	int result = parse_rule(r, value, list);

	if (result) {
		pc_rule_clear(&r->rule);
		return result;
	}
	return pc_schema_check(value, pc_policy_add_rule(r->policy, &r->rule));
}

static int read_allow(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_rule(r, value, PC_LIST_ALLOW);
}

static int read_deny(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_rule(r, value, PC_LIST_DENY);
}

static int read_proxy(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_rule(r, value, PC_LIST_PROXIES);
}

static int read_path(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "an absolute path"));
	if (value->text[0] != '/')
		return pc_fail_at(&value->origin,
				  "'%.300s' is not an absolute path; begin it with '/'",
				  value->text);
	r->path = value->text;
	return 0;
}

static int read_socket(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(check_list_room(value, r->policy->sockets.len));
	PC_TRY(read_path(r, value));
	pc_vec_push(&r->policy->sockets, pc_strdup(r->path));
	return 0;
}

static int read_resolver(struct pc_reader *r, const struct pc_yaml *value)
{
	struct pc_addr addr;

	PC_TRY(check_list_room(value, r->policy->resolvers.len));
	PC_TRY(pc_schema_scalar(value, "an address"));
	if (!pc_addr_parse(value->text, &addr))
		return pc_fail_at(
			&value->origin,
			"'%.80s' is not an address; write one like 192.0.2.53, with no port",
			value->text);
	pc_vec_push(&r->policy->resolvers, addr);
	return 0;
}

static int read_record_type(struct pc_reader *r, const struct pc_yaml *value)
{
	uint16_t type;

	if (!value->text || !pc_dns_type_parse(value->text, &type))
		return pc_fail_at(&value->origin,
				  "'%.80s' is not a record type; write one like A, TXT or TYPE99",
				  value->text ?: "this");
	if (pc_policy_allows_type(r->policy, type))
		return 0;
	if (r->type_count == PC_RECORD_TYPES_MAX)
		return pc_fail_at(&value->origin, "there are more than %d record types; list fewer",
				  PC_RECORD_TYPES_MAX);
	r->policy->record_types[r->type_count++] = type;
	return 0;
}

static int read_record_types(struct pc_reader *r, const struct pc_yaml *value)
{
	memset(r->policy->record_types, 0, sizeof(r->policy->record_types));
	return pc_schema_list(r, value, read_record_type);
}

static int read_loopback(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, pc_loopback_names);

	PC_TRY(choice);
	r->policy->loopback = choice;
	return 0;
}

static int read_dns_grace(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a duration like 10m"));
	return pc_schema_check(value, pc_text_duration(value->text, &r->policy->dns_grace));
}

static int read_network(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "allow", read_allow, PC_KEY_LIST },
		{ "deny", read_deny, PC_KEY_LIST },
		{ "proxies", read_proxy, PC_KEY_LIST },
		{ "sockets", read_socket, PC_KEY_LIST },
		{ "resolvers", read_resolver, PC_KEY_LIST },
		{ "record_types", read_record_types, PC_KEY_MAIN_ONLY },
		{ "loopback", read_loopback, PC_KEY_MAIN_ONLY },
		{ "dns_grace", read_dns_grace, PC_KEY_MAIN_ONLY },
		{ NULL },
	};

	return read_map(r, value, keys, "network");
}

static int read_name(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "a name"));
	r->name = value->text;
	return pc_schema_check(value, pc_policy_check_label(value->text));
}

static const char *const modes[] = { "enforce", "audit", NULL };
static const char *const actions[] = { "log", "alert", "taint", "deny", "kill", NULL };

/* Checks a choice of which only the first, the default, is supported. */
static int read_default_only(struct pc_reader *r, const struct pc_yaml *value,
			     const char *const *choices, const char *what)
{
	int choice = pc_schema_choice(value, choices);

	return choice > 0 ? note_unsupported(r, value, what) : choice;
}

static int read_write(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_default_only(r, value, (const char *const[]){ "allow", "deny", NULL },
				 "'write: deny'");
}

static int read_unknown(struct pc_reader *r, const struct pc_yaml *value)
{
	return read_default_only(r, value, (const char *const[]){ "trust", "foreign", NULL },
				 "'unknown: foreign'");
}

static int read_foreign(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_choice(value, actions));
	return note_unsupported(r, value, "'foreign'");
}

/* These only qualify settings that are refused, so they are checked and have no effect. */
static int check_word(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_scalar(value, "a word");
}

static int check_mode(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_choice(value, modes);
}

static int check_action(struct pc_reader *r, const struct pc_yaml *value)
{
	return pc_schema_choice(value, actions);
}

static int check_rule(struct pc_reader *r, const struct pc_yaml *value)
{
	int result = parse_rule(r, value, PC_LIST_ALLOW);

	pc_rule_clear(&r->rule);
	return result;
}

static int check_tainted(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = { { "allow", check_rule, PC_KEY_LIST }, { NULL } };

	return read_map(r, value, keys, "tainted");
}

static int read_volume(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "path", read_path, PC_KEY_REQUIRED },
		{ "name", read_name },
		{ "write", read_write },
		{ "foreign", read_foreign },
		{ "trust", check_word, PC_KEY_LIST },
		{ "unknown", read_unknown },
		{ "ignore", check_word, PC_KEY_LIST },
		{ "mode", check_mode },
		{ NULL },
	};

	r->name = NULL;
	PC_TRY(value->kind == PC_YAML_SCALAR ? read_path(r, value) :
					       read_map(r, value, keys, "a volume"));
	return pc_schema_check(value, pc_policy_add_volume(r->policy, r->path, r->name));
}

static int read_secret(struct pc_reader *r, const struct pc_yaml *value)
{
	static const struct pc_key keys[] = {
		{ "path", read_path, PC_KEY_REQUIRED },
		{ "read", check_action },
		{ NULL },
	};

	PC_TRY(check_list_room(value, r->policy->unsupported.len));
	PC_TRY(read_map(r, value, keys, "a secret"));
	return note_unsupported(r, value, "'secrets'");
}

static int read_version(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(pc_schema_scalar(value, "1"));
	if (strcmp(value->text, "1") != 0)
		return pc_fail_at(&value->origin,
				  "version '%.80s' is not known; write 1, or upgrade portcullis",
				  value->text);
	return 0;
}

static int read_mode(struct pc_reader *r, const struct pc_yaml *value)
{
	int choice = pc_schema_choice(value, modes);

	PC_TRY(choice);
	r->policy->audit = choice == 1;
	return 0;
}

static int read_group(struct pc_reader *r, const struct pc_yaml *value)
{
	PC_TRY(read_name(r, value));
	r->policy->group = pc_strdup(r->name);
	return 0;
}

static int read_include(struct pc_reader *r, const struct pc_yaml *value)
{
	__free char *here = pc_strdup(value->origin.file);
	__free char *path = NULL;
	int result;

	PC_TRY(pc_schema_scalar(value, "a file name"));
	path = value->text[0] == '/' || !strchr(here, '/') ?
		       pc_strdup(value->text) :
		       pc_format("%s/%s", dirname(here), value->text);
	r->include_depth++;
	result = read_file(r, path, value);
	r->include_depth--;
	return result;
}

static int read_text(struct pc_reader *r, const char *path, const char *text, size_t len)
{
	static const struct pc_key keys[] = {
		{ "version", read_version },
		{ "mode", read_mode, PC_KEY_MAIN_ONLY },
		{ "group", read_group, PC_KEY_MAIN_ONLY },
		{ "network", read_network },
		{ "volumes", read_volume, PC_KEY_LIST },
		{ "secrets", read_secret, PC_KEY_LIST },
		{ "tainted", check_tainted },
		{ "include", read_include, PC_KEY_LIST },
		{ NULL },
	};
	__cleanup(pc_document_clear) struct pc_document document = { 0 };
	char *file = pc_strdup(path);

	pc_vec_push(&r->policy->files, file);
	PC_TRY(pc_document_parse(&document, file, text, len));
	if (!document.root || document.root->kind == PC_YAML_NULL)
		return 0;
	if (r->include_depth && document.root->kind == PC_YAML_LIST)
		return pc_schema_list(r, document.root, read_allow);
	return read_map(r, document.root, keys, "the policy");
}

/* Returns 1 with the file's text, or 0 if the file has been read before. */
static int open_file(struct pc_reader *r, const char *path, char **text, size_t *len)
{
	size_t count = r->policy->files.len;
	struct stat file;
	int result;

	if (stat(path, &file))
		return pc_fail(errno, "cannot open the policy %s: %m; check the path", path);
	if (r->include_depth && !S_ISREG(file.st_mode))
		return pc_fail(EINVAL, "%s is not a regular file; include a policy file", path);
	for (size_t i = 0; i < count; i++) {
		if (r->files[i].dev != file.st_dev || r->files[i].ino != file.st_ino)
			continue;
		if (r->files[i].open)
			return pc_fail(ELOOP, "%s includes itself; break the cycle", path);
		return 0;
	}
	if (count == PC_POLICY_FILES_MAX)
		return pc_fail(E2BIG, "the policy has more than %d files; merge some",
			       PC_POLICY_FILES_MAX);
	result = pc_file_read(AT_FDCWD, path, PC_POLICY_BYTES_MAX - r->bytes, text, len);
	if (result == -EFBIG)
		return pc_fail(
			EFBIG,
			"%s: the policy is larger than %d MiB, includes counted; make it smaller",
			path, PC_POLICY_BYTES_MAX >> 20);
	PC_TRY(result);
	r->bytes += *len;
	r->files[count] = (typeof(r->files[0])){ file.st_dev, file.st_ino, true };
	return 1;
}

static int read_file(struct pc_reader *r, const char *path, const struct pc_yaml *included_at)
{
	size_t index = r->policy->files.len, len = 0;
	__free char *text = NULL;
	int result = open_file(r, path, &text, &len);

	if (result <= 0)
		return included_at ? pc_schema_check(included_at, result) : result;
	PC_TRY(read_text(r, path, text, len));
	r->files[index].open = false;
	return 0;
}

int pc_policy_load(const char *path, struct pc_policy **policy)
{
	__policy struct pc_policy *loaded = pc_policy_new();
	struct pc_reader reader = { .policy = loaded };

	PC_TRY(read_file(&reader, path, NULL));
	*policy = pc_take(loaded);
	return 0;
}

int pc_policy_parse(const char *path, const char *text, size_t len, struct pc_policy **policy)
{
	__policy struct pc_policy *parsed = pc_policy_new();
	struct pc_reader reader = { .policy = parsed };

	PC_TRY(read_text(&reader, path, text, len));
	*policy = pc_take(parsed);
	return 0;
}
