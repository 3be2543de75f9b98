// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "ci/outcome.h"

#include <inttypes.h>

#include "base/text.h"
#include "cgroup/session_cgroup.h"
#include "ci/session.h"
#include "events/render.h"
#include "loader/maps.h"
#include "replay/learn.h"
#include "report/summary.h"

/* The kernel reports a loss with the session's next event, which may not have come yet. */
static int count_unreported(struct pc_host *host, const struct pc_session_row *row, uint64_t *lost)
{
	__session_cgroup struct pc_session_cgroup *cg =
		pc_session_cgroup_find(host->instance, row->id, NULL);
	struct pc_counters counters;

	PC_TRY(pc_session_cgroup_counters(cg, &counters));
	*lost = counters.unreported;
	return 0;
}

static int note_end(const struct pc_event_row *event, void *tainted)
{
	json_auto_t *fields = pc_render_fields(event);

	*(bool *)tainted |= pc_json_flag(fields, "tainted");
	return 0;
}

/* The kernel's own word, which needs no `taint` event. The session's end has recorded it. */
static int ask_kernel(struct pc_host *host, const struct pc_session_row *row, bool *tainted)
{
	json_auto_t *types = json_pack("[s]", "session_end");
	struct pc_session session;

	if (row->ended)
		return pc_store_query_events(
			host->store, &(struct pc_event_query){ row->id, types }, note_end, tainted);
	PC_TRY(pc_map_find_session(host->instance, row->id, &session));
	*tainted = session.taint >= PC_TAINT_NARROW;
	return 0;
}

bool pc_ci_is_systemd_socket(const char *path)
{
	static const char *const sockets[] = { "/run/dbus/system_bus_socket",
					       "/var/run/dbus/system_bus_socket",
					       "/run/systemd/private", NULL };

	return pc_text_choice(path, sockets) >= 0;
}

static int count_systemd_call(const struct pc_event_row *event, void *count)
{
	json_auto_t *fields = pc_render_fields(event);

	*(uint64_t *)count += event->alert && pc_json_is(fields, "reason_code", "helper_socket") &&
			      pc_ci_is_systemd_socket(pc_json_string(fields, "path"));
	return 0;
}

static int count_systemd_calls(struct pc_store *store, uint64_t session, uint64_t *count)
{
	json_auto_t *types = json_pack("[s]", "connect"), *verdicts = json_pack("[s]", "deny");

	return pc_store_query_events(store, &(struct pc_event_query){ session, types, verdicts },
				     count_systemd_call, count);
}

static void judge(struct pc_ci_outcome *outcome, bool denied, bool tainted)
{
	bool on_deny = pc_ci_session_fails_on_deny(outcome->row);
	bool on_taint = pc_ci_session_fails_on_taint(outcome->row);

	outcome->fails_for_taint = on_taint && tainted;
	if (outcome->fails_for_taint)
		outcome->failure = "This job fails because it was tainted.";
	else if (on_deny && denied)
		outcome->failure = "This job fails because its policy denied something.";
	else if (on_deny && outcome->has_losses)
		outcome->failure =
			"This job fails because events were lost, which may hide a denial.";
	else if (on_taint && outcome->has_losses)
		outcome->failure =
			"This job fails because events were lost, which may hide a taint.";
}

int pc_ci_outcome_read(struct pc_ci_outcome *outcome, struct pc_host *host,
		       const struct pc_session_row *row)
{
	struct pc_event_query query = { .session = row->id };
	struct pc_event_totals totals;
	uint64_t unreported = 0, systemd_calls = 0;
	bool tainted = false;

	if (!row->ended) {
		if (!host->collector)
			return pc_fail(EPERM, "the job still runs, so this takes root; use sudo");
		PC_TRY(count_unreported(host, row, &unreported));
		PC_TRY(pc_collector_drain(host->collector));
	}
	outcome->row = row;
	PC_TRY(pc_report_summarize(host->store, &query, row->id, &outcome->summary));
	json_object_set_new(outcome->summary, "is_own_job", json_true());
	PC_TRY(count_systemd_calls(host->store, row->id, &systemd_calls));
	/* Unlike the summary's, these totals count the events that have expired. */
	PC_TRY(pc_store_get_totals(host->store, row->id, &totals));
	outcome->has_losses = unreported || totals.lost;
	if (pc_ci_session_fails_on_taint(row) && !totals.taints)
		PC_TRY(ask_kernel(host, row, &tainted));
	judge(outcome, totals.denied > systemd_calls, tainted || totals.taints);
	return 0;
}

int pc_ci_outcome_suggest(struct pc_ci_outcome *outcome, struct pc_store *store)
{
	__strings pc_strings sessions = { 0 };
	json_auto_t *warnings = json_array();
	__jobs struct pc_jobs jobs = { 0 };

	if (!pc_json_is(outcome->row->details, "mode", "audit"))
		return 0;
	pc_vec_push(&sessions, pc_format(PC_ID_FORMAT, outcome->row->id));
	PC_TRY(pc_jobs_select(&jobs, store, &(struct pc_job_filter){ &sessions }));
	pc_vec_each(row, &jobs.rows) {
		/* In a config, this job's group would become that of every job under the draft. */
		json_object_del(row->details, "group");
		/* A job reports from its last step. That it has not ended is then no gap. */
		row->ended = row->ended ?: row->started;
	}
	return pc_learn_policy(
		&jobs, pc_json_number(json_object_get(outcome->summary, "totals"), "requests"),
		&outcome->suggested, warnings);
}

void pc_ci_outcome_clear(struct pc_ci_outcome *outcome)
{
	json_decref(outcome->summary);
	free(outcome->suggested);
}
