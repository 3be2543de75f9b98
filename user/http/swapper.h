/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Putting a stand-in in the place of a credential, in bytes that come in pieces. Each replacement
 * is as long as what it replaces, so no length in a head or a frame has to change.
 */
#pragma once

#include "base/memory.h"

struct pc_swap {
	char *from, *to;
	size_t len;
	size_t common; /* how much the two begin with */
	bool is_plain; /* it has only such characters as most tokens have */
};

/* It starts out zeroed. */
struct pc_swapper {
	PC_VEC(struct pc_swap) swaps;
	char *tail; /* the last bytes, if they could be the start of a match */
	size_t tail_len, tail_sent;
	const struct pc_swap *found; /* the last that has matched */
};

typedef void pc_sink(const char *bytes, size_t len, void *context);

void pc_swapper_clear(struct pc_swapper *swapper);
#define __swapper __cleanup(pc_swapper_clear)

/* @to is cut or filled up to the length of @from. Add all before the first use. */
void pc_swapper_add(struct pc_swapper *swapper, const char *from, const char *to);

/* Adds @value as it is, and as servers quote it: in a URL, in JSON and in base64. */
void pc_swapper_add_all_forms(struct pc_swapper *swapper, const char *value, const char *stand_in);

/*
 * In base64, the character at a value's end is shared with what follows, and is left as it is. This
 * mends it for one code that is known whole. Call it last.
 */
void pc_swapper_add_code(struct pc_swapper *swapper, const char *code, const char *with_stand_in);

/* For bytes that are whole. Returns whether it has found anything. */
bool pc_swapper_apply(struct pc_swapper *swapper, char *bytes, size_t len);

/*
 * Passes on all that is safe so far. It keeps back whatever follows a common start and has the
 * right kind of characters. If it kept only what matches, the pieces would tell a right guess from
 * a wrong.
 */
void pc_swapper_feed(struct pc_swapper *swapper, const char *bytes, size_t len, pc_sink *sink,
		     void *context);
void pc_swapper_finish(struct pc_swapper *swapper, pc_sink *sink, void *context);

/*
 * For a text that a client is to take its credential from, where lengths need not stay. Gives a
 * copy with the stand-in, or NULL if the value is also there in a form that cannot be replaced.
 */
char *pc_text_with_stand_in(const char *text, const char *value, const char *stand_in);
