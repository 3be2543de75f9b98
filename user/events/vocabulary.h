/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The words that events are made of. They are part of the interface: add to them, change none. */
#pragma once

#include <stdbool.h>

#include "pc/event.h"

struct pc_reason_words {
	const char *code; /* the `reason_code` field */
	const char *text; /* the `reason` field; NULL where the rule alone is the reason */
};

extern const struct pc_reason_words pc_reasons[PC_REASONS];

/* These end with NULL. */
extern const char *const pc_verdicts[];
extern const char *const pc_trigger_names[];
extern const char *const pc_file_ops[];
extern const char *const pc_consume_ops[];

/* What the collector can tell by looking at more than one event, or at the policy. */
enum pc_finding {
	PC_FINDING_EXCHANGE,
	PC_FINDING_AFTER_FOREIGN,
	PC_FINDING_UNEXPECTED_NAME,
	PC_FINDINGS,
};

/* `code` is the `finding` field, and `text`, if any, takes the place of the `reason`. */
extern const struct pc_reason_words pc_findings[PC_FINDINGS];

/* PC_REASON_NONE for a code that is not known. */
enum pc_reason pc_reason_named(const char *code);

/* The `reason` of an unrecorded read, where that is the cause. */
#define PC_WITHOUT_FLEET "the fleet could not be asked who wrote it"
