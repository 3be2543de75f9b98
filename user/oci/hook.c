// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "oci/hook.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "confine/environment.h"
#include "confine/lock_down.h"
#include "fleet/node_state.h"
#include "inspect/client_trust.h"
#include "inspect/credentials.h"
#include "inspect/plan.h"
#include "loader/maps.h"
#include "oci/docker_client.h"
#include "oci/lock_down.h"
#include "policy/config.h"
#include "policy/reader.h"
#include "policy/requests.h"
#include "session/attach.h"
#include "session/inspection.h"
#include "sys/cgroup.h"

#define SHORT_ID 12
#define PC_CONTAINER_STAND_INS PC_CONTAINER_CA_DIRECTORY "/credentials"

struct hook {
	const struct pc_hook_options *options;
	pid_t owner; /* of the job that adopts it, or 0 */
	struct pc_container container;
	struct pc_docker docker;
	pc_session_ids callers; /* that have started it */
	struct pc_nest nest;	/* that its cgroup is in already */
};

static void clear_hook(struct hook *h)
{
	pc_container_clear(&h->container);
	pc_docker_clear(&h->docker);
	free(h->callers.items);
	pc_nest_clear(&h->nest);
}

/* Who has asked for a container is a guess, and a locked-down job must not get past by that. */
static int claim_for_locked(struct hook *h, struct pc_host *host, uint64_t locked)
{
	__session_cgroup struct pc_session_cgroup *cg =
		pc_session_cgroup_find(host->instance, locked, NULL);
	__nest struct pc_nest around = { 0 };

	PC_TRY(pc_lock_down_check_container(host, locked, &h->container));
	pc_nest_find(host->instance, cg->path, &around);
	pc_vec_each(id, &around.outer)
		pc_vec_push(&h->callers, *id);
	return 0;
}

static int find_sessions(struct hook *h)
{
	__host struct pc_host host = { 0 };
	uint64_t locked;

	PC_TRY(pc_attach_check_pins());
	PC_TRY(pc_host_open(&host, true));
	pc_nest_find(host.instance, h->container.as_member.cgroup, &h->nest);
	PC_TRY(pc_locked_session(host.instance, &locked));
	if (locked)
		return claim_for_locked(h, &host, locked);
	if (h->owner || !h->docker.is_dockers)
		PC_TRY(pc_sessions_of_process(host.instance, h->owner, &h->callers));
	if (h->callers.len || (h->nest.here && !pc_process_shares(h->container.as_member.view.pid,
								  "root"))) /* a second call */
		return 0;
	return pc_engine_find_callers(host.instance, &h->docker, &h->container, &h->callers);
}

static int choose(const struct hook *h, const char *cgroup, struct pc_policy **policy,
		  json_t **details)
{
	json_auto_t *facts =
		json_pack("{s:o,s:O}", "cgroup", pc_json_text(cgroup), "labels", h->container.tags);
	__config struct pc_config *config = NULL;
	struct pc_choice choice;
	int result;

	if (h->options->policy)
		return pc_policy_load(h->options->policy, policy);
	if (!h->options->config && access(PC_DEFAULT_CONFIG, F_OK) && errno == ENOENT) {
		*policy = pc_policy_new();
		return 0;
	}
	PC_TRY(pc_node_state_load_config(h->options->config ?: PC_DEFAULT_CONFIG,
					 pc_instance_state_dir(), &config));
	result = pc_config_choose(config, facts, &choice);
	if (result)
		return h->nest.outer.len ? 0 : result;
	*policy = choice.policy;
	*details = pc_config_details(config, facts);
	return 0;
}

/* The policy would take hold of whatever else is in a cgroup that it shares. */
static int check_cgroup(const struct pc_joining_container *member, char **name)
{
	__free char *own = NULL;

	PC_TRY(pc_cgroup_of(0, &own));
	if (pc_path_is_within(own, member->cgroup))
		return pc_fail(
			EINVAL,
			"it has no cgroup v2 of its own; set linux.cgroupsPath, and use a runtime that manages cgroup v2");
	return pc_cgroup_name(member->cgroup, name);
}

static int attach_own(const struct hook *h, const char *cgroup)
{
	const struct pc_container *c = &h->container;
	const struct pc_joining_container *member = &c->as_member;
	const char *name = pc_json_string(member->tags, "container_name");
	__free char *short_id = pc_format(
		"%.*s", strspn(c->id, "0123456789abcdef") == strlen(c->id) ? SHORT_ID : INT16_MAX,
		c->id);
	__policy struct pc_policy *policy = NULL;
	json_auto_t *details = NULL;

	PC_TRY(choose(h, cgroup, &policy, &details));
	if (!policy)
		return 0;
	name = *name ? name : short_id;
	return pc_attach(
		&(struct pc_attachment){ policy, pc_policy_check_name(name) ? "container" : name,
					 member->tags, details, member->cgroup, .may_exist = true,
					 .container = member->view.pid, .root = c->root,
					 .command = c->command.items, .environment = c->environment,
					 .is_privileged = member->is_privileged,
					 .has_raw_sockets = member->has_raw_sockets },
		&(uint64_t){ 0 });
}

static int rank(const struct pc_instance *instance, uint64_t id)
{
	struct pc_session session;

	return pc_map_find_session(instance, id, &session) ? 0 :
	       session.file_backend			   ? 2 :
							     session.guarded;
}

/* The first that it joins is the one whose files and guards reach it. */
static int join_all(const struct hook *h)
{
	__host struct pc_host host = { 0 };
	__vec pc_session_ids all = { 0 };

	PC_TRY(pc_host_open(&host, true));
	for (int wanted = 2; wanted >= 0; wanted--)
		pc_vec_each(id, &h->callers)
			if (rank(host.instance, *id) == wanted && !pc_nest_is_in(&h->nest, *id))
				pc_vec_push(&all, *id);
	pc_vec_each(id, &h->nest.outer)
		pc_vec_push(&all, *id);
	pc_vec_each(id, &all) {
		int result = pc_join(&host, *id, &h->container.as_member);

		if (result)
			return pc_context(result, "it belongs to session " PC_ID_FORMAT, *id);
	}
	return 0;
}

static int write_stand_ins(int proc, void *variables)
{
	__close int fd =
		open(PC_CONTAINER_STAND_INS, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);

	if (fd < 0)
		return errno == EEXIST ? 0 : pc_fail_errno("cannot write " PC_CONTAINER_STAND_INS);
	pc_vec_each(entry, (pc_strings *)variables)
		if (fchmod(fd, 0644) || dprintf(fd, "%s\n", *entry) < 0)
			return pc_fail_errno("cannot write " PC_CONTAINER_STAND_INS);
	pc_say("warning: only 'portcullis oci-runtime' can set a container's variables, so its stand-ins are in " PC_CONTAINER_STAND_INS);
	return 0;
}

static int offer_stand_ins(const struct pc_instance *instance, const struct pc_container *c)
{
	__strings pc_strings variables = { 0 };

	pc_inspection_stand_ins(instance, c->as_member.cgroup, &variables);
	pc_vec_each(entry, &variables)
		if (!pc_strings_contain(&c->environment, *entry))
			return pc_mount_view_visit(&c->as_member.view, write_stand_ins, &variables);
	return 0;
}

/* Without the CA its policy holds all the same. But variables that lead nowhere break all TLS. */
static int give_ca(const struct pc_container *c, bool is_own)
{
	__instance struct pc_instance *instance = NULL;
	__free char *certificates = NULL;
	int result;

	if (pc_plan_exists(pc_instance_state_dir(), 0)) {
		PC_TRY(pc_instance_open(false, &instance));
		certificates = pc_inspection_certificates(instance, c->as_member.cgroup);
	}
	result = pc_client_trust_give_container(&c->as_member.view, certificates ?: "",
						&c->environment);
	if (!result && instance && is_own)
		return offer_stand_ins(instance, c);
	if (!result || pc_client_trust_is_expected(&c->environment))
		return result;
	pc_say("warning: %s", pc_error_message());
	return 0;
}

static int admit(struct hook *h, json_t *state)
{
	__free char *cgroup = NULL;
	bool wants_own;

	PC_TRY(pc_container_read(&h->container, state));
	PC_TRY(pc_docker_read(&h->docker, &h->container));
	PC_TRY(find_sessions(h));
	if (!h->callers.len && !h->nest.outer.len &&
	    (h->options->members_only || pc_json_is(state, "status", "running")))
		return 0;
	wants_own = !h->nest.here && (h->options->policy || !h->callers.len);
	if (wants_own || !h->nest.outer.len)
		PC_TRY(check_cgroup(&h->container.as_member, &cgroup));
	if (wants_own)
		PC_TRY(attach_own(h, cgroup));
	if (h->callers.len || h->nest.outer.len)
		PC_TRY(join_all(h));
	return give_ca(&h->container, wants_own);
}

bool pc_hook_stands_aside(const struct pc_hook_options *options)
{
	__free char *users = NULL;

	return options->members_only && (geteuid() || (!pc_file_read(AT_FDCWD, "/proc/self/uid_map",
								     SIZE_MAX, &users, NULL) &&
						       !strstr(users, " 4294967295\n")));
}

int pc_hook(const struct pc_hook_options *options, json_t *state)
{
	__cleanup(clear_hook) struct hook h = { options };
	__host struct pc_host host = { 0 };
	int result;

	if (pc_hook_stands_aside(options))
		return 0;
	if (pc_json_is(state, "status", "stopped")) {
		result = pc_host_open(&host, false);
		return result == -ENOENT ? 0 : result;
	}
	result = admit(&h, state);
	if (result &&
	    pc_json_is(state, "status", "running")) /* it is too late to keep it from that */
		return pc_process_stat((pid_t)pc_json_number(state, "pid"),
				       &(struct pc_process_stat){ 0 }) ?
			       0 :
			       result;
	return result ? pc_context(result, "cannot put the container under a policy") : 0;
}

/* A container's parent is its engine's shim or monitor, which works in the bundle. */
int pc_hook_adopt(pid_t pid, pid_t owner)
{
	__cleanup(clear_hook) struct hook h = { &(struct pc_hook_options){ .members_only = true },
						owner };
	__free char *link = NULL, *bundle = NULL;
	struct pc_process_stat stat;
	json_auto_t *state = NULL;
	int result = pc_process_stat(pid, &stat);

	if (!result) {
		link = pc_format("/proc/%d/cwd", stat.parent);
		bundle = pc_file_read_link(AT_FDCWD, link) ?: pc_strdup("");
		state = json_pack("{s:o,s:o,s:i}", "id", pc_json_text(basename(bundle)), "bundle",
				  pc_json_text(bundle), "pid", pid);
		result = admit(&h, state);
	}
	return result ? pc_context(result, "cannot take in the container of process %d", pid) : 0;
}

static bool may_choose(const struct pc_hook_options *options,
		       bool (*test)(const struct pc_policy *))
{
	const char *path = options->config ?: PC_DEFAULT_CONFIG;
	__policy struct pc_policy *policy = NULL;
	__config struct pc_config *config = NULL;

	if (options->members_only)
		return false;
	if (options->policy)
		return !pc_policy_load(options->policy, &policy) && test(policy);
	return !access(path, F_OK) && !pc_config_load(path, &config) &&
	       pc_config_has_policy(config, test);
}

bool pc_hook_may_inspect(const struct pc_hook_options *options)
{
	return pc_plan_exists(pc_instance_state_dir(), 0) ||
	       may_choose(options, pc_policy_inspects_any);
}

static bool has_credentials(const struct pc_policy *policy)
{
	return policy->credentials.len;
}

/* A job passes its own stand-ins on to the containers that it starts, and those have to stay. */
static void mark_stand_ins(const struct pc_policy *policy, bool only_live, pc_strings *environment)
{
	__instance struct pc_instance *instance = NULL;
	__free char *names =
		pc_strdup(only_live ? pc_environment_get(environment, PC_STAND_INS) ?: "" : "");

	if (only_live && pc_instance_open(false, &instance))
		return;
	pc_vec_each(credential, &policy->credentials) {
		const char *value = pc_environment_get(environment, credential->env) ?: "";
		json_auto_t *live =
			only_live ? pc_credentials_with_stand_in(instance, value) : NULL;

		if (!only_live || live)
			pc_text_append(&names, ",", credential->env);
	}
	pc_environment_set(environment, PC_STAND_INS, names);
}

int pc_hook_put_stand_ins(const struct pc_hook_options *options, const char *id, const char *bundle,
			  pc_strings *environment)
{
	__cleanup(clear_hook) struct hook h = { options };
	json_auto_t *details = NULL, *sources = NULL;
	__policy struct pc_policy *policy = NULL;
	__free char *cgroup = NULL;

	if (!may_choose(options, has_credentials))
		return 0;
	PC_TRY(pc_container_read_bundle(&h.container, id, bundle));
	PC_TRY(pc_docker_read(&h.docker, &h.container));
	cgroup = pc_container_expected_cgroup(&h.container);
	if (choose(&h, cgroup, &policy, &details) || !policy || !has_credentials(policy))
		return 0; /* any failure is the hook's to tell */
	mark_stand_ins(policy, true, environment);
	PC_TRY(pc_credentials_gather(policy, environment, NULL, &sources));
	mark_stand_ins(policy, false, environment);
	return pc_credentials_put_stand_ins(sources, environment);
}
