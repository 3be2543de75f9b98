// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * GitLab's custom executor. A pipeline can set any variable, the predefined ones too, so neither
 * CUSTOM_ENV_* nor the response's `variables` are read.
 */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "ci/caller.h"
#include "ci/facts.h"

static int read_ref(struct pc_ci_facts *facts, const json_t *git)
{
	const char *ref = pc_json_string(git, "ref"), *type = pc_json_string(git, "ref_type");
	bool is_tag = !strcmp(type, "tag");

	if (!*ref || (!is_tag && strcmp(type, "branch") != 0))
		return pc_fail(EINVAL, "the job's ref is missing");
	/* Only variables tell whether a merge request comes from a fork, so each counts as one. */
	facts->fork = !is_tag && pc_text_starts_with(ref, "refs/merge-requests/");
	facts->event = pc_strdup(facts->fork ? "merge_request" : type);
	facts->ref = facts->fork ? pc_strdup(ref) :
				   pc_format("refs/%s/%s", is_tag ? "tags" : "heads", ref);
	return 0;
}

static int read_address(struct pc_ci_facts *facts, const char *clone_url, int64_t job)
{
	__free char *origin = NULL;
	char *suffix;

	if (job <= 0)
		return pc_fail(EINVAL, "the job's id is missing");
	PC_TRY(pc_ci_split_url(clone_url, &origin, &facts->server, &facts->repository));
	suffix = strrchr(facts->repository, '.');
	if (suffix && !strcmp(suffix, ".git"))
		*suffix = 0;
	facts->url = pc_format("%s/%s/-/jobs/%" PRId64, origin, facts->repository, job);
	return 0;
}

static int read_facts(struct pc_ci_facts *facts)
{
	json_auto_t *response = NULL;
	const json_t *git;

	PC_TRY(pc_ci_caller_read("JOB_RESPONSE_FILE", &response));
	git = json_object_get(response, "git_info");
	facts->name = pc_strdup(pc_json_string(json_object_get(response, "job_info"), "name"));
	facts->commit = pc_strdup(pc_json_string(git, "sha"));
	PC_TRY(read_address(facts, pc_json_string(git, "repo_url"),
			    pc_json_number(response, "id")));
	return read_ref(facts, git);
}

const struct pc_ci_provider pc_ci_gitlab = {
	.name = "gitlab",
	.owner = "gitlab-runner",
	.read = read_facts,
};
