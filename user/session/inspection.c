// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/inspection.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "confine/environment.h"
#include "events/decode.h"
#include "inspect/client_trust.h"
#include "inspect/credentials.h"
#include "inspect/gateways.h"
#include "inspect/plan.h"
#include "loader/link_pins.h"
#include "loader/load.h"
#include "loader/maps.h"
#include "policy/requests.h"
#include "session/own_events.h"
#include "sys/cgroup.h"

#define RETRY_PAUSE (5 * PC_SECOND)

static bool gets_ca_on_host(const struct pc_live_session *s)
{
	return s->kind != PC_KIND_CONTAINER && s->kind != PC_KIND_POD;
}

/* That of a process, or with 0 our own. One that has ended has none. */
static void read_environment(pid_t pid, pc_strings *environment)
{
	__free char *path = pid ? pc_format("/proc/%d/environ", pid) : NULL;

	pc_environment_read_file(environment, path ?: "/proc/self/environ");
}

/* The command of a `run` that still lives, if that has given it mounts of its own, or else 0. */
static pid_t find_confined_command(const struct pc_live_session *s)
{
	pid_t pid = (pid_t)pc_json_number(s->row.details, "pid");
	struct pc_process_stat stat;

	if (s->kind != PC_KIND_RUN || !pc_instance_is_locked(s->host->instance, s->row.id) ||
	    pc_process_stat(pid, &stat) ||
	    stat.started != (uint64_t)pc_json_number(s->row.details, "pid_started"))
		return 0;
	return pc_processes_share(pid, stat.parent, "ns/mnt") ? 0 : pid;
}

static int give_first_ca(struct pc_live_session *s, const char *certificate)
{
	const struct pc_session_cgroup *cg = s->cgroup;
	__free char *others = pc_plan_certificates(cg->instance->state_dir, &cg->nest.outer);
	__free char *all =
		pc_format("%s%s", others, strstr(others, certificate) ? "" : certificate);
	pid_t command = cg->generation ? find_confined_command(s) : 0;
	__strings pc_strings environment = { 0 }, stand_ins = { 0 };

	s->ca_directory = pc_client_trust_directory(cg->session);
	if (s->environment)
		return pc_client_trust_give_command(cg->session, all, s->environment,
						    &s->confinement.bundles);
	read_environment(command, &environment);
	PC_TRY(pc_client_trust_offer(cg->session, all, &environment, command));
	pc_credentials_list_variables(s->credentials, &stand_ins);
	PC_TRY(pc_client_trust_offer_more(cg->session, &stand_ins));
	if (s->kind == PC_KIND_CGROUP || cg->generation)
		pc_say("for TLS to inspected hosts, its programs %s the variables in %s/environment",
		       command ? "may need" : "need", s->ca_directory);
	return 0;
}

/* A pod's containers have mounts of their own, and its sandbox needs nothing. */
static void give_ca_in_cgroup(const struct pc_live_session *s, const char *cgroup)
{
	__free char *certificates = pc_inspection_certificates(s->host->instance, cgroup);
	__vec pc_pids pids = { 0 }, done = { 0 };

	if (s->kind == PC_KIND_POD && s->view.pid)
		pc_vec_push(&done, s->view.pid);
	pc_cgroup_collect_pids(cgroup, &pids);
	pc_vec_each(pid, &pids) {
		__strings pc_strings environment = { 0 };
		bool is_done = pc_process_shares(*pid, "ns/mnt");

		pc_vec_each(other, &done)
			is_done = is_done || pc_processes_share(*pid, *other, "ns/mnt");
		if (is_done)
			continue;
		pc_vec_push(&done, *pid);
		read_environment(*pid, &environment);
		if (pc_client_trust_give_container(&(struct pc_mount_view){ *pid }, certificates,
						   &environment))
			pc_say("warning: %s", pc_error_message());
	}
}

static void give_ca_to_running_containers(const struct pc_live_session *s)
{
	__strings pc_strings pin_dirs = { 0 };

	if (!gets_ca_on_host(s))
		give_ca_in_cgroup(s, s->cgroup->path);
	pc_link_pins_list_members(s->cgroup->pin_dir, &pin_dirs);
	pc_vec_each(pin_dir, &pin_dirs) {
		__free char *cgroup = pc_link_pins_cgroup_path(*pin_dir);

		if (cgroup && !pc_link_pins_is_detached(*pin_dir))
			give_ca_in_cgroup(s, cgroup);
	}
}

/* A container that is yet to start gets it from the hook, or from the host agent. */
static int give_ca(struct pc_live_session *s, const struct pc_plan_news *news)
{
	if (!news->certificate)
		return 0;
	if (s->cgroup->generation) {
		pc_say("warning: the session has a new CA for its new inspected hosts; programs that run already may refuse it");
		give_ca_to_running_containers(s);
	}
	if (!gets_ca_on_host(s))
		return 0;
	return news->is_first ? give_first_ca(s, news->certificate) :
				pc_client_trust_extend(s->cgroup->session, news->certificate);
}

static int renew_gateways(const struct pc_live_session *s, const struct pc_plan_news *news)
{
	__strings pc_strings pin_dirs = { 0 };

	if (news->has_first_volumes || pc_session_has_stale_credentials(&s->row))
		pc_gateways_stop(s->host->instance, s->cgroup->session);
	pc_link_pins_list_all(s->cgroup->pin_dir, &pin_dirs);
	pc_vec_each(pin_dir, &pin_dirs)
		if (!pc_link_pins_is_detached(*pin_dir))
			PC_TRY(pc_link_pins_hide_steering(s->host->instance, *pin_dir));
	return pc_gateways_start_all(s->cgroup);
}

static void warn_of_late_credentials(const struct pc_live_session *s,
				     const struct pc_policy *policy)
{
	json_auto_t *sources = pc_credentials_of(s->host->instance, s->cgroup->session);

	pc_vec_each(credential, &policy->credentials) {
		const json_t *source = pc_credential_source_find(sources, credential->env);
		const char *from = credential->from ?: "", *path = pc_json_string(source, "path");

		if (!source)
			pc_say("warning: a session gets its stand-ins at its start, so it will not have the credential %s",
			       credential->env);
		else if (*from == '~' ? !strstr(path, from + 1) : strcmp(from, path) != 0)
			pc_say("warning: the credential %s keeps the 'from' that the session began with",
			       credential->env);
	}
}

/* Gateways that a reload has no more use for stay, as connections may still lead through them. */
int pc_inspection_install(struct pc_live_session *s, const struct pc_policy *policy)
{
	const struct pc_session_cgroup *cg = s->cgroup;
	__plan_draft struct pc_plan_draft draft = { .reader = -1 };
	int result;

	s->has_gateways = pc_policy_inspects_any(policy) ||
			  (cg->generation && pc_plan_exists(cg->instance->state_dir, cg->session));
	if (!s->has_gateways)
		return 0;
	PC_TRY(pc_prog_group_load(cg->instance, PC_PROGS_GATEWAY, NULL));
	if (cg->generation)
		warn_of_late_credentials(s, policy);
	else
		PC_TRY(pc_credentials_pin(cg, s->credentials));
	result = pc_plan_begin(&draft, cg, policy, &s->network, &s->files.url_roots);
	if (!result && !cg->generation)
		PC_TRY(pc_gateway_start(cg, s->view.pid));
	result = result ?: pc_plan_finish(&draft, cg);
	if (result)
		return pc_context(result, "cannot prepare the gateway");
	if (cg->generation)
		PC_TRY(renew_gateways(s, &draft.news));
	return give_ca(s, &draft.news);
}

static int record_death(struct pc_host *host, uint64_t session)
{
	json_t *fields = pc_event_fields_new(
		"the gateway died, and the requests that it was serving have no events");

	json_object_set_new(fields, "count", json_integer(0));
	return pc_record_event_now(host->instance, host->store, session, PC_EVENT_LOST, fields);
}

static int tend(struct pc_live_session *s)
{
	struct pc_session now;
	bool lacks_any;
	int result, deaths;

	if (pc_map_find_session(s->host->instance, s->cgroup->session, &now) || now.closed)
		return 0;
	/* After a reload, that one's keeper has the decider. */
	if (now.generation != s->cgroup->generation)
		pc_deciders_clear(&s->deciders);
	deaths = pc_gateways_look(s->host->instance, s->cgroup->session, &lacks_any);
	result = lacks_any ? pc_gateways_start_all(s->cgroup) : 0;
	if (deaths && record_death(s->host, s->cgroup->session))
		pc_say("warning: a gateway has died, and that could not be recorded");
	return result;
}

void pc_inspection_tend(struct pc_live_session *s)
{
	const struct pc_instance *instance = s->host->instance;
	uint64_t session = s->cgroup->session;
	int64_t now = pc_clock_now(CLOCK_MONOTONIC);

	pc_deciders_tend(&s->deciders, instance->state_dir, session, s->host->store,
			 s->host->collector);
	if (now < s->next_tending || !pc_instance_lock(instance, PC_LOCK_CHANGE(session), false))
		return;
	if (tend(s)) {
		pc_say("warning: session " PC_ID_FORMAT " cannot reach its inspected hosts: %s",
		       session, pc_error_message());
		s->next_tending = now + RETRY_PAUSE;
	}
	pc_instance_unlock(instance, PC_LOCK_CHANGE(session));
}

void pc_inspection_end(struct pc_host *host, uint64_t session)
{
	__free char *directory = pc_plan_directory(host->instance->state_dir, session);

	pc_client_trust_remove(session);
	if (access(directory, F_OK))
		return;
	/* A session that never began has no record to add to. */
	if (pc_gateways_stop(host->instance, session) && host->store)
		record_death(host, session);
	pc_dir_remove(AT_FDCWD, directory);
}

char *pc_inspection_certificates(const struct pc_instance *instance, const char *cgroup_path)
{
	__nest struct pc_nest nest = { 0 };

	if (pc_plan_exists(instance->state_dir, 0))
		pc_nest_find(instance, cgroup_path, &nest);
	return pc_plan_certificates(instance->state_dir, &nest.outer);
}

void pc_inspection_stand_ins(const struct pc_instance *instance, const char *cgroup_path,
			     pc_strings *variables)
{
	__nest struct pc_nest nest = { 0 };
	json_auto_t *sources = NULL;

	pc_nest_find(instance, cgroup_path, &nest);
	sources = nest.here ? pc_credentials_of(instance, nest.here) : NULL;
	pc_credentials_list_variables(sources, variables);
}
