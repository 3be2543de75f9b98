// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/status.h"

#include "approvals/held.h"
static struct pc_pod_counts count_pods(const struct pc_agent *a)
{
	return a->pods ? pc_pod_admission_count(a->pods) : (struct pc_pod_counts){ 0 };
}

static size_t count_unattached(const struct pc_agent *a)
{
	return pc_cgroup_watch_failures(a->cgroups) + count_pods(a).unattached;
}

static int check_ready(const struct pc_agent *a)
{
	size_t failures = count_unattached(a);

	if (!a->has_proof)
		return pc_fail(EIO, "a live try was not denied");
	if (a->pods && !count_pods(a).is_connected)
		return pc_fail(ENOTCONN, "the container runtime is not connected");
	if (!a->has_started)
		return pc_fail(EAGAIN, "cgroups are still being attached");
	return failures ? pc_fail(EIO, "cgroups that could not be attached: %zu", failures) : 0;
}

static int write_readiness(struct evbuffer *body, void *agent)
{
	PC_TRY(check_ready(agent));
	return evbuffer_add_printf(body, "ready\n") < 0;
}

static int write_health(struct evbuffer *body, void *agent)
{
	const struct pc_agent *a = agent;

	if (pc_follower_is_failing(a->follower))
		return pc_fail(EIO, "events cannot be stored");
	if (a->metrics.output_is_failing)
		return pc_fail(EIO, "events cannot be written out");
	if (pc_agent_fleet_state(a->fleet).failure)
		return pc_fail(EIO, "this node is cut off from its fleet: %s",
			       pc_agent_fleet_state(a->fleet).failure);
	if (pc_agent_fleet_state(a->fleet).is_starting)
		return pc_fail(EAGAIN, "this node is still calling its fleet");
	return evbuffer_add_printf(body, "ok\n") < 0;
}

static int write_metrics(struct evbuffer *body, void *agent)
{
	struct pc_agent *a = agent;
	const struct pc_ring *ring = pc_collector_ring(a->host.collector);
	json_auto_t *held = json_array();

	pc_held_list(a->host.instance->state_dir, 0, held);
	a->metrics.held = json_array_size(held);
	a->metrics.is_ready = !check_ready(a);
	a->metrics.store_is_failing = pc_follower_is_failing(a->follower);
	a->metrics.ring_backlog = ring ? pc_ring_end(ring) - pc_ring_start(ring) : 0;
	a->metrics.output_backlog = pc_output_backlog(a->output);
	a->metrics.unattached = count_unattached(a);
	a->metrics.fleet = pc_agent_fleet_state(a->fleet);
	a->metrics.pods = count_pods(a);
	return pc_metrics_write(&a->metrics, a->host.store, body);
}

const struct pc_http_page pc_status_pages[] = {
	{ "/metrics", write_metrics },
	{ "/healthz", write_health },
	{ "/readyz", write_readiness },
	{ NULL },
};
