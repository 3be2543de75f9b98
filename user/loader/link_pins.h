/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The directory of pins that ties one cgroup to a session. The session's own holds
 * those of its members, the containers that it has started:
 *
 *     cgroup -> the cgroup's path      borrowed -> its id, if someone else made it
 *     lane -> its nest slot, if not 0  one link for each program
 *     members/<cgroup id>/             row: a copy of the store's, see collector/pinned_rows.h
 */
#pragma once

#include "loader/instance.h"
#include "sys/netns.h"

/* @borrowed is the cgroup's id, or 0 for one that the caller is about to make. */
int pc_link_pins_create(const char *pin_dir, const char *cgroup_path, uint64_t borrowed,
			int nest_slot);

/* Appends 0, and one process for each network namespace that a session or its members are in. */
void pc_link_pins_sample_networks(const char *pin_dir, pc_pids *samples);

/* NULL if the directory is gone. */
char *pc_link_pins_cgroup_path(const char *pin_dir);

/* -1 if the cgroup is gone, even if another has taken its name. */
int pc_link_pins_open_cgroup(const char *pin_dir);

uint64_t pc_link_pins_borrowed(const char *pin_dir);
int pc_link_pins_nest_slot(const char *pin_dir);

/* Appends the directories of the members of the session at @pin_dir. */
void pc_link_pins_list_members(const char *pin_dir, pc_strings *pin_dirs);

/* Appends the session's own directory, and then those. */
void pc_link_pins_list_all(const char *pin_dir, pc_strings *pin_dirs);

/* Has the programs judge @cgroup for the session whose own cgroup has the id @session. */
int pc_link_pins_attach(struct pc_instance *instance, const char *pin_dir, int cgroup,
			uint64_t session);

/* Adds the programs that give a steered socket's peer as it was named, unless they are there. */
int pc_link_pins_hide_steering(const struct pc_instance *instance, const char *pin_dir);

/* Replaces each attached program by the one of its name that is pinned now, in one step. */
int pc_link_pins_update(const struct pc_instance *instance, const char *pin_dir);

/* Takes the programs off the cgroup, and waits until none of them runs for it any more. */
int pc_link_pins_detach(const char *pin_dir);

/* Whether that has been done, or the kernel has freed the cgroup. */
bool pc_link_pins_is_detached(const char *pin_dir);

/* The copy of the session's row, or NULL. */
json_t *pc_link_pins_row(const struct pc_instance *instance, uint64_t session);
char *pc_link_pins_row_path(const struct pc_instance *instance, uint64_t session);
