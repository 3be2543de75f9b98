/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The sources of a session's credentials; see policy/credential_source.h. They are kept among its
 * pins, so they are never on a disk, and no session that hides bpffs can see them.
 */
#pragma once

#include "cgroup/session_cgroup.h"
#include "policy/credential_source.h"
#include "policy/policy.h"

/* In a container, this variable names those that the runtime wrapper has given stand-ins. */
#define PC_STAND_INS "PORTCULLIS_STAND_INS"

/*
 * Makes a source for each credential, and fails unless each has a value now. With a @home,
 * @environment is that of our own command, and gives values. Otherwise it is a
 * container's, and may have stand-ins already.
 */
int pc_credentials_gather(const struct pc_policy *policy, const pc_strings *environment,
			  const char *home, json_t **sources);

int pc_credentials_pin(const struct pc_session_cgroup *cg, const json_t *sources);

/* NULL if the session has none. */
json_t *pc_credentials_of(const struct pc_instance *instance, uint64_t session);

/* Those of the live session that has this stand-in, or NULL. */
json_t *pc_credentials_with_stand_in(const struct pc_instance *instance, const char *text);

/* Appends NAME=stand-in for each. */
void pc_credentials_list_variables(const json_t *sources, pc_strings *variables);

/* Appends each value as it is now, and after it its stand-in. */
int pc_credentials_list_values(const json_t *sources, pc_strings *pairs);

/* Replaces *@text by one with stand-ins, and returns whether that differs. It can fail. */
int pc_credentials_replace_in(const pc_strings *pairs, char **text);

/* Gives each credential's variable its stand-in, and takes the values out of all others. */
int pc_credentials_put_stand_ins(const json_t *sources, pc_strings *environment);
