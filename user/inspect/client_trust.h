/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Having a session's programs trust its CA, beside all that they trusted before. The machine's own
 * trust store is never changed. A directory gets copies of the bundles with the CA added, and
 * programs are led there by variables, and where the session has its own mounts, by covers.
 */
#pragma once

#include "sys/mount_view.h"

#define PC_HOST_CA_ROOT "/run/portcullis-ca"
#define PC_CONTAINER_CA_DIRECTORY \
	"/dev/portcullis-ca" /* the one place that every container can write */

/* Below PC_HOST_CA_ROOT. */
char *pc_client_trust_directory(uint64_t session);

/*
 * Fills that directory for a command that has @environment, and changes its variables. Appends to
 * @covers each bundle to be covered, and then the file to cover it with. With no @covers, the
 * variables have to do alone, and are written to the file `environment` there.
 */
int pc_client_trust_make(uint64_t session, const char *certificates, pc_strings *environment,
			 pc_strings *covers);

/* Adds a CA to all the bundles there. Programs that run already may not read them again. */
int pc_client_trust_extend(uint64_t session, const char *certificate);

void pc_client_trust_remove(uint64_t session);

/* Appends NAME=value for each variable that a container should get, unless @environment has it. */
void pc_client_trust_container_variables(const pc_strings *environment, pc_strings *added);

/*
 * Does it all inside a container whose first process has yet to run. With no @certificates, it only
 * makes the files that those variables name, if it has been given any.
 */
int pc_client_trust_give_container(const struct pc_mount_view *view, const char *certificates,
				   const pc_strings *environment);
