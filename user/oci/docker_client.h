/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Which sessions have asked Docker for a container. The engine does not say, so this looks at who
 * is connected to it while it waits for us, and at what they are doing.
 */
#pragma once

#include "cgroup/nesting.h"
#include "oci/docker.h"

/*
 * Appends none for a client outside any session. Where it cannot tell several sessions apart, it
 * appends them all, and says so in @container.
 */
int pc_engine_find_callers(const struct pc_instance *instance, const struct pc_docker *docker,
			   struct pc_container *container, pc_session_ids *sessions);
