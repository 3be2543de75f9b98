// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/interrupt.h"
#include "base/output.h"
#include "base/text.h"
#include "cli/sessions.h"
#include "fleet/node_state.h"
#include "forensics/exposure.h"
#include "session/host.h"
#include "volume/quarantine.h"
#include "volume/record.h"

#define EXIT_BY_SIGNAL 128

struct options {
	pc_strings writers, exposed_to;
	bool tainted, unknown, unrecorded, missed, quarantined, dry_run, json;
};

struct job {
	const struct options *options;
	const char *verb, *action; /* no action: a listing */
	struct pc_host host;
	struct pc_selection selection;
	struct pc_volume_record record;
	bool is_announced; /* the entry at hand */
	bool is_behind_url;
	uint64_t done, kept, failed;
	uint64_t url_entries, shared_url_entries; /* the second may hold others' work */
};

static void clear_job(struct job *job)
{
	json_decref(job->selection.writers);
	json_decref(job->selection.misses);
	pc_session_row_clear(&job->record.row);
	pc_host_close(&job->host);
}

static bool wrote_content(const json_t *writers, const char *id)
{
	for (size_t i = 0; i < json_array_size(writers); i++)
		if (pc_json_is(json_array_get(writers, i), "session_id", id) &&
		    pc_json_is(json_array_get(writers, i), "part", "content"))
			return true;
	return false;
}

/* Behind a URL the reader does the deleting, and has to know whose content it is. */
static void print_writers(const json_t *entry, bool tells_names_apart)
{
	const json_t *writers = json_object_get(entry, "writers");
	json_auto_t *shown = json_object();
	json_t *writer;
	size_t i;

	json_array_foreach(writers, i, writer) {
		const char *id = pc_json_string(writer, "session_id");
		__free char *name = pc_text_get(writer, "session");

		if (json_object_get(shown, id))
			continue;
		printf("%s%s%s(%s%s%s%s)", json_object_size(shown) ? ", " : "", name,
		       *name ? " " : "", id,
		       tells_names_apart && !wrote_content(writers, id) ? ", name only" : "",
		       pc_json_flag(writer, "tainted") ? ", tainted" : "",
		       pc_json_flag(writer, "distrusted") ? ", distrusted" : "");
		json_object_set_new(shown, id, json_true());
	}
	if (pc_json_flag(entry, "unrecorded"))
		printf("%sunrecorded", json_array_size(writers) ? ", " : "");
	else if (pc_json_flag(entry, "unknown"))
		printf("%sunknown", json_array_size(writers) ? ", " : "");
	else if (!json_array_size(writers))
		putchar('-');
}

static void print_entry(const struct job *job, const json_t *entry)
{
	__free char *path = pc_text_get(entry, "path");
	json_t *copy;

	if (!job->options->json) {
		printf("%s%s\t", path,
		       strcmp(pc_json_string(entry, "type"), "directory") ? "" : "/");
		print_writers(entry, job->is_behind_url);
		putchar('\n');
		return;
	}
	copy = json_copy((json_t *)entry);
	if (pc_json_has(copy, "aside"))
		json_object_set_new(copy, "aside",
				    json_sprintf("%s/%" PRId64, pc_json_string(copy, "aside"),
						 pc_json_number(copy, "number")));
	json_object_del(copy, "name_label");
	json_object_del(copy, "number");
	json_object_del(copy, "ino");
	json_object_del(copy, "generation");
	pc_cli_print_json(copy);
}

static int announce(const json_t *entry, void *context)
{
	struct job *job = context;

	PC_TRY(pc_volume_record_entry(&job->record, entry, ""));
	job->is_announced = true;
	return 0;
}

static int retract(struct job *job, const json_t *entry, const char *problem)
{
	__free char *reason = pc_format("this failed: %s", problem);

	return pc_volume_record_entry(&job->record, entry, reason);
}

/* An empty @problem is a directory that stays because it is not empty. */
static int tell(const json_t *entry, const char *problem, void *context)
{
	struct job *job = context;
	__free char *path = pc_text_get(entry, "path");

	if (problem && *problem)
		pc_say("cannot %s %s: %s", job->action, path, problem);
	*(!problem ? &job->done : *problem ? &job->failed : &job->kept) += 1;
	if (!problem)
		print_entry(job, entry);
	else if (job->is_announced)
		PC_TRY(retract(job, entry, problem));
	job->url_entries += job->is_behind_url && !problem;
	job->is_announced = false;
	return pc_interrupt_pending() ? pc_fail(EINTR, "interrupted") : 0;
}

static int list_entry(struct pc_listing *listing, const struct pc_listing_entry *entry,
		      void *context)
{
	struct job *job = context;

	job->shared_url_entries += job->is_behind_url && !pc_selection_takes_all(&job->selection) &&
				   !entry->content_is_chosen;
	return tell(entry->description, NULL, job);
}

static int list(struct pc_listing *listing, const struct pc_volume_change *change)
{
	const struct job *job = change->context;
	json_auto_t *entries = json_array();

	if (!job->options->quarantined)
		return pc_listing_walk(listing, false, list_entry, change->context);
	PC_TRY(pc_volume_quarantined(listing, entries));
	for (size_t i = 0; i < json_array_size(entries); i++)
		PC_TRY(tell(json_array_get(entries, i), NULL, change->context));
	return 0;
}

typedef int change_fn(struct pc_listing *listing, const struct pc_volume_change *change);

/* An empty list from standard input chooses nothing, and not everything. */
static int choose(struct job *job)
{
	const struct options *options = job->options;
	struct pc_selection *selection = &job->selection;
	__strings pc_strings writers = { 0 }, exposers = { 0 };

	*selection = (struct pc_selection){ .tainted = options->tainted,
					    .unknown = options->unknown,
					    .unrecorded = options->unrecorded };
	if (options->writers.len || options->exposed_to.len)
		selection->writers = json_object();
	PC_TRY(pc_cli_read_sessions(options->writers.items, options->writers.len, &writers));
	PC_TRY(pc_cli_read_sessions(options->exposed_to.items, options->exposed_to.len, &exposers));
	pc_vec_each(name, &writers) {
		__session_row struct pc_session_row row = { 0 };

		PC_TRY(pc_store_find_writer(job->host.store, *name, &row));
		pc_exposure_add(selection->writers, row.id, 0);
	}
	pc_vec_each(name, &exposers)
		PC_TRY(pc_exposure_find(job->host.store, *name, selection->writers, NULL));
	return options->missed ? pc_selection_read_misses(job->host.store, &selection->misses) : 0;
}

static int do_operand(struct job *job, const char *operand, change_fn *change)
{
	const struct options *options = job->options;
	__listing struct pc_listing listing = PC_LISTING_INIT;
	__free char *in_fleet = pc_node_state_config_path(job->host.instance->state_dir);

	listing.selection = job->selection;
	PC_TRY(pc_listing_open(&listing, job->host.journal, operand));
	job->is_behind_url = listing.place;
	if (listing.place && in_fleet)
		pc_say("warning: this is only what this node knows of %s; for the whole fleet, use 'trace --fleet' and 'fleet accept'",
		       listing.name);
	if (listing.place &&
	    (options->quarantined || change == pc_volume_quarantine || change == pc_volume_restore))
		return pc_fail(
			EINVAL,
			"%s is behind a URL, where nothing can be moved aside; 'distrust' the writer, and with the server's own tools delete what 'volume ls --writer' lists, except where it says 'name only'",
			listing.name);
	if (change == pc_volume_quarantine && !strcmp(listing.below, ".") &&
	    pc_selection_takes_all(&job->selection))
		return pc_fail(
			EINVAL,
			"that would empty the volume; choose with --writer, --exposed-to, --tainted, --unknown, --missed, or a path in it");
	return change(&listing,
		      &(struct pc_volume_change){ options->dry_run, announce, tell, job });
}

static void tell_totals(const struct job *job)
{
	pc_say("%s%s: %" PRIu64, job->options->dry_run ? "would have " : "", job->verb, job->done);
	if (job->kept)
		pc_say("directories that stay, as they hold other entries: %" PRIu64
		       "; their names keep their writers until 'volume accept'",
		       job->kept);
	if (job->url_entries && !job->options->dry_run)
		pc_say("the server has not been changed; what it still has of these is foreign to nobody now");
}

/* The output has a say in the exit status, so it is finished before that is stored. */
static int conclude(struct job *job, int result)
{
	int status;

	if (job->record.seq)
		result = pc_label_journal_save(job->host.journal) ?: result;
	if (!result || job->done)
		tell_totals(job);
	result = result ?: pc_output_finish();
	status = result || job->failed ? PC_EXIT_FAILURE : 0;
	if (pc_interrupt_pending())
		status = EXIT_BY_SIGNAL + pc_interrupt_pending();
	if (pc_volume_record_end(&job->record, status, result ? pc_error_message() : ""))
		return pc_context(-EIO, "cannot record the end of this command");
	return result ?: status;
}

static int do_all(struct job given, char **operands, change_fn *change)
{
	__cleanup(clear_job) struct job job = given;
	int result = pc_host_open(&job.host, true) ?: choose(&job);

	job.record = (struct pc_volume_record){ job.host.store, job.action };
	for (; !result && *operands; operands++)
		result = do_operand(&job, *operands, change);
	if (job.shared_url_entries)
		pc_say("warning: of %" PRIu64
		       " of these, only the name was chosen; deleting one also removes what others have put there",
		       job.shared_url_entries);
	return job.action ? conclude(&job, result) : result;
}

#define AT(field) offsetof(struct options, field)

#define VOLUME_COMMAND(word, verb_text, action_text, change, summary_text, no_choice, ...)        \
	static int run_##word(void *options, char **operands)                                     \
	{                                                                                         \
		return do_all((struct job){ options, verb_text, action_text }, operands, change); \
	}                                                                                         \
	const struct pc_cli_command pc_cli_volume_##word = {                                      \
		.name = "volume " #word,                                                          \
		.operands = "VOLUME...",                                                          \
		.summary = (summary_text),                                                        \
		.details = DETAILS no_choice,                                                     \
		.options = (const struct pc_option[]){ CHOICES, __VA_ARGS__, { NULL } },          \
		.options_size = sizeof(struct options),                                           \
		.operand_count = PC_ONE_OR_MORE,                                                  \
		.run = run_##word,                                                                \
	}

#define DETAILS                                                                                       \
	"VOLUME is a volume's directory, URL or name, a path below the first two, or NAME:PATH. An\n" \
	"entry is chosen if it matches any of the options that choose. A SESSION of '-' reads them\n" \
	"from standard input.\n"
#define EVERY_ENTRY "Without them, every entry is chosen.\n"

#define CHOICES                                                                                       \
	{                                                                                             \
		"writer",	0,	     "SESSION",                                               \
		PC_OPTION_LIST, AT(writers), "what this session wrote or named"                       \
	},                                                                                            \
		{ "exposed-to",	  0,                                                                  \
		  "SESSION",	  PC_OPTION_LIST,                                                     \
		  AT(exposed_to), "its work, and what others wrote after they had taken it" },        \
		{ "missed",	  0,	      NULL,                                                   \
		  PC_OPTION_FLAG, AT(missed), "what goes on looking absent under 'foreign: miss'" },  \
		{ "tainted",                                                                          \
		  0,                                                                                  \
		  NULL,                                                                               \
		  PC_OPTION_FLAG,                                                                     \
		  AT(tainted),                                                                        \
		  "what a tainted or distrusted session wrote, or may have lost its label" },         \
		{ "unrecorded",	  0,                                                                  \
		  NULL,		  PC_OPTION_FLAG,                                                     \
		  AT(unrecorded), "what may have lost its label" },                                   \
		{ "unknown", 0, NULL, PC_OPTION_FLAG, AT(unknown), "what was written from outside" }, \
	{                                                                                             \
		"json", 0, NULL, PC_OPTION_FLAG, AT(json), "print JSON Lines"                         \
	}

#define DRY_RUN                                                                            \
	{                                                                                  \
		"dry-run", 'n', NULL, PC_OPTION_FLAG, AT(dry_run), "only list the entries" \
	}

VOLUME_COMMAND(ls, NULL, NULL, list, "List a volume's entries with their writers", EVERY_ENTRY,
	       { "quarantined", 0, NULL, PC_OPTION_FLAG, AT(quarantined),
		 "list those in quarantine instead" });
VOLUME_COMMAND(quarantine, "moved aside", "quarantine", pc_volume_quarantine,
	       "Move entries out of a volume",
	       "Without them, it takes all of a path in a volume, and refuses a whole volume.\n",
	       DRY_RUN);
VOLUME_COMMAND(restore, "brought back", "restore", pc_volume_restore,
	       "Bring entries back from quarantine, with their labels", EVERY_ENTRY, DRY_RUN);
VOLUME_COMMAND(accept, "accepted", "accept", pc_volume_accept,
	       "Clear entries' labels, so that they are foreign to nobody", EVERY_ENTRY, DRY_RUN);
