// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What a gateway may ask about its session's network. Such a program can sleep, and so cannot use
 * the trie of address rules. It need not: the packet programs keep applying those to the client's
 * connection.
 */
#include "core/gateway.h"
#include "net/server_name.h"
#include "net/steer.h"

#define ADDRESSES_TRIED 4096

static __always_inline void give(void *to, const void *from, const __u32 size)
{
#pragma clang loop unroll(full)
	for (__u32 i = 0; i < size / sizeof(__u32); i++)
		((volatile __u32 *)to)[i] = ((const __u32 *)from)[i];
}

static __always_inline int accept(struct pc_gateway_call *call)
{
	struct pc_steered_key key = { call->id.key, call->endpoint };
	struct pc_steered *note = bpf_map_lookup_elem(&steered, &key);

	if (!note)
		return ENOENT;
	give(&call->connection, note, sizeof(*note));
	pc_quota_delete(&steered, PC_QUOTA_STEERED, &key);
	return 0;
}

struct search {
	struct pc_work *work;
	bool found;
};

/* Beyond the first few, names whose rules are alike share a slot. */
static long grant_step(__u32 slot, struct search *search)
{
	struct pc_work *work = search->work;
	struct pc_grant_key key = { work->session.id, work->packet.to.addr, slot };
	struct pc_grant *learned = bpf_map_lookup_elem(&grants, &key);
	struct pc_grant *fixed = bpf_map_lookup_elem(&static_grants, &key);
	long next = PC_STOP;

	if (learned) {
		search->found = pc_name_equal(&learned->name, &work->grant.name) ||
				(slot >= PC_GRANT_OWN_SLOTS && learned->shape == work->found.shape);
		next = PC_NEXT;
	}
	barrier_var(next); /* or clang would OR the two pointers, which 6.1 refuses */
	if (fixed) {
		search->found |= pc_name_equal(&fixed->name, &work->grant.name);
		next = PC_NEXT;
	}
	return pc_stop_if(search->found || next == PC_STOP);
}

/* Whether work->grant's name has led to the address in work->packet.to. */
__noinline bool pc_name_has_led(struct pc_work *work)
{
	struct search search = { work };

	if (work)
		bpf_loop(PC_GRANT_SLOTS, grant_step, &search, 0);
	return search.found;
}

/* Leaves in work->grant the name under which the addresses of work->name are learned. */
static __always_inline void find_rules(struct pc_work *work, __u32 port)
{
	struct pc_grant *alias = pc_find_requested_rules(work, port);

	bpf_probe_read_kernel(&work->grant.name, sizeof(work->name),
			      alias ? &alias->name : &work->name);
}

static __always_inline int judge(struct pc_gateway_call *call, struct pc_work *work)
{
	const struct pc_steered *connection = &work->steered;
	bool needs_rule;

	if (!connection->is_proxy)
		pc_complete_name(work, &connection->name);
	needs_rule = (connection->by_name || connection->is_proxy) &&
		     !pc_literal_parse(&work->literal, &work->name);
	find_rules(work, call->port);
	pc_decide_found(work, true);
	if (!needs_rule && !work->decision.rule && work->session.taint != PC_TAINT_CUT)
		pc_decide(work, true, PC_REASON_RULE,
			  connection->generation == work->session.generation ? connection->rule :
									       0);
	work->packet.to = connection->peer;
	call->verdict = (struct pc_gateway_verdict){
		.rule = work->decision.rule,
		.generation = work->session.generation,
		.verdict = pc_decision_verdict(work),
		.reason = work->decision.reason,
		.audit = work->session.audit,
		.is_inspected = work->found.steered,
		.has_led = pc_name_has_led(work),
		.taint = work->session.taint,
	};
	give(&call->name, &work->name, sizeof(work->name));
	return 0;
}

/* Goes back through what the session has learned, from the place before work->newest. */
static long address_step(__u32 i, struct search *search)
{
	struct pc_work *work = search->work;
	struct pc_queued_grant *entry = bpf_map_lookup_elem(
		&grant_queue, &(struct pc_id_key){ work->session.id, --work->newest });

	if (!entry)
		return PC_STOP;
	work->packet.to.addr = entry->addr;
	search->found = !pc_addr_is_special(&entry->addr) && pc_name_has_led(work);
	return pc_stop_if(search->found);
}

static __always_inline int next_address(struct pc_gateway_call *call, struct pc_work *work)
{
	struct pc_quota *queue = bpf_map_lookup_elem(
		&shares, &(struct pc_id_key){ work->session.id, PC_QUEUE_GRANTS });
	struct search search = { work };

	if (!queue)
		return ENOENT;
	find_rules(work, call->port);
	work->newest = call->cursor ? call->cursor - 1 : queue->added;
	bpf_loop(ADDRESSES_TRIED, address_step, &search, 0);
	call->cursor = work->newest + 1;
	give(&call->endpoint.addr, &work->packet.to.addr, sizeof(struct pc_addr));
	return search.found ? 0 : ENOENT;
}

static __always_inline int report(struct pc_gateway_call *call, struct pc_work *work)
{
	const struct pc_steered *connection = &work->steered;
	struct pc_event *event = &work->event;

	pc_event_begin(work, call->op == PC_GATEWAY_REPORT ? PC_EVENT_REQUEST : PC_EVENT_CONTROL,
		       &connection->task);
	event->verdict = call->verdict.verdict;
	event->reason = call->verdict.reason;
	event->rule = call->verdict.rule;
	event->generation = call->verdict.generation;
	event->flags |= (connection->is_proxy ? PC_EVENT_PROXIED : 0) |
			(call->detail_is_cut ? PC_EVENT_DETAIL_CUT : 0);
	event->net.netns = call->id.key.netns;
	event->net.socket = connection->socket;
	event->net.peer = connection->peer;
	event->net.target_port = call->port;
	event->net.proto = IPPROTO_TCP;
	event->net.sent = call->sent;
	event->net.received = call->received;
	pc_event_append(work, PC_PART_SUBJECT, work->name.text, work->name.len);
	pc_event_append(work, PC_PART_DETAIL, call->detail, call->detail_len);
	return pc_event_submit(work);
}

SEC("syscall")
int gateway_call(struct pc_gateway_call *call)
{
	struct pc_session *session = pc_gateway_session(&call->id);
	struct pc_work *work __work = NULL;

	if (!session)
		return ESRCH;
	if (call->op == PC_GATEWAY_ACCEPT)
		return accept(call);
	work = pc_work_claim(session);
	if (!work)
		return EBUSY;
	bpf_probe_read_kernel(&work->steered, sizeof(work->steered), &call->connection);
	bpf_probe_read_kernel(&work->name, sizeof(work->name), &call->name);
	switch (call->op) {
	case PC_GATEWAY_JUDGE:
		return judge(call, work);
	case PC_GATEWAY_NEXT_ADDRESS:
		return next_address(call, work);
	case PC_GATEWAY_REPORT:
	case PC_GATEWAY_DECIDED:
		return report(call, work);
	default:
		return EINVAL;
	}
}
