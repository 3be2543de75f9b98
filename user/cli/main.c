// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <string.h>

#include "cli/command.h"
#include "sys/cgroup.h"

static const struct pc_cli_command *const commands[] = {
	&pc_cli_run,
	&pc_cli_attach,
	&pc_cli_detach,
	&pc_cli_reload,
	&pc_cli_agent,
	&pc_cli_hook,
	&pc_cli_oci_runtime,
	&pc_cli_job_start,
	&pc_cli_job_report,
	&pc_cli_job_end,
	&pc_cli_ps,
	&pc_cli_tail,
	&pc_cli_trace,
	&pc_cli_report,
	&pc_cli_export,
	&pc_cli_isolate,
	&pc_cli_freeze,
	&pc_cli_thaw,
	&pc_cli_kill,
	&pc_cli_distrust,
	&pc_cli_volume_ls,
	&pc_cli_volume_quarantine,
	&pc_cli_volume_restore,
	&pc_cli_volume_accept,
	&pc_cli_policy_check,
	&pc_cli_policy_explain,
	&pc_cli_policy_learn,
	&pc_cli_policy_test,
	&pc_cli_store,
	&pc_cli_doctor,
	&pc_cli_unload,
};

static void print_help(FILE *out)
{
	fputs("Usage: portcullis COMMAND [options]\n\n"
	      "Kernel-enforced egress and DNS policy, and who wrote what in shared volumes.\n\n"
	      "Commands:\n",
	      out);
	for (size_t i = 0; i < PC_COUNT(commands); i++)
		fprintf(out, "  %-18s %s\n", commands[i]->name, commands[i]->summary);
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
	return !strcmp(word, "job") || !strcmp(word, "policy") || !strcmp(word, "volume");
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
		int words = match(commands[i], argv + 1);

		if (words)
			return pc_cli_execute(commands[i], argc - words, argv + words);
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
	if (result >= 0 && fflush(stdout))
		result = pc_fail_errno("cannot write to standard output");
	if (result >= 0)
		return result;
	pc_say("%s", pc_error_message());
	return PC_EXIT_FAILURE;
}
