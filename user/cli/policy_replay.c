// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>

#include "cli/filter.h"
#include "cli/policy_file.h"

#include "replay/learn.h"
#include "replay/replay.h"

struct options {
	const char *since, *until;
	struct pc_session_options set;
	pc_strings sessions;
	struct pc_source source;
	bool json, http;
};

static int open_jobs(const struct options *options, struct pc_host *host, struct pc_jobs *jobs)
{
	__session_filter struct pc_session_filter set = { 0 };
	struct pc_job_filter filter = { &options->sessions };

	PC_TRY(pc_cli_parse_sessions(&options->set, &set));
	filter.set = set;
	PC_TRY(pc_filter_parse_span(options->since, options->until, &filter.since, &filter.until));
	PC_TRY(pc_source_open(host, &options->source, false));
	return pc_jobs_select(jobs, host->store, &filter);
}

static void warn_of(const json_t *warnings)
{
	for (size_t i = 0; i < json_array_size(warnings); i++)
		pc_say("warning: %s", json_string_value(json_array_get(warnings, i)));
}

static int learn(void *parsed, char **operands)
{
	const struct options *options = parsed;
	json_auto_t *warnings = json_array();
	__host struct pc_host host = { 0 };
	__jobs struct pc_jobs jobs = { 0 };
	__free char *text = NULL;

	if (!options->sessions.len == (!options->set.group && !options->set.labels.len))
		return pc_fail(
			EINVAL,
			"policy learn needs either --session or --group or --label; see 'portcullis policy learn --help'");
	PC_TRY(open_jobs(options, &host, &jobs));
	PC_TRY(pc_learn_policy(&jobs, options->http, &text, warnings));
	warn_of(warnings);
	return fputs(text, stdout) < 0 ? pc_fail_errno("cannot write to standard output") : 0;
}

struct counters {
	bool json;
	size_t jobs, broken, incomplete;
};

static void print_denial(const json_t *denial)
{
	const json_t *programs = json_object_get(denial, "programs");

	printf("  %s", pc_json_string(denial, "what"));
	for (size_t i = 0; i < json_array_size(programs); i++)
		printf("%s%s", i ? ", " : " by ", json_string_value(json_array_get(programs, i)));
	printf(": %s\n", pc_json_string(denial, "reason"));
}

static void print_outcome(const json_t *outcome)
{
	const json_t *denials = json_object_get(outcome, "denials");
	const json_t *gaps = json_object_get(outcome, "gaps");

	if (!json_array_size(denials) && !json_array_size(gaps) && !pc_json_has(outcome, "tainted"))
		return;
	printf("%s (%s, started %.19sZ) %s\n", pc_json_string(outcome, "session"),
	       pc_json_string(outcome, "session_id"), pc_json_string(outcome, "started"),
	       json_array_size(denials) ? "would break:" : "passes as far as it is recorded:");
	if (pc_json_has(outcome, "tainted"))
		printf("  tainted by: %s\n", pc_json_string(outcome, "tainted"));
	for (size_t i = 0; i < json_array_size(denials); i++)
		print_denial(json_array_get(denials, i));
	if (pc_json_flag(outcome, "more_denials"))
		puts("  and more");
	for (size_t i = 0; i < json_array_size(gaps); i++)
		printf("  incomplete: %s\n", json_string_value(json_array_get(gaps, i)));
}

static void count_outcome(json_t *outcome, void *context)
{
	struct counters *counters = context;

	counters->jobs++;
	counters->broken += pc_json_flag(outcome, "broken");
	counters->incomplete += json_array_size(json_object_get(outcome, "gaps")) > 0;
	if (counters->json)
		pc_cli_print_json(json_incref(outcome));
	else
		print_outcome(outcome);
}

static int test(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__policy struct pc_policy *policy = NULL;
	json_auto_t *warnings = json_array();
	struct counters counters = { options->json };
	__host struct pc_host host = { 0 };
	__jobs struct pc_jobs jobs = { 0 };

	if (!pc_cli_load_policy(operands[0], &policy))
		return PC_EXIT_FAILURE;
	PC_TRY(open_jobs(options, &host, &jobs));
	PC_TRY(pc_jobs_gaps(&jobs, warnings));
	warn_of(warnings);
	if (policy->audit)
		pc_say("the policy is in audit mode; this tells what it would do if enforced");
	PC_TRY(pc_replay(&jobs, policy, count_outcome, &counters));
	if (!options->json) {
		printf("%zu of %zu %s would break", counters.broken, counters.jobs,
		       counters.jobs == 1 ? "job" : "jobs");
		if (counters.incomplete)
			printf("; the record of %zu is incomplete", counters.incomplete);
		putchar('\n');
	}
	return counters.broken > 0;
}

#define AT(field) offsetof(struct options, field)

#define JOB_OPTIONS                                                                                \
	{                                                                                          \
		"session",    0,                                                                   \
		"SESSION",    PC_OPTION_LIST,                                                      \
		AT(sessions), "this session; may be repeated"                                      \
	},                                                                                         \
		PC_SESSION_OPTIONS(AT(set)),                                                       \
		{ "since",   0,                                                                    \
		  "TIME",    PC_OPTION_VALUE,                                                      \
		  AT(since), "only those started from then on: RFC 3339, or 7d for so long ago" }, \
		{ "until", 0, "TIME", PC_OPTION_VALUE, AT(until), "only those started by then" },  \
		PC_SOURCE_OPTIONS(AT(source))

const struct pc_cli_command pc_cli_policy_learn = {
	.name = "policy learn",
	.summary = "Draft the smallest policy under which recorded jobs pass",
	.details =
		"Record the jobs with 'run --audit', and name them with --session, --group or --label. The\n"
		"draft allows whatever they did, so read it before you use it.\n",
	.options =
		(const struct pc_option[]){
			JOB_OPTIONS,
			{ "http", 0, NULL, PC_OPTION_FLAG, AT(http),
			  "draft request rules too, for the hosts that were inspected" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = learn,
};

const struct pc_cli_command pc_cli_policy_test = {
	.name = "policy test",
	.operands = "FILE",
	.summary = "Replay recorded jobs against a policy, and list those that it would break",
	.details =
		"It takes all recorded sessions unless told otherwise. The exit status is 0 if none would\n"
		"break, 1 if some would, and 125 if it could not tell.\n",
	.options =
		(const struct pc_option[]){
			JOB_OPTIONS,
			{ "json", 0, NULL, PC_OPTION_FLAG, AT(json),
			  "print a JSON object for each job" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = test,
};
