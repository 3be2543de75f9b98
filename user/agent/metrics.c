// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "events/render.h"
#include "events/vocabulary.h"
#include "policy/files.h"
#include "store/sessions.h"

/* A session chooses its methods, so all but these share the last label. */
static const char *const methods[PC_METRICS_METHODS + 1] = {
	"GET",	   "HEAD",     "POST",	"PUT",	"PATCH", "DELETE",
	"OPTIONS", "PROPFIND", "MKCOL", "MOVE", "COPY",	 "other",
};

static const char *const statuses[PC_METRICS_STATUSES] = {
	"none", "1xx", "2xx", "3xx", "4xx", "5xx"
};

static const char *const approvals[PC_METRICS_APPROVALS + 1] = { "approved", "refused", "timeout",
								 "withdrawn" };

static void count_request(struct pc_metrics *m, const struct pc_event_row *event, int verdict)
{
	json_auto_t *fields = pc_render_fields(event);
	int method = pc_text_choice(pc_json_string(fields, "method"), methods);
	int approval = pc_text_choice(pc_json_string(fields, "approval"), approvals);
	uint64_t status = (uint64_t)pc_json_number(fields, "status") / 100;

	m->requests[method < 0 ? PC_METRICS_METHODS - 1 : method][verdict]++;
	if (verdict != PC_VERDICT_DENY)
		m->answers[status < PC_METRICS_STATUSES ? status : 0]++;
	if (approval >= 0)
		m->approvals[approval]++;
	m->sent += pc_json_number(fields, "sent");
	m->received += pc_json_number(fields, "received");
}

int pc_metrics_count(const struct pc_event_row *event, void *metrics)
{
	const struct pc_event_type_info *type = pc_event_type_named(event->type);
	int verdict = pc_text_choice(event->verdict, pc_verdicts);
	json_auto_t *loss = strcmp(event->type, "lost") ? NULL : pc_render_fields(event);
	struct pc_metrics *m = metrics;

	if (type && verdict >= 0)
		m->events[type - pc_event_types][verdict]++;
	if (type == &pc_event_types[PC_EVENT_REQUEST] && verdict >= 0)
		count_request(m, event, verdict);
	m->alerts += event->alert;
	m->lost += pc_json_number(loss, "count");
	return 0;
}

static void put_head(struct evbuffer *out, const char *name, const char *help)
{
	const char *type = strcmp(strrchr(name, '_') ?: "", "_total") ? "gauge" : "counter";

	evbuffer_add_printf(out, "# HELP portcullis_%s %s\n# TYPE portcullis_%s %s\n", name, help,
			    name, type);
}

static void put_plain(struct evbuffer *out, const char *name, uint64_t value, const char *help)
{
	put_head(out, name, help);
	evbuffer_add_printf(out, "portcullis_%s %" PRIu64 "\n", name, value);
}

/* Every series is there from the start, so that the first denial shows as an increase. */
static void put_events(struct evbuffer *out, const struct pc_metrics *m)
{
	put_head(out, "events_total", "Events that have been stored.");
	for (int type = 0; type < PC_EVENT_TYPES; type++)
		for (int verdict = 0; pc_verdicts[verdict]; verdict++)
			evbuffer_add_printf(
				out,
				"portcullis_events_total{type=\"%s\",verdict=\"%s\"} %" PRIu64 "\n",
				pc_event_types[type].name, pc_verdicts[verdict],
				m->events[type][verdict]);
}

static void put_requests(struct evbuffer *out, const struct pc_metrics *m)
{
	put_head(out, "requests_total", "Requests to inspected hosts.");
	for (int method = 0; methods[method]; method++)
		for (int verdict = 0; pc_verdicts[verdict]; verdict++)
			evbuffer_add_printf(
				out,
				"portcullis_requests_total{method=\"%s\",verdict=\"%s\"} %" PRIu64
				"\n",
				methods[method], pc_verdicts[verdict],
				m->requests[method][verdict]);
	put_head(out, "request_answers_total", "Requests that were not denied, by their answer.");
	for (int status = 0; status < PC_METRICS_STATUSES; status++)
		evbuffer_add_printf(out,
				    "portcullis_request_answers_total{status=\"%s\"} %" PRIu64 "\n",
				    statuses[status], m->answers[status]);
	put_plain(out, "requests_held", m->held, "Requests that wait for an approval.");
	put_head(out, "request_approvals_total",
		 "Requests that needed an approval, by the outcome.");
	for (int i = 0; approvals[i]; i++)
		evbuffer_add_printf(
			out, "portcullis_request_approvals_total{outcome=\"%s\"} %" PRIu64 "\n",
			approvals[i], m->approvals[i]);
	put_plain(out, "request_sent_bytes_total", m->sent, "The bodies of requests.");
	put_plain(out, "request_received_bytes_total", m->received, "The bodies of their answers.");
}

static void put_sessions(struct evbuffer *out, const pc_session_rows *rows)
{
	put_head(out, "sessions", "Sessions that are running.");
	for (enum pc_kind kind = 0; pc_kind_names[kind]; kind++) {
		for (const char *const *mode = pc_mode_names; *mode; mode++) {
			size_t count = 0;

			pc_vec_each(row, rows)
				count += pc_session_row_kind(row) == kind &&
					 pc_json_is(row->details, "mode", *mode);
			evbuffer_add_printf(out,
					    "portcullis_sessions{kind=\"%s\",mode=\"%s\"} %zu\n",
					    pc_kind_names[kind], *mode, count);
		}
	}
}

static void put_state(struct evbuffer *out, const struct pc_metrics *m, bool can_enforce)
{
	put_head(out, "build_info", "The agent's version.");
	evbuffer_add_printf(out, "portcullis_build_info{version=\"" PC_VERSION "\"} 1\n");
	put_plain(out, "ready", m->is_ready,
		  "Whether the last live try was denied, and every cgroup is attached.");
	put_plain(out, "can_enforce", can_enforce, "Whether this kernel can enforce a policy.");
	put_plain(out, "cgroups_unattached", m->unattached,
		  "Cgroups that a rule names and that could not be attached.");
	put_plain(out, "runtime_connected", m->pods.is_connected,
		  "Whether the container runtime asks before it starts a pod.");
	put_plain(out, "pod_refusals_total", m->pods.refusals,
		  "Starts of pods and containers that were refused.");
	put_plain(out, "containers_ungated_total", m->pods.ungated,
		  "Containers that the runtime has started without calling the gate.");
}

void pc_metrics_write_unable(const struct pc_pod_counts *pods, struct evbuffer *out)
{
	put_state(out, &(struct pc_metrics){ .unattached = pods->unattached, .pods = *pods },
		  false);
}

int pc_metrics_write(const struct pc_metrics *m, struct pc_store *store, struct evbuffer *out)
{
	__session_rows pc_session_rows rows = { 0 };

	PC_TRY(pc_store_list_sessions(store, false, &rows));
	put_state(out, m, true);
	put_sessions(out, &rows);
	put_events(out, m);
	put_requests(out, m);
	put_plain(out, "alerts_total", m->alerts, "Events that a person should look at.");
	put_plain(out, "events_lost_total", m->lost, "Events that the kernel could not hand over.");
	put_plain(out, "ring_backlog_bytes", m->ring_backlog, "Events that wait in the kernel.");
	put_plain(out, "output_backlog_events", m->output_backlog,
		  "Stored events that are still to be written out.");
	put_plain(out, "store_failing", m->store_is_failing, "Whether events cannot be stored.");
	put_plain(out, "output_failing", m->output_is_failing,
		  "Whether events cannot be written out.");
	put_plain(out, "fleet_failing", m->fleet.failure != NULL,
		  "Whether the node is in a fleet whose database it cannot use.");
	put_plain(out, "fleet_backlog_events", m->fleet.behind,
		  "Stored events that are still to be sent to the fleet.");
	put_plain(out, "config_last_reload_successful", m->config_is_good,
		  "Whether the config's file is the one in use.");
	put_plain(out, "session_reload_failures_total", m->reload_failures,
		  "Sessions that could not be given the config's policy.");
	return 0;
}
