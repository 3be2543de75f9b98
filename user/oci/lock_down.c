// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "oci/lock_down.h"

#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "confine/lock_down.h"
#include "events/vocabulary.h"
#include "session/own_events.h"
#include "store/sessions.h"
#include "sys/process.h"

#define HOST_MOUNT "a mount of the host's "

/* These return what is wrong, or NULL. */

/* The same ones as the kernel refuses to the job's own processes. */
static char *find_capability(const json_t *process)
{
	static const char *const refused[] = { "CAP_SYS_ADMIN",	     "CAP_BPF",
					       "CAP_PERFMON",	     "CAP_NET_ADMIN",
					       "CAP_SYS_MODULE",     "CAP_SYS_BOOT",
					       "CAP_SYS_RAWIO",	     "CAP_SYS_TIME",
					       "CAP_DAC_READ_SEARCH" };

	for (size_t i = 0; i < PC_COUNT(refused); i++)
		if (pc_container_may_have(process, refused[i]))
			return pc_strdup(refused[i]);
	return NULL;
}

static char *find_device(const json_t *spec)
{
	static const char *const harmless[] = { "/dev/null",	"/dev/zero",
						"/dev/full",	"/dev/random",
						"/dev/urandom", "/dev/tty",
						"/dev/kvm",	NULL };
	json_t *device;
	size_t i;

	json_array_foreach(json_object_get(json_object_get(spec, "linux"), "devices"), i, device)
		if (pc_text_choice(pc_json_string(device, "path"), harmless) < 0)
			return pc_format("the device %s", pc_json_string(device, "path"));
	return NULL;
}

static bool has_option(const json_t *mount, const char *option)
{
	json_auto_t *word = json_string(option);

	return pc_json_contains(json_object_get(mount, "options"), word);
}

/* Docker's directory, in which a container's or a step's root lies. */
static char *find_engines_files(const struct pc_container *c)
{
	static const char *const parts[] = { "/buildkit/", "/rootfs/", "/overlay2/",
					     "/vfs/",	   "/btrfs/",  "/zfs/" };

	for (size_t i = 0; i < PC_COUNT(parts); i++)
		if (strstr(c->root, parts[i]))
			return pc_must(strndup(c->root, strstr(c->root, parts[i]) - c->root));
	return pc_strdup("/var/lib/docker");
}

/* A named volume can be a mount of anything. The guard hooks decide about a socket. */
static bool may_mount(const json_t *mount, const char *engine, const json_t *places)
{
	__free char *path = pc_path_resolve(pc_json_string(mount, "source"), true);
	__free char *volumes = pc_format("%s/volumes", engine);
	struct statx file;

	if (statx(AT_FDCWD, path, 0, STATX_TYPE, &file))
		return false;
	if (S_ISSOCK(file.stx_mode) ||
	    (S_ISREG(file.stx_mode) && (has_option(mount, "ro") || has_option(mount, "rro"))))
		return true;
	if (pc_path_is_within(path, volumes))
		return !(file.stx_attributes & STATX_ATTR_MOUNT_ROOT);
	for (size_t i = 0; i < json_array_size(places); i++)
		if (pc_path_is_within(path, json_string_value(json_array_get(places, i))))
			return true;
	return pc_path_is_within(path, engine) && strcmp(path, engine) != 0;
}

static char *find_mount(const struct pc_container *c, const json_t *places)
{
	__free char *engine = find_engines_files(c);
	json_t *mount;
	size_t i;

	json_array_foreach(json_object_get(c->spec, "mounts"), i, mount)
		if ((pc_json_is(mount, "type", "bind") || has_option(mount, "bind") ||
		     has_option(mount, "rbind")) &&
		    !may_mount(mount, engine, places))
			return pc_format(HOST_MOUNT "%s", pc_json_string(mount, "source"));
	return NULL;
}

static int refuse(struct pc_host *host, uint64_t session, const char *what)
{
	const struct pc_reason_words *reason = &pc_reasons[PC_REASON_LOCKED_DOWN];
	json_t *fields = pc_event_fields_new(reason->text);

	json_object_update_new(fields, json_pack("{s:s,s:o}", "reason_code", reason->code, "target",
						 pc_json_text(what)));
	if (pc_record_event_now(host->instance, host->store, session, PC_EVENT_ESCAPE, fields))
		pc_say("warning: this refusal could not be recorded: %s", pc_error_message());
	return pc_fail(
		EPERM, "the job is locked down, so no container may have %s%s", what,
		pc_text_starts_with(what, HOST_MOUNT) ?
			"; it may mount read-only files, and what is below a directory of may-mount" :
			"");
}

int pc_lock_down_check_container(struct pc_host *host, uint64_t session,
				 const struct pc_container *c)
{
	__session_row struct pc_session_row row = { 0 };
	__free char *what = NULL;

	PC_TRY(pc_store_get_session(host->store, session, &row));
	what = find_capability(json_object_get(c->spec, "process")) ?:
		       find_device(c->spec)			    ?:
		       find_mount(c, json_object_get(row.details, "may_mount"));
	if (!what && pc_process_shares(c->as_member.view.pid, "ns/pid"))
		what = pc_strdup("the host's processes");
	return what ? refuse(host, session, what) : 0;
}

int pc_lock_down_find(uint64_t *session)
{
	__instance struct pc_instance *instance = NULL;
	int result = pc_instance_open(false, &instance);

	*session = 0;
	return result == -ENOENT ? 0 : result ?: pc_locked_session(instance, session);
}

int pc_lock_down_check_exec(uint64_t session, pid_t pid, const char *path)
{
	__free char *directory = pc_strdup(path ?: ""), *what = NULL;
	__host struct pc_host host = { 0 };
	json_auto_t *process = NULL;

	PC_TRY(pc_host_open(&host, true));
	if (path)
		PC_TRY(pc_container_read_json(dirname(directory), strrchr(path, '/') ?: path,
					      &process));
	if (!pc_session_holds_process(host.instance, session, pid))
		what = pc_strdup("a new process, unless it is the job's");
	else if (pc_json_has(process, "capabilities"))
		what = find_capability(process);
	return what ? refuse(&host, session, what) : 0;
}
