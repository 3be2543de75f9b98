// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cli/filter.h"
#include "forensics/bundle.h"
#include "forensics/lineage.h"
#include "report/summary.h"

struct options {
	struct pc_filter_options filter;
	const char *output, *trace;
};

/* It is for whoever called sudo to carry away. */
static int hand_over(int fd)
{
	uint64_t uid, gid;

	if (!geteuid() && pc_text_number(getenv("SUDO_UID") ?: "", UINT32_MAX, &uid) &&
	    pc_text_number(getenv("SUDO_GID") ?: "", UINT32_MAX, &gid) && fchown(fd, uid, gid))
		pc_say("warning: the bundle stays root's: %m");
	return dup(fd);
}

/* The file appears whole or not at all, and a link in its place is replaced, not followed. */
static int write_file(struct pc_store *store, struct pc_event_query *query, const char *path,
		      uint64_t *count)
{
	__free char *temporary = pc_format("%s.XXXXXX", path);
	__close int fd = mkostemp(temporary, O_CLOEXEC);
	int result;

	if (fd < 0)
		return pc_fail_errno("cannot write %s", path);
	result = pc_bundle_write(store, query, hand_over(fd), count);
	if (!result && (fsync(fd) || rename(temporary, path)))
		result = pc_fail_errno("cannot write %s", path);
	if (result)
		unlink(temporary);
	return result;
}

/* For the same trace and report from the bundle, it also needs the sessions that those tell of. */
static int choose_traced(struct pc_store *store, const struct options *options,
			 struct pc_session_filter *sessions)
{
	struct pc_lineage_request request = { .limit = PC_LINEAGE_LIMIT };
	json_auto_t *trace = NULL, *summary = NULL;
	json_t *item;
	size_t i;

	PC_TRY(pc_cli_trace_sessions(store, options->trace, options->filter.session, sessions,
				     &request.session));
	PC_TRY(pc_report_summarize(store, &(struct pc_event_query){ .sessions = sessions }, 0,
				   &summary));
	PC_TRY(pc_lineage_trace(store, &request, &trace));
	json_array_foreach(json_object_get(summary, "consulted"), i, item)
		json_object_set(sessions->ids, json_string_value(item), item);
	json_array_foreach(json_object_get(trace, "sessions"), i, item)
		json_object_set(sessions->ids, pc_json_string(item, "session_id"), json_true());
	return 0;
}

static int export(void *parsed, char **operands)
{
	const struct options *options = parsed;
	const char *path = options->output;
	__filter struct pc_filter filter = { 0 };
	__host struct pc_host host = { 0 };
	uint64_t count = 0;
	struct stat old;
	bool to_stdout;

	if (!path)
		return pc_fail(EINVAL, "export needs --output FILE, or '--output -' for a pipe");
	to_stdout = !strcmp(path, "-") || !strcmp(path, "/dev/stdout");
	if (to_stdout ? isatty(STDOUT_FILENO) :
			!lstat(path, &old) && !S_ISREG(old.st_mode) && !S_ISLNK(old.st_mode))
		return pc_fail(EINVAL,
			       "a bundle goes to a file or a pipe; give --output a file's name");
	PC_TRY(pc_filter_parse(&filter, &options->filter));
	PC_TRY(pc_source_open(&host, &options->filter.source, false));
	PC_TRY(pc_filter_resolve(&filter, &options->filter, host.store));
	if (options->trace)
		PC_TRY(choose_traced(host.store, options, &filter.sessions));
	if (options->filter.last && !filter.query.last)
		PC_TRY(pc_store_get_cursor(host.store, &filter.query.cursor));
	PC_TRY(to_stdout ? pc_bundle_write(host.store, &filter.query, dup(STDOUT_FILENO), &count) :
			   write_file(host.store, &filter.query, path, &count));
	pc_say("exported %" PRIu64 " events", count);
	return 0;
}

const struct pc_cli_command pc_cli_export = {
	.name = "export",
	.summary = "Write events to a bundle of gzip JSON Lines",
	.details =
		"tail, trace, report and policy read it with --from, on any machine and without root.\n"
		"With --trace it also has the earlier sessions that the trace and the report tell of.\n",
	.options =
		(const struct pc_option[]){
			{ "output", 'o', "FILE", PC_OPTION_VALUE, offsetof(struct options, output),
			  "where to write it; '-' for standard output" },
			PC_OPTION_TRACE(offsetof(struct options, trace)),
			PC_FILTER_OPTIONS,
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = export,
};
