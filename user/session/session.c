// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/session.h"

#include <argz.h>
#include <sha2.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"
#include "events/decode.h"
#include "events/intervene.h"
#include "events/mask.h"
#include "store/lineage.h"
#include "store/retention.h"

#define INLINE_POLICY_MAX 16384 /* a larger one appears in session_start only by its digest */

int pc_session_prepare(struct pc_live_session *s, const struct pc_policy *policy)
{
	PC_TRY(pc_files_open(&s->files, policy));
	return pc_network_read(&s->network, policy);
}

static int pin_policy(struct pc_live_session *s, const struct pc_policy *policy)
{
	struct pc_session settings = {
		.grace_ns = policy->dns_grace * PC_SECOND,
		.loopback = policy->loopback,
		.audit = policy->audit,
		.guarded = !policy->audit,
	};

	memcpy(settings.record_types, policy->record_types, sizeof(settings.record_types));
	PC_TRY(pc_network_install(&s->network, policy, s->enclosure));
	PC_TRY(pc_files_install(&s->files, policy, s->host, s->enclosure, &settings));
	if (settings.guarded)
		PC_TRY(pc_confinement_plan(&s->confinement, policy, s->enclosure));
	return pc_enclosure_attach(s->enclosure, &settings);
}

/* What `session_start` and `ps` both tell. */
static json_t *describe(const struct pc_live_session *s, const struct pc_policy *policy,
			char *const *command, const char *digest)
{
	const struct pc_backend *backend = s->files.backend;
	const char *cgroup = s->enclosure->cgroup_path;
	json_t *facts = json_pack(
		"{s:s,s:s?,s:{},s:s,s:s?,s:b,s:o}", "mode", policy->audit ? "audit" : "enforce",
		"group", policy->group, "labels", "policy_digest", digest, "file_backend",
		backend ? backend->name : NULL, "escapable", !s->confinement.is_complete, "cgroup",
		pc_text_json(cgroup, strlen(cgroup)));
	struct pc_store_settings settings = { .mask_argv = true };
	__free char *words = NULL;
	size_t len;

	if (argz_create(command, &words, &len))
		pc_must(NULL);
	pc_store_get_settings(s->host->store, &settings);
	pc_mask_set_list(facts, "command", words, len, settings.mask_argv);
	return facts;
}

static int record_volumes(const struct pc_live_session *s, json_t *fields)
{
	json_t *volumes = json_array();

	pc_vec_each(root, &s->files.roots.list)
		if (root->volume && !*root->prefix)
			json_array_append_new(volumes, json_pack("{s:o,s:o}", "name",
								 pc_json_text(root->volume_name),
								 "path", pc_json_text(root->path)));
	json_object_set_new(fields, "volumes", volumes);
	return pc_store_add_volumes(s->host->store, volumes);
}

static int record_start(struct pc_live_session *s, const struct pc_policy *policy,
			char *const *command)
{
	json_auto_t *document = pc_policy_to_json(policy), *resolvers = json_array();
	json_auto_t *fields = pc_event_fields_new("");
	__free char *text = pc_json_dump(document), *digest = NULL;
	const struct pc_backend *backend = s->files.backend;
	char sum[SHA256_DIGEST_STRING_LENGTH];
	struct pc_store *store = s->host->store;

	digest = pc_format("sha256:%s", SHA256Data((uint8_t *)text, strlen(text), sum));
	s->row.details = describe(s, policy, command, digest);
	json_object_update(fields, s->row.details);
	json_object_set(fields, "policy",
			strlen(text) <= INLINE_POLICY_MAX ? document : json_null());
	pc_vec_each(addr, &s->network.resolvers)
		json_array_append_new(resolvers, json_string(pc_addr_format(addr).text));
	json_object_set(fields, "resolvers", resolvers);
	json_object_set_new(fields, "closes_new_sockets", json_boolean(s->confinement.has_hooks));
	json_object_set_new(fields, "closed_sockets",
			    pc_json_strings(&s->confinement.closed_sockets));

	json_object_update_new(
		s->row.details,
		json_pack("{s:s,s:o,s:o,s:I}", "boot", pc_boot_id(), "roots",
			  pc_roots_to_json(&s->files.roots), "filesystems",
			  pc_filesystems_to_json(&s->files.roots.filesystems), "hook_misses",
			  (json_int_t)(backend ?
					       pc_group_misses(s->host->instance, backend->group) :
					       0)));
	PC_TRY(pc_store_add_policy(store, digest, text));
	PC_TRY(pc_store_add_session(store, &s->row));
	PC_TRY(record_volumes(s, fields));
	return pc_record_own_event(store, s->row.id, 1, "session_start", json_incref(fields));
}

/* After a power cut, the session's row is what tells that its labels may be missing. */
static int start(struct pc_live_session *s, const struct pc_policy *policy, char *const *command)
{
	struct pc_store *store = s->host->store;

	PC_TRY(pin_policy(s, policy));
	PC_TRY(pc_store_set_durable(store,
				    pc_filesystems_are_lasting(&s->files.roots.filesystems)));
	PC_TRY(pc_store_begin(store, true));
	PC_TRY(pc_store_end(store, record_start(s, policy, command)));
	return pc_store_set_durable(store, false);
}

int pc_session_start(struct pc_live_session *s, struct pc_host *host,
		     const struct pc_policy *policy, const char *name, char *const *command)
{
	__free char *cause = NULL;
	struct utsname system;
	int result;

	s->host = host;
	PC_TRY(pc_enclosure_create(host->instance, &s->enclosure));
	uname(&system);
	s->row = (struct pc_session_row){
		.id = s->enclosure->id,
		.name = pc_strdup(name),
		.node = pc_strdup(system.nodename),
		.started = pc_clock_now(CLOCK_REALTIME),
		.status = PC_NO_STATUS,
	};
	result = start(s, policy, command);
	if (!result)
		return 0;
	cause = pc_strdup(pc_error_message());
	pc_enclosure_destroy(s->enclosure);
	return pc_fail(-result, "%s", cause);
}

int pc_session_set_command(struct pc_live_session *s, pid_t pid)
{
	struct pc_process_stat stat = { 0 };
	json_auto_t *details = NULL;

	pc_process_stat(pid, &stat); /* if it has already ended, there is nothing to recognise */
	details = json_pack("{s:i,s:I}", "pid", pid, "pid_started", (json_int_t)stat.started);
	PC_TRY(pc_store_begin(s->host->store, true));
	return pc_store_end(s->host->store,
			    pc_store_amend_session(s->host->store, s->row.id, details));
}

void pc_session_clear(struct pc_live_session *s)
{
	pc_enclosure_free(s->enclosure);
	pc_files_clear(&s->files);
	pc_network_clear(&s->network);
	pc_confinement_clear(&s->confinement);
	pc_session_row_clear(&s->row);
}
