// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * DNS over TCP: gathers each direction's bytes into whole messages.
 *
 * The segment that completes a question is the one that is judged, so the resolver never has all of
 * a denied one. A short segment that ends inside a name is held back as well: TCP adds the sender's
 * next write to it, and no part of the name leaves unjudged. A long one cannot be expected to grow.
 */
#include "net/dns.h"

#define LENGTH_PREFIX 2
#define QUOTA_OF_GATHERED 16 /* incomplete answers of one session; further ones wait in TCP */

struct stream_walk {
	struct __sk_buff *skb;
	struct pc_work *work;
	struct pc_socket *sock;
	struct pc_dns_stream *stream;
	struct pc_dns_gathered *answer;
};

/* Moves some bytes from the packet to @buffer. Returns whether that completed a message. */
static __always_inline bool gather(struct stream_walk *walk, struct pc_dns_frame *frame,
				   __u8 *buffer, const __u32 size)
{
	struct pc_work *work = walk->work;
	__u64 n = 1;
	__u8 byte = 0;

	if (frame->have < LENGTH_PREFIX) {
		bpf_skb_load_bytes(walk->skb, work->scan_at, &byte, 1);
		frame->length = frame->have ? frame->length << 8 | byte : byte;
	} else {
		__u32 at = frame->have - LENGTH_PREFIX;

		n = pc_cap(pc_min(frame->length - at, work->scan_end - work->scan_at),
			   PC_DNS_COPY_MAX);
		if (at < size)
			pc_skb_load(walk->skb, work->scan_at, buffer + pc_index(at, size), n,
				    PC_DNS_COPY_MAX);
	}
	work->scan_at += n;
	frame->have += n;
	if (frame->have != frame->length + LENGTH_PREFIX)
		return false;

	frame->have = 0;
	work->dns.message.len = pc_min(frame->length, size);
	bpf_probe_read_kernel(work->dns.message.bytes, pc_cap(frame->length, size), buffer);
	return true;
}

static __always_inline bool should_hold(const struct pc_work *work,
					const struct pc_dns_frame *frame)
{
	__u32 would_have = frame->have + work->scan_end - work->scan_at;

	return !work->session.audit && work->packet.len < PC_DNS_QUESTION_MAX &&
	       frame->have >= LENGTH_PREFIX && would_have > LENGTH_PREFIX + PC_DNS_HEADER &&
	       would_have < LENGTH_PREFIX + frame->length && frame->length <= PC_DNS_QUESTION_MAX;
}

static long question_step(__u32 i, struct stream_walk *walk)
{
	struct pc_dns_frame *frame = &walk->stream->out;
	struct pc_work *work = walk->work;
	__u32 fault = 0;

	if (work->scan_at >= work->scan_end)
		return PC_STOP;
	if (pc_effort_is_spent(work))
		work->scan_outcome = PC_SCAN_PAUSE;
	else if (should_hold(work, frame))
		work->scan_outcome = PC_SCAN_HOLD;
	if (work->scan_outcome != PC_SCAN_PASS)
		return PC_STOP;
	if (gather(walk, frame, walk->stream->question, PC_DNS_QUESTION_MAX)) {
		if (pc_segment_is_zero_copy(walk->skb))
			fault = PC_REASON_ZERO_COPY;
	} else if (frame->have == LENGTH_PREFIX && frame->length > PC_DNS_QUESTION_MAX) {
		work->dns.message.len = 0;
		fault = PC_REASON_BAD_QUESTION;
	} else {
		return PC_NEXT;
	}
	if (pc_dns_question(work, walk->sock, fault) && !fault)
		return PC_NEXT;
	work->scan_outcome = PC_SCAN_DENY;
	return PC_STOP;
}

/*
 * An answer is read at one go, so each has the whole of the effort. Audit mode cannot pause: it
 * would deliver the segments behind this one unread, and never see them again.
 */
static long answer_step(__u32 i, struct stream_walk *walk)
{
	struct pc_work *work = walk->work;

	if (work->scan_at >= work->scan_end ||
	    (work->earlier_effort >= PC_EFFORT_MAX && !work->session.audit))
		return PC_STOP;
	if (!gather(walk, &walk->stream->in, walk->answer->bytes, PC_DNS_MESSAGE_MAX))
		return PC_NEXT;
	pc_dns_answer(work, walk->sock);
	work->earlier_effort += work->effort;
	work->effort = 0;
	return PC_NEXT;
}

__noinline enum pc_scan pc_dns_tcp_out(struct __sk_buff *skb, struct pc_work *work,
				       struct pc_socket *sock)
{
	struct stream_walk walk = { skb, work, sock, pc_packet_storage(skb, &dns_streams) };

	if (!work || !sock || !walk.stream)
		return PC_SCAN_HOLD;
	work->scan_outcome = PC_SCAN_PASS;
	bpf_loop(work->packet.len, question_step, &walk, 0);
	return work->scan_outcome;
}

__noinline pc_void pc_dns_tcp_reserve(struct pc_work *work, const struct pc_socket *sock)
{
	struct pc_id_key key = { sock ? sock->session : 0, sock ? sock->cookie : 0 };

	/* Any bytes will do to begin with. */
	work = pc_work_for_maps(work);
	if (work &&
	    pc_quota_take(
		    key.session, PC_QUOTA_GATHERED,
		    pc_quota_now(PC_QUOTA_GATHERED, PC_ENTRIES(gathered), QUOTA_OF_GATHERED)) &&
	    bpf_map_update_elem(&gathered, &key, work, BPF_NOEXIST))
		pc_quota_give_back(key.session, PC_QUOTA_GATHERED);
	return 0;
}

__noinline pc_void pc_dns_tcp_release(const struct pc_socket *sock)
{
	if (sock)
		pc_quota_delete(&gathered, PC_QUOTA_GATHERED,
				&(struct pc_id_key){ sock->session, sock->cookie });
	return 0;
}

static __always_inline enum pc_scan take_segment(struct stream_walk *walk)
{
	struct pc_dns_stream *stream = walk->stream;
	struct pc_work *work = walk->work;
	struct pc_packet *packet = &work->packet;
	struct pc_id_key key = { work->session.id, walk->sock->cookie };
	__s32 seen;

	if (packet->syn && !walk->sock->received)
		stream->in_seq = packet->seq;

	/* A segment beyond a hole is dropped, so that it comes again in order. */
	seen = (__s32)(stream->in_seq - packet->seq);
	if (seen < 0)
		return PC_SCAN_HOLD;
	if ((__u32)seen >= packet->len)
		return PC_SCAN_PASS;
	if (!stream->in.have)
		pc_dns_tcp_reserve(work, walk->sock);
	walk->answer = bpf_map_lookup_elem(&gathered, &key);
	if (!walk->answer)
		return PC_SCAN_HOLD;
	work->scan_at = packet->payload + seen;
	work->scan_end = packet->payload + packet->len;
	bpf_loop(packet->len, answer_step, walk, 0);
	stream->in_seq = packet->seq + work->scan_at - packet->payload;
	walk->sock->received += work->scan_at - packet->payload - seen;
	if (!stream->in.have)
		pc_dns_tcp_release(walk->sock);
	return work->scan_at < work->scan_end ? PC_SCAN_HOLD : PC_SCAN_PASS;
}

__noinline enum pc_scan pc_dns_tcp_in(struct __sk_buff *skb, struct pc_work *work,
				      struct pc_socket *sock)
{
	struct stream_walk walk = { skb, work, sock, pc_packet_storage(skb, &dns_streams) };
	int outcome;

	work = walk.work = pc_work_for_maps(work);
	if (!work || !sock || !walk.stream || (!work->packet.len && !work->packet.syn))
		return PC_SCAN_PASS;
	/* Ingress runs before TCP locks the socket, so two CPUs can be here at once. */
	if (__sync_lock_test_and_set(&walk.stream->reading, 1))
		return PC_SCAN_HOLD;
	outcome = take_segment(&walk);
	__sync_lock_test_and_set(&walk.stream->reading, 0);
	return outcome;
}
