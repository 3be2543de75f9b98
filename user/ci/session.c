// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "ci/session.h"

#include "base/json.h"
#include "cgroup/nesting.h"
#include "sys/process.h"

void pc_ci_session_mark(json_t *details, const char *provider, bool fail_on_deny,
			bool fail_on_taint)
{
	json_object_set_new(details, "provider", json_string(provider));
	json_object_set_new(details, "fail_on_deny", json_boolean(fail_on_deny));
	json_object_set_new(details, "fail_on_taint", json_boolean(fail_on_taint));
}

static bool is_job(const struct pc_session_row *row)
{
	return pc_json_has(row->details, "provider");
}

bool pc_ci_session_fails_on_deny(const struct pc_session_row *row)
{
	return pc_json_flag(row->details, "fail_on_deny");
}

bool pc_ci_session_fails_on_taint(const struct pc_session_row *row)
{
	return pc_json_flag(row->details, "fail_on_taint");
}

int pc_ci_session_find(struct pc_store *store, const char *name_or_id, struct pc_session_row *row)
{
	PC_TRY(pc_store_find_session(store, name_or_id, row));
	if (!is_job(row))
		return pc_fail(EINVAL, "session %s is not one that 'job start' made", name_or_id);
	return 0;
}

static int find_job_of(struct pc_host *host, pid_t pid, struct pc_session_row *row)
{
	__vec pc_session_ids ids = { 0 };

	PC_TRY(pc_sessions_of_process(host->instance, pid, &ids));
	pc_vec_each(id, &ids) {
		__session_row struct pc_session_row found = { 0 };

		PC_TRY(pc_store_get_session(host->store, *id, &found));
		if (is_job(&found)) {
			*row = found;
			found = (struct pc_session_row){ 0 };
			break;
		}
	}
	return 0;
}

/* Ancestors count, since sudo's PAM modules may have moved this process to another cgroup. */
int pc_ci_session_of_caller(struct pc_host *host, struct pc_session_row *row)
{
	int result = pc_host_open(host, false);
	struct pc_process_stat stat;

	if (result)
		return result == -ENOENT ? 0 : result;
	for (pid_t pid = getpid(); host->instance && pid > 0 && !row->id; pid = stat.parent) {
		PC_TRY(pc_process_stat(pid, &stat));
		PC_TRY(find_job_of(host, pid, row));
	}
	return 0;
}
