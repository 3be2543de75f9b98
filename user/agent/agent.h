/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The long-running collector of a host. No session's verdicts depend on it. */
#pragma once

#include "kubernetes/pod_admission.h"

/* Returns once it is told to stop. Without a @config_path it takes the default, if that exists. */
int pc_agent_run(const char *config_path, const struct pc_pod_settings *node);
