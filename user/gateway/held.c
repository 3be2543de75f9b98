// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/held.h"

#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "gateway/kernel.h"
#include "sys/sock_diag.h"

const char *const pc_approval_names[] = {
	[PC_APPROVAL_GIVEN] = "approved",
	[PC_APPROVAL_REFUSED] = "refused",
	[PC_APPROVAL_TIMED_OUT] = "timeout",
	[PC_APPROVAL_WITHDRAWN] = "withdrawn",
};

struct lasting_approval {
	json_t *decision;
	int64_t until; /* CLOCK_BOOTTIME */
};

static TAILQ_HEAD(, pc_hold) holds = TAILQ_HEAD_INITIALIZER(holds);
static unsigned int hold_count;
static PC_VEC(struct lasting_approval) lasting;
static int diag = -1;

static void give_id(struct pc_hold *hold)
{
	uint8_t bytes[PC_HOLD_ID_BYTES];

	arc4random_buf(bytes, sizeof(bytes));
	for (size_t i = 0; i < sizeof(bytes); i++)
		snprintf(hold->id + 2 * i, 3, "%02x", bytes[i]);
}

/* Whoever has looked at it before a taint has not seen the reason to refuse. So its id changes. */
static bool follow_taint(struct pc_hold *hold)
{
	if (hold->is_tainted || !pc_kernel_is_tainted(&hold->connection->steered))
		return false;
	hold->is_tainted = true;
	give_id(hold);
	return true;
}

void pc_holds_init(void)
{
	diag = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
}

/* Its FIN may lie behind a body that is not being read, in our buffer or still in its own. */
static bool has_client(const struct pc_hold *hold)
{
	int fd = hold->connection->channels[PC_CLIENT].fd;
	struct tcp_info info;

	return !getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) }) &&
	       info.tcpi_state == TCP_ESTABLISHED && !pc_sock_diag_peer_has_closed(diag, fd);
}

/* The connection is run from the loop, as that may free it and its other holds. */
static void settle(struct pc_hold *hold, enum pc_approval approval, const char *cause)
{
	if (hold->approval == PC_APPROVAL_AWAITED) {
		TAILQ_REMOVE(&holds, hold, link);
		hold_count--;
		event_add(hold->timer, &(struct timeval){ 0 });
	}
	hold->approval = approval;
	free(hold->cause);
	hold->cause = pc_strdup(cause);
}

static void record(const struct pc_hold *hold, const json_t *decision)
{
	struct pc_steered by = hold->connection->steered;
	__free char *path = pc_text_exact(hold->request, "path");
	bool is_given = hold->approval == PC_APPROVAL_GIVEN;

	by.task = (struct pc_task_info){ { pc_json_number(decision, "pid"),
					   pc_json_number(decision, "ppid"),
					   pc_json_number(decision, "uid") } };
	snprintf(by.task.process.comm, sizeof(by.task.process.comm), "%s",
		 pc_json_string(decision, "comm"));
	pc_kernel_report(
		&by,
		&(struct pc_request_report){
			&hold->name,
			pc_json_number(hold->request, "port"),
			{ .generation = hold->connection->host.verdict.generation,
			  .reason = is_given ? PC_REASON_APPROVED : PC_REASON_NOT_APPROVED },
			.texts = { [PC_REQUEST_METHOD] = pc_json_string(hold->request, "method"),
				   [PC_REQUEST_CAUSE] = hold->cause,
				   [PC_REQUEST_APPROVAL_ID] = hold->id,
				   [PC_REQUEST_DECIDED_BY] = pc_json_string(decision, "by"),
				   [PC_REQUEST_PATH] = path },
			.is_decision = true });
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
	struct pc_hold *hold = context;

	if (hold->approval == PC_APPROVAL_AWAITED) {
		json_auto_t *decision = json_pack("{s:s}", "by", "timeout");

		settle(hold, PC_APPROVAL_TIMED_OUT, "nobody has decided in time");
		record(hold, decision);
	}
	pc_connection_run(hold->connection);
}

static bool have_same(const json_t *one, const json_t *other, const char *key)
{
	const json_t *a = json_object_get(one, key), *b = json_object_get(other, key);

	return a == b || json_equal(a, b);
}

static bool covers(const struct lasting_approval *approval, const struct pc_hold *hold)
{
	static const char *const keys[] = { "name", "addr",	"port",	     "method",
					    "path", "path_hex", "websocket", "destination" };
	const json_t *like = json_object_get(approval->decision, "request");
	size_t count = pc_json_has(approval->decision, "whole_host") ? 3 : PC_COUNT(keys);
	bool is_same = approval->until > pc_clock_now(CLOCK_BOOTTIME) &&
		       pc_json_flag(like, "tainted") == hold->is_tainted;

	for (size_t i = 0; i < count; i++)
		is_same &= have_same(like, hold->request, keys[i]);
	return is_same;
}

/* The hold then has the id of the approval that covers it. */
static bool apply_lasting(struct pc_hold *hold)
{
	pc_vec_each(approval, &lasting) {
		if (!covers(approval, hold))
			continue;
		settle(hold, PC_APPROVAL_GIVEN, pc_json_string(approval->decision, "cause"));
		snprintf(hold->id, sizeof(hold->id), "%s",
			 pc_json_string(json_object_get(approval->decision, "request"), "id"));
		return true;
	}
	return false;
}

static void await(struct pc_hold *hold)
{
	uint64_t seconds =
		pc_plan_current()->policy->approvals.timeout ?: PC_DEFAULT_APPROVAL_TIMEOUT;
	int64_t now = pc_clock_now(CLOCK_REALTIME);

	json_object_update_new(hold->request,
			       json_pack("{s:s,s:s}", "since", pc_time_format(now).text, "expires",
					 pc_time_format(now + (int64_t)seconds * PC_SECOND).text));
	hold->approval = PC_APPROVAL_AWAITED;
	TAILQ_INSERT_TAIL(&holds, hold, link);
	hold_count++;
	event_add(hold->timer, &(struct timeval){ (time_t)seconds });
}

int pc_hold_begin(struct pc_hold *hold, struct pc_connection *c, json_t *request)
{
	hold->connection = c;
	hold->request = request;
	hold->name = c->host.name;
	hold->is_tainted = c->host.verdict.taint >= PC_TAINT_NARROW;
	hold->timer = pc_must(evtimer_new(c->loop, on_timer, hold));
	if (apply_lasting(hold))
		return 0;
	if (hold_count >= PC_HELD_MAX)
		return pc_fail(EBUSY, "%d requests are waiting for an approval already",
			       PC_HELD_MAX);
	give_id(hold);
	await(hold);
	return 0;
}

void pc_hold_await_anew_if_tainted(struct pc_hold *hold)
{
	if (hold->approval == PC_APPROVAL_GIVEN && follow_taint(hold))
		await(hold);
}

void pc_hold_withdraw(struct pc_hold *hold)
{
	if (hold->approval == PC_APPROVAL_AWAITED)
		settle(hold, PC_APPROVAL_WITHDRAWN, "its client has stopped waiting");
}

void pc_hold_clear(struct pc_hold *hold)
{
	pc_hold_withdraw(hold);
	if (hold->timer)
		event_free(hold->timer);
	json_decref(hold->request);
	free(hold->cause);
	*hold = (struct pc_hold){ 0 };
}

void pc_holds_tick(void)
{
	for (struct pc_hold *hold = TAILQ_FIRST(&holds), *next; hold; hold = next) {
		next = TAILQ_NEXT(hold, link);
		follow_taint(hold);
		if (has_client(hold))
			apply_lasting(hold);
		else
			pc_hold_withdraw(hold);
	}
}

json_t *pc_holds_list(void)
{
	json_t *list = json_array();
	struct pc_hold *hold;

	pc_holds_tick();
	TAILQ_FOREACH(hold, &holds, link) {
		json_t *entry = json_pack("{s:s,s:b}", "id", hold->id, "tainted", hold->is_tainted);

		json_object_update(entry, hold->request);
		json_array_append_new(list, entry);
	}
	return list;
}

static void add_lasting(const json_t *decision)
{
	int64_t now = pc_clock_now(CLOCK_BOOTTIME);
	size_t kept = 0;

	pc_vec_each(approval, &lasting) {
		if (approval->until > now)
			lasting.items[kept++] = *approval;
		else
			json_decref(approval->decision);
	}
	lasting.len = kept;
	pc_vec_push(&lasting,
		    (struct lasting_approval){ json_deep_copy(decision),
					       now + pc_json_number(decision, "for") * PC_SECOND });
}

bool pc_holds_decide(const json_t *decision)
{
	const json_t *request = json_object_get(decision, "request");
	bool approves = pc_json_flag(decision, "approves");
	struct pc_hold *hold;

	pc_holds_tick();
	TAILQ_FOREACH(hold, &holds, link)
		if (pc_json_is(request, "id", hold->id))
			break;
	if (!hold && !pc_json_has(decision, "is_made"))
		return false;
	if (hold) {
		settle(hold, approves ? PC_APPROVAL_GIVEN : PC_APPROVAL_REFUSED,
		       pc_json_string(decision, "cause"));
		record(hold, decision);
	}
	if (approves && pc_json_number(decision, "for"))
		add_lasting(decision);
	pc_holds_tick();
	return true;
}
