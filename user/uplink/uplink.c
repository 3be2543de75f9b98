// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "uplink/uplink.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/text.h"
#include "fleet/node_state.h"

const char *const pc_uplink_workers[] = { "record", "labels", NULL };

static void clear_link(struct pc_uplink *link)
{
	json_decref(link->greeting);
	json_decref(link->told);
	json_decref(link->groups);
	json_decref(link->writers);
	free(link->key);
	free(link->node);
	if (link->loop)
		event_base_free(link->loop);
	pc_fleet_free(link->fleet);
	pc_host_close(&link->host);
}

int pc_uplink_connect(struct pc_uplink *link, bool wait)
{
	int result = pc_store_follow_replacement(link->host.store) ?:
			     pc_fleet_connect(link->fleet, wait);

	PC_TRY(result);
	json_decref(pc_take(link->greeting));
	result = pc_fleet_call(link->fleet, &link->greeting, "SELECT node_greet($1, $2, $3, $4)",
			       "ttti", link->key, link->node, PC_VERSION,
			       (int64_t)pc_store_identity(link->host.store));
	if (result)
		pc_fleet_disconnect(link->fleet);
	return result == -EPERM ?
		       pc_fail(EPERM,
			       "an agent needs the URI that 'portcullis fleet add-node' prints") :
		       result;
}

void pc_uplink_tell(struct pc_uplink *link, int result)
{
	json_auto_t *state = json_pack("{s:o*,s:I}", "failure",
				       result < 0 ? pc_json_text(pc_error_message()) : NULL,
				       "behind", (json_int_t)link->behind);
	__free char *text = json_equal(state, link->told) ? NULL : pc_fleet_json_text(state);

	if (!text || send(STDIN_FILENO, text, strlen(text), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return;
	json_decref(link->told);
	link->told = pc_take(state);
}

int pc_uplink_note_gap(struct pc_uplink *link, const char *what)
{
	pc_say("warning: this node %s", what);
	return pc_fleet_call(link->fleet, NULL, "SELECT node_note_gap($1, $2)", "tt", link->key,
			     what);
}

static void on_agent(evutil_socket_t fd, short what, void *link)
{
	((struct pc_uplink *)link)->is_stopping = true;
}

static int open_link(struct pc_uplink *link)
{
	char text[PC_UPLINK_MESSAGE_MAX];
	ssize_t len = recv(STDIN_FILENO, text, sizeof(text), 0);
	json_auto_t *given = len > 0 ? json_loadb(text, len, 0, NULL) : NULL;

	if (!given)
		return pc_fail(EINVAL, "only the agent starts this");
	link->node = pc_strdup(pc_json_string(given, "node"));
	link->loop = pc_must(event_base_new());
	event_base_once(link->loop, STDIN_FILENO, EV_READ, on_agent, link, NULL);
	PC_TRY(pc_fleet_new(pc_json_string(given, "uri"), PC_FLEET_SERVES, &link->fleet));
	PC_TRY(pc_host_open(&link->host, false));
	return pc_node_state_key(link->host.instance->state_dir, &link->key);
}

/* A signal to the whole service is the agent's to act on, as it has last events to send. */
int pc_uplink_run(const char *worker)
{
	static const int ignored[] = { SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGUSR1 };
	__cleanup(clear_link) struct pc_uplink link = { .groups = json_object(),
							.writers = json_object() };
	int result;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "portcullis-link");
	for (size_t i = 0; i < PC_COUNT(ignored); i++)
		signal(ignored[i], SIG_IGN);
	result = open_link(&link)				   ?:
			 pc_text_choice(worker, pc_uplink_workers) ? pc_uplink_run_labels(&link) :
								     pc_uplink_run_record(&link);
	if (result)
		pc_uplink_tell(&link, result);
	return result && link.node ? PC_EXIT_FAILURE : result;
}
