// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/command.h"
#include "session/host.h"

static int unload(void *options, char **operands)
{
	__host struct pc_host host = { 0 };
	int result = pc_host_open(&host, false);

	if (result == -ENOENT && !host.instance)
		return 0;
	if (result != -ENOENT)
		PC_TRY(result ?: pc_collector_drain(host.collector));
	return pc_instance_unload(host.instance);
}

const struct pc_cli_command pc_cli_unload = {
	.name = "unload",
	.summary = "Remove the pinned programs and maps from the kernel",
	.details =
		"It refuses while a session runs. The store stays, and the next 'run' loads them again.\n",
	.options = (const struct pc_option[]){ { NULL } },
	.run = unload,
};
