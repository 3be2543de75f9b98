/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Having a session's programs trust its CA, beside all that they trusted before. The machine's own
 * trust store is never changed. The bundles are in a directory of the host's for each session, and
 * in one of its own for each container.
 */
#pragma once

#include "inspect/ca_bundles.h"
#include "sys/mount_view.h"

#define PC_CONTAINER_CA_DIRECTORY "/dev/portcullis-ca" /* even a read-only one can write there */

/* Below PC_HOST_CA_ROOT. */
char *pc_client_trust_directory(uint64_t session);

/* For a command that is about to start: changes its variables, and appends to its @covers. */
int pc_client_trust_give_command(uint64_t session, const char *certificates,
				 pc_strings *environment, pc_strings *covers);

/*
 * Writes the variables that programs need to the file `environment` in that directory. A @command
 * that runs already, with mounts of its own, gets covers too; 0 stands for none.
 */
int pc_client_trust_offer(uint64_t session, const char *certificates, const pc_strings *environment,
			  pid_t command);

/* Adds each NAME=value of @variables to that file. */
int pc_client_trust_offer_more(uint64_t session, const pc_strings *variables);

/* Adds CAs to all the bundles there. Programs that run already may not read them again. */
int pc_client_trust_extend(uint64_t session, const char *certificates);

/* Has a service's name lead to that directory, if there is one. Its unit cannot know the id. */
int pc_client_trust_link(uint64_t session, const char *unit);

void pc_client_trust_remove(uint64_t session);

/* Appends NAME=value for each variable that a container should get, unless @environment has it. */
void pc_client_trust_container_variables(const pc_strings *environment, pc_strings *added);

/* Whether @environment has any of those, so that its container's TLS depends on the next call. */
bool pc_client_trust_is_expected(const pc_strings *environment);

/*
 * Does it all inside a container, or adds the CAs that it lacks. With no @certificates, it only
 * makes the files that those variables name, if it has been given any.
 */
int pc_client_trust_give_container(const struct pc_mount_view *view, const char *certificates,
				   const pc_strings *environment);
