// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* attach and detach. */
#include "session/attach.h"

#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/text.h"
#include "cli/policy_options.h"
#include "fleet/node_state.h"
#include "inspect/client_trust.h"
#include "kubernetes/pod_session.h"
#include "loader/link_pins.h"
#include "policy/config.h"
#include "session/detach.h"
#include "sys/cgroup.h"

struct options {
	struct pc_policy_options policy;
	const char *cgroup, *service, *config, *name, *pod;
};

/* systemd runs the commands before a service's own in its cgroup, or in one below that. */
static int find_service(const char *unit, char **directory)
{
	__free char *own = NULL;
	char *slash;

	PC_TRY(pc_cgroup_name_of(0, &own));
	while ((slash = strrchr(own, '/'))) {
		/* It puts a '_' before a name that could be one of the kernel's files. */
		if (!strcmp(slash + 1, unit) || (slash[1] == '_' && !strcmp(slash + 2, unit)))
			return pc_cgroup_path(own, directory);
		*slash = 0;
	}
	return pc_fail(
		EINVAL,
		"this command is not one of %s; --service is for a unit's own file, so use --cgroup",
		unit);
}

static int choose(const char *path, const char *cgroup, struct pc_policy **policy, json_t **details)
{
	json_auto_t *facts = json_pack("{s:o}", "cgroup", pc_json_text(cgroup));
	__config struct pc_config *config = NULL;
	struct pc_choice choice;

	PC_TRY(pc_node_state_load_config(path, pc_instance_state_dir(), &config));
	PC_TRY(pc_config_choose(config, facts, &choice));
	*policy = choice.policy;
	*details = pc_config_details(config, facts);
	return 0;
}

static int check_options(const struct options *options)
{
	if (!options->cgroup == !options->service)
		return pc_fail(EINVAL, "attach needs either --cgroup DIR or --service UNIT");
	if (options->config && pc_policy_options_are_given(&options->policy))
		return pc_fail(EINVAL, "with --config, the config alone decides on the policy");
	if (options->name && pc_policy_check_name(options->name))
		return pc_context(-EINVAL, "--name");
	return 0;
}

static int attach_pod(const struct options *options)
{
	json_auto_t *pod = json_loads(options->pod, 0, NULL);
	__config struct pc_config *config = NULL;

	if (!options->config || !pc_json_has(pod, "cgroup_path") || !pc_json_has(pod, "volumes"))
		return pc_fail(
			EINVAL,
			"--pod is for the agent, which gives it a pod's description and --config");
	PC_TRY(pc_config_load_last_good(options->config, pc_instance_state_dir(), &config));
	return pc_pod_attach(pod, config);
}

static int attach(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__free char *directory = NULL, *cgroup = NULL, *path = NULL;
	__policy struct pc_policy *policy = NULL;
	json_auto_t *details = NULL, *tags = NULL;
	const char *name;
	uint64_t id;
	int result;

	if (options->pod)
		return attach_pod(options);
	PC_TRY(check_options(options));
	if (options->service)
		PC_TRY(find_service(options->service, &directory));
	PC_TRY(pc_cgroup_name(directory ?: options->cgroup, &cgroup));
	PC_TRY(pc_cgroup_path(cgroup, &path));
	result = options->config ? choose(options->config, cgroup, &policy, &details) :
				   pc_policy_options_read(&options->policy, &policy);
	if (result)
		return result;
	if (!policy) {
		pc_say("the config exempts %s; it is under no policy and is not recorded", cgroup);
		return 0;
	}
	name = options->name ?: options->service ?: basename(cgroup);
	if (!strcmp(strrchr(cgroup, '.') ?: "", ".service"))
		tags = json_pack("{s:o}", "unit",
				 pc_json_text(options->service ?: basename(cgroup)));
	PC_TRY(pc_attach(
		&(struct pc_attachment){ policy, pc_policy_check_name(name) ? "cgroup" : name, tags,
					 details, path,
					 .may_exist = options->config || options->service },
		&id));
	printf(PC_ID_FORMAT "\n", id);
	return options->service ? pc_client_trust_link(id, options->service) : 0;
}

/* An `attach` that was killed may have pinned it, and not recorded it. */
static bool is_unrecorded(const struct pc_instance *instance, const char *id)
{
	__free char *pin_dir = pc_instance_session_dir(instance, strtoull(id, NULL, 16));

	return !strcmp(basename(pin_dir), id) && pc_link_pins_borrowed(pin_dir);
}

static int detach(void *options, char **operands)
{
	__session_row struct pc_session_row row = { 0 };
	__host struct pc_host host = { 0 };
	int result = pc_host_open(&host, false);

	if (result == -ENOENT)
		return pc_fail(ENOENT, "%s: there is no such session; nothing has run here yet",
			       operands[0]);
	PC_TRY(result);
	result = pc_store_find_session(host.store, operands[0], &row);
	if (result == -ENOENT && is_unrecorded(host.instance, operands[0]))
		return pc_detach_unrecorded(host.instance, strtoull(operands[0], NULL, 16));
	PC_TRY(result);
	if (!row.ended && pc_session_row_kind(&row) == PC_KIND_JOB)
		return pc_fail(
			EINVAL,
			"%s is a job, which has no life outside its policy; use 'reload' or 'job end'",
			row.name);
	result = row.ended ? 0 : pc_detach(&host, &row);
	if (result)
		return pc_context(result, "cannot detach %s", row.name);
	printf("%s (" PC_ID_FORMAT ") %s\n", row.name, row.id,
	       row.ended ? "has ended" : "is detached");
	return 0;
}

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_attach = {
	.name = "attach",
	.summary = "Put a cgroup that exists under a policy, and print the session's id",
	.details =
		"The session lasts until 'detach', or until the cgroup is removed. Paths and resolv.conf are\n"
		"those of the cgroup's oldest process.\n",
	.options =
		(const struct pc_option[]){
			{ "cgroup", 0, "DIR", PC_OPTION_VALUE, AT(cgroup),
			  "the cgroup's directory" },
			{ "service", 0, "UNIT", PC_OPTION_VALUE, AT(service),
			  "or the systemd service that this is a command of" },
			{ "pod", 0, "JSON", PC_OPTION_VALUE, AT(pod),
			  "or a pod; this is for the agent" },
			PC_POLICY_OPTIONS,
			{ "config", 0, "FILE", PC_OPTION_VALUE, AT(config),
			  "let this config choose the policy" },
			{ "name", 0, "NAME", PC_OPTION_VALUE, AT(name),
			  "name the session (default: the cgroup's own name)" },
			PC_GROUP_OPTION,
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = attach,
};

const struct pc_cli_command pc_cli_detach = {
	.name = "detach",
	.operands = "SESSION",
	.summary = "Release a cgroup or a container from its policy",
	.details = "Its processes go on. Connections that were refused are ended first.\n",
	.options = (const struct pc_option[]){ { NULL } },
	.operand_count = 1,
	.run = detach,
};
