/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The words that events are made of. They are part of the interface: add to them, change none. */
#pragma once

#include <stdbool.h>

#include "pc/event.h"

struct pc_reason_words {
	const char *code; /* the `reason_code` field */
	const char *text; /* the `reason` field; NULL where the rule alone is the reason */
	bool harmless;	  /* a denial that ordinary programs provoke and get over: no alert */
};

extern const struct pc_reason_words pc_reasons[PC_REASONS];

/* These end with NULL. The first begins with the kernel's types, in the order of pc_event_type. */
extern const char *const pc_event_types[];
extern const char *const pc_verdicts[];
extern const char *const pc_file_ops[];
