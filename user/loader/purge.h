/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Taking out of the maps what belongs to a session, to one of its policies, or to a member. */
#pragma once

#include "loader/instance.h"

/* @is_all_ours says that no other process has written entries for it. */
int pc_purge_session(const struct pc_instance *instance, uint64_t id, bool is_all_ours);
int pc_purge_policy(const struct pc_instance *instance, uint64_t id, uint16_t generation);
int pc_purge_member(const struct pc_instance *instance, uint64_t cgroup);
