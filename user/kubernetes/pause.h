/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * CRI-O runs no process for most pods' sandboxes. A policy needs one before the first container is
 * made, which shows the pod's network, name and resolver, and keeps its private volumes. So the
 * agent starts `portcullis-gate pause` in its place.
 */
#pragma once

#include "base/json.h"

/* @pod has been located, and has the `files` that a container mounts. Sets its `pid`. */
int pc_pause_start(json_t *pod);

/* Sets the pod's `pid`, and returns true, if that process is its pause process. */
bool pc_pause_adopt(json_t *pod, pid_t pid);

/* It also ends by itself, once the pod's cgroup is gone. */
void pc_pause_stop(json_t *pod, pid_t pid);
