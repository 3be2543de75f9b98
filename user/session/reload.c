// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/reload.h"

#include <inttypes.h>
#include <string.h>

#include "actions/triggers.h"
#include "base/text.h"
#include "cgroup/control.h"
#include "cgroup/members.h"
#include "collector/pinned_rows.h"
#include "files/root_maps.h"
#include "loader/maps.h"
#include "loader/purge.h"
#include "loader/upgrade.h"
#include "policy/copy.h"
#include "policy/grants.h"
#include "policy/stored.h"
#include "policy/warnings.h"
#include "session/keeper.h"
#include "session/own_events.h"
#include "session/session.h"
#include "session/volume_mounts.h"
#include "sys/process.h"

struct request {
	uint64_t id;
	const struct pc_policy *policy;
	const char *config;
	bool adds;
	const char *grant; /* a rule, or NULL */
	int64_t until;
};

struct reload {
	struct pc_live_session *session;
	struct pc_policy *policy;
	const char *config;
	struct pc_session before, after;
	json_t *old_policy, *grants;
	json_t *control; /* the fields of an event to go with it, or NULL */
	bool was_unwatched;
};

/* What it has written so far bears its group. */
static void keep_group(const struct pc_session_row *row, struct pc_policy *policy)
{
	free(policy->group);
	policy->group = pc_json_has(row->details, "group") ?
				pc_strdup(pc_json_string(row->details, "group")) :
				NULL;
}

int pc_reload_choose(const struct pc_session_row *row, const struct pc_config *config,
		     struct pc_policy **policy)
{
	__free char *digest = NULL;
	struct pc_choice choice;

	if (!pc_json_has(row->details, "facts"))
		return pc_fail(EINVAL, "no config chose its policy; use --policy");
	PC_TRY(pc_config_choose(config, json_object_get(row->details, "facts"), &choice));
	if (!choice.policy)
		return pc_fail(EINVAL,
			       "the config now exempts it, but only 'detach' releases a session");
	if (pc_json_flag(row->details, "audits"))
		pc_policy_audit_all(choice.policy);
	keep_group(row, choice.policy);
	pc_grants_apply(json_object_get(row->details, "grants"), choice.policy);
	digest = pc_session_policy_digest(choice.policy);
	if (pc_json_is(row->details, "policy_digest", digest) &&
	    !pc_session_has_stale_credentials(row))
		pc_policy_free(pc_take(choice.policy));
	*policy = choice.policy;
	return 0;
}

static int find_session(struct pc_keeper *k, uint64_t id, struct reload *r)
{
	struct pc_live_session *s = &k->session;

	PC_TRY(pc_host_open(&k->host, true));
	pc_instance_lock(k->host.instance, PC_LOCK_CHANGE(id), true);
	PC_TRY(pc_pinned_row_get_verified(k->host.instance, k->host.store, id, &s->row));
	s->kind = pc_session_row_kind(&s->row);
	s->cgroup = pc_session_cgroup_find(k->host.instance, id, NULL);
	if (s->row.ended || s->cgroup->fd < 0 ||
	    pc_map_find_session(k->host.instance, id, &r->before) || r->before.closed)
		return pc_fail(ESRCH, "it has ended");
	s->cgroup->generation = r->before.generation + 1;
	pc_nest_find(k->host.instance, s->cgroup->path, &s->cgroup->nest);
	r->was_unwatched = pc_is_unwatched(&k->host, &s->row,
					   s->kind == PC_KIND_RUN &&
						   !pc_instance_is_locked(k->host.instance, id));
	return pc_store_get_policy(k->host.store, pc_json_string(s->row.details, "policy_digest"),
				   &r->old_policy);
}

/* An attached session's paths are those of its first process, while that lasts. */
static int look_around(struct reload *r)
{
	struct pc_live_session *s = r->session;
	const json_t *kept = json_object_get(s->row.details, "network");
	pid_t first = (pid_t)pc_json_number(s->row.details, "pid");

	if (s->kind >= PC_KIND_CGROUP &&
	    pc_process_is_alive(first, pc_json_number(s->row.details, "pid_started")))
		s->view =
			(struct pc_mount_view){ first, .is_container = s->kind == PC_KIND_CONTAINER,
						.pod_volumes = json_string_value(json_object_get(
							s->row.details, "pod_volumes")) };
	PC_TRY(pc_session_prepare(s, r->policy));
	if (kept)
		pc_network_from_json(&s->network, kept);
	return 0;
}

static void warn_of_what_stays(const struct reload *r, const struct pc_policy *given)
{
	const json_t *details = r->session->row.details;
	const json_t *sockets =
		json_object_get(json_object_get(r->old_policy, "network"), "sockets");
	json_auto_t *wanted = given->sockets.len ? pc_json_strings(&given->sockets) : NULL;
	bool is_confined = !pc_json_flag(details, "escapable");

	if (given->group && !pc_json_is(details, "group", given->group))
		pc_say("warning: a session keeps the group that it began with");
	if (r->session->kind != PC_KIND_RUN)
		return;
	if (r->before.audit && !given->audit && !is_confined)
		pc_say("warning: a command that was started in audit mode is not confined, and can undo its policy");
	if ((wanted || json_array_size(sockets)) && !json_equal(wanted, sockets))
		pc_say("warning: the unix sockets that were hidden from its command stay hidden, and only security hooks can close the others");
}

/*
 * A type that both policies have keeps its place, so a program that reads the list meanwhile finds
 * it.
 */
static void align_record_types(const __u16 *old, __u16 *types)
{
	for (int i = 0; i < PC_RECORD_TYPES_MAX; i++) {
		for (int j = 0; old[i] && j < PC_RECORD_TYPES_MAX; j++) {
			if (types[j] == old[i]) {
				types[j] = types[i];
				types[i] = old[i];
			}
		}
	}
}

/*
 * Budgets are per session, so a rule that stays keeps what it has spent. Those that allow come
 * first.
 */
static int carry_budget(const void *key, size_t key_size, const void *value, void *context)
{
	const struct pc_rule_key *old_key = key;
	const struct pc_rule *old = value;
	const struct reload *r = context;
	const struct pc_session_cgroup *cg = r->session->cgroup;
	const json_t *entry =
		json_array_get(json_object_get(json_object_get(r->old_policy, "network"), "allow"),
			       old_key->number - 1);
	const char *text =
		json_string_value(json_is_object(entry) ? json_object_get(entry, "host") : entry);
	struct pc_rule_key new_key = { pc_session_cgroup_key(cg) };
	struct pc_rule new;

	if (old_key->session != pc_policy_key(&r->before) || !text ||
	    !(old->uploaded || old->names))
		return 0;
	pc_vec_each(rule, &r->policy->rules) {
		new_key.number += rule->list == PC_LIST_ALLOW;
		if (rule->list != PC_LIST_ALLOW || strcmp(rule->text, text) != 0)
			continue;
		PC_TRY(pc_map_get(cg->instance, "rules", &new_key, &new));
		new.uploaded = old->uploaded;
		new.names = old->names;
		return pc_map_put(cg->instance, "rules", &new_key, &new);
	}
	return 0;
}

static int install(struct reload *r)
{
	const struct pc_session_cgroup *cg = r->session->cgroup;

	PC_TRY(pc_session_cgroup_amend(cg));
	/*
	 * The policy before the present one has stayed for programs that were running at the time.
	 */
	PC_TRY(pc_purge_policy(cg->instance, cg->session, cg->generation - 2));
	PC_TRY(pc_purge_policy(cg->instance, cg->session, cg->generation));
	PC_TRY(pc_upgrade_session(cg->instance, cg->session));
	r->after = r->before;
	r->after.file_backend = PC_FILES_NONE;
	PC_TRY(pc_session_install(r->session, r->policy, &r->after));
	PC_TRY(pc_session_check_same_mounts(r->session));
	align_record_types(r->before.record_types, r->after.record_types);
	return 0;
}

/* Collectors need this before the first event under the new policy, whatever happens to us. */
static int record_generation(struct reload *r, json_t *details, json_t *fields)
{
	const struct pc_live_session *s = r->session;

	PC_TRY(pc_session_store_policy(s, r->policy, details, fields));
	return pc_store_add_generation(s->host->store, s->row.id, s->cgroup->generation, details);
}

static void complete_details(const struct reload *r, json_t *details)
{
	const json_t *old = r->session->row.details;
	json_t *filesystems = json_object_get(details, "filesystems"), *number;
	size_t i;

	json_array_foreach(json_object_get(old, "filesystems"), i, number)
		if (!pc_json_contains(filesystems, number))
			json_array_append(filesystems, number);
	if (pc_json_has(old, "file_backend"))
		json_object_del(details, "hook_misses");
	json_object_set_new(details, "config", r->config ? pc_json_text(r->config) : json_null());
	json_object_set_new(details, "kept", json_true());
	json_object_set(details, "grants", r->grants);
	if (r->was_unwatched)
		json_object_set_new(details, "was_unwatched", json_true());
	if (r->policy->audit || r->policy->sockets.len)
		json_object_set_new(details, "escapable", json_true());
}

static int record_and_swap(struct reload *r, json_t *details, json_t *fields)
{
	const struct pc_live_session *s = r->session;
	const struct pc_instance *instance = s->host->instance;

	complete_details(r, details);
	json_object_set(fields, "previous_digest",
			json_object_get(s->row.details, "policy_digest"));
	PC_TRY(pc_store_amend_session(s->host->store, s->row.id, details));
	PC_TRY(pc_record_next_event(instance, s->host->store, s->row.id, PC_EVENT_POLICY,
				    json_incref(fields)));
	if (r->control)
		PC_TRY(pc_record_next_event(instance, s->host->store, s->row.id, PC_EVENT_CONTROL,
					    json_incref(r->control)));
	PC_TRY(pc_map_each(instance, "rules", carry_budget, r));
	PC_TRY(pc_triggers_set(s->cgroup, r->policy));
	PC_TRY(pc_pinned_row_save_for(instance, s->host->store, s->row.id, s->cgroup->generation));
	return pc_control_swap(instance, r->after);
}

static int take_copy_back(const struct reload *r, int failure)
{
	__free char *cause = pc_strdup(pc_error_message());
	const struct pc_host *host = r->session->host;

	pc_pinned_row_save(host->instance, host->store, r->session->row.id);
	return pc_fail(-failure, "%s", cause);
}

static int swap(struct reload *r, json_t *details)
{
	json_auto_t *fields = pc_event_fields_of_caller(NULL, "");
	const struct pc_session_cgroup *cg = r->session->cgroup;
	struct pc_store *store = r->session->host->store;
	struct pc_session now;
	int result;

	PC_TRY(pc_store_begin(store, true));
	PC_TRY(pc_store_end(store, record_generation(r, details, fields)));
	PC_TRY(pc_store_begin(store, true));
	result = pc_store_end(store, record_and_swap(r, details, fields));
	if (result && (pc_map_find_session(cg->instance, cg->session, &now) ||
		       now.generation != cg->generation))
		return take_copy_back(r, result);
	if (result)
		pc_say("warning: the new policy is in force, but that could not be recorded: %s",
		       pc_error_message());
	if (r->policy->resolvers.len && pc_members_drop_resolvers(cg))
		pc_say("warning: its containers keep their own resolvers: %s", pc_error_message());
	return 0;
}

static json_t *present_policy(const struct reload *r)
{
	return pc_policy_resolve_volumes(r->old_policy,
					 json_object_get(r->session->row.details, "volumes"));
}

/* The session borrows the policy for as long as this process lasts. */
static int make_policy(const struct request *request, struct reload *r)
{
	json_auto_t *present = NULL;

	if (!request->adds) {
		r->policy = pc_policy_copy(request->policy);
		return 0;
	}
	if (!r->old_policy)
		return pc_fail(
			ENOENT,
			"the store has lost its policy; give a whole one with 'reload --policy'");
	/* An addition does not take the session away from its config. */
	r->config = json_string_value(json_object_get(r->session->row.details, "config"));
	present = present_policy(r);
	return pc_policy_extend(present, request->policy, &r->policy);
}

static int fail_for_lack(const json_t *grants, const char *host)
{
	__free char *list = pc_strdup(json_array_size(grants) ? "" : "none");

	for (size_t i = 0; i < json_array_size(grants); i++)
		pc_text_append(&list, ", ", pc_json_string(json_array_get(grants, i), "host"));
	return pc_fail(
		ENOENT,
		"it has no grant for %s (in force: %s); a rule of its policy goes with 'reload'",
		host, list);
}

/* Whoever grants to a tainted session knows of the taint. An earlier grant goes with the rest. */
static int change_grants(const struct request *request, struct reload *r)
{
	json_t *old = json_object_get(r->session->row.details, "grants");
	bool is_tainted = r->before.taint >= PC_TAINT_NARROW;

	r->grants = request->grant ? pc_grants_without(old, request->grant) : json_incref(old);
	if (!request->grant)
		return 0;
	if (!request->until && !pc_grants_have(old, request->grant))
		return fail_for_lack(r->grants, request->grant);
	if (request->until && r->before.taint == PC_TAINT_CUT)
		return pc_fail(EPERM, "it is isolated, which lasts for its life");
	r->control = pc_event_fields_of_caller(request->until ? "grant" : "revoke", "");
	json_object_set_new(r->control, "rule", json_string(request->grant));
	if (!request->until)
		return 0;
	if (request->until != PC_GRANTED_FOR_GOOD)
		json_object_set_new(r->control, "until",
				    json_string(pc_time_format(request->until).text));
	if (is_tainted)
		pc_say("warning: the session is tainted, and gets this all the same");
	return json_array_append_new(r->grants, json_pack("{s:s,s:I,s:o*}", "host", request->grant,
							  "until", (json_int_t)request->until,
							  "kept", is_tainted ? json_true() : NULL));
}

/* Its mounts were made at its start, so its record goes on saying what they are. */
static int keep_filesystem(struct reload *r)
{
	json_auto_t *wanted = pc_policy_filesystem_to_json(&r->policy->filesystem);
	json_t *present = json_object_get(r->old_policy, "filesystem");
	json_auto_t *part = json_pack("{s:O*}", "filesystem", present);
	__policy struct pc_policy *none = pc_policy_new(), *old = NULL;

	if (wanted == present || json_equal(wanted, present))
		return 0;
	if (!present)
		return pc_fail(
			ENOTSUP,
			"the new policy has 'filesystem', and only 'run' can give that, at a session's start");
	pc_say("warning: a session keeps the 'filesystem' that it began with");
	PC_TRY(pc_policy_extend(part, none, &old));
	pc_policy_filesystem_clear(&r->policy->filesystem);
	r->policy->filesystem = old->filesystem;
	old->filesystem = (struct pc_policy_filesystem){ 0 };
	return 0;
}

static void warn_of_grants(const struct request *request, const struct reload *r)
{
	json_auto_t *staying = pc_grants_without(r->grants, "");
	__strings pc_strings warnings = { 0 };
	__free char *own =
		request->grant ? pc_format("--allow: warning: '%s'", request->grant) : NULL;

	for (size_t i = 0; !request->adds && i < json_array_size(staying); i++)
		pc_say("the grant for %s stays; 'portcullis revoke' takes it back",
		       pc_json_string(json_array_get(staying, i), "host"));
	if (request->until)
		pc_policy_idle_warnings(r->policy, &warnings);
	pc_vec_each(line, &warnings)
		if (own && pc_text_starts_with(*line, own))
			pc_say("%s", *line + strlen("--allow: "));
}

static void warn_of_what_goes(const struct reload *r, const json_t *details)
{
	json_auto_t *before = present_policy(r), *stated = pc_policy_to_json(r->policy);
	json_auto_t *after = pc_policy_resolve_volumes(stated, json_object_get(details, "volumes"));

	if (pc_policy_warn_of_dropped(before, after) && !r->config)
		pc_say("reload replaces the whole policy; to add to one, use 'portcullis reload " PC_ID_FORMAT
		       " --add --allow RULE'",
		       r->session->row.id);
}

static int replace(struct pc_keeper *k, const struct request *request, struct reload *r)
{
	json_auto_t *details = json_object();

	PC_TRY(find_session(k, request->id, r));
	PC_TRY(make_policy(request, r));
	PC_TRY(change_grants(request, r));
	PC_TRY(pc_grants_apply(r->grants, r->policy));
	PC_TRY(keep_filesystem(r));
	keep_group(&r->session->row, r->policy);
	PC_TRY(look_around(r));
	PC_TRY(pc_keeper_claim(k));
	PC_TRY(install(r));
	PC_TRY(swap(r, details));
	warn_of_grants(request, r);
	if (request->grant)
		return 0;
	warn_of_what_goes(r, details);
	warn_of_what_stays(r, request->adds ? r->policy : request->policy);
	return 0;
}

static int reload(struct pc_keeper *k, const void *context)
{
	const struct request *request = context;
	struct reload r = { &k->session, .config = request->config };
	int result = replace(k, request, &r);
	__free char *cause = pc_strdup(pc_error_message());

	/* Our exit would taint the session, for the sake of a policy that it never had. */
	if (result && k->lock >= 0)
		pc_roots_depend_on_caller(k->session.cgroup, false);
	if (k->host.instance)
		pc_instance_unlock(k->host.instance, PC_LOCK_CHANGE(request->id));
	json_decref(r.old_policy);
	json_decref(r.grants);
	json_decref(r.control);
	return result ? pc_fail(-result, "%s", cause) : 0;
}

int pc_reload(uint64_t session, const struct pc_policy *policy, const char *config)
{
	return pc_keeper_run(reload, &(struct request){ session, policy, config }, &session);
}

int pc_reload_add(uint64_t session, const struct pc_policy *more)
{
	return pc_keeper_run(reload, &(struct request){ session, more, .adds = true }, &session);
}

int pc_reload_grant(uint64_t session, const char *rule, int64_t until)
{
	__policy struct pc_policy *none = pc_policy_new();
	struct request request = { session, none, .adds = true, .grant = rule, .until = until };

	return pc_keeper_run(reload, &request, &session);
}
