/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A pod as one session, on the cgroup that holds all its containers. */
#pragma once

#include "policy/config.h"

/*
 * @pod is as NRI tells it. This adds `cgroup`, its name; `cgroup_path`; `cgroup_id`; and `volumes`,
 * the kubelet's directory for them. -ESRCH: its sandbox is not running.
 */
int pc_pod_locate(json_t *pod, const char *kubelet_dir);

/* These take a pod that has been located. Sets @policy to NULL if it is to have none. */
int pc_pod_choose(const json_t *pod, const struct pc_config *config, struct pc_policy **policy);

/*
 * Puts it under its policy, unless it has a session. If that fails and it has `running`, it gets a
 * session that allows nothing. With `privileged`, the `name` and `cgroup` of such a container, it
 * only records that. Call it with no store open.
 */
int pc_pod_attach(const json_t *pod, const struct pc_config *config);
