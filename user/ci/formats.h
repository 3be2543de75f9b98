/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A job's outcome for its log and its page, where nothing that the job did becomes a command. */
#pragma once

#include "ci/outcome.h"

struct pc_ci_format {
	const char *name;
	bool suggests; /* it shows the suggested policy */
	void (*write)(FILE *out, const struct pc_ci_outcome *outcome);
};

/* NULL if there is none of that name. */
const struct pc_ci_format *pc_ci_format_named(const char *name);

void pc_ci_format_print(const struct pc_ci_format *format, const struct pc_ci_outcome *outcome);
