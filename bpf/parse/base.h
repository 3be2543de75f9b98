/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The parsers in this directory read hostile bytes and use no maps and no helper but bpf_loop, so
 * they also compile for the host, where the unit tests and fuzzers supply that one function.
 *
 * Here as everywhere on the kernel side, a function that is not static is verified once, on its
 * own. The verifier takes its pointer arguments as possibly NULL, hence the checks that open each
 * one.
 */
#pragma once

#include "pc/net.h"

#ifdef __bpf__
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#else
#include <sys/cdefs.h>

long bpf_loop(__u32 count, void *step, void *context, __u64 flags);
#define __noinline
#endif

/* A function that is not static has to return a number. Where it has nothing to say, that is 0. */
typedef int pc_void;

/* What a bpf_loop step returns. */
enum {
	PC_NEXT,
	PC_STOP,
};

#define pc_min(a, b) ((a) < (b) ? (a) : (b))

/* Masks an index where the verifier sees it, even if the compiler knows that it is in bounds. */
static __always_inline __u64 pc_index(__u64 index, const __u32 size)
{
	asm volatile("" : "+r"(index));
	return index & (size - 1);
}

static __always_inline long pc_stop_if(bool stop)
{
	return (long)pc_index(stop, 2);
}

/* Like pc_index, for a length: caps it at @max. */
static __always_inline __u64 pc_cap(__u64 len, const __u32 max)
{
	asm volatile("" : "+r"(len));
	if (len > max)
		len = max;
	asm volatile("" : "+r"(len));
	return len;
}

static __always_inline bool pc_is_digit(__u8 c)
{
	return c >= '0' && c <= '9';
}

static __always_inline __u8 pc_lower(__u8 c)
{
	return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}

/* @c is in lower case. Returns -1 for what is no hex digit. */
static __always_inline int pc_hex_value(__u8 c)
{
	if (pc_is_digit(c))
		return c - '0';
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* @c is in lower case. */
static __always_inline bool pc_is_name_char(__u8 c)
{
	return (c >= 'a' && c <= 'z') || pc_is_digit(c) || c == '-' || c == '_';
}

static __always_inline __u8 pc_name_at(const struct pc_name *name, __u32 at)
{
	return name->bytes[pc_index(at, sizeof(*name))];
}

static __always_inline void pc_name_clear(struct pc_name *name)
{
	__builtin_memset(name, 0, sizeof(*name));
}

/* Leaves room for a final dot. */
static __always_inline bool pc_name_append(struct pc_name *name, __u8 c)
{
	if (name->len > PC_NAME_MAX)
		return false;
	name->bytes[pc_index(name->len, sizeof(*name))] = c;
	name->len++;
	return true;
}

static __always_inline void pc_name_drop_final_dot(struct pc_name *name)
{
	if (name->len && pc_name_at(name, name->len - 1) == '.')
		name->bytes[pc_index(--name->len, sizeof(*name))] = 0;
}

static __always_inline bool pc_name_equal(const struct pc_name *a, const struct pc_name *b)
{
	__u64 diff = 0;

	for (int i = 0; i < 32; i++)
		diff |= a->words[i] ^ b->words[i];
	return !diff;
}
