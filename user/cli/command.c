// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cli/command.h"

#include <getopt.h>
#include <string.h>

#include "base/text.h"
#include "fleet/node_state.h"

#define FOR_MAX (365ULL * 24 * 3600)

#define OPTIONS_MAX 32
#define LONG_ONLY 256 /* plus an option's index */

const char *pc_cli_ordered_by;

static void print_help(const struct pc_cli_command *command)
{
	printf("Usage: portcullis %s [options]%s%s\n\n%s.\n%s%s\nOptions:\n", command->name,
	       command->operands ? " " : "", command->operands ?: "",
	       command->summary ?: "Only portcullis runs this", command->details ? "\n" : "",
	       command->details ?: "");
	for (const struct pc_option *option = command->options; option->name; option++) {
		__free char *form = pc_format("--%s %s", option->name, option->value ?: "");

		printf("  %c%c%c %-20s %s\n", option->letter ? '-' : ' ', option->letter ?: ' ',
		       option->letter ? ',' : ' ', form, option->help);
	}
	printf("  -h, %-20s %s\n", "--help", "show this help");
}

static int store_option(const struct pc_option *option, void *options)
{
	void *field = (char *)options + option->offset;

	if (option->kind == PC_OPTION_FLAG)
		*(bool *)field = true;
	else if (option->kind == PC_OPTION_LIST)
		pc_vec_push((pc_strings *)field, pc_strdup(optarg));
	else if (*(const char **)field)
		return pc_fail(EINVAL, "--%s is given twice", option->name);
	else
		*(const char **)field = optarg;
	return 0;
}

static int check_operands(const struct pc_cli_command *command, int count, char **operands)
{
	int least = command->operand_count, most = least;

	if (least < 0) {
		most = least == PC_AT_MOST_ONE ? 1 : count;
		least = least != PC_AT_MOST_ONE && least != PC_NONE_OR_MORE;
	}
	if (count < least)
		return pc_fail(EINVAL, "%s needs %s", command->name, command->operands);
	return count > most ? pc_fail(EINVAL, "unexpected argument '%s'", operands[most]) : 0;
}

/* Returns 1 if help was asked for. */
static int parse(const struct pc_cli_command *command, int argc, char **argv, void *options)
{
	struct option longs[OPTIONS_MAX] = { { "help", no_argument, NULL, 'h' } };
	char letters[2 * OPTIONS_MAX] = "", *end;
	int count = 0, code;

	end = stpcpy(letters, command->operand_count == PC_COMMAND_LINE ? "+:h" : ":h");
	for (const struct pc_option *o = command->options; o->name; o++, count++) {
		longs[count + 1] = (struct option){ o->name, o->kind != PC_OPTION_FLAG, NULL,
						    o->letter ?: LONG_ONLY + count };
		if (o->letter)
			end += sprintf(end, "%c%s", o->letter,
				       o->kind == PC_OPTION_FLAG ? "" : ":");
	}
	while ((code = getopt_long(argc, argv, letters, longs, NULL)) != -1) {
		if (code == 'h')
			return 1;
		if (code == ':')
			return pc_fail(EINVAL, "%s needs a value", argv[optind - 1]);
		if (code == '?')
			return optopt && optopt < LONG_ONLY ?
				       pc_fail(EINVAL, "unknown option -%c", optopt) :
				       pc_fail(EINVAL, "unknown option %s", argv[optind - 1]);
		for (int i = 0; i < count; i++)
			if (longs[i + 1].val == code)
				PC_TRY(store_option(&command->options[i], options));
	}
	return check_operands(command, argc - optind, argv + optind);
}

/* An empty answer from a desk's own store would pass for the fleet's. */
static void remind_of_fleet(const struct pc_cli_command *command, const char *options)
{
	bool is_local = false;

	for (const struct pc_option *option = command->options; option->name; option++) {
		if (!strcmp(option->name, "from") &&
		    ((const pc_strings *)(options + option->offset))->len)
			return;
		is_local |= !strcmp(option->name, "fleet") &&
			    !*(const bool *)(options + option->offset);
	}
	if (is_local && *(getenv(PC_FLEET_VARIABLE) ?: ""))
		pc_say("warning: without --fleet, this is about this machine alone");
}

int pc_cli_execute(const struct pc_cli_command *command, int argc, char **argv)
{
	__free char *options = pc_alloc(command->options_size);
	int result = parse(command, argc, argv, options);

	if (result < 0) {
		pc_error_set("%s; see 'portcullis %s --help'", pc_error_message(), command->name);
	} else if (result) {
		print_help(command);
		result = 0;
	} else {
		remind_of_fleet(command, options);
		result = command->run(options, argv + optind);
	}
	for (const struct pc_option *option = command->options; option->name; option++)
		if (option->kind == PC_OPTION_LIST)
			pc_strings_clear((pc_strings *)(options + option->offset));
	return result;
}

void pc_cli_print_json(json_t *value)
{
	__free char *text = pc_json_dump(value);

	puts(text);
	json_decref(value);
}

int pc_cli_parse_for(const char *text, uint64_t *seconds)
{
	*seconds = 0;
	if (text && pc_text_duration(text, seconds))
		return pc_context(-EINVAL, "--for");
	if (text && (!*seconds || *seconds > FOR_MAX))
		return pc_fail(EINVAL, "--for: write a time from 1s to 365d");
	return 0;
}
