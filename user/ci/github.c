// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * GitHub Actions. Many events run with GITHUB_REF set to the default branch although they are
 * about someone else's code, which the workflow may then check out. So only events on a list keep
 * that ref. All others get one outside refs/heads and refs/tags, which nobody can push to.
 */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "ci/caller.h"
#include "ci/facts.h"

/* It takes write access to cause these. */
static const char *const own_events[] = { "push",    "schedule", "workflow_dispatch",
					  "release", "create",	 "delete",
					  NULL };

static int read_variable(const char *name, char **value)
{
	const char *text = getenv(name);

	if (!text || !*text)
		return pc_fail(EINVAL, "%s is not set; the runner sets it, and sudo has to keep it",
			       name);
	*value = pc_strdup(text);
	return 0;
}

static int set_numbered_ref(struct pc_ci_facts *facts, const char *kind, int64_t number,
			    const char *end)
{
	if (number <= 0)
		return pc_fail(EINVAL, "the event's payload lacks its number");
	facts->ref = pc_format("refs/%s/%" PRId64 "%s", kind, number, end);
	return 0;
}

static void set_head(struct pc_ci_facts *facts, const json_t *repository, const char *commit)
{
	facts->fork = strcmp(pc_json_string(repository, "full_name"), facts->repository) != 0;
	facts->head_commit = *commit ? pc_strdup(commit) : NULL;
}

/* A job of pull_request_target has the secrets, so it must not trust those of pull_request. */
static int read_pull_request(struct pc_ci_facts *facts, const json_t *request, const char *ref)
{
	const json_t *head = json_object_get(request, "head");
	bool is_target = !strcmp(facts->event, "pull_request_target");

	set_head(facts, json_object_get(head, "repo"), pc_json_string(head, "sha"));
	if (!request && pc_text_starts_with(ref, "refs/pull/")) {
		facts->ref = pc_strdup(ref);
		return 0;
	}
	return set_numbered_ref(facts, "pull", pc_json_number(request, "number"),
				is_target ? "/head" : "/merge");
}

/* Its `head_branch` is no use as a ref: a fork's branch or a tag can have any name. */
static int read_workflow_run(struct pc_ci_facts *facts, const json_t *run)
{
	const char *cause = pc_json_string(run, "event");

	set_head(facts, json_object_get(run, "head_repository"), pc_json_string(run, "head_sha"));
	facts->fork |= pc_text_choice(cause, own_events) < 0 && strcmp(cause, "pull_request") != 0;
	return set_numbered_ref(facts, "runs", pc_json_number(run, "id"), "");
}

static int read_origin(struct pc_ci_facts *facts, const json_t *payload)
{
	const json_t *issue = json_object_get(payload, "issue");

	if (pc_text_choice(facts->event, own_events) >= 0)
		return read_variable("GITHUB_REF", &facts->ref);
	if (pc_text_starts_with(facts->event, "pull_request"))
		return read_pull_request(facts, json_object_get(payload, "pull_request"),
					 getenv("GITHUB_REF") ?: "");
	if (!strcmp(facts->event, "workflow_run"))
		return read_workflow_run(facts, json_object_get(payload, "workflow_run"));

	/* The remaining payloads do not say whose code it is. */
	facts->fork = true;
	if (pc_json_has(issue, "pull_request"))
		return set_numbered_ref(facts, "pull", pc_json_number(issue, "number"), "/head");
	if (!strcmp(facts->event, "merge_group"))
		facts->ref = pc_format("refs/queue/%s", facts->commit);
	else
		facts->ref = pc_format("refs/events/%s", facts->event);
	return 0;
}

static int read_address(struct pc_ci_facts *facts)
{
	__free char *url = NULL, *origin = NULL, *path = NULL, *run = NULL, *attempt = NULL;

	PC_TRY(read_variable("GITHUB_SERVER_URL", &url));
	PC_TRY(read_variable("GITHUB_RUN_ID", &run));
	PC_TRY(read_variable("GITHUB_RUN_ATTEMPT", &attempt));
	PC_TRY(pc_ci_split_url(url, &origin, &facts->server, &path));
	facts->url = pc_format("%s/%s/actions/runs/%s/attempts/%s", origin, facts->repository, run,
			       attempt);
	return 0;
}

static int read_facts(struct pc_ci_facts *facts)
{
	json_auto_t *payload = NULL;

	PC_TRY(read_variable("GITHUB_REPOSITORY", &facts->repository));
	PC_TRY(read_variable("GITHUB_EVENT_NAME", &facts->event));
	PC_TRY(read_variable("GITHUB_SHA", &facts->commit));
	PC_TRY(read_variable("GITHUB_JOB", &facts->name));
	PC_TRY(read_address(facts));
	PC_TRY(pc_ci_caller_read("GITHUB_EVENT_PATH", &payload));
	return read_origin(facts, payload);
}

const struct pc_ci_provider pc_ci_github = {
	.name = "github",
	.owner = "Runner.Worker",
	.moves_owner = true,
	.read = read_facts,
};
