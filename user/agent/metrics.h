/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the agent counts, in Prometheus's text format. */
#pragma once

#include <event2/buffer.h>

#include "agent/fleet.h"
#include "kubernetes/pod_admission.h"
#include "store/events.h"

#define PC_METRICS_VERDICTS 3
#define PC_METRICS_METHODS 12
#define PC_METRICS_STATUSES 6
#define PC_METRICS_APPROVALS 4

struct pc_metrics {
	/* Counted since the agent started. */
	uint64_t events[PC_EVENT_TYPES][PC_METRICS_VERDICTS];
	uint64_t requests[PC_METRICS_METHODS][PC_METRICS_VERDICTS], answers[PC_METRICS_STATUSES];
	uint64_t sent, received; /* in the bodies of requests and their answers */
	uint64_t approvals[PC_METRICS_APPROVALS];
	uint64_t alerts, lost, reload_failures;

	/* Set before each scrape. */
	bool is_ready, config_is_good, store_is_failing, output_is_failing;
	uint64_t ring_backlog, output_backlog, unattached, held;
	struct pc_pod_counts pods;
	struct pc_fleet_state fleet;
};

/* A pc_event_visitor. */
int pc_metrics_count(const struct pc_event_row *event, void *metrics);

int pc_metrics_write(const struct pc_metrics *metrics, struct pc_store *store,
		     struct evbuffer *out);

/* The few that a node has which cannot enforce. */
void pc_metrics_write_unable(const struct pc_pod_counts *pods, struct evbuffer *out);
