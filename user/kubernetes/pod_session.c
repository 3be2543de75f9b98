// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kubernetes/pod_session.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "loader/maps.h"
#include "session/attach.h"
#include "session/join.h"
#include "sys/cgroup.h"

/* The systemd driver writes '_' for '-'. */
static bool is_named_after(const char *cgroup, const char *uid)
{
	__free char *name = pc_strdup(basename(cgroup));

	for (char *at = name; (at = strchr(at, '_'));)
		*at = '-';
	return *uid && !strchr(uid, '/') && strstr(name, uid);
}

/*
 * Drivers write the parent in different ways, so it is looked for above the sandbox's own cgroup,
 * where that has a process.
 */
static int find_cgroup(const json_t *pod, char **cgroup)
{
	const char *given = pc_json_string(pod, "cgroup_parent"), *parent = basename(given);
	pid_t sandbox = (pid_t)pc_json_number(pod, "pid");
	__free char *name = NULL;
	char *slash;

	if (!is_named_after(parent, pc_json_string(pod, "uid")))
		return pc_fail(EINVAL,
			       "the pod has no cgroup of its own; the kubelet needs cgroupsPerQOS");
	if (!sandbox || pc_json_has(pod, "has_pause")) {
		name = *given == '/' ? pc_strdup(given) : pc_cgroup_of_slice(parent);
	} else if (!pc_cgroup_name_of(sandbox, &name)) {
		while ((slash = strrchr(name, '/')) && strcmp(slash + 1, parent) != 0)
			*slash = 0;
	}
	if (!name || !*name)
		return pc_fail(
			ESRCH,
			"the pod's sandbox is not running in its cgroup v2, or the agent cannot see the node's processes");
	*cgroup = pc_take(name);
	return 0;
}

int pc_pod_locate(json_t *pod, const char *kubelet_dir)
{
	__free char *name = NULL, *path = NULL;
	__free char *volumes =
		pc_format("%s/pods/%s/volumes", kubelet_dir, pc_json_string(pod, "uid"));
	struct stat cgroup;

	PC_TRY(find_cgroup(pod, &name));
	PC_TRY(pc_cgroup_path(name, &path));
	if (stat(path, &cgroup))
		return pc_fail(errno == ENOENT ? ESRCH : errno,
			       "cannot find the pod's cgroup %s: %m", path);
	return json_object_update_new(
		pod, json_pack("{s:o,s:o,s:I,s:o}", "cgroup", pc_json_text(name), "cgroup_path",
			       pc_json_text(path), "cgroup_id", (json_int_t)cgroup.st_ino,
			       "volumes", pc_json_text(volumes)));
}

static json_t *facts_of(const json_t *pod)
{
	return json_pack("{s:s,s:s,s:O*}", "cgroup", pc_json_string(pod, "cgroup"), "namespace",
			 pc_json_string(pod, "namespace"), "labels",
			 json_object_get(pod, "labels"));
}

int pc_pod_choose(const json_t *pod, const struct pc_config *config, struct pc_policy **policy)
{
	json_auto_t *facts = facts_of(pod);
	struct pc_choice choice;

	PC_TRY(pc_config_choose(config, facts, &choice));
	*policy = choice.policy;
	return 0;
}

/* A runtime does not tell the containers' powers until it makes each. */
static int attach(const json_t *pod, const struct pc_config *config, const struct pc_policy *policy)
{
	__free char *name =
		pc_format("%s/%s", pc_json_string(pod, "namespace"), pc_json_string(pod, "name"));
	json_auto_t *facts = facts_of(pod), *details = pc_config_details(config, facts);
	json_auto_t *tags =
		json_pack("{s:s,s:s,s:s}", "namespace", pc_json_string(pod, "namespace"), "pod",
			  pc_json_string(pod, "name"), "pod_uid", pc_json_string(pod, "uid"));

	json_object_set(details, "pod_cgroup", json_object_get(pod, "cgroup_id"));
	return pc_attach(&(struct pc_attachment){ policy, pc_policy_check_name(name) ? "pod" : name,
						  tags, details, pc_json_string(pod, "cgroup_path"),
						  .may_exist = true,
						  .container = (pid_t)pc_json_number(pod, "pid"),
						  .command = (char *[]){ NULL },
						  .has_raw_sockets = true,
						  .pod_volumes = pc_json_string(pod, "volumes") },
			 &(uint64_t){ 0 });
}

static int shut_in(const json_t *pod, const struct pc_config *config)
{
	__policy struct pc_policy *nothing = pc_policy_new();

	pc_say("warning: the pod %s/%s is running and cannot be given its policy, so it reaches nothing until the config changes: %s",
	       pc_json_string(pod, "namespace"), pc_json_string(pod, "name"), pc_error_message());
	nothing->group = pc_format("namespace:%s", pc_json_string(pod, "namespace"));
	return attach(pod, config, nothing);
}

/* Returns whether it has a session. The kubelet makes a new sandbox when the old one dies. */
static int update_session(const json_t *pod)
{
	const json_t *privileged = json_object_get(pod, "privileged");
	__nest struct pc_nest nest = { 0 };
	__host struct pc_host host = { 0 };
	struct pc_session session;

	PC_TRY(pc_host_open(&host, true));
	pc_nest_find(host.instance, pc_json_string(pod, "cgroup_path"), &nest);
	if (!nest.here || pc_map_find_session(host.instance, nest.here, &session) || session.closed)
		return false;
	/* Whoever is still attaching it holds this. */
	pc_instance_lock(host.instance, nest.here, true);
	if (privileged)
		return pc_join_privileged(&host, nest.here, pc_json_string(privileged, "name"), pc_json_string(privileged, "cgroup")) ?:
			       true;
	return pc_join_sandbox(&host, nest.here, (pid_t)pc_json_number(pod, "pid")) ?: true;
}

int pc_pod_attach(const json_t *pod, const struct pc_config *config)
{
	__policy struct pc_policy *policy = NULL;
	int result = update_session(pod);

	if (result || pc_json_has(pod, "privileged"))
		return result < 0 ? result : 0;
	result = pc_pod_choose(pod, config, &policy);
	if (!result && !policy)
		return pc_fail(EAGAIN, "the config has just changed");
	result = result ?: attach(pod, config, policy);
	return result && pc_json_has(pod, "running") ? shut_in(pod, config) : result;
}
