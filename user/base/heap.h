/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A PC_VEC as a binary heap. @precedes takes pointers to two items. */
#pragma once

#include "base/memory.h"

#define pc_heap_push(heap, precedes, ...)                                                          \
	do {                                                                                       \
		typeof((heap)->items[0]) new_ = (__VA_ARGS__);                                     \
		size_t at_ = (heap)->len;                                                          \
                                                                                                   \
		pc_vec_push(heap, new_);                                                           \
		for (; at_ && precedes(&new_, &(heap)->items[(at_ - 1) / 2]); at_ = (at_ - 1) / 2) \
			(heap)->items[at_] = (heap)->items[(at_ - 1) / 2];                         \
		(heap)->items[at_] = new_;                                                         \
	} while (0)

/* Takes out items[0], which nothing precedes. */
#define pc_heap_pop(heap, precedes)                                            \
	({                                                                     \
		typeof((heap)->items) all_ = (heap)->items;                    \
		typeof(all_[0]) first_ = all_[0], last_ = all_[--(heap)->len]; \
		size_t at_ = 0, child_;                                        \
                                                                               \
		for (; (child_ = 2 * at_ + 1) < (heap)->len; at_ = child_) {   \
			child_ += child_ + 1 < (heap)->len &&                  \
				  precedes(&all_[child_ + 1], &all_[child_]);  \
			if (!precedes(&all_[child_], &last_))                  \
				break;                                         \
			all_[at_] = all_[child_];                              \
		}                                                              \
		all_[at_] = last_;                                             \
		first_;                                                        \
	})
