// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/session.h"

#include <argz.h>
#include <inttypes.h>
#include <sha2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "actions/triggers.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "collector/pinned_rows.h"
#include "events/decode.h"
#include "events/mask.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "session/inspection.h"
#include "session/job_mounts.h"
#include "session/own_events.h"
#include "session/volume_mounts.h"
#include "store/lineage.h"
#include "store/retention.h"
#include "sys/process.h"

#define INLINE_POLICY_MAX 16384 /* a larger one appears in an event only by its digest */

static char *digest_of(const char *text)
{
	char sum[SHA256_DIGEST_STRING_LENGTH];

	return pc_format("sha256:%s", SHA256Data((const uint8_t *)text, strlen(text), sum));
}

char *pc_session_policy_digest(const struct pc_policy *policy)
{
	json_auto_t *document = pc_policy_to_json(policy);
	__free char *text = pc_json_dump(document);

	return digest_of(text);
}

static json_t *list_volumes(const struct pc_files *files)
{
	const struct pc_roots *roots = &files->roots;
	json_t *volumes = json_array();

	pc_vec_each(root, &roots->list)
		if (root->volume && !*root->prefix)
			json_array_append_new(
				volumes, json_pack("{s:o,s:o}", "name",
						   pc_json_text(pc_root_volume_name(roots, root)),
						   "path", pc_json_text(pc_root_host_path(root))));
	pc_vec_each(root, &files->url_roots)
		json_array_append_new(volumes, json_pack("{s:o,s:o}", "name",
							 pc_json_text(pc_url_root_name(root)),
							 "path", pc_json_text(root->volume->path)));
	return volumes;
}

static json_int_t own_mount_namespace(void)
{
	struct stat namespace = { 0 };

	stat("/proc/self/ns/mnt", &namespace);
	return (json_int_t) namespace.st_ino;
}

bool pc_session_has_stale_credentials(const struct pc_session_row *row)
{
	return pc_json_has(row->details, "agent_mounts") &&
	       pc_json_number(row->details, "agent_mounts") != own_mount_namespace();
}

int pc_session_store_policy(const struct pc_live_session *s, const struct pc_policy *policy,
			    json_t *details, json_t *fields)
{
	const struct pc_backend *backend = s->files.backend;
	json_auto_t *document = pc_policy_to_json(policy), *volumes = list_volumes(&s->files);
	json_t *roots = pc_roots_to_json(&s->files.roots);
	json_t *filesystems = pc_filesystems_to_json(&s->files.roots.filesystems);
	__free char *text = pc_json_dump(document), *digest = digest_of(text);
	json_auto_t *shared = json_pack("{s:s,s:s?,s:s,s:s?}", "mode", pc_mode_names[policy->audit],
					"group", policy->group, "policy_digest", digest,
					"file_backend", backend ? backend->name : NULL);
	uint64_t misses = backend ? pc_prog_group_misses(s->host->instance, backend->group) : 0;

	pc_url_roots_describe(&s->files.url_roots, roots, filesystems);
	if (s->ca_directory)
		json_object_set_new(fields, "ca_directory", json_string(s->ca_directory));
	if (s->kind == PC_KIND_POD &&
	    (policy->credentials.len || pc_json_has(s->row.details, "agent_mounts")))
		json_object_set_new(details, "agent_mounts", json_integer(own_mount_namespace()));
	json_object_update(details, shared);
	json_object_update_new(details, json_pack("{s:O,s:o,s:o,s:I}", "volumes", volumes, "roots",
						  roots, "filesystems", filesystems, "hook_misses",
						  (json_int_t)misses));
	json_object_update(fields, shared);
	json_object_update_new(
		fields,
		json_pack("{s:O,s:o,s:O,s:b}", "policy",
			  strlen(text) <= INLINE_POLICY_MAX ? document : json_null(), "resolvers",
			  pc_addrs_to_json(pc_network_resolvers(&s->network, policy)), "volumes",
			  volumes, "closes_new_sockets", s->confinement.has_hooks));
	PC_TRY(pc_store_add_policy(s->host->store, digest, text));
	return pc_store_add_volumes(s->host->store, volumes);
}

struct socket_search {
	struct pc_live_session *session;
	const struct pc_policy *policy;
};

static int find_open_sockets(int proc, void *context)
{
	const struct socket_search *search = context;
	pc_unix_sockets *sockets = &search->session->confinement.open_sockets;

	pc_unix_sockets_find(sockets, &search->policy->sockets);
	if (search->session->kind == PC_KIND_CGROUP) /* it may be a service's */
		pc_unix_sockets_add(sockets, "/run/systemd/notify");
	return 0;
}

/* A pod's author chooses the paths within it, so only the node's count. They are its runtime's. */
static int find_view_of_files(const struct pc_live_session *s, struct pc_mount_view *view)
{
	struct pc_process_stat stat;

	*view = s->view;
	if (s->kind != PC_KIND_POD)
		return 0;
	if (pc_process_stat(s->view.pid, &stat))
		return pc_fail(ESRCH, "the pod's sandbox is not running");
	view->pid = stat.parent;
	return 0;
}

int pc_session_prepare(struct pc_live_session *s, const struct pc_policy *policy)
{
	struct pc_mount_view files;

	PC_TRY(pc_deciders_init(&s->deciders, &policy->approvals));
	PC_TRY(find_view_of_files(s, &files));
	PC_TRY(pc_files_open(&s->files, policy, &files));
	if (!policy->audit)
		PC_TRY(pc_mount_view_visit(&files, find_open_sockets,
					   &(struct socket_search){ s, policy }));
	return pc_network_read(&s->network, &s->view);
}

/* A task's files are traced for one session, and have one writer. */
static int check_alone_with_files(const struct pc_session_cgroup *cg, const pc_session_ids *others)
{
	struct pc_session other;

	pc_vec_each(id, others)
		if (*id != cg->session && !pc_map_find_session(cg->instance, *id, &other) &&
		    other.file_backend && other.kind != PC_SESSION_PROBE)
			return pc_fail(
				EBUSY,
				"session " PC_ID_FORMAT
				" has volumes or secrets, and of sessions that lie within each other only one can; name them all in the outer policy",
				*id);
	return 0;
}

int pc_session_install(struct pc_live_session *s, const struct pc_policy *policy,
		       struct pc_session *settings)
{
	settings->grace_ns = policy->dns_grace * PC_SECOND;
	settings->loopback = policy->loopback;
	settings->audit = policy->audit;
	settings->guarded = !policy->audit;
	settings->generation = s->cgroup->generation;
	memcpy(settings->record_types, policy->record_types, sizeof(settings->record_types));
	if (s->files.roots.list.len) {
		PC_TRY(check_alone_with_files(s->cgroup, &s->cgroup->nest.outer));
		PC_TRY(check_alone_with_files(s->cgroup, &s->cgroup->nest.inner));
	}
	PC_TRY(pc_network_install(&s->network, policy, s->cgroup));
	PC_TRY(pc_files_install(&s->files, policy, s->host->journal, s->cgroup, settings));
	PC_TRY(pc_inspection_install(s, policy));
	return settings->guarded ? pc_confinement_guard(&s->confinement, s->cgroup) : 0;
}

/* A group of its own would let an inner session's writes pass for another's. */
static void inherit_group(const struct pc_live_session *s, struct pc_policy *policy)
{
	pc_vec_each(id, &s->cgroup->nest.outer) {
		__session_row struct pc_session_row outer = { 0 };
		const char *group;

		if (pc_store_get_session(s->host->store, *id, &outer) ||
		    !pc_json_has(outer.details, "group"))
			continue;
		group = pc_json_string(outer.details, "group");
		if (policy->group && strcmp(policy->group, group) != 0)
			pc_say("warning: inside session %s, this one has that one's group, %s",
			       outer.name, group);
		free(policy->group);
		policy->group = pc_strdup(group);
		return;
	}
}

/* What `session_start` and `ps` both tell, beside the policy. */
static json_t *describe(const struct pc_live_session *s, const struct pc_opening *opening)
{
	const pc_session_ids *outer = &s->cgroup->nest.outer;
	bool is_escapable =
		s->kind == PC_KIND_RUN ? !s->confinement.is_complete : opening->is_escapable;
	json_t *facts = json_pack("{s:s,s:o,s:b,s:o,s:o}", "kind", pc_kind_names[s->kind], "labels",
				  json_incref(opening->tags) ?: json_object(), "escapable",
				  is_escapable, "cgroup", pc_json_text(s->cgroup->path), "within",
				  pc_json_from_id(outer->len ? outer->items[outer->len - 1] : 0));
	struct pc_store_settings settings = { .mask_argv = true };
	__free char *words = NULL;
	size_t len;

	if (argz_create(opening->command, &words, &len))
		pc_must(NULL);
	pc_store_get_settings(s->host->store, &settings);
	pc_mask_set_list(facts, "command", words ?: "", len, settings.mask_argv);
	return facts;
}

static int record_start(struct pc_live_session *s, const struct pc_policy *policy,
			const struct pc_opening *opening)
{
	json_auto_t *fields = pc_event_fields_new("");
	struct pc_store *store = s->host->store;

	s->row.details = describe(s, opening);
	json_object_update(fields, s->row.details);
	json_object_set_new(fields, "closed_sockets",
			    pc_json_strings(&s->confinement.closed_sockets));
	PC_TRY(pc_session_store_policy(s, policy, s->row.details, fields));
	json_object_update(s->row.details, opening->details);
	json_object_update_new(s->row.details,
			       json_pack("{s:b,s:s,s:I,s:o}", "own_mounts",
					 s->kind == PC_KIND_RUN && !policy->audit, "boot",
					 pc_boot_id(), "maps",
					 (json_int_t)pc_map_set_id(s->host->instance), "network",
					 pc_network_to_json(&s->network)));
	json_object_set(s->row.details, "mounts", s->files.mount_plan);
	json_object_set(s->row.details, "job_mounts", s->job_mounts);
	PC_TRY(pc_store_add_session(store, &s->row));
	PC_TRY(pc_pinned_row_save(s->host->instance, store, s->row.id));
	return pc_record_own_event(store, s->row.id, 1, PC_EVENT_SESSION_START,
				   json_incref(fields));
}

static int attach(const struct pc_live_session *s, struct pc_session *settings)
{
	PC_TRY(pc_session_cgroup_attach(s->cgroup, settings));
	return s->has_gateways ? pc_link_pins_hide_steering(s->host->instance, s->cgroup->pin_dir) :
				 0;
}

/*
 * The programs are attached within the transaction, so no collector meets an event whose session it
 * cannot look up. After a power cut, the session's row is what tells that its labels may be
 * missing.
 */
static int begin(struct pc_live_session *s, struct pc_policy *policy,
		 const struct pc_opening *opening)
{
	struct pc_session settings = { .kind = opening->kind };
	struct pc_store *store = s->host->store;

	inherit_group(s, policy);
	PC_TRY(pc_network_set_netns(s->view.pid, s->cgroup, &settings));
	PC_TRY(pc_session_install(s, policy, &settings));
	PC_TRY(pc_session_mount_volumes(s));
	PC_TRY(pc_triggers_set(s->cgroup, policy));
	if (s->kind == PC_KIND_RUN && settings.guarded)
		PC_TRY(pc_confinement_plan(&s->confinement, policy, s->host->instance));
	PC_TRY(pc_nest_slot_load(s->host->instance, pc_link_pins_nest_slot(s->cgroup->pin_dir)));
	PC_TRY(pc_store_set_durable(
		store,
		s->files.url_roots.len || pc_filesystems_are_lasting(&s->files.roots.filesystems)));
	PC_TRY(pc_store_begin(store, true));
	PC_TRY(pc_store_end(store, record_start(s, policy, opening) ?: attach(s, &settings)));
	return pc_store_set_durable(store, false);
}

int pc_session_abandon(struct pc_live_session *s, int failure)
{
	__free char *cause = pc_strdup(pc_error_message());

	pc_inspection_end(s->host, s->cgroup->session);
	pc_job_mounts_remove(s->job_mounts);
	pc_session_cgroup_destroy(s->cgroup);
	return pc_fail(-failure, "%s", cause);
}

char *pc_node_name(void)
{
	const char *node = getenv("PORTCULLIS_NODE");
	struct utsname system;

	uname(&system);
	return pc_strdup(node && !pc_policy_check_name(node) ? node : system.nodename);
}

int pc_session_begin(struct pc_live_session *s, struct pc_policy *policy,
		     const struct pc_opening *opening)
{
	int result;

	s->row = (struct pc_session_row){
		.id = s->cgroup->session,
		.name = pc_strdup(opening->name),
		.node = pc_node_name(),
		.started = pc_clock_now(CLOCK_REALTIME),
		.status = PC_NO_STATUS,
	};
	result = begin(s, policy, opening);
	return result ? pc_session_abandon(s, result) : 0;
}

int pc_session_start(struct pc_live_session *s, struct pc_host *host, struct pc_policy *policy,
		     const struct pc_opening *opening)
{
	s->host = host;
	host->instance->written = pc_alloc(sizeof(struct pc_written_keys));
	PC_TRY(pc_session_cgroup_create(host->instance, 0, &s->cgroup));
	return pc_session_begin(s, policy, opening);
}

json_t *pc_session_process_details(pid_t pid)
{
	struct pc_process_stat stat = { 0 };

	pc_process_stat(pid, &stat); /* if it has already ended, there is nothing to recognise */
	return json_pack("{s:i,s:I}", "pid", pid, "pid_started", (json_int_t)stat.started);
}

int pc_session_set_command(struct pc_live_session *s, pid_t pid)
{
	json_auto_t *details = pc_session_process_details(pid);

	PC_TRY(pc_store_begin(s->host->store, true));
	return pc_store_end(s->host->store, pc_pinned_row_amend(s->host->instance, s->host->store,
								s->row.id, details));
}

void pc_session_clear(struct pc_live_session *s)
{
	json_decref(pc_take(s->job_mounts));
	pc_session_cgroup_free(s->cgroup);
	pc_files_clear(&s->files);
	pc_network_clear(&s->network);
	pc_confinement_clear(&s->confinement);
	pc_session_row_clear(&s->row);
	pc_deciders_clear(&s->deciders);
	json_decref(s->credentials);
	free(s->ca_directory);
}
