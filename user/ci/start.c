// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "ci/start.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "cgroup/session_cgroup.h"
#include "ci/caller.h"
#include "ci/session.h"
#include "fleet/node_state.h"
#include "oci/hook.h"
#include "policy/config.h"
#include "policy/reader.h"
#include "session/attach.h"
#include "sys/process.h"

#define DOCKER_SOCKET "/run/docker.sock"
#define JOB_CREDENTIALS "/etc/portcullis/credentials"

struct start {
	const struct pc_ci_provider *provider;
	const struct pc_ci_request *request;
	pid_t owner, mounts_of;
	bool locks_down;
	struct pc_ci_facts facts;
	struct pc_choice choice;
	json_t *tags; /* NULL until the facts are read */
	json_t *details;
};

static void clear_start(struct start *s)
{
	pc_ci_facts_clear(&s->facts);
	pc_policy_free(s->choice.policy);
	json_decref(s->tags);
	json_decref(s->details);
}

static int check_root(const struct pc_policy *policy, const char *root)
{
	__free char *directory = pc_path_resolve(root, true);

	pc_vec_each(file, &policy->files) {
		__free char *path = pc_path_resolve(*file, true);

		if (!pc_path_is_within(path, directory))
			return pc_fail(EINVAL, "the policy includes %s, which lies outside %s",
				       path, directory);
	}
	pc_vec_each(credential, &policy->credentials) {
		__free char *path = NULL;

		/* As it is opened for each request. A link that led there could be changed. */
		PC_TRY(pc_place_expand(credential->from ?: JOB_CREDENTIALS, NULL, &path));
		if (!pc_path_is_within(path, JOB_CREDENTIALS) || strstr(path, "/../"))
			return pc_fail(
				EINVAL,
				"the credential %s is from %s; a repository's policy can name only files below " JOB_CREDENTIALS,
				credential->env, path);
	}
	if (policy->approvals.decider.len)
		return pc_fail(EINVAL, "a repository's policy cannot have a decider");
	return 0;
}

/* Such a file may be the job author's, so it has no say in the group. */
static int choose_from_file(struct start *s)
{
	PC_TRY(pc_policy_load(s->request->policy, &s->choice.policy));
	if (s->request->policy_root)
		PC_TRY(check_root(s->choice.policy, s->request->policy_root));
	if (s->choice.policy->group)
		pc_say("warning: the policy's group is ignored; only a config can set a job's group");
	free(pc_take(s->choice.policy->group));
	return 0;
}

static int choose_from_config(struct start *s)
{
	json_auto_t *facts = pc_ci_facts_json(s->provider, &s->facts);
	__config struct pc_config *config = NULL;

	PC_TRY(pc_node_state_load_config(s->request->config ?: PC_DEFAULT_CONFIG,
					 pc_instance_state_dir(), &config));
	PC_TRY(pc_config_choose(config, facts, &s->choice));
	return json_object_update_new(s->details, pc_config_details(config, facts));
}

static int attach(const struct start *s, const struct pc_policy *policy, uint64_t *id)
{
	const char *name = s->tags ? s->facts.name : "";

	pc_ci_session_mark(s->details, s->provider->name,
			   s->request->fail_on_deny || s->choice.fail_on_deny,
			   s->request->fail_on_taint || s->choice.fail_on_taint);
	return pc_attach(&(struct pc_attachment){ .policy = policy,
						  .name = pc_policy_check_name(name) ? "job" : name,
						  .tags = s->tags,
						  .details = s->details,
						  .owner = s->owner,
						  .moves_owner = s->provider->moves_owner,
						  .locks_down = s->locks_down,
						  .mounts_of = s->mounts_of },
			 id);
}

static int parse_pid(const char *option, const char *text, pid_t *pid)
{
	uint64_t number;

	if (!pc_text_number(text, INT32_MAX, &number) || number < 2)
		return pc_fail(EINVAL, "%s '%.80s' is not the id of a process", option, text);
	*pid = (pid_t)number;
	return 0;
}

static int find_own_mounts(struct start *s)
{
	pid_t pid = s->provider->moves_owner ? s->owner : 0;

	if (s->request->mounts_of)
		PC_TRY(parse_pid("--mounts-of", s->request->mounts_of, &pid));
	s->mounts_of = pid && !pc_processes_share(pid, 1, "ns/mnt") ? pid : 0;
	return 0;
}

static int plan_lock_down(struct start *s, const struct pc_policy *policy)
{
	json_t *places = json_array();

	json_object_set_new(s->details, "may_mount", places);
	pc_vec_each(directory, &s->request->may_mount) {
		__free char *path = pc_path_resolve(*directory, true);

		json_array_append_new(places, pc_json_text(path));
	}
	return policy->audit ? pc_fail(EINVAL, "a job in audit mode cannot be locked down") : 0;
}

/* The runner stops them with Docker's client, which is in the session like any step. */
static void open_docker(struct pc_policy *policy)
{
	if (pc_strings_contain(&policy->sockets, DOCKER_SOCKET) || access(DOCKER_SOCKET, F_OK))
		return;
	pc_say("the job has service containers, so it may use " DOCKER_SOCKET);
	pc_vec_push(&policy->sockets, pc_strdup(DOCKER_SOCKET));
}

/* One that cannot be taken in is killed, since steps that still run could use it. */
static int adopt_containers(const struct start *s)
{
	int result = 0;

	pc_vec_each(text, &s->request->containers) {
		pid_t pid = 0;

		if (!parse_pid("--container", *text, &pid) && !pc_hook_adopt(pid, s->owner))
			continue;
		pc_say("%s", pc_error_message());
		if (pid && !pc_process_shares(pid, "ns/pid"))
			kill(pid, SIGKILL);
		result = pc_fail(EINVAL,
				 "not all of the job's containers could be put under its policy");
	}
	return result;
}

static int start_session(struct start *s, uint64_t *id)
{
	struct pc_policy *policy;

	PC_TRY(pc_ci_facts_read(s->provider, &s->facts));
	s->tags = pc_ci_facts_tags(&s->facts);
	PC_TRY(s->request->policy ? choose_from_file(s) : choose_from_config(s));
	policy = s->choice.policy;
	if (!policy) {
		pc_say("the config exempts this job; it runs under no policy and is not recorded");
		return 0;
	}
	if (s->request->audit) {
		pc_policy_audit_all(policy);
		json_object_set_new(s->details, "audits",
				    json_true()); /* so that a reload does too */
	}
	if (s->request->lock_down)
		PC_TRY(plan_lock_down(s, policy));
	if (s->request->containers.len)
		open_docker(policy);
	PC_TRY(find_own_mounts(s));
	policy->group = policy->group ?: pc_ci_facts_group(&s->facts);
	return attach(s, policy, id);
}

/* After a failed step GitHub still runs those with `if: always()`, and the `pre` of actions. */
static int shut_in(struct start *s, int failure, uint64_t *id)
{
	__free char *cause = pc_strdup(pc_error_message());
	__policy struct pc_policy *nothing = pc_policy_new();
	int result;

	json_object_clear(s->details);
	s->mounts_of = 0;
	result = attach(s, nothing, id);
	if (result && s->locks_down) {
		s->locks_down = false;
		result = attach(s, nothing, id);
	}
	if (result)
		return pc_fail(-failure, "%s; the job is under no policy", cause);
	return pc_fail(-failure, "%s; the rest of the job reaches nothing", cause);
}

/*
 * The sudoers rule lets a step ask too, with facts of its own making. Looking also ends the job
 * before this one, whose mounts may still lie over the volumes.
 */
static int check_first(const struct pc_ci_request *request)
{
	__session_row struct pc_session_row row = { 0 };
	__host struct pc_host host = { 0 };

	PC_TRY(pc_ci_session_of_caller(&host, &row));
	if (!row.id || request->policy)
		return 0;
	return pc_fail(EEXIST, "this job has started already, as session " PC_ID_FORMAT, row.id);
}

int pc_ci_start(const struct pc_ci_provider *provider, const struct pc_ci_request *request,
		uint64_t *id)
{
	__cleanup(clear_start) struct start s = { provider, request, .details = json_object() };
	int result;

	PC_TRY(pc_ci_caller_ancestor(provider->owner, &s.owner));
	PC_TRY(check_first(request));
	s.locks_down = request->lock_down;
	result = start_session(&s, id);
	if (result)
		return provider->moves_owner ? shut_in(&s, result, id) : result;
	return *id ? adopt_containers(&s) : 0;
}
