// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <string.h>

#include "base/interrupt.h"
#include "base/output.h"
#include "cli/command.h"
#include "sys/cgroup.h"

/*
 * A command that changes things must finish and record them, whatever becomes of its output. `run`
 * and `agent` see to that themselves, as they have their own uses for signals.
 */
static const struct {
	const struct pc_cli_command *command;
	bool changes;
} commands[] = {
	{ &pc_cli_run },
	{ &pc_cli_attach, .changes = true },
	{ &pc_cli_detach, .changes = true },
	{ &pc_cli_reload, .changes = true },
	{ &pc_cli_agent },
	{ &pc_cli_hook, .changes = true },
	{ &pc_cli_oci_runtime },
	{ &pc_cli_job_start, .changes = true },
	{ &pc_cli_job_report },
	{ &pc_cli_job_end, .changes = true },
	{ &pc_cli_ps },
	{ &pc_cli_tail },
	{ &pc_cli_trace },
	{ &pc_cli_report },
	{ &pc_cli_export },
	{ &pc_cli_pending },
	{ &pc_cli_approve, .changes = true },
	{ &pc_cli_refuse, .changes = true },
	{ &pc_cli_grant, .changes = true },
	{ &pc_cli_revoke, .changes = true },
	{ &pc_cli_isolate, .changes = true },
	{ &pc_cli_freeze, .changes = true },
	{ &pc_cli_thaw, .changes = true },
	{ &pc_cli_kill, .changes = true },
	{ &pc_cli_distrust, .changes = true },
	{ &pc_cli_volume_ls },
	{ &pc_cli_volume_quarantine, .changes = true },
	{ &pc_cli_volume_restore, .changes = true },
	{ &pc_cli_volume_accept, .changes = true },
	{ &pc_cli_policy_init },
	{ &pc_cli_policy_check },
	{ &pc_cli_policy_explain },
	{ &pc_cli_policy_learn },
	{ &pc_cli_policy_test },
	{ &pc_cli_fleet_init },
	{ &pc_cli_fleet_add_node },
	{ &pc_cli_fleet_remove_node },
	{ &pc_cli_fleet_add_user },
	{ &pc_cli_fleet_status },
	{ &pc_cli_fleet_accept },
	{ &pc_cli_fleet_worker },
	{ &pc_cli_fleet_obey, .changes = true },
	{ &pc_cli_store, .changes = true },
	{ &pc_cli_doctor },
	{ &pc_cli_unload, .changes = true },
};

static void print_help(FILE *out)
{
	fputs("Usage: portcullis COMMAND [options]\n\n"
	      "Kernel-enforced egress and DNS policy, and who wrote what in shared volumes.\n\n"
	      "Commands:\n",
	      out);
	for (size_t i = 0; i < PC_COUNT(commands); i++)
		if (commands[i].command->summary)
			fprintf(out, "  %-18s %s\n", commands[i].command->name,
				commands[i].command->summary);
	fputs("\n'portcullis COMMAND --help' tells more, and 'portcullis --version' the version.\n",
	      out);
}

/* Returns how many words of @argv spell the command's name, or 0. */
static int match(const struct pc_cli_command *command, char **argv)
{
	size_t len = strcspn(command->name, " ");

	if (strncmp(argv[0], command->name, len) != 0 || argv[0][len])
		return 0;
	if (!command->name[len])
		return 1;
	return argv[1] && !strcmp(argv[1], command->name + len + 1) ? 2 : 0;
}

static bool asks_for_help(const char *word)
{
	return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

/* Whether it is the first word of commands that have two. */
static bool is_family(const char *word)
{
	return !strcmp(word, "fleet") || !strcmp(word, "job") || !strcmp(word, "policy") ||
	       !strcmp(word, "volume");
}

static int dispatch(int argc, char **argv)
{
	if (argc < 2) {
		print_help(stderr);
		return PC_EXIT_FAILURE;
	}
	if (!strcmp(argv[1], "--version")) {
		puts("portcullis " PC_VERSION);
		return 0;
	}
	for (size_t i = 0; i < PC_COUNT(commands); i++) {
		int words = match(commands[i].command, argv + 1);

		if (!words)
			continue;
		if (commands[i].changes) {
			pc_output_guard();
			pc_interrupt_defer();
		}
		return pc_cli_execute(commands[i].command, argc - words, argv + words);
	}
	if (asks_for_help(argv[1]) || (argc > 2 && asks_for_help(argv[2]) && is_family(argv[1]))) {
		print_help(stdout);
		return 0;
	}
	return pc_fail(EINVAL, "unknown command '%s%s%s'; see 'portcullis --help'", argv[1],
		       argc > 2 ? " " : "", argc > 2 ? argv[2] : "");
}

/* With a standard descriptor closed, our messages would go into the next file that we open. */
static void fill_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	pc_close_at(&fd);
}

static void *allocate(size_t size)
{
	return pc_must(malloc(size ?: 1));
}

int main(int argc, char **argv)
{
	int result;

	fill_standard_descriptors();
	json_set_alloc_funcs(allocate, free);
	result = getenv("PORTCULLIS_HOST_CGROUPS") ? pc_cgroup_see_as_host() : 0;
	result = result ?: dispatch(argc, argv);
	if (result >= 0)
		result = pc_output_finish() ?: result;
	if (result < 0) {
		pc_say("%s", pc_error_message());
		pc_output_finish();
	}
	pc_interrupt_deliver();
	return result < 0 ? PC_EXIT_FAILURE : result;
}
