// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "parse/literal.h"

struct reader {
	struct pc_literal *l;
	const struct pc_name *name;
};

static __always_inline void push(struct pc_literal *l, __u8 byte)
{
	l->bytes[pc_index(l->count++, sizeof(l->bytes))] = byte;
}

static __always_inline void end_group(struct pc_literal *l)
{
	l->bad |= !l->digits || l->digits > 4 || (!l->v6 && l->value > 255);
	if (l->v6)
		push(l, l->value >> 8);
	push(l, l->value);
	l->value = l->digits = 0;
}

static long step(__u32 i, struct reader *r)
{
	struct pc_literal *l = r->l;
	__u8 c = pc_name_at(r->name, i);
	int digit = pc_hex_value(c);

	if (c == ':' && !l->digits) {
		/* Either colon of a leading "::", or the second of a later one. */
		l->bad |= i ? l->gap != 0 : pc_name_at(r->name, 1) != ':';
		l->gap = i ? l->count + 1 : 0;
	} else if (c == (l->v6 ? ':' : '.')) {
		end_group(l);
	} else {
		l->bad |= digit < 0 || (!l->v6 && (digit > 9 || (l->digits && !l->value)));
		l->value = l->value * (l->v6 ? 16 : 10) + digit;
		l->digits++;
	}
	return pc_stop_if(l->bad);
}

/* Moves one byte to its place, leaving zeros where "::" stood. */
static long place_step(__u32 i, struct reader *r)
{
	struct pc_literal *l = r->l;
	__u32 to = i + 1 < l->gap ? i : i + 16 - l->count;

	l->addr.bytes[pc_index(to, 16)] = l->bytes[pc_index(i, 16)];
	return PC_NEXT;
}

__noinline bool pc_literal_parse(struct pc_literal *l, const struct pc_name *name)
{
	struct reader reader = { l, name };

	if (!l || !name)
		return false;
	__builtin_memset(l, 0, sizeof(*l));
	for (int i = 0; i < 5; i++)
		l->v6 |= name->bytes[i] == ':';
	bpf_loop(name->len, step, &reader, 0);
	if (l->digits || l->gap != l->count + 1)
		end_group(l);
	if (l->bad || (l->v6 ? (l->gap ? l->count > 14 : l->count != 16) : l->count != 4 || l->gap))
		return false;
	if (!l->v6)
		l->addr = pc_addr_from_v4(0);
	bpf_loop(l->count, place_step, &reader, 0);
	return true;
}
