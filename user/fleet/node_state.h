/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What a node's state directory says of its fleet, to the processes that do not talk to it.
 *
 *     fleet/member        is not empty while the node is in a fleet, even if no agent runs
 *     fleet/wakeup        a FIFO by which a gateway calls the agent; see gateway/fleet.h
 *     fleet/key           by which the database tells this machine from others with its URI
 *     fleet/writers/ID    {name, node, chain} of another node's session whose work was read here
 */
#pragma once

#include "base/json.h"
#include "policy/config.h"

#define PC_FLEET_VARIABLE "PORTCULLIS_FLEET"

/* Gives its value or NULL, and leaves it neither to our children nor in /proc. */
char *pc_node_state_take_variable(void);

/* These two make it if it is missing, and return a descriptor. */
int pc_node_state_open_member(const char *state_dir, int access);
int pc_node_state_open_wakeup(const char *state_dir);

/*
 * @secret is the file that has the URI, if one does. Returns whether the node was a member before.
 */
int pc_node_state_set_member(const char *state_dir, bool is_member, const char *secret);

/*
 * pc_config_load_last_good, for a session's start. A config that names a fleet makes the node a
 * member even if its agent has never run, so that its first sessions fail closed too.
 */
int pc_node_state_load_config(const char *path, const char *state_dir, struct pc_config **config);

/* The path of that file, "" if there is none, or NULL if the node is in no fleet. */
char *pc_node_state_config_path(const char *state_dir);

int pc_node_state_key(const char *state_dir, char **key);

int pc_node_state_put_writer(const char *state_dir, uint64_t id, const json_t *writer);
json_t *pc_node_state_get_writer(const char *state_dir, uint64_t id); /* or NULL */

/* Removes those that were last put before @time. */
void pc_node_state_forget_writers(const char *state_dir, int64_t time);
