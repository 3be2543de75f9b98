// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "approvals/held.h"

#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>

#include "base/file.h"
#include "events/decode.h"
#include "events/mask.h"
#include "inspect/plan.h"

#define TIMEOUT_SECONDS 3

struct gateways {
	uint64_t session;
	int directory;
	pc_strings sockets;
};

static void clear_gateways(struct gateways *g)
{
	pc_close_at(&g->directory);
	pc_strings_clear(&g->sockets);
}

#define __gateways __cleanup(clear_gateways)

static struct gateways find_gateways(const char *state_dir, uint64_t session)
{
	__free char *path = pc_plan_directory(state_dir, session);
	struct gateways g = { session, open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) };

	if (g.directory >= 0 && !faccessat(g.directory, PC_PLAN_ASKS, F_OK, 0))
		pc_dir_list(g.directory, ".", DT_SOCK, &g.sockets);
	return g;
}

/* A gateway that has died holds nothing. Then @reply stays NULL. */
static int ask(const struct gateways *g, const char *name, const json_t *question, json_t **reply)
{
	struct sockaddr_un address = pc_plan_socket_address(g->directory, name);
	__close int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	struct timeval patience = { TIMEOUT_SECONDS };
	__free char *text = pc_json_dump(question);
	__fclose FILE *in = NULL;

	setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
	errno = 0;
	if (strstr(name, PC_PLAN_DECISIONS) &&
	    !connect(fd, (struct sockaddr *)&address, sizeof(address)) &&
	    send(fd, text, strlen(text), MSG_NOSIGNAL) >= 0 && !shutdown(fd, SHUT_WR)) {
		in = pc_must(fdopen(pc_take_fd(&fd), "r"));
		*reply = json_loadf(in, 0, NULL);
	}
	if (*reply || !errno || errno == ECONNREFUSED || errno == ECONNRESET || errno == EPIPE ||
	    errno == ENOENT)
		return 0;
	return pc_fail_errno("the gateway of session " PC_ID_FORMAT " does not answer", g->session);
}

static void add_request(json_t *requests, uint64_t session, json_t *told)
{
	__free char *query = pc_strdup(pc_json_string(told, "query"));
	json_t *request = json_pack("{s:s,s:n,s:o}", "id", pc_json_string(told, "id"), "session",
				    "session_id", pc_json_from_id(session));

	json_object_update_missing(request, told);
	if (*query)
		pc_mask_set_query(request, "query", query);
	json_array_append_new(requests, request);
}

static int list_session(const char *state_dir, uint64_t session, json_t *requests)
{
	__gateways struct gateways g = find_gateways(state_dir, session);
	json_auto_t *question = json_object();
	int result = 0;

	pc_vec_each(name, &g.sockets) {
		json_auto_t *reply = NULL;
		json_t *told;
		size_t i;

		result = ask(&g, *name, question, &reply) ?: result;
		json_array_foreach(json_object_get(reply, "held"), i, told)
			add_request(requests, session, told);
	}
	return result;
}

int pc_held_list(const char *state_dir, uint64_t session, json_t *requests)
{
	__free char *top = pc_plan_directory(state_dir, 0);
	__strings pc_strings ids = { 0 };
	int result = 0;

	if (session)
		return list_session(state_dir, session, requests);
	pc_dir_list(AT_FDCWD, top, DT_DIR, &ids);
	pc_vec_each(id, &ids)
		result = list_session(state_dir, strtoull(*id, NULL, 16), requests) ?: result;
	return result;
}

static json_t *message_for(const json_t *request, const struct pc_decision *d)
{
	json_t *message = pc_event_fields_of_caller(NULL, "");
	json_t *plain = json_deep_copy(request);

	json_object_del(plain, "provenance");
	json_object_update_new(message,
			       json_pack("{s:o,s:b,s:s,s:o,s:I,s:o*}", "request", plain, "approves",
					 d->approves, "by", d->by, "cause", pc_json_text(d->cause),
					 "for", (json_int_t)d->seconds, "whole_host",
					 d->whole_host ? json_true() : NULL));
	return message;
}

int pc_held_decide(const char *state_dir, const json_t *request, const struct pc_decision *decision)
{
	__gateways struct gateways g = find_gateways(state_dir, pc_json_id(request, "session_id"));
	json_auto_t *message = message_for(request, decision);
	char **holder = NULL;

	pc_vec_each(name, &g.sockets) {
		json_auto_t *reply = NULL;

		PC_TRY(holder ? 0 : ask(&g, *name, message, &reply));
		holder = pc_json_flag(reply, "done") ? name : holder;
	}
	if (!holder)
		return pc_fail(ENOENT, "it is held no more");
	json_object_set_new(message, "is_made", json_true());
	pc_vec_each(name, &g.sockets) {
		json_auto_t *reply = NULL;

		if (decision->seconds && name != holder && ask(&g, *name, message, &reply))
			pc_say("warning: %s", pc_error_message());
	}
	return 0;
}
