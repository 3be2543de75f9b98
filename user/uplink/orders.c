// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "uplink/orders.h"

#include "approvals/held.h"
#include "approvals/provenance.h"
#include "base/text.h"
#include "store/sessions.h"

#define TOGETHER_MAX 256

void pc_node_orders_init(struct pc_node_orders *o, struct pc_uplink *link)
{
	*o = (struct pc_node_orders){ link,
				      pc_command_queue_new(link->loop),
				      json_object(),
				      .waiting = json_array(),
				      .answers = json_array(),
				      .held = json_array() };
}

void pc_node_orders_clear(struct pc_node_orders *o)
{
	pc_command_queue_free(o->commands);
	json_decref(o->taken);
	json_decref(o->waiting);
	json_decref(o->answers);
	json_decref(o->held);
}

void pc_node_orders_look_at_held(struct pc_node_orders *o)
{
	const struct pc_host *host = &o->link->host;
	json_auto_t *held = json_array();
	json_t *request;
	bool is_same;
	size_t i;

	pc_held_list(host->instance->state_dir, 0, held);
	is_same = json_array_size(held) == json_array_size(o->held);
	json_array_foreach(held, i, request)
		is_same &=
			pc_json_is(json_array_get(o->held, i), "id", pc_json_string(request, "id"));
	if (is_same)
		return;
	json_array_foreach(held, i, request)
		pc_provenance_add(host->store, host->collector, request);
	json_decref(o->held);
	o->held = pc_take(held);
	o->held_is_new = true;
}

static void answer(struct pc_node_orders *o, uint64_t id, const char *failure)
{
	const char *own = "portcullis: ";

	if (failure && pc_text_starts_with(failure, own))
		failure += strlen(own);
	json_array_append_new(o->answers,
			      json_pack("{s:I,s:o*,s:O}", "id", (json_int_t)id, "failure",
					failure ? pc_json_text(failure) : NULL, "had_ended",
					json_object_get(o->taken, pc_id_format(id).text)));
}

static void start_next(struct pc_node_orders *o);

/* If a command for several orders fails, they are repeated singly, to learn which it was. */
static void on_done(uint64_t count, const char *failure, void *orders)
{
	struct pc_node_orders *o = orders;

	if (failure && count > 1) {
		o->singly = count;
	} else {
		o->singly -= o->singly > 0;
		for (uint64_t i = 0; i < count; i++) {
			answer(o, pc_json_number(json_array_get(o->waiting, 0), "id"), failure);
			json_array_remove(o->waiting, 0);
		}
	}
	start_next(o);
}

static bool are_alike(const json_t *order, const json_t *other)
{
	return !pc_json_has(order, "request") &&
	       pc_json_is(other, "action", pc_json_string(order, "action")) &&
	       pc_json_is(other, "by", pc_json_string(order, "by"));
}

/* One command takes a run of like orders, so that no session can act on what happens to another. */
static void start_next(struct pc_node_orders *o)
{
	const json_t *first = json_array_get(o->waiting, 0);
	__strings pc_strings words = { 0 };
	size_t count = 0;

	if (!first || !pc_command_queue_are_done(o->commands))
		return;
	pc_vec_push(&words, pc_strdup("fleet"));
	pc_vec_push(&words, pc_strdup("obey"));
	do
		pc_vec_push(&words, pc_json_dump(json_array_get(o->waiting, count++)));
	while (!o->singly && count < TOGETHER_MAX &&
	       are_alike(first, json_array_get(o->waiting, count)));
	pc_vec_push(&words, NULL);
	pc_command_queue_add(o->commands, (const char *const *)words.items, on_done, count, o);
}

static void take(struct pc_node_orders *o, json_t *order)
{
	struct pc_id_text id = pc_id_format(pc_json_number(order, "id"));
	__session_row struct pc_session_row row = { 0 };

	if (json_object_get(o->taken, id.text))
		return;
	pc_store_get_session(o->link->host.store, pc_json_number(order, "session"), &row);
	json_object_set_new(o->taken, id.text, json_boolean(row.ended));
	json_array_append(o->waiting, order);
}

int pc_node_orders_call_in(struct pc_node_orders *o, json_t **reply)
{
	__free char *held = o->held_is_new ? pc_json_dump(o->held) : NULL;
	struct pc_uplink *link = o->link;
	json_t *each;
	size_t i;

	PC_TRY(pc_fleet_call(link->fleet, reply, "SELECT node_call_in($1, $2, $3, $4::jsonb)",
			     "titj", link->key, link->behind, held, o->answers));
	PC_TRY(pc_fleet_check_format(pc_json_number(*reply, "format")));
	json_array_foreach(o->answers, i, each)
		json_object_del(o->taken, pc_id_format(pc_json_number(each, "id")).text);
	json_array_clear(o->answers);
	o->held_is_new = false;
	json_array_foreach(json_object_get(*reply, "orders"), i, each)
		take(o, each);
	start_next(o);
	return 0;
}
