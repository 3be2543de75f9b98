/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The agent on a Kubernetes node whose kernel cannot enforce. It says so, admits the pods that need
 * no policy, and refuses the others unless the operator has chosen to let them run.
 */
#pragma once

#include "kubernetes/pod_admission.h"

/* Runs until it is told to stop. The present error's message is the cause. */
int pc_unable_node_run(const struct pc_config *config, const struct pc_pod_settings *settings);
