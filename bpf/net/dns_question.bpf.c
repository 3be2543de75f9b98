// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Which questions may leave. One that does is remembered, so that only its own answer can teach
 * anything, and is reported when that answer comes or when it is given up.
 */
#include "net/dns.h"

#define SERVICE_PART_MAX 16 /* RFC 6335, with the underscore */

static __always_inline bool resolvable(const struct pc_work *work)
{
	return work->found.allow || work->found.proxy;
}

static __always_inline void find_rules(struct pc_work *work, const struct pc_name *name,
				       __u32 start, __u32 end)
{
	pc_match_name(work, name, start, end);
	pc_find_rules(work, work->match.chain, 0, 0);
}

/* Returns the offset after a part such as _https that begins at @at, or @at if there is none. */
__noinline __u32 pc_dns_skip_service(const struct pc_name *name, __u32 at)
{
	if (!name || pc_name_at(name, at) != '_')
		return at;
	for (__u32 i = 1; i <= SERVICE_PART_MAX; i++)
		if (pc_name_at(name, at + i) == '.')
			return at + i + 1;
	return at;
}

static __always_inline void copy_part(struct pc_name *to, const struct pc_name *from, __u32 start,
				      __u32 end)
{
	pc_name_clear(to);
	to->len = end - start;
	bpf_probe_read_kernel(to->text, pc_cap(to->len, PC_NAME_MAX),
			      &from->bytes[pc_index(start, sizeof(*from))]);
}

/* The rule for the question's name up to @end, or for what that is an alias of; or 0. */
static __always_inline __u32 rule_of_stem(struct pc_work *work, __u32 start, __u32 end)
{
	struct pc_grant *alias;

	copy_part(&work->dns.counted, &work->dns.key.name, 0, end);
	find_rules(work, &work->dns.counted, start, end);
	alias = resolvable(work) || work->found.deny ? NULL :
						       pc_dns_alias_of(work, &work->dns.counted);
	if (alias)
		find_rules(work, &alias->name, 0, alias->name.len);
	return work->found.allow ?: work->found.proxy;
}

/* The rule that a search is on its way to when it tries this name, or 0. Call after a match. */
static __always_inline __u32 search_goal(struct pc_work *work, __u32 start)
{
	__u32 count = work->match.cut_count;
	__u32 step = work->match.search_step;
	__u64 cuts = 0;

	if (pc_is_tainted(&work->session) &&
	    pc_taint_takes(work->session.taint, work->match.step_is_kept))
		step = 0;

	for (int i = 0; i < PC_SEARCH_CUTS; i++)
		cuts |= (__u64)work->match.cuts[i] << 8 * i;
	for (__u32 i = 0; i < PC_SEARCH_CUTS && i < count; i++) {
		__u32 rule = rule_of_stem(work, start, (cuts >> 8 * i) & 0xff);

		if (rule)
			return rule;
	}
	work->dns.counted = work->dns.key.name;
	return step;
}

/* Its address needs no grant, and its name teaches none. */
static __always_inline bool is_container(struct pc_work *work, const struct pc_name *name)
{
	work->alias.session = work->session.id;
	work->alias.name = *name;
	return bpf_map_lookup_elem(&member_names, &work->alias);
}

/* Sets the decision and the granter. Returns whether the name counts against a budget. */
__noinline bool pc_dns_judge_name(struct pc_work *work)
{
	struct pc_name *name, *granter;
	struct pc_grant *alias;
	__u32 start = 0, goal;
	bool chosen = true;

	work = pc_work_for_maps(work);
	if (!work)
		return false;
	name = &work->dns.key.name;
	granter = &work->dns.question.granter;
	*granter = *name;
	work->dns.counted = *name;
	find_rules(work, name, 0, name->len);

	if (!resolvable(work) && !work->found.deny && is_container(work, name)) {
		pc_name_clear(granter);
		pc_decide(work, true, PC_REASON_CONTAINER, 0);
		return false;
	}
	/* _service._proto.name is a question about the name. */
	if (!resolvable(work) && !work->found.deny &&
	    (work->dns.key.qtype == PC_DNS_SRV || work->dns.key.qtype == PC_DNS_SVCB ||
	     work->dns.key.qtype == PC_DNS_HTTPS)) {
		start = pc_dns_skip_service(name, pc_dns_skip_service(name, 0));
		find_rules(work, name, start, name->len);
		copy_part(granter, name, start, name->len);
	}
	if (!resolvable(work) && !work->found.deny) {
		bool narrowed = work->found.narrowed;

		alias = pc_dns_alias_of(work, name);
		goal = alias ? 0 : search_goal(work, start);
		if (alias) {
			*granter = alias->name;
			find_rules(work, granter, 0, granter->len);
			chosen = false;
		} else if (goal) {
			pc_name_clear(granter);
			pc_decide(work, true, PC_REASON_SEARCH, goal);
			return true;
		} else {
			work->found =
				(struct pc_found){ .narrowed = narrowed || work->found.narrowed };
		}
	}
	work->dns.question.shape = work->found.shape;
	if (resolvable(work))
		pc_decide_allowed(work, work->found.allow ?: work->found.proxy);
	else
		pc_decide_found(work, true);
	return chosen;
}

__noinline bool pc_dns_type_is_allowed(const struct pc_session *session, __u32 qtype)
{
	for (int i = 0; session && qtype && i < PC_RECORD_TYPES_MAX; i++)
		if (session->record_types[i] == qtype)
			return true;
	return false;
}

/*
 * Charges a new name to the deciding rule. The fingerprint is keyed, so a session cannot aim for
 * collisions.
 */
__noinline bool pc_dns_within_budget(struct pc_work *work)
{
	struct pc_rule *rule = work ? pc_rule_of(work, work->decision.rule) : NULL;
	struct pc_id_key key;
	__u32 one = 1;
	int error;

	if (!rule || !rule->max_names)
		return rule != NULL;
	key.session = work->session.id;
	key.id = work->session.secret;
	for (int i = 0; i < 32; i++) {
		key.id = (key.id ^ work->dns.counted.words[i]) * 0x9e3779b97f4a7c15ULL;
		key.id = (key.id ^ key.id >> 29) * (work->session.secret | 1);
	}
	if (bpf_map_lookup_elem(&counted_names, &key) || bpf_map_lookup_elem(&spare_names, &key))
		return true;
	if (rule->names >= rule->max_names)
		return false;
	/* A name that finds no room counts each time. */
	error = (int)bpf_map_update_elem(&counted_names, &key, &one, BPF_NOEXIST);
	if (error && error != -EEXIST &&
	    pc_quota_take(key.session, PC_QUOTA_SPARE_NAMES, PC_SPARE_ENTRIES))
		error = (int)bpf_map_update_elem(&spare_names, &key, &one, BPF_NOEXIST);
	if (error != -EEXIST)
		__sync_fetch_and_add(&rule->names, 1);
	return true;
}

/* Puts the question's name and verdict aside, and leaves the name from @start on in its place. */
__noinline pc_void pc_dns_narrow_question(struct pc_work *work, __u32 start)
{
	if (!work)
		return 0;
	work->dns.verdict = work->decision;
	work->dns.chased = work->dns.key.name;
	copy_part(&work->dns.key.name, &work->dns.chased, start, work->dns.chased.len);
	return 0;
}

__noinline pc_void pc_dns_restore_question(struct pc_work *work)
{
	if (!work)
		return 0;
	work->decision = work->dns.verdict;
	work->dns.key.name = work->dns.chased;
	pc_name_clear(&work->dns.question.granter);
	return 0;
}

/* Whether the question is gRPC's, about a host that the session may look up. */
static __always_inline bool asks_for_service_config(struct pc_work *work)
{
	__u32 start = pc_dns_skip_service_config(&work->dns.key);
	bool host_is_known;

	if (!start)
		return false;
	pc_dns_narrow_question(work, start);
	pc_dns_judge_name(work);
	host_is_known = work->decision.allowed || pc_dns_routine_reason(work);
	pc_dns_restore_question(work);
	return host_is_known;
}

__noinline pc_void pc_dns_excuse(struct pc_work *work, enum pc_reason reason)
{
	bool is_own = reason == PC_REASON_OWN_NAME;

	if (!work || !reason)
		return 0;
	if (!is_own || !work->session.audit)
		pc_name_clear(&work->dns.question.granter);
	pc_decide(work,
		  is_own && !pc_is_tainted(&work->session) &&
			  (work->dns.key.qtype == PC_DNS_A || work->dns.key.qtype == PC_DNS_AAAA),
		  reason, 0);
	return 0;
}

/* A rule for a name below localhost is for connections. No resolver is asked about it. */
static __always_inline bool stays_on_machine(const struct pc_work *work)
{
	return work->decision.allowed && work->decision.rule && work->found.localhost;
}

static __always_inline void judge(struct pc_work *work)
{
	bool budgeted = pc_dns_judge_name(work);

	if (stays_on_machine(work))
		pc_decide(work, false, PC_REASON_LOCALHOST, 0);
	else if (work->decision.allowed &&
		 !pc_dns_type_is_allowed(&work->session, work->dns.key.qtype))
		pc_decide(work, false, PC_REASON_RECORD_TYPE, 0);
	else if (work->decision.allowed && budgeted && !pc_dns_within_budget(work))
		pc_decide(work, false, PC_REASON_MAX_NAMES, work->decision.rule);
	if (!work->decision.allowed && !work->decision.rule)
		pc_dns_excuse(work, asks_for_service_config(work) ? PC_REASON_SERVICE_CONFIG :
								    pc_dns_routine_reason(work));
}

/*
 * The collector's reply must not become a way out. It goes only to an address of this host. And if
 * the client has gone, the kernel quotes the reply to the resolver in an ICMP error, so it is a
 * header alone, without the name. The few whole answers are sent in a way that draws no such error.
 */
static __always_inline void ask_for_reply(struct pc_work *work, const struct pc_socket *sock)
{
	__u32 len = pc_reason_is_answered(work->event.reason) ? work->dns.at : PC_DNS_HEADER;

	if (!pc_session_has_netns(&work->session, sock->netns) ||
	    !pc_addr_is_own(&work->session, &work->packet.from.addr))
		return;
	work->event.flags |= PC_EVENT_REPLY;
	work->event.net.local = work->packet.from;
	work->event.net.wire = work->packet.to;
	pc_event_append(work, PC_PART_DETAIL, work->dns.message.bytes, len);
}

__noinline pc_void pc_dns_report_denial(struct pc_work *work, const struct pc_socket *sock,
					bool can_reply)
{
	if (!work || !sock)
		return 0;
	pc_dns_begin_event(work, sock, &work->dns.question);
	if (!work->session.audit && work->dns.question.proto == IPPROTO_TCP)
		work->event.flags |= PC_EVENT_RESET;
	else if (!work->session.audit && can_reply)
		ask_for_reply(work, sock);
	return pc_event_submit(work);
}

__noinline bool pc_dns_question(struct pc_work *work, struct pc_socket *sock, enum pc_reason fault)
{
	struct pc_question *question;
	__u32 end;

	work = pc_work_for_maps(work);
	if (!work || !sock)
		return false;
	question = &work->dns.question;
	pc_dns_age_questions(work, sock);
	question->asked = bpf_ktime_get_boot_ns();
	question->proto = work->packet.proto;
	question->resolver = sock->peer;
	question->reported = false;
	work->dns.at = end = pc_dns_read_key(work, sock);
	pc_effort_add_verdict(work, &work->dns.key.name);
	work->effort += PC_EFFORT_BYTE * work->dns.message.len;
	if (!fault && !pc_dns_is_plain_question(&work->dns.message, end))
		fault = PC_REASON_BAD_QUESTION;
	if (fault)
		pc_decide(work, false, fault, 0);
	else
		judge(work);

	/* In audit mode an unlisted name is followed too, so that its connects bear the name. */
	question->decision = work->decision;
	if (!fault && pc_passes(work)) {
		if (pc_dns_remember(work, sock))
			return true;
		pc_decide(work, false, PC_REASON_TOO_MANY_QUESTIONS, 0);
		question->decision = work->decision;
	}

	pc_dns_report_denial(work, sock, end && fault != PC_REASON_NOT_RESOLVER);
	return work->session.audit;
}
