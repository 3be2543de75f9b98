// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/unable_node.h"

#include <signal.h>

#include "agent/http.h"
#include "agent/metrics.h"
#include "kubernetes/nri_connection.h"
#include "kubernetes/pod_session.h"
#include "loader/admitted_pods.h"

struct node {
	const char *config_path;
	const struct pc_pod_settings *settings;
	char *cause;
	struct pc_nri_connection *link;
	json_t *unwatched; /* the set of running pods that should have a policy, by their uids */
	struct pc_pod_counts counts;
};

/*
 * The config is read each time, as nothing here watches it. Returns whether the pod has a policy.
 */
static int is_selected(const struct node *n, const json_t *pod)
{
	__config struct pc_config *config = NULL;
	__policy struct pc_policy *policy = NULL;

	PC_TRY(pc_config_load_last_good(n->config_path, pc_instance_state_dir(), &config));
	PC_TRY(pc_pod_choose(pod, config, &policy));
	return policy != NULL;
}

static int admit(struct node *n, const json_t *pod, bool is_running)
{
	const char *uid = pc_json_string(pod, "uid");
	int selected = is_selected(n, pod);

	if (selected && (is_running || (selected > 0 && n->settings->allows_unwatched)) &&
	    !json_object_get(n->unwatched, uid)) {
		pc_say("warning: the pod %s/%s runs with no policy, as this node cannot enforce one",
		       pc_json_string(pod, "namespace"), pc_json_string(pod, "name"));
		json_object_set_new(n->unwatched, uid, json_true());
	}
	PC_TRY(selected);
	if (selected && !n->settings->allows_unwatched)
		return pc_fail(
			ENOTSUP,
			"this node cannot enforce the pod's policy (%s); run it on another node, or set the chart's node.ifUnable to allow",
			n->cause);
	return pc_unwatched_pod_add(pc_instance_state_dir(), uid);
}

static void on_notice(const struct pc_nri_notice *notice, pc_nri_ticket ticket, void *node)
{
	__free char *refusal = NULL;
	struct node *n = node;

	if (!notice) {
		json_object_clear(n->unwatched);
	} else if (notice->event == PC_NRI_STOPPED) {
		pc_unwatched_pod_remove(pc_instance_state_dir(),
					pc_json_string(notice->pod, "uid"));
		json_object_del(n->unwatched, pc_json_string(notice->pod, "uid"));
	} else if (ticket || !notice->container) {
		if (!pc_pod_is_exempt(n->settings, notice->pod) && admit(n, notice->pod, !ticket))
			refusal = pc_format("portcullis: %s", pc_error_message());
		if (refusal && ticket)
			pc_say("refused the pod %s/%s: %s",
			       pc_json_string(notice->pod, "namespace"),
			       pc_json_string(notice->pod, "name"), refusal);
		n->counts.refusals += refusal && ticket;
		pc_nri_connection_answer(n->link, ticket, refusal);
	}
}

static int write_metrics(struct evbuffer *body, void *node)
{
	struct node *n = node;

	n->counts.is_connected = pc_nri_connection_is_up(n->link);
	n->counts.unattached = json_object_size(n->unwatched);
	pc_metrics_write_unable(&n->counts, body);
	return 0;
}

static int write_health(struct evbuffer *body, void *node)
{
	return pc_fail(ENOTSUP, "this node cannot enforce: %s", ((struct node *)node)->cause);
}

/* A pod that is never ready would stall each rolling update of the others. */
static int write_readiness(struct evbuffer *body, void *node)
{
	if (!pc_nri_connection_is_up(((struct node *)node)->link))
		return pc_fail(ENOTCONN, "the container runtime is not connected");
	return evbuffer_add_printf(body, "ready, but this node cannot enforce\n") < 0;
}

static void on_stop(evutil_socket_t number, short what, void *loop)
{
	event_base_loopbreak(loop);
}

int pc_unable_node_run(const struct pc_config *config, const struct pc_pod_settings *settings)
{
	static const struct pc_http_page pages[] = { { "/metrics", write_metrics },
						     { "/healthz", write_health },
						     { "/readyz", write_readiness },
						     { NULL } };
	__free char *cause = pc_strdup(pc_error_message());
	json_auto_t *unwatched = json_object();
	struct node n = { pc_config_path(config), settings, cause, .unwatched = unwatched };
	const struct pc_agent_settings *agent = pc_config_agent(config);
	struct event_base *loop = pc_must(event_base_new());
	struct event *stop = pc_must(evsignal_new(loop, SIGTERM, on_stop, loop));
	struct pc_http *http = pc_http_new(loop, pages, &n);
	int result = pc_http_listen(http, agent->listens ? &agent->address : NULL);

	pc_say("warning: this node cannot enforce: %s", cause);
	pc_say("pods that need a policy %s",
	       settings->allows_unwatched ? "run without one here" : "do not start here");
	pc_config_save(config, pc_instance_state_dir());
	n.link = pc_nri_connection_new(loop, settings->nri, on_notice, &n);
	event_add(stop, NULL);
	if (!result)
		event_base_dispatch(loop);
	pc_nri_connection_free(n.link);
	pc_http_free(http);
	event_free(stop);
	event_base_free(loop);
	return result;
}
