// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The commands that set a fleet up and watch it, and the two that the agent runs for it. */
#include <inttypes.h>
#include <stddef.h>

#include "base/clock.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/source.h"
#include "fleet/admin.h"
#include "policy/url.h"
#include "uplink/uplink.h"

#define AGE_MAX (36500ULL * PC_SECONDS_A_DAY)
#define NAME_MAX_BYTES 200

struct options {
	const char *max_age;
	bool pool, operator, json;
};

static int init(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__fleet struct pc_fleet *fleet = NULL;
	json_auto_t *settings = NULL;
	uint64_t max_age = 0;

	if (options->max_age && pc_text_duration(options->max_age, &max_age))
		return pc_context(-EINVAL, "--max-age");
	if (options->max_age && (max_age < PC_SECONDS_A_DAY || max_age > AGE_MAX))
		return pc_fail(EINVAL, "--max-age: write a time from 1d to 36500d");
	PC_TRY(pc_source_find_fleet(PC_FLEET_MAKES, &fleet));
	PC_TRY(pc_fleet_init(fleet, max_age, &settings));
	printf("the fleet's tables %s format %d, and keep events for %" PRId64 " days\n",
	       pc_json_flag(settings, "is_new") ? "are made in" : "have", PC_FLEET_FORMAT,
	       pc_json_number(settings, "max_age") / PC_SECONDS_A_DAY);
	printf("members of the role %s may read, and those of %s may also act\n",
	       pc_json_string(settings, "readers"), pc_json_string(settings, "operators"));
	return 0;
}

static int add_role(int (*add)(struct pc_fleet *, const char *, bool, char **), const char *name,
		    bool option)
{
	__fleet struct pc_fleet *fleet = NULL;
	__free char *uri = NULL;

	if (!*name || strlen(name) > NAME_MAX_BYTES ||
	    name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-")])
		return pc_fail(
			EINVAL,
			"'%.80s' will not do as a name; use up to %d letters, digits, '.', '_' and '-'",
			name, NAME_MAX_BYTES);
	PC_TRY(pc_source_find_fleet(PC_FLEET_MAKES, &fleet));
	PC_TRY(add(fleet, name, option, &uri));
	puts(uri);
	return 0;
}

static int add_node(void *options, char **operands)
{
	return add_role(pc_fleet_add_node, operands[0], ((struct options *)options)->pool);
}

static int add_user(void *options, char **operands)
{
	return add_role(pc_fleet_add_user, operands[0], ((struct options *)options)->operator);
}

static int remove_node(void *options, char **operands)
{
	__fleet struct pc_fleet *fleet = NULL;
	int had_role;

	PC_TRY(pc_source_find_fleet(PC_FLEET_MAKES, &fleet));
	PC_TRY(had_role = pc_fleet_remove_node(fleet, operands[0]));
	printf("%s is removed, and its events stay\n", operands[0]);
	if (!had_role)
		pc_say("warning: whoever has its pool's URI can still add nodes; to stop that, remove the pool and add it again");
	return 0;
}

static void print_node(const json_t *node, int width)
{
	__free char *name = pc_text_get(node, "node"), *version = pc_text_get(node, "version");
	__free char *heard = pc_json_has(node, "last_heard") ?
				     pc_format("%.19sZ", pc_json_string(node, "last_heard")) :
				     pc_strdup("never");

	printf("%-*s  %-6s  %-20s  %8" PRId64 "  %6" PRId64 "  %8" PRId64 "  %s\n", width, name,
	       pc_json_flag(node, "silent") ? "silent" : "ok", heard,
	       pc_json_number(node, "behind"), pc_json_number(node, "orders"),
	       pc_json_number(node, "left_out"), *version ? version : "-");
}

static int status(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__fleet struct pc_fleet *fleet = NULL;
	json_auto_t *nodes = NULL;
	size_t i, width = strlen("NODE");
	json_t *node;

	PC_TRY(pc_source_find_fleet(PC_FLEET_READS, &fleet));
	PC_TRY(pc_fleet_call(fleet, &nodes, "SELECT status()", ""));
	json_array_foreach(nodes, i, node) {
		size_t len = strlen(pc_json_string(node, "node"));

		width = len > width ? len : width;
		if (pc_json_has(node, "last_heard"))
			json_object_set_new(
				node, "last_heard",
				json_string(
					pc_time_format(pc_json_number(node, "last_heard")).text));
	}
	if (options->json) {
		pc_cli_print_json(json_incref(nodes));
		return 0;
	}
	printf("%-*s  %-6s  %-20s  %8s  %6s  %8s  %s\n", (int)width, "NODE", "STATE", "LAST HEARD",
	       "BEHIND", "ORDERS", "LEFT OUT", "VERSION");
	json_array_foreach(nodes, i, node)
		print_node(node, (int)width);
	return 0;
}

static int accept_url(void *options, char **operands)
{
	__request_path struct pc_request_path path = { 0 };
	__fleet struct pc_fleet *fleet = NULL;
	__url struct pc_url url = { 0 };
	__free char *digests = NULL;
	json_auto_t *count = NULL;

	PC_TRY(pc_url_parse_place(operands[0], &url, &path));
	digests = pc_url_digests(url.host.text, path.text);
	PC_TRY(pc_source_find_fleet(PC_FLEET_WRITES, &fleet));
	PC_TRY(pc_fleet_call(fleet, &count, "SELECT operator_accept(decode($1, 'hex'), $2)", "tt",
			     digests, operands[0]));
	if (!json_integer_value(count))
		return pc_fail(ENOENT, "the fleet has no label at or below %s", operands[0]);
	printf("accepted: %" JSON_INTEGER_FORMAT "\n", json_integer_value(count));
	pc_say("the server has not been changed; what it still has of these is foreign to nobody now");
	return 0;
}

static int run_worker(void *options, char **operands)
{
	return pc_text_choice(operands[0], pc_uplink_workers) < 0 ?
		       pc_fail(EINVAL, "there is no such part") :
		       pc_uplink_run(operands[0]);
}

static char *subject_of(const char *text)
{
	json_auto_t *order = json_loads(text, 0, NULL);

	return pc_json_has(order, "request") ?
		       pc_strdup(pc_json_string(order, "request")) :
		       pc_format(PC_ID_FORMAT, (uint64_t)pc_json_number(order, "session"));
}

/*
 * The operands are orders that differ only in their sessions. The database is trusted with these
 * commands and no others.
 */
static int obey(void *options, char **operands)
{
	static const struct {
		const char *action;
		const struct pc_cli_command *command;
		const char *flag;
	} known[] = {
		{ "isolate", &pc_cli_isolate },	  { "freeze", &pc_cli_freeze },
		{ "thaw", &pc_cli_thaw },	  { "kill", &pc_cli_kill },
		{ "distrust", &pc_cli_distrust }, { "trust", &pc_cli_distrust, "--undo" },
		{ "approve", &pc_cli_approve },	  { "refuse", &pc_cli_refuse },
	};
	json_auto_t *order = json_loads(operands[0], 0, NULL);
	__strings pc_strings words = { 0 };
	size_t at = 0;

	while (at < PC_COUNT(known) && !pc_json_is(order, "action", known[at].action))
		at++;
	if (at == PC_COUNT(known))
		return pc_fail(ENOTSUP, "this node does not know that order; upgrade it");
	pc_vec_push(&words, pc_strdup("obey"));
	if (known[at].flag)
		pc_vec_push(&words, pc_strdup(known[at].flag));
	if (pc_json_number(order, "for"))
		pc_vec_push(&words, pc_format("--for=%" PRId64 "s", pc_json_number(order, "for")));
	if (pc_json_has(order, "whole_host"))
		pc_vec_push(&words, pc_strdup("--whole-host"));
	pc_vec_push(&words, pc_strdup("--"));
	for (; *operands; operands++)
		pc_vec_push(&words, subject_of(*operands));
	pc_vec_push(&words, NULL);
	pc_cli_ordered_by = pc_json_string(order, "by");
	optind = 0;
	return pc_cli_execute(known[at].command, (int)words.len - 1, words.items);
}

#define AT(field) offsetof(struct options, field)
#define NO_OPTIONS ((const struct pc_option[]){ { NULL } })
#define AS_OWNER "It takes the URI of the database's owner in PORTCULLIS_FLEET.\n"

const struct pc_cli_command pc_cli_fleet_init = {
	.name = "fleet init",
	.summary = "Make a fleet's tables and roles in a PostgreSQL database",
	.details = AS_OWNER "It can be repeated.\n",
	.options =
		(const struct pc_option[]){
			{ "max-age", 0, "TIME", PC_OPTION_VALUE, AT(max_age),
			  "how long events are kept (at first: 90d)" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = init,
};

const struct pc_cli_command pc_cli_fleet_add_node = {
	.name = "fleet add-node",
	.operands = "NAME",
	.summary = "Make a role that can add only one node's records, and print its URI",
	.details = AS_OWNER,
	.options =
		(const struct pc_option[]){
			{ "pool", 0, NULL, PC_OPTION_FLAG, AT(pool),
			  "let many machines share it, each under its own name" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = add_node,
};

const struct pc_cli_command pc_cli_fleet_remove_node = {
	.name = "fleet remove-node",
	.operands = "NAME",
	.summary = "Shut a node or a pool out of the fleet, and keep its events",
	.details = AS_OWNER,
	.options = NO_OPTIONS,
	.operand_count = 1,
	.run = remove_node,
};

const struct pc_cli_command pc_cli_fleet_add_user = {
	.name = "fleet add-user",
	.operands = "NAME",
	.summary = "Make a role that can read the fleet's record, and print its URI",
	.details = AS_OWNER "A node's role can neither read the record nor give orders.\n",
	.options =
		(const struct pc_option[]){
			{ "operator", 0, NULL, PC_OPTION_FLAG, AT(operator),
			  "let it act on sessions and held requests too" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = add_user,
};

const struct pc_cli_command pc_cli_fleet_status = {
	.name = "fleet status",
	.summary = "List a fleet's nodes, when each was last heard, and how far behind it is",
	.options =
		(const struct pc_option[]){
			{ "json", 0, NULL, PC_OPTION_FLAG, AT(json), "print a JSON array" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = status,
};

const struct pc_cli_command pc_cli_fleet_accept = {
	.name = "fleet accept",
	.operands = "URL",
	.summary = "Clear the fleet's labels at and below a URL, so that it is foreign to nobody",
	.options = NO_OPTIONS,
	.operand_count = 1,
	.run = accept_url,
};

const struct pc_cli_command pc_cli_fleet_worker = { "fleet worker", "NAME", .options = NO_OPTIONS,
						    .operand_count = 1, .run = run_worker };
const struct pc_cli_command pc_cli_fleet_obey = { "fleet obey", "ORDER...", .options = NO_OPTIONS,
						  .operand_count = PC_ONE_OR_MORE, .run = obey };
