/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A first policy, with comments for someone who has never seen one. */
#pragma once

#include "init/survey.h"

void pc_init_draft(FILE *out, const struct pc_survey *survey);
