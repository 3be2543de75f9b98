// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/agent.h"

#include <stddef.h>

#include "cli/command.h"
#include "files/denials.h"
#include "policy/config.h"

#define KUBELET_DIR "/var/lib/kubelet"

struct options {
	const char *config;
	bool check;
	struct pc_pod_settings node;
};

static int check(const char *path)
{
	__config struct pc_config *config = NULL;
	__strings pc_strings warnings = { 0 };

	if (pc_config_load(path, &config)) {
		pc_say_plain(pc_error_message());
		return PC_EXIT_FAILURE;
	}
	pc_config_warnings(config, pc_denials_warn, &warnings);
	pc_vec_each(line, &warnings)
		pc_say_plain(*line);
	puts("valid");
	return 0;
}

static int agent(void *parsed, char **operands)
{
	struct options *options = parsed;

	if (!options->node.nri && (options->node.exempt.len || options->node.kubelet_dir))
		return pc_fail(EINVAL, "--exempt and --kubelet-dir need --nri");
	if (!options->node.nri && options->node.allows_unwatched)
		return pc_fail(EINVAL, "--allow-unwatched needs --nri");
	options->node.kubelet_dir = options->node.kubelet_dir ?: KUBELET_DIR;
	return options->check ? check(options->config ?: PC_DEFAULT_CONFIG) :
				pc_agent_run(options->config, &options->node);
}

const struct pc_cli_command pc_cli_agent = {
	.name = "agent",
	.summary = "Collect a host's events, and keep its cgroups under its config's policies",
	.details =
		"It writes JSON Lines, and serves /metrics, /healthz and /readyz. SIGHUP reloads the config.\n"
		"Stopping it changes no verdict, and its next start writes the events that it has missed.\n",
	.options =
		(const struct pc_option[]){
			{ "config", 0, "FILE", PC_OPTION_VALUE, offsetof(struct options, config),
			  "the config (default: " PC_DEFAULT_CONFIG ", if it exists)" },
			{ "check", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, check),
			  "only validate the config and its policies" },
			{ "nri", 0, "FILE", PC_OPTION_VALUE, offsetof(struct options, node.nri),
			  "put a Kubernetes node's pods under policy, through this socket of its runtime" },
			{ "exempt", 0, "PATTERN", PC_OPTION_LIST,
			  offsetof(struct options, node.exempt),
			  "leave the pods of these namespaces alone" },
			{ "allow-unwatched", 0, NULL, PC_OPTION_FLAG,
			  offsetof(struct options, node.allows_unwatched),
			  "if the node cannot enforce, start pods without their policy" },
			{ "kubelet-dir", 0, "DIR", PC_OPTION_VALUE,
			  offsetof(struct options, node.kubelet_dir),
			  "the kubelet's, on the node (default: " KUBELET_DIR ")" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = agent,
};
