/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A container as its runtime describes it: the state that a hook is given, and its bundle. */
#pragma once

#include "session/join.h"

struct pc_container {
	json_t *state, *spec;
	const char *id;
	char *root;
	pc_strings command; /* ends with NULL */
	pc_strings environment;
	json_t *tags; /* its annotations, and what its engine adds */
	struct pc_joining_container as_member;
};

/* Borrows @state. Clear @container after a failure too. */
int pc_container_read(struct pc_container *container, json_t *state);
/* The same for one that is yet to be made, and so has no process and no root. */
int pc_container_read_bundle(struct pc_container *container, const char *id, const char *bundle);

/* The name that its cgroup is going to have, as far as its bundle tells. */
char *pc_container_expected_cgroup(const struct pc_container *container);

/* @process is as in a bundle. */
bool pc_container_may_have(const json_t *process, const char *capability);

void pc_container_clear(struct pc_container *container);

#define __container __cleanup(pc_container_clear)

/* Reads a file that holds one JSON object. */
int pc_container_read_json(const char *directory, const char *name, json_t **object);
