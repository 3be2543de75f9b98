/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What Docker knows of a container and does not tell the runtime. The engine is waiting for us, and
 * would not answer a question about it, so this comes from its files and processes.
 */
#pragma once

#include "oci/container.h"
#include "sys/process.h"

struct pc_docker {
	bool is_dockers; /* Docker has started it, for a client */
	char *directory; /* the engine's own for it; NULL for a build's step */
	json_t *config;
};

/* Adds its tags, names and published ports to @container. */
int pc_docker_read(struct pc_docker *docker, struct pc_container *container);
void pc_docker_clear(struct pc_docker *docker);
