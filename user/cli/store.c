// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <grp.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/source.h"
#include "store/migrate.h"
#include "store/recover.h"
#include "store/retention.h"
#include "store/space.h"

#define SIZE_MIN (1 << 20)

struct options {
	const char *max_size, *max_age, *group, *mask_argv;
	bool json, check, recover, migrate;
};

static int parse_limit(const char *text, int (*parse)(const char *, uint64_t *), const char *option,
		       uint64_t *limit)
{
	if (text && !strcmp(text, "unlimited"))
		*limit = 0;
	else if (text && parse(text, limit))
		return pc_context(-EINVAL, "%s", option);
	else if (text && !*limit)
		return pc_fail(EINVAL, "%s of 0 would keep nothing; for no limit, write unlimited",
			       option);
	return 0;
}

static int parse_settings(const struct options *options, struct pc_store_settings *settings)
{
	const char *mask = options->mask_argv;

	PC_TRY(parse_limit(options->max_size, pc_text_size, "--max-size", &settings->max_size));
	PC_TRY(parse_limit(options->max_age, pc_text_duration, "--max-age", &settings->max_age));
	if (settings->max_size && settings->max_size < SIZE_MIN)
		return pc_fail(EINVAL, "--max-size is under 1MiB; give it a unit, as in 2GiB");
	if (mask && strcmp(mask, "on") != 0 && strcmp(mask, "off") != 0)
		return pc_fail(EINVAL, "--mask-argv '%.80s' is not known; use on or off", mask);
	settings->mask_argv = mask ? !strcmp(mask, "on") : settings->mask_argv;
	return 0;
}

static int parse_group(const char *name, gid_t *gid)
{
	const struct group *group = getgrnam(name);
	uint64_t number = 0;

	if (!group && strcmp(name, "none") != 0 && !pc_text_number(name, UINT32_MAX - 1, &number))
		return pc_fail(EINVAL, "there is no group '%.80s'; name one, or write none", name);
	*gid = group ? group->gr_gid : number;
	return 0;
}

/* A batch at a time, so that collectors get their turn. */
static int expire_now(struct pc_store *store)
{
	__progress struct pc_progress progress = pc_progress_begin("expiring");
	int removed = 0;
	uint64_t total = 0;

	do {
		PC_TRY(removed = pc_store_expire_batch(store));
		pc_progress_step(&progress, total += removed, -1);
		pc_store_let_others_write();
	} while (removed);
	return total ? pc_store_shrink(store) : 0;
}

static int migrate_now(struct pc_store *store)
{
	__progress struct pc_progress progress = pc_progress_begin("migrating");
	int64_t all = 0, left = 0, total = 0;
	pid_t older;
	int moved;

	if (geteuid())
		return pc_fail(EPERM, "only root can migrate the store; run this with sudo");
	PC_TRY(pc_store_count_unmigrated(store, &all));
	do {
		PC_TRY(moved = pc_store_migrate_events(store, true));
		total += moved;
		pc_store_let_others_write();
		pc_progress_step(&progress, total, total < all ? (double)total / (double)all : 1);
	} while (moved);
	PC_TRY(pc_store_count_unmigrated(store, &left));
	PC_TRY(pc_store_older_user(store, &older));
	if (left && older)
		return pc_fail(
			EBUSY,
			"process %d, an older portcullis or another program, is using the store; the migration goes on once it has ended",
			older);
	return pc_store_shrink(store);
}

static int change(struct pc_host *host, const struct options *options)
{
	struct pc_store_settings settings = { 0 };
	gid_t gid = 0;
	int result;

	PC_TRY(parse_settings(options, &settings));
	if (options->group)
		PC_TRY(parse_group(options->group, &gid));
	if (geteuid())
		return pc_fail(EPERM,
			       "only root can change the store's settings; run this with sudo");
	PC_TRY(pc_dir_create(pc_instance_state_dir(), 0700));
	result = pc_instance_open(false, &host->instance);
	PC_TRY(result == -ENOENT ? 0 : result);
	if (options->max_size || options->max_age)
		pc_store_release_reserve(pc_instance_state_dir());
	PC_TRY(pc_host_open_store(host, true));
	PC_TRY(pc_store_get_settings(host->store, &settings));
	PC_TRY(parse_settings(options, &settings));
	PC_TRY(pc_store_set_settings(host->store, &settings));
	if (options->group)
		PC_TRY(pc_store_share(host->store, gid));
	return expire_now(host->store);
}

static void print_state(const json_t *state)
{
	int64_t size = pc_json_number(state, "max_size"), age = pc_json_number(state, "max_age");
	__free char *size_text = pc_format("%" PRId64 " MiB", size >> 20);
	__free char *age_text =
		pc_format("%" PRId64 "%s", age % PC_SECONDS_A_DAY ? age : age / PC_SECONDS_A_DAY,
			  age % PC_SECONDS_A_DAY ? "s" : "d");

	printf("size       %" PRId64 " MiB\n", (pc_json_number(state, "size") + (1 << 19)) >> 20);
	printf("events     %" PRId64 "%s%.19s%s\n", pc_json_number(state, "events"),
	       pc_json_has(state, "oldest") ? ", since " : "", pc_json_string(state, "oldest"),
	       pc_json_has(state, "oldest") ? "Z" : "");
	if (pc_json_number(state, "unmigrated"))
		printf("unmigrated up to %" PRId64 " of those; see 'portcullis store --help'\n",
		       pc_json_number(state, "unmigrated"));
	printf("sessions   %" PRId64 "\n", pc_json_number(state, "sessions"));
	printf("labels     %" PRId64 "\n", pc_json_number(state, "labels"));
	printf("max-size   %s\n", size ? size_text : "unlimited");
	printf("max-age    %s\n", age ? age_text : "unlimited");
	printf("group      %s\n",
	       pc_json_has(state, "group") ? pc_json_string(state, "group") : "none");
	printf("mask-argv  %s\n", pc_json_flag(state, "mask_argv") ? "on" : "off");
}

static json_t *limit_json(uint64_t limit)
{
	return limit ? json_integer((json_int_t)limit) : json_null();
}

static int check(const struct options *options)
{
	int result = pc_store_check(pc_instance_state_dir());

	if (options->json && (!result || result == -EBADMSG))
		pc_cli_print_json(json_pack("{s:b}", "whole", !result));
	else if (!result)
		printf("the store is whole\n");
	return result;
}

static void tell_recovery(const struct pc_recovery *r, bool as_json)
{
	if (as_json) {
		pc_cli_print_json(json_pack("{s:b,s:o,s:I,s:I,s:o}", "whole", false, "moved_to",
					    pc_json_text(r->aside), "events", (json_int_t)r->events,
					    "lost_events", (json_int_t)r->lost_events, "incomplete",
					    pc_json_strings(&r->incomplete)));
		return;
	}
	printf("kept %" PRId64 " events", r->events);
	if (r->lost_events)
		printf("; at least %" PRId64 " could not be read", r->lost_events);
	putchar('\n');
	pc_vec_each(table, &r->incomplete)
		printf("part of the table of %s could not be read\n", *table);
	if (pc_strings_contain(&r->incomplete, "settings"))
		printf("the limits are now unlimited; set them again with --max-size and --max-age\n");
	printf("the damaged file is now %s\n", r->aside);
}

/* It would go on writing to the damaged file, and take other sessions' events there with it. */
static int check_no_older_writer(void)
{
	pid_t pid = pc_store_find_older_process(pc_instance_state_dir(), "lock");

	return pid ? pc_fail(EBUSY,
			     "process %d, an older portcullis, is using the store; end it first",
			     pid) :
		     0;
}

static int recover(const struct options *options)
{
	__host struct pc_host host = { 0 };
	struct pc_recovery recovery = { 0 };
	int result;

	if (geteuid())
		return pc_fail(EPERM, "only root can recover the store; run this with sudo");
	result = pc_store_check(pc_instance_state_dir());
	if (result != -EBADMSG)
		return result ?: check(options);
	PC_TRY(check_no_older_writer());
	result = pc_store_recover(pc_instance_state_dir(), &recovery);
	if (!result)
		tell_recovery(&recovery, options->json);
	free(recovery.aside);
	pc_strings_clear(&recovery.incomplete);
	PC_TRY(result);
	/* The kernel still has the live sessions and the labels. */
	PC_TRY(pc_source_open(&host, &(struct pc_source){ 0 }, false));
	return host.journal ? pc_label_journal_save(host.journal) : 0;
}

static int store(void *parsed, char **operands)
{
	const struct options *options = parsed;
	bool changes =
		options->max_size || options->max_age || options->group || options->mask_argv;
	__host struct pc_host host = { 0 };
	struct pc_store_settings settings;
	json_auto_t *state = NULL;
	const struct group *group;
	gid_t gid;

	if ((options->check || options->recover) &&
	    (changes || options->migrate) + options->check + options->recover > 1)
		return pc_fail(
			EINVAL,
			"--check and --recover each stand alone; give any other option in another command");
	if (options->check || options->recover)
		return options->check ? check(options) : recover(options);
	PC_TRY(changes ? change(&host, options) :
			 pc_source_open(&host, &(struct pc_source){ 0 }, false));
	if (options->migrate)
		PC_TRY(migrate_now(host.store));
	PC_TRY(pc_store_get_settings(host.store, &settings));
	PC_TRY(pc_store_statistics(host.store, &state));
	gid = pc_store_readers(host.store);
	group = getgrgid(gid);
	json_object_update_new(
		state, json_pack("{s:s?,s:o,s:o,s:o,s:b}", "oldest",
				 pc_json_has(state, "oldest") ?
					 pc_time_format(pc_json_number(state, "oldest")).text :
					 NULL,
				 "max_size", limit_json(settings.max_size), "max_age",
				 limit_json(settings.max_age), "group",
				 !gid  ? json_null() :
				 group ? pc_json_text(group->gr_name) :
					 json_sprintf("%u", gid),
				 "mask_argv", settings.mask_argv));
	if (options->json)
		pc_cli_print_json(json_incref(state));
	else
		print_state(state);
	return 0;
}

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_store = {
	.name = "store",
	.summary = "Show or change how much the store keeps, and who may read it",
	.details =
		"Settings last, and a lower limit removes events at once. Labels never expire.\n"
		"Events from portcullis 0.2 or earlier are migrated to a smaller form in the background.\n",
	.options =
		(const struct pc_option[]){
			{ "max-size", 0, "SIZE", PC_OPTION_VALUE, AT(max_size),
			  "such as 500MiB, or unlimited" },
			{ "max-age", 0, "TIME", PC_OPTION_VALUE, AT(max_age),
			  "such as 30d, or unlimited" },
			{ "group", 0, "GROUP", PC_OPTION_VALUE, AT(group),
			  "let this group read the events, or none" },
			{ "mask-argv", 0, "on|off", PC_OPTION_VALUE, AT(mask_argv),
			  "whether what looks like a credential in a command is hidden" },
			{ "check", 0, NULL, PC_OPTION_FLAG, AT(check),
			  "read all of the store, and say whether it is whole" },
			{ "recover", 0, NULL, PC_OPTION_FLAG, AT(recover),
			  "move a damaged store aside, and keep what can be read of it" },
			{ "migrate", 0, NULL, PC_OPTION_FLAG, AT(migrate),
			  "finish migrating older events now, and shrink the file" },
			{ "json", 0, NULL, PC_OPTION_FLAG, AT(json), "print a JSON object" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = store,
};
