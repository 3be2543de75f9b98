// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "parse/dns.h"

struct reader {
	struct pc_dns_message *m;
	struct pc_name *name;
};

static long name_step(__u32 i, struct reader *r)
{
	struct pc_dns_message *m = r->m;
	__u8 c;

	if (m->at >= m->len)
		return PC_STOP;
	c = pc_dns_u8(m, m->at++);
	if (m->part_left) {
		c = pc_lower(c);
		m->part_left--;
		if (!pc_is_name_char(c))
			m->name_odd = true;
		/* A dot inside a part must never pass for a boundary between two. */
		return pc_name_append(r->name, c == '.' ? '?' : c) ? PC_NEXT : PC_STOP;
	}
	if (c >= 0xc0 && m->at < m->len) {
		if (!m->name_end)
			m->name_end = m->at + 1;
		m->at = (c & 0x3f) << 8 | pc_dns_u8(m, m->at);
		m->name_odd = true;
		return PC_NEXT;
	}
	if (!c) {
		if (!m->name_end)
			m->name_end = m->at;
		m->name_done = r->name->len <= PC_NAME_MAX;
		return PC_STOP;
	}
	if (c > PC_NAME_PART_MAX)
		return PC_STOP;
	m->part_left = c;
	return !r->name->len || pc_name_append(r->name, '.') ? PC_NEXT : PC_STOP;
}

__noinline __u32 pc_dns_read_name(struct pc_dns_message *m, __u32 at, struct pc_name *name)
{
	struct reader reader = { m, name };

	if (!m || !name)
		return 0;
	pc_name_clear(name);
	m->at = at;
	m->part_left = m->name_end = 0;
	m->name_done = m->name_odd = false;
	/* 255 bytes and a pointer before each of 127 parts; a loop of pointers runs out here. */
	m->name_steps = bpf_loop(384, name_step, &reader, 0);
	return m->name_done ? m->name_end : 0;
}

static __always_inline bool option_is_plain(__u32 code, __u32 len)
{
	switch (code) {
	case PC_EDNS_NSID:
	case PC_EDNS_KEEPALIVE:
		return len == 0;
	case PC_EDNS_COOKIE:
		return len == 8 || (len >= 16 && len <= 40);
	default:
		return code == PC_EDNS_PADDING;
	}
}

/* Takes one option, or one byte of padding, which must be zero. */
static long option_step(__u32 i, struct reader *r)
{
	struct pc_dns_message *m = r->m;
	__u32 code, len;

	if (m->at >= m->len)
		return PC_STOP;
	if (m->padding_left) {
		m->padding_left--;
		m->options_bad |= pc_dns_u8(m, m->at++) != 0;
		return PC_NEXT;
	}
	code = pc_dns_u16(m, m->at);
	len = pc_dns_u16(m, m->at + 2);
	if (m->at + 4 + len > m->len || !option_is_plain(code, len) ||
	    (m->options_seen & 1U << code)) {
		m->options_bad = true;
		return PC_STOP;
	}
	m->options_seen |= 1U << code;
	m->padding_left = code == PC_EDNS_PADDING ? len : 0;
	m->at += 4 + len - m->padding_left;
	return PC_NEXT;
}

__noinline bool pc_dns_is_plain_question(struct pc_dns_message *m, __u32 at)
{
	struct reader reader = { .m = m };

	if (!m || !at || m->name_odd || m->len > PC_DNS_QUESTION_MAX)
		return false;
	if ((pc_dns_u16(m, PC_DNS_FLAGS) & ~PC_DNS_FLAGS_OF_QUESTION) ||
	    pc_dns_u32(m, PC_DNS_ANCOUNT))
		return false;
	if (!pc_dns_u16(m, PC_DNS_ARCOUNT))
		return at == m->len;

	/* The OPT record: root name, type, payload size, flags in place of a TTL, data length. */
	if (pc_dns_u16(m, PC_DNS_ARCOUNT) != 1 || pc_dns_u8(m, at) ||
	    pc_dns_u16(m, at + 1) != PC_DNS_OPT || (pc_dns_u32(m, at + 5) & ~PC_EDNS_FLAG_DO) ||
	    at + 11 + pc_dns_u16(m, at + 9) != m->len)
		return false;
	m->at = at + 11;
	m->padding_left = m->options_seen = 0;
	m->options_bad = false;
	bpf_loop(PC_DNS_QUESTION_MAX, option_step, &reader, 0);
	return !m->options_bad;
}
