// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * What an answer teaches. A record counts only if its owner is the name asked for, or a name that a
 * CNAME, SRV or HTTPS record of that name pointed to. Such names become aliases, which the session
 * may then ask for itself; all that they lead to falls under the rules of the first name.
 */
#include "net/dns.h"

#define TTL_MAX (7 * 24 * 3600)
#define SRV_TARGET 6 /* after priority, weight and port */
#define SVCB_TARGET 2
#define SVCB_IPV4_HINT 4
#define SVCB_IPV6_HINT 6

struct answer_walk {
	struct pc_work *work;
};

static __always_inline bool may_read_on(struct pc_work *work)
{
	if (!pc_effort_is_spent(work))
		return true;
	work->event.reason = PC_REASON_LONG_ANSWER;
	return false;
}

/* It is looked up among the aliases too. */
static __always_inline void count_name(struct pc_work *work)
{
	work->effort += PC_EFFORT_BYTE * work->dns.message.name_steps + PC_EFFORT_LOOKUP;
}

static __always_inline void take_address(struct pc_work *work, __u32 at, __u32 size)
{
	struct pc_addr addr;

	pc_dns_read_addr(&work->dns.message, at, size, &addr);
	pc_event_append(work, PC_PART_DETAIL, &addr, sizeof(addr));
	if (work->grant.name.len)
		pc_learn(work, &addr);
}

/* Makes work->alias one. */
__noinline pc_void pc_dns_learn_alias(struct pc_work *work)
{
	work = pc_work_for_maps(work);
	if (!work)
		return 0;
	work->queuing.alias.queued = work->grant.learned;
	work->queuing.alias.key = work->alias;
	work->effort += PC_EFFORT_ENTRY; /* its key is long, so it counts twice */
	if (!pc_learn_anew(work, &aliases, &work->alias, &alias_queue, PC_QUEUE_ALIASES))
		bpf_map_update_elem(&aliases, &work->alias, &work->grant, BPF_ANY);
	return 0;
}

/* Makes the name at @at an alias, and leaves it in work->alias. Returns the offset after it. */
static __always_inline __u32 take_target(struct pc_work *work, __u32 at)
{
	at = pc_dns_read_name(&work->dns.message, at, &work->alias.name);
	count_name(work);
	work->alias.session = work->session.id;
	if (at && work->alias.name.len && work->grant.name.len)
		pc_dns_learn_alias(work);
	return at;
}

/* Takes one parameter of an SVCB or HTTPS record (RFC 9460), or one address of a hint. */
static long param_step(__u32 i, struct answer_walk *walk)
{
	struct pc_dns_work *dns = &walk->work->dns;
	__u32 at = dns->param_at, key;

	if (!may_read_on(walk->work))
		return PC_STOP;
	walk->work->effort += PC_EFFORT_BYTE;
	if (dns->hint_size && at + dns->hint_size <= dns->hint_end) {
		dns->param_at += dns->hint_size;
		take_address(walk->work, at, dns->hint_size);
		return PC_NEXT;
	}
	at = dns->hint_end;
	key = pc_dns_u16(&dns->message, at);
	dns->param_at = at + 4;
	dns->hint_end = at + 4 + pc_dns_u16(&dns->message, at + 2);
	dns->hint_size = key == SVCB_IPV4_HINT ? 4 : key == SVCB_IPV6_HINT ? 16 : 0;
	return dns->hint_end <= dns->record.end ? PC_NEXT : PC_STOP;
}

__noinline bool pc_dns_owner_is_related(struct pc_work *work)
{
	struct pc_grant *alias;

	work = pc_work_for_maps(work);
	if (!work)
		return false;
	if (pc_name_equal(&work->dns.record.owner, &work->dns.chased))
		return true;
	alias = pc_dns_alias_of(work, &work->dns.record.owner);
	return alias && pc_name_equal(&alias->name, &work->grant.name);
}

static __always_inline void take_record(struct pc_work *work)
{
	struct answer_walk walk = { work };
	struct pc_dns_record *rr = &work->dns.record;

	if (!pc_dns_owner_is_related(work))
		return;
	work->grant.expires = work->grant.learned + pc_min(rr->ttl, TTL_MAX) * NSEC_PER_SEC +
			      work->session.grace_ns;
	switch (rr->type) {
	case PC_DNS_A:
	case PC_DNS_AAAA:
		if (rr->end - rr->data == (rr->type == PC_DNS_A ? 4 : 16))
			take_address(work, rr->data, rr->end - rr->data);
		break;
	case PC_DNS_CNAME:
		if (take_target(work, rr->data))
			work->dns.chased = work->alias.name;
		break;
	case PC_DNS_SRV:
		take_target(work, rr->data + SRV_TARGET);
		break;
	case PC_DNS_SVCB:
	case PC_DNS_HTTPS:
		work->dns.hint_size = 0;
		work->dns.hint_end = take_target(work, rr->data + SVCB_TARGET);
		if (work->dns.hint_end)
			bpf_loop(PC_DNS_MESSAGE_MAX / 4, param_step, &walk, 0);
		break;
	}
}

static long record_step(__u32 i, struct answer_walk *walk)
{
	struct pc_dns_work *dns = &walk->work->dns;
	struct pc_dns_message *m = &dns->message;
	__u32 answers = pc_dns_u16(m, PC_DNS_ANCOUNT);

	if (!may_read_on(walk->work) || !pc_dns_read_record(m, dns->at, &dns->record))
		return PC_STOP;
	count_name(walk->work);
	dns->at = dns->record.end;
	if (i < answers || i >= answers + pc_dns_u16(m, PC_DNS_NSCOUNT))
		take_record(walk->work);
	return PC_NEXT;
}

/*
 * Returns whether it was asked for. Apart from the walk, so that their stack frames do not add up.
 */
__noinline bool pc_dns_begin_answer(struct pc_work *work, struct pc_socket *sock)
{
	struct pc_question *question;
	struct pc_dns_message *m;

	work = pc_work_for_maps(work);
	if (!work || !sock)
		return false;
	m = &work->dns.message;
	work->dns.at = pc_dns_read_key(work, sock);
	pc_effort_add_verdict(work, &work->dns.key.name);
	if (!work->dns.at || !(pc_dns_u16(m, PC_DNS_FLAGS) & PC_DNS_FLAG_QR))
		return false;
	question = pc_dns_find_question(&work->dns.key);
	if (!question)
		return false;
	question->reported = true;
	work->dns.question = *question;
	question = &work->dns.question;
	if (pc_addr_is_resolver(&work->session, &work->packet.from.addr))
		question->resolver = work->packet.from;

	work->grant.learned = bpf_ktime_get_boot_ns();
	work->grant.shape = question->shape;
	work->grant.name = question->granter;
	work->dns.chased = work->dns.key.name;
	pc_dns_begin_event(work, sock, question);
	work->event.net.rcode = pc_dns_u16(m, PC_DNS_FLAGS) & PC_DNS_RCODE;
	return true;
}

__noinline pc_void pc_dns_answer(struct pc_work *work, struct pc_socket *sock)
{
	struct answer_walk walk = { work };
	struct pc_dns_message *m;

	work = walk.work = pc_work_for_maps(work);
	if (!work || !sock || !pc_dns_begin_answer(work, sock))
		return 0;
	m = &work->dns.message;
	bpf_loop(pc_dns_u16(m, PC_DNS_ANCOUNT) + pc_dns_u16(m, PC_DNS_NSCOUNT) +
			 pc_dns_u16(m, PC_DNS_ARCOUNT),
		 record_step, &walk, 0);

	/* After one resolver's failure, another that was asked at the same time may yet answer. */
	if ((!work->event.net.rcode || work->event.net.rcode == PC_DNS_NXDOMAIN) &&
	    pc_dns_drop_question(&work->dns.key))
		pc_dns_count_questions(work, sock, -1);
	return pc_event_submit(work);
}
