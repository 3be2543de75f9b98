// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "oci/spec.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/json_span.h"
#include "base/text.h"
#include "confine/environment.h"
#include "inspect/client_trust.h"
#include "inspect/credentials.h"
#include "oci/container.h"

#define SPEC_MAX (16 << 20)

static void add_option(json_t *args, const char *name, const char *path)
{
	__free char *absolute = path ? pc_path_resolve(path, false) : NULL;

	if (!path)
		return;
	json_array_append_new(args, json_string(name));
	json_array_append_new(args, pc_json_text(absolute));
}

static json_t *make_hook(const char *program, const struct pc_hook_options *options)
{
	json_t *args = json_pack("[s,s]", "portcullis", "hook"), *env = json_array();

	add_option(args, "--policy", options->policy);
	add_option(args, "--config", options->config);
	if (options->members_only)
		json_array_append_new(args, json_string("--members-only"));
	for (char **variable = environ; *variable; variable++)
		if (pc_text_starts_with(*variable, "PORTCULLIS_"))
			json_array_append_new(env, pc_json_text(*variable));
	return json_pack("{s:o,s:o,s:o}", "path", pc_json_text(program), "args", args, "env", env);
}

/* Ours comes last, after any that sets up the network. */
static void append_hook(json_t *hooks, const char *stage, json_t *hook)
{
	json_t *list = json_array(), *other;
	size_t i;

	json_array_foreach(json_object_get(hooks, stage), i, other)
		if (!json_equal(other, hook))
			json_array_append(list, other);
	json_array_append(list, hook);
	json_object_set_new(hooks, stage, list);
}

static int replace_file(const char *path, const char *text)
{
	__free char *draft = pc_format("%s.portcullis", path);
	struct stat old;
	__close int fd = stat(path, &old) ?
				 -1 :
				 open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC,
				      old.st_mode & ACCESSPERMS);

	if (fd < 0 || dprintf(fd, "%s", text) < 0 || rename(draft, path))
		return pc_fail_errno("cannot write %s", path);
	return 0;
}

/*
 * Those of the process at @at, with the CA's added, which a hook comes too late for. A CI runner
 * passes its job's variables on, and those name files that only the host has.
 */
static void read_variables(const char *text, size_t at, pc_strings *environment)
{
	struct pc_json_span span;
	json_auto_t *old =
		pc_json_span_find(text, at, "env", &span) ? pc_json_span_value(text, span) : NULL;
	__strings pc_strings given = { 0 }, added = { 0 };

	pc_json_to_strings(old, &given);
	pc_vec_each(entry, &given)
		if (!pc_text_starts_with(strchrnul(*entry, '='), "=" PC_HOST_CA_ROOT "/"))
			pc_vec_push(environment, pc_take(*entry));
	pc_client_trust_container_variables(environment, &added);
	pc_vec_each(entry, &added)
		pc_vec_push(environment, pc_take(*entry));
}

static void write_variables(char **text, size_t at, const pc_strings *environment)
{
	json_auto_t *all = pc_json_strings(environment);
	struct pc_json_span span;

	if (pc_json_span_find(*text, at, "env", &span))
		pc_json_span_replace(text, span, "env", all);
}

/* The files that those variables name will be there. */
static bool has_own_devices(const char *text)
{
	struct pc_json_span span;
	json_auto_t *mounts =
		pc_json_span_find(text, 0, "mounts", &span) ? pc_json_span_value(text, span) : NULL;
	bool is_own = false;
	json_t *mount;
	size_t i;

	json_array_foreach(mounts, i, mount)
		if (pc_json_is(mount, "destination", "/dev") ||
		    pc_json_is(mount, "destination", "/dev/"))
			is_own = pc_json_is(mount, "type", "tmpfs");
	return is_own;
}

int pc_spec_add_hooks(const char *id, const char *bundle, const struct pc_hook_options *options)
{
	__free char *path = pc_format("%s/config.json", bundle),
		    *program = realpath("/proc/self/exe", NULL), *text = NULL;
	json_auto_t *hook = NULL, *old = NULL, *hooks = json_object();
	__strings pc_strings environment = { 0 };
	struct pc_json_span span;

	if (!program)
		return pc_fail_errno("cannot find this program's own path");
	PC_TRY(pc_file_read(AT_FDCWD, path, SPEC_MAX, &text, NULL));
	if (!pc_json_span_find(text, 0, "hooks", &span))
		return pc_fail(EINVAL, "%s is not a JSON object with keys", path);
	old = pc_json_span_value(text, span);
	if (!json_is_null(old) && json_object_update(hooks, old))
		return pc_fail(EINVAL, "the hooks in %s are not a JSON object", path);
	hook = make_hook(program, options);
	append_hook(hooks, "createRuntime", hook);
	append_hook(hooks, "poststop", hook);
	pc_json_span_replace(&text, span, "hooks", hooks);
	if (pc_hook_may_inspect(options) && has_own_devices(text) &&
	    pc_json_span_find(text, 0, "process", &span) && span.start < span.end) {
		read_variables(text, span.start, &environment);
		PC_TRY(pc_hook_put_stand_ins(options, id, bundle, &environment));
		write_variables(&text, span.start, &environment);
	}
	return replace_file(path, text);
}

/* An engine gives such a process the variables that it knows of, and a value may be among them. */
static int copy_stand_ins(const char *bundle, pc_strings *environment)
{
	__container struct pc_container c = { 0 };
	__instance struct pc_instance *instance = NULL;
	json_auto_t *sources = NULL;

	if (pc_container_read_bundle(&c, "", bundle) ||
	    !pc_environment_get(&c.environment, PC_STAND_INS))
		return 0;
	PC_TRY(pc_instance_open(false, &instance));
	pc_vec_each(entry, &c.environment)
		if (!sources && strchr(*entry, '='))
			sources = pc_credentials_with_stand_in(instance, strchr(*entry, '=') + 1);
	return pc_credentials_put_stand_ins(sources, environment);
}

int pc_spec_add_variables(const char *process_file, const char *bundle)
{
	__strings pc_strings environment = { 0 };
	__free char *text = NULL;

	PC_TRY(pc_file_read(AT_FDCWD, process_file, SPEC_MAX, &text, NULL));
	read_variables(text, 0, &environment);
	PC_TRY(copy_stand_ins(bundle, &environment));
	write_variables(&text, 0, &environment);
	return replace_file(process_file, text);
}
