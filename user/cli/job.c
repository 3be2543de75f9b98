// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* job start, job report and job end. */
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/text.h"
#include "cgroup/session_cgroup.h"
#include "ci/formats.h"
#include "ci/session.h"
#include "ci/start.h"
#include "cli/command.h"
#include "cli/source.h"
#include "policy/config.h"
#include "session/detach.h"

#define EXIT_NO_JOB 2 /* sudo itself fails with 1 */
#define EXIT_DENIED 123

struct options {
	struct pc_ci_request request;
	bool print_cgroup;
	const char *format;
};

static int find_provider(const char *name, const struct pc_ci_provider **provider)
{
	static const struct pc_ci_provider *const providers[] = { &pc_ci_github, &pc_ci_gitlab };

	for (size_t i = 0; i < PC_COUNT(providers); i++) {
		if (!strcmp(providers[i]->name, name)) {
			*provider = providers[i];
			return 0;
		}
	}
	return pc_fail(EINVAL, "'%.80s' is not a known service; use github or gitlab", name);
}

/* From the row, since a session inside another takes that one's group. */
static int tell_start(uint64_t id, bool print_cgroup)
{
	__session_row struct pc_session_row row = { 0 };
	__host struct pc_host host = { 0 };
	__free char *cgroup = NULL;

	PC_TRY(pc_host_open_store(&host, false));
	PC_TRY(pc_store_get_session(host.store, id, &row));
	pc_say("session " PC_ID_FORMAT ": mode %s, group %s", id,
	       pc_json_string(row.details, "mode"),
	       pc_json_has(row.details, "group") ? pc_json_string(row.details, "group") : "none");
	cgroup = pc_text_exact(row.details, "cgroup");
	if (print_cgroup)
		puts(cgroup);
	return 0;
}

static int start(void *parsed, char **operands)
{
	const struct options *options = parsed;
	const struct pc_ci_request *request = &options->request;
	const struct pc_ci_provider *provider;
	uint64_t id = 0;
	int result;

	PC_TRY(find_provider(operands[0], &provider));
	if (request->config && request->policy)
		return pc_fail(EINVAL, "give either --config or --policy");
	if (request->policy_root && !request->policy)
		return pc_fail(EINVAL, "--policy-root needs --policy");
	if (request->may_mount.len && !request->lock_down)
		return pc_fail(EINVAL, "--may-mount needs --lock-down");
	if (geteuid())
		return pc_fail(EPERM, "starting a job takes root; run this with sudo");
	result = pc_ci_start(provider, request, &id);
	if (id)
		printf(PC_ID_FORMAT "\n", id);
	return result || !id ? result : tell_start(id, options->print_cgroup);
}

static int find_job(struct pc_host *host, const char *name_or_id, struct pc_session_row *row)
{
	if (name_or_id) {
		PC_TRY(pc_source_open(host, &(struct pc_source){ 0 }, false));
		return pc_ci_session_find(host->store, name_or_id, row);
	}
	if (geteuid())
		return pc_fail(EPERM, "finding this job's session takes root; run this with sudo");
	return pc_ci_session_of_caller(host, row);
}

static int report(void *parsed, char **operands)
{
	const struct options *options = parsed;
	const struct pc_ci_format *format = pc_ci_format_named(options->format ?: "text");
	__session_row struct pc_session_row row = { 0 };
	__ci_outcome struct pc_ci_outcome outcome = { 0 };
	__host struct pc_host host = { 0 };

	if (!format)
		return pc_fail(EINVAL,
			       "--format '%.80s' is not known; use text, markdown or github",
			       options->format);
	PC_TRY(find_job(&host, operands[0], &row));
	if (!row.id) {
		pc_say("this process is in no job's session");
		return EXIT_NO_JOB;
	}
	PC_TRY(pc_ci_outcome_read(&outcome, &host, &row));
	if (format->suggests && pc_ci_outcome_suggest(&outcome, host.store))
		pc_say("warning: no policy is suggested: %s", pc_error_message());
	pc_ci_format_print(format, &outcome);
	return outcome.failure ? EXIT_DENIED : 0;
}

static int end(void *parsed, char **operands)
{
	__session_row struct pc_session_row row = { 0 };
	__host struct pc_host host = { 0 };

	PC_TRY(pc_host_open(&host, false));
	PC_TRY(pc_ci_session_find(host.store, operands[0], &row));
	return row.ended ? 0 : pc_detach(&host, &row);
}

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_job_start = {
	.name = "job start",
	.operands = "github|gitlab",
	.summary = "Put the CI job that calls this in a session, and print its id",
	.details =
		"It is for a runner's hook or driver, and reads the job's facts from what the runner has\n"
		"set. It prints no id if the config exempts the job. If it fails on GitHub but prints an\n"
		"id, that session allows nothing.\n",
	.options =
		(const struct pc_option[]){
			{ "config", 0, "FILE", PC_OPTION_VALUE, AT(request.config),
			  "let this config choose the policy (default: " PC_DEFAULT_CONFIG ")" },
			{ "policy", 0, "FILE", PC_OPTION_VALUE, AT(request.policy),
			  "use this policy, but not its group" },
			{ "policy-root", 0, "DIR", PC_OPTION_VALUE, AT(request.policy_root),
			  "refuse a policy that reads a file outside DIR" },
			{ "audit", 0, NULL, PC_OPTION_FLAG, AT(request.audit),
			  "deny nothing, and record what would have been denied" },
			{ "fail-on-deny", 0, NULL, PC_OPTION_FLAG, AT(request.fail_on_deny),
			  "have 'job report' exit 123 once something was denied" },
			{ "fail-on-taint", 0, NULL, PC_OPTION_FLAG, AT(request.fail_on_taint),
			  "have 'job report' exit 123 once the job is tainted" },
			{ "lock-down", 0, NULL, PC_OPTION_FLAG, AT(request.lock_down),
			  "keep root in the job, and its containers, from undoing the policy" },
			{ "may-mount", 0, "DIR", PC_OPTION_LIST, AT(request.may_mount),
			  "let the containers of such a job mount what is below DIR" },
			{ "container", 0, "PID", PC_OPTION_LIST, AT(request.containers),
			  "take in the running container whose first process this is" },
			{ "mounts-of", 0, "PID", PC_OPTION_VALUE, AT(request.mounts_of),
			  "make private volumes in this process's mount namespace" },
			{ "print-cgroup", 0, NULL, PC_OPTION_FLAG, AT(print_cgroup),
			  "print the cgroup's directory on a second line" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = start,
};

const struct pc_cli_command pc_cli_job_report = {
	.name = "job report",
	.operands = "[SESSION]",
	.summary = "Sum up a CI job, for its log or its page",
	.details =
		"Without SESSION it takes the job that calls it, and exits with 2 if there is none. It\n"
		"exits with 123 if the job is to fail on a denial or a taint, and there was one or events\n"
		"were lost.\n",
	.options =
		(const struct pc_option[]){
			{ "format", 0, "FORMAT", PC_OPTION_VALUE, AT(format),
			  "text (the default), markdown, or github for annotations" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = PC_AT_MOST_ONE,
	.run = report,
};

const struct pc_cli_command pc_cli_job_end = {
	.name = "job end",
	.operands = "SESSION",
	.summary = "End a CI job's session, with all that still runs in it",
	.options = (const struct pc_option[]){ { NULL } },
	.options_size = sizeof(struct options),
	.operand_count = 1,
	.run = end,
};
