/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * An anchor is the directory of pins that ties one cgroup to a session. The session's own holds
 * those of its members, the containers that it has started:
 *
 *     cgroup -> the cgroup's path      borrowed -> its id, if someone else made it
 *     lane -> see nest.h, if not 0     one link for each program
 *     members/<cgroup id>/
 */
#pragma once

#include "loader/instance.h"

/* @borrowed is the cgroup's id, or 0 for one that the caller is about to make. */
int pc_anchor_create(const char *anchor, const char *cgroup_path, uint64_t borrowed, int lane);

/* NULL if the anchor is gone. */
char *pc_anchor_cgroup_path(const char *anchor);

/* -1 if the cgroup is gone, even if another has taken its name. */
int pc_anchor_open_cgroup(const char *anchor);

uint64_t pc_anchor_borrowed(const char *anchor);
int pc_anchor_lane(const char *anchor);

/* Appends the anchors of the members of the session at @anchor. */
void pc_anchor_list_members(const char *anchor, pc_strings *anchors);

/* Appends the session's own anchor, and then those. */
void pc_anchor_list_all(const char *anchor, pc_strings *anchors);

/* Has the programs judge @cgroup for the session whose own cgroup has the id @session. */
int pc_anchor_attach(struct pc_instance *instance, const char *anchor, int cgroup,
		     uint64_t session);

/* Replaces each attached program by the one of its name that is pinned now, in one step. */
int pc_anchor_update(const struct pc_instance *instance, const char *anchor);

/* Takes the programs off the cgroup, and waits until none of them runs for it any more. */
int pc_anchor_detach(const char *anchor);

/* Whether that has been done, or the kernel has freed the cgroup. */
bool pc_anchor_is_detached(const char *anchor);
