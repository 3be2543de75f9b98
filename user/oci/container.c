// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "oci/container.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "sys/cgroup.h"

#define JSON_MAX (16 << 20)

int pc_container_read_json(const char *directory, const char *name, json_t **object)
{
	__free char *path = pc_format("%s/%s", directory, name), *text = NULL;
	json_auto_t *value = NULL;
	json_error_t error;
	size_t len;

	PC_TRY(pc_file_read(AT_FDCWD, path, JSON_MAX, &text, &len));
	/* A limit can be 2^64 - 1, which is no integer to jansson. */
	value = json_loadb(text, len, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
	if (!json_is_object(value))
		return pc_fail(EINVAL, "%s:%d:%d: %s", path, error.line, error.column,
			       value ? "this is not a JSON object" : error.text);
	*object = pc_take(value);
	return 0;
}

bool pc_container_may_have(const json_t *process, const char *capability)
{
	json_auto_t *name = json_string(capability);
	const char *set;
	json_t *list;

	json_object_foreach(json_object_get(process, "capabilities"), set, list)
		if (pc_json_contains(list, name))
			return true;
	return !pc_json_has(process, "capabilities");
}

static bool has_user_namespace(const json_t *spec)
{
	json_t *namespace;
	size_t i;

	json_array_foreach(json_object_get(json_object_get(spec, "linux"), "namespaces"), i,
			   namespace)
		if (pc_json_is(namespace, "type", "user"))
			return true;
	return false;
}

static void read_process(struct pc_container *c)
{
	static const char *const host_powers[] = { "CAP_SYS_ADMIN", "CAP_SYS_MODULE",
						   "CAP_SYS_RAWIO", "CAP_BPF" };
	const json_t *process = json_object_get(c->spec, "process");
	struct pc_joining_container *member = &c->as_member;

	pc_json_to_strings(json_object_get(process, "env"), &c->environment);
	pc_json_to_strings(json_object_get(process, "args"), &c->command);
	pc_vec_push(&c->command, NULL);
	for (size_t i = 0; i < PC_COUNT(host_powers); i++)
		member->is_privileged |= pc_container_may_have(process, host_powers[i]) &&
					 !has_user_namespace(c->spec);
	member->is_privileged |= pc_container_may_have(
		process, "CAP_NET_ADMIN"); /* it can redirect its own packets */
	member->has_raw_sockets = pc_container_may_have(process, "CAP_NET_RAW");
}

static int find_root(struct pc_container *c, const char *bundle)
{
	const char *given = pc_json_string(json_object_get(c->spec, "root"), "path");
	__free char *path = *given == '/' ? pc_strdup(given) : pc_format("%s/%s", bundle, given);

	c->root = realpath(path, NULL);
	return c->root ? 0 : pc_fail_errno("cannot find the container's root %s", path);
}

int pc_container_read_bundle(struct pc_container *c, const char *id, const char *bundle)
{
	c->id = id;
	PC_TRY(pc_container_read_json(bundle, "config.json", &c->spec));
	read_process(c);
	c->tags = json_object();
	json_object_update(c->tags, json_object_get(c->spec, "annotations"));
	c->as_member.tags = json_pack("{s:s}", "container_id", c->id);
	return 0;
}

/* The systemd driver has SLICE:PREFIX:NAME. */
char *pc_container_expected_cgroup(const struct pc_container *c)
{
	__free char *given =
		pc_strdup(pc_json_string(json_object_get(c->spec, "linux"), "cgroupsPath"));
	char *name = given, *slice = strsep(&name, ":"), *prefix = strsep(&name, ":");
	__free char *above = NULL;

	if (!name)
		return pc_format("%s%s", *slice == '/' ? "" : "/", *slice ? slice : c->id);
	above = pc_cgroup_of_slice(*slice ? slice : "system.slice");
	return pc_format("%s/%s-%s.scope", above, prefix, name);
}

int pc_container_read(struct pc_container *c, json_t *state)
{
	const char *bundle = pc_json_string(state, "bundle");
	int64_t pid = pc_json_number(state, "pid");

	c->state = state;
	c->id = pc_json_string(state, "id");
	if (!*c->id || !*bundle || pid <= 1 || pid > INT32_MAX)
		return pc_fail(
			EINVAL,
			"the container's state lacks its id, bundle or pid; this is a hook for createRuntime");
	PC_TRY(pc_container_read_bundle(c, c->id, bundle));
	PC_TRY(pc_cgroup_of((pid_t)pid, &c->as_member.cgroup));
	PC_TRY(find_root(c, bundle));
	c->as_member.view = (struct pc_mount_view){ (pid_t)pid, c->root, true };
	return 0;
}

void pc_container_clear(struct pc_container *c)
{
	json_decref(c->spec);
	json_decref(c->tags);
	free(c->root);
	pc_strings_clear(&c->command);
	pc_strings_clear(&c->environment);
	pc_joining_container_clear(&c->as_member);
}
