/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Commands and their options are tables, from which parsing and help both come. */
#pragma once

#include "base/memory.h"

enum pc_option_kind {
	PC_OPTION_FLAG,	 /* a bool */
	PC_OPTION_VALUE, /* a const char *, given at most once */
	PC_OPTION_LIST,	 /* a pc_strings */
};

struct pc_option {
	const char *name;
	char letter;
	const char *value; /* its placeholder in the help */
	enum pc_option_kind kind;
	size_t offset; /* in the command's own struct of options */
	const char *help;
};

#define PC_COMMAND_LINE (-1)
#define PC_AT_MOST_ONE (-2)
#define PC_ONE_OR_MORE (-3)
#define PC_NONE_OR_MORE (-4)

struct pc_cli_command {
	const char *name; /* one word, or two */
	const char *operands;
	const char *summary; /* NULL for one that only portcullis runs */
	const char *details;
	const struct pc_option *options; /* ends with a NULL name */
	size_t options_size;
	int operand_count; /* PC_COMMAND_LINE: one or more, and the first ends the options */

	/* Returns an exit status, or -errno with a message. @operands ends with NULL. */
	int (*run)(void *options, char **operands);
};

/* @argv[0] is the command's last word. Returns as `run` does. */
int pc_cli_execute(const struct pc_cli_command *command, int argc, char **argv);

/* Reads the value of --for. With NULL it gives 0. */
int pc_cli_parse_for(const char *text, uint64_t *seconds);

/* Prints a JSON value as one line of standard output, and frees it. */
void pc_cli_print_json(json_t *value);

extern const struct pc_cli_command pc_cli_run, pc_cli_ps, pc_cli_tail, pc_cli_trace, pc_cli_doctor,
	pc_cli_policy_check, pc_cli_policy_explain, pc_cli_unload, pc_cli_policy_learn,
	pc_cli_policy_test, pc_cli_export, pc_cli_report, pc_cli_store, pc_cli_isolate,
	pc_cli_freeze, pc_cli_thaw, pc_cli_kill, pc_cli_distrust, pc_cli_volume_ls,
	pc_cli_volume_quarantine, pc_cli_volume_restore, pc_cli_volume_accept, pc_cli_attach,
	pc_cli_detach, pc_cli_reload, pc_cli_hook, pc_cli_oci_runtime, pc_cli_agent,
	pc_cli_job_start, pc_cli_job_report, pc_cli_job_end, pc_cli_pending, pc_cli_approve,
	pc_cli_refuse, pc_cli_grant, pc_cli_revoke, pc_cli_policy_init, pc_cli_fleet_init,
	pc_cli_fleet_add_node, pc_cli_fleet_remove_node, pc_cli_fleet_add_user, pc_cli_fleet_status,
	pc_cli_fleet_accept, pc_cli_fleet_worker, pc_cli_fleet_obey;

/* The role that has ordered this command through the fleet, or NULL. */
extern const char *pc_cli_ordered_by;
