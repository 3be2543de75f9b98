/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Which sessions have asked Docker for a container. The engine does not say, so this looks at who
 * is connected to it while it waits for us, and at what they are doing.
 */
#pragma once

#include "cgroup/nesting.h"
#include "oci/docker.h"

/* Appends none for a client outside any session. Fails where it cannot tell two sessions apart. */
int pc_docker_find_callers(const struct pc_instance *instance, const struct pc_docker *docker,
			   const struct pc_container *container, pc_session_ids *sessions);
