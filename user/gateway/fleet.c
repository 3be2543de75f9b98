// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/fleet.h"

#include <sys/socket.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "gateway/kernel.h"
#include "pc/gateway_start.h"
#include "pc/label.h"

#define ANSWER_SECONDS 8 /* the agent gives up on the database sooner */
#define AGENT_SECONDS 2	 /* long enough for it to start a part again */
#define REST (5 * PC_SECOND)
#define READ_SIZE 16384

static int agent = -1;
static int64_t rest_until; /* an agent that has not answered is not waited for until then */

bool pc_gateway_is_in_fleet(void)
{
	return pread(PC_GATEWAY_FD_MEMBERSHIP, &(char){ 0 }, 1, 0) != 0;
}

static void limit_wait(int fd, int option, struct timeval time)
{
	setsockopt(fd, SOL_SOCKET, option, &time, sizeof(time));
}

static bool has_left(int fd)
{
	return recv(fd, &(char){ 0 }, 1, MSG_DONTWAIT | MSG_PEEK) >= 0 || errno != EAGAIN;
}

static bool find_agent(void)
{
	bool rests = pc_clock_now(CLOCK_MONOTONIC) < rest_until;

	if (agent >= 0 && !has_left(agent))
		return true;
	(void)!write(PC_GATEWAY_FD_WAKEUP, pc_kernel_own_key(), sizeof(struct pc_gateway_key));
	limit_wait(PC_GATEWAY_FD_FLEET, SO_RCVTIMEO,
		   rests ? (struct timeval){ .tv_usec = 20000 } :
			   (struct timeval){ AGENT_SECONDS });
	do {
		pc_close_at(&agent);
		agent = accept4(PC_GATEWAY_FD_FLEET, NULL, NULL, 0);
	} while (agent >= 0 && has_left(agent));
	if (agent < 0 && !rests)
		rest_until = pc_clock_now(CLOCK_MONOTONIC) + REST;
	limit_wait(agent, SO_RCVTIMEO, (struct timeval){ ANSWER_SECONDS });
	limit_wait(agent, SO_SNDTIMEO, (struct timeval){ ANSWER_SECONDS });
	return agent >= 0;
}

static json_t *read_reply(void)
{
	__vec pc_buffer line = { 0 };

	while (!line.len || line.items[line.len - 1] != '\n') {
		ssize_t got = read(agent, pc_buffer_extend(&line, READ_SIZE), READ_SIZE);

		if (got <= 0)
			return NULL;
		line.len -= READ_SIZE - got;
	}
	return json_loadb(line.items, line.len, 0, NULL);
}

/* Takes @question over. */
static int ask(json_t *question, json_t **reply)
{
	__free char *text = pc_json_dump(question), *line = pc_format("%s\n", text);

	json_decref(question);
	if (!find_agent())
		return pc_fail(ENOTCONN, "this node is in a fleet, and its agent is not running");
	*reply = write(agent, line, strlen(line)) == (ssize_t)strlen(line) ? read_reply() : NULL;
	if (!*reply) {
		pc_close_at(&agent);
		return pc_fail(ENOTCONN, "this node is in a fleet, and its agent does not answer");
	}
	/* The session hears of this, and has no business with the database's address. */
	return pc_json_has(*reply, "failure") ?
		       pc_fail(ENOTCONN, "the fleet's database cannot be asked") :
		       0;
}

static json_t *if_set(const struct pc_volume_use *use, uint32_t flag)
{
	return use->request.flags & flag ? json_true() : NULL;
}

static json_t *roles_of(const struct pc_url_request *request)
{
	json_t *roles = json_array();

	if (request->flags & PC_URL_WRITES)
		json_array_append_new(roles,
				      json_string(request->event_op == PC_OP_ATTR   ? "properties" :
						  request->flags & PC_URL_DIRECTORY ? "directory" :
										      "content"));
	if (request->flags & PC_URL_WRITES_TREE)
		json_array_append_new(roles, json_string("tree"));
	return roles;
}

int pc_gateway_fleet_change(const struct pc_volume_use *use, const char *step)
{
	const struct pc_url_request *request = &use->request;
	__free char *path = pc_url_digests(use->server, use->whole_path);
	__free char *source = use->source ? pc_url_digests(use->server, use->source) : NULL;
	json_auto_t *reply = NULL;

	return ask(json_pack("{s:{s:s,s:s,s:s*,s:I,s:I,s:i,s:I,s:o,s:o*,s:o*,s:o*,s:o*,s:o*}}",
			     "change", "step", step, "path", path, "source", source, "request",
			     (json_int_t)use->number, "since", (json_int_t)request->since, "top",
			     request->top, "ignored_by", (json_int_t)request->ignored_by, "roles",
			     roles_of(request), "names", if_set(use, PC_URL_NAMES), "directory",
			     if_set(use, PC_URL_DIRECTORY), "removes", if_set(use, PC_URL_REMOVES),
			     "whole", if_set(use, PC_URL_WHOLE), "makes_directory",
			     request->event_op == PC_OP_MKDIR ? json_true() : NULL),
		   &reply);
}

static json_t *describe_read(const struct pc_volume_use *use)
{
	__free char *path = pc_url_digests(use->server, use->whole_path);
	uint32_t flags = use->request.flags;

	return json_pack("{s:s,s:s,s:I}", "path", path, "lists",
			 flags & PC_URL_LISTS_DEEP ? "all" :
			 flags & PC_URL_LISTS	   ? "names" :
						     "none",
			 "since", (json_int_t)use->request.since);
}

static int64_t number_at(const json_t *array, size_t index)
{
	return json_integer_value(json_array_get(array, index));
}

static void take_found(struct pc_volume_use *use, const json_t *found)
{
	const json_t *writers = json_object_get(found, "writers");
	struct pc_url_request *request = &use->request;
	bool lists = request->flags & (PC_URL_LISTS | PC_URL_LISTS_DEEP);
	json_t *writer;
	size_t i;

	free(use->fleet_writers);
	use->fleet_writers = pc_alloc((json_array_size(writers) + 1) * sizeof(struct pc_label));
	json_array_foreach(writers, i, writer)
		use->fleet_writers[i] =
			(struct pc_label){ number_at(writer, 0), number_at(writer, 1),
					   number_at(writer, 2), number_at(writer, 3),
					   .ignored_by = number_at(writer, 4) };
	request->fleet =
		(struct pc_url_fleet){ (uintptr_t)use->fleet_writers, json_array_size(writers),
				       pc_json_number(found, "replaced") };
	request->flags &= ~(PC_URL_WITHOUT_FLEET | PC_URL_KNOWN_TO_FLEET);
	if (!found)
		request->flags |= PC_URL_WITHOUT_FLEET;
	if (lists && (pc_json_flag(found, "has_names") || pc_json_flag(found, "made")))
		request->flags |= PC_URL_DIRECTORY;
	if (pc_json_flag(found, lists && (request->flags & PC_URL_DIRECTORY) ? "made" : "whole"))
		request->flags |= PC_URL_KNOWN_TO_FLEET;
	if (request->modified <= (uint64_t)pc_json_number(found, "changed"))
		request->modified = 0;
}

void pc_gateway_fleet_read(struct pc_volume_uses *uses)
{
	json_auto_t *reads = json_array(), *reply = NULL;
	size_t count = 0;

	pc_vec_each(use, &uses->list)
		if (use->effect.is_read)
			json_array_append_new(reads, describe_read(use));
	if (json_array_size(reads))
		ask(json_pack("{s:O}", "reads", reads), &reply);
	pc_vec_each(use, &uses->list)
		if (use->effect.is_read)
			take_found(use, json_array_get(json_object_get(reply, "found"), count++));
}
