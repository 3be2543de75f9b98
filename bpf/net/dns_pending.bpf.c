// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Questions that await an answer. Each new one moves the session's queue of them on by a few
 * places: those that have been answered leave it, old ones are given up, and the rest go to the
 * back.
 */
#include <linux/errno.h>

#include "net/dns.h"

#define QUESTIONS_MAX 2048		  /* open at once in one session */
#define PATIENCE_NS (30 * NSEC_PER_SEC)	  /* the longest timeout that resolv.conf can set */
#define IMPATIENCE_NS (10 * NSEC_PER_SEC) /* once the session is short of room */
#define LOOKS 4

struct give_up {
	struct pc_work *work;
	struct pc_socket *sock;
};

static __always_inline __s64 open_questions(const struct pc_work *work)
{
	struct pc_counters *counters = pc_counters_of(&work->session);

	return counters ? counters->questions : QUESTIONS_MAX;
}

static __always_inline void enqueue(struct pc_work *work)
{
	pc_queue_push(&question_queue, &work->queuing.place, work->session.id, PC_QUEUE_QUESTIONS,
		      &work->queuing.question);
}

__noinline bool pc_dns_remember(struct pc_work *work, struct pc_socket *sock)
{
	struct pc_dns_work *dns;
	__s64 count;
	int error;

	work = pc_work_for_maps(work);
	if (!work || !sock)
		return false;
	dns = &work->dns;
	if (sock->questions > 0 && pc_dns_find_question(&dns->key))
		return true; /* a retry, or the same question for a second resolver */
	count = open_questions(work);
	if (count >= QUESTIONS_MAX)
		return false;
	error = (int)bpf_map_update_elem(&questions, &dns->key, &dns->question, BPF_NOEXIST);
	if (error == -EEXIST)
		return true;
	if (error &&
	    (count >= PC_SPARE_ENTRIES ||
	     bpf_map_update_elem(&spare_questions, &dns->key, &dns->question, BPF_NOEXIST)))
		return false;
	work->effort += 2 * PC_EFFORT_ENTRY;
	pc_dns_count_questions(work, sock, 1);
	pc_quota_open(work->session.id, PC_QUEUE_QUESTIONS);
	work->queuing.question.key = dns->key;
	work->queuing.question.process = sock->task.process;
	enqueue(work);
	return true;
}

/* Of another socket's question, only the process is known. That socket's own count stays. */
static __always_inline void ascribe_to_asker(struct pc_work *work, struct pc_socket *sock)
{
	__sync_fetch_and_add(&sock->questions, 1);
	work->event.process = work->queuing.question.process;
	work->event.net.socket = work->dns.key.socket;
	work->event.net.local = (struct pc_endpoint){ 0 };
	work->event.flags = PC_EVENT_UNANSWERED;
	work->event.len[PC_PART_EXE] = work->event.len[PC_PART_SUBJECT] = work->parts_len = 0;
	pc_event_append(work, PC_PART_SUBJECT, work->name.text, work->name.len);
}

/* Reports and forgets the question in work->dns.key. */
__noinline pc_void pc_dns_abandon(struct pc_work *work, struct pc_socket *sock)
{
	struct pc_question *question;
	bool reported;

	work = pc_work_for_maps(work);
	question = work ? pc_dns_find_question(&work->dns.key) : NULL;
	if (!work || !question || !sock)
		return 0;
	reported = question->reported;
	work->effort += PC_EFFORT_VERDICT;
	pc_dns_begin_event(work, sock, question);
	work->event.flags |= PC_EVENT_UNANSWERED;
	if (!pc_dns_drop_question(&work->dns.key))
		return 0;
	pc_dns_count_questions(work, sock, -1);
	if (work->dns.key.socket != sock->cookie)
		ascribe_to_asker(work, sock);
	return reported ? 0 : pc_event_submit(work);
}

/* Returns whether the front of the queue, now in work->dns.key, is to be given up. */
__noinline bool pc_dns_front_is_overdue(struct pc_work *work)
{
	struct pc_queued_question *front;
	struct pc_question *question;
	__u64 patience;
	__s64 count;

	work = pc_work_for_maps(work);
	if (!work)
		return false;
	front = &work->queuing.question;
	if (!pc_queue_pop(&question_queue, work->session.id, PC_QUEUE_QUESTIONS, 0, front,
			  sizeof(*front)))
		return false;
	count = open_questions(work);
	patience = count >= PC_SPARE_ENTRIES ? IMPATIENCE_NS : PATIENCE_NS;
	question = count ? pc_dns_find_question(&front->key) : NULL;
	if (!question)
		return false;
	if (bpf_ktime_get_boot_ns() - question->asked < patience) {
		enqueue(work);
		return false;
	}
	work->dns.key = front->key;
	return true;
}

static __always_inline bool has_queued(const struct pc_work *work)
{
	struct pc_quota *queue = bpf_map_lookup_elem(
		&shares, &(struct pc_id_key){ work->session.id, PC_QUEUE_QUESTIONS });

	return queue && queue->added != (__u64)queue->room;
}

__noinline pc_void pc_dns_age_questions(struct pc_work *work, struct pc_socket *sock)
{
	for (int i = 0; work && i < LOOKS && has_queued(work); i++)
		if (pc_dns_front_is_overdue(work))
			pc_dns_abandon(work, sock);
	return 0;
}

static long give_up_step(void *map, struct pc_question_key *key, struct pc_question *question,
			 struct give_up *g)
{
	if (key->socket != g->sock->cookie || key->session != g->sock->session)
		return PC_NEXT;
	bpf_probe_read_kernel(&g->work->dns.key, sizeof(*key), key);
	pc_dns_abandon(g->work, g->sock);
	return g->sock->questions > 0 ? PC_NEXT : PC_STOP;
}

__noinline pc_void pc_dns_give_up(struct pc_work *work, struct pc_socket *sock)
{
	struct give_up g = { pc_work_for_maps(work), sock };

	if (!g.work || !sock)
		return 0;
	if (sock->questions > 0)
		bpf_for_each_map_elem(&questions, give_up_step, &g, 0);
	if (sock->questions > 0)
		bpf_for_each_map_elem(&spare_questions, give_up_step, &g, 0);
	return 0;
}
