/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Where each tool keeps its settings, and how it writes them. */
#pragma once

#include "init/survey.h"

/* Looks at the home, the working directory, the variables and /etc. It contacts nothing. */
void pc_survey_tools(struct pc_survey *survey);

/* Has the @variable be a key for the API at @url. Returns whether it can be. */
bool pc_survey_add_api(struct pc_survey *survey, const char *variable, const char *url,
		       const char *why);

/* Call last. It notes the variables that look like tokens and have no host. */
void pc_survey_variables(struct pc_survey *survey);
