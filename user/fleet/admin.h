/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Making a fleet's tables and its roles, as the owner of its database. */
#pragma once

#include "fleet/connection.h"

/* Sets @settings to {max_age, is_new, readers, operators}. A @max_age of 0 leaves that as it is. */
int pc_fleet_init(struct pc_fleet *fleet, uint64_t max_age, json_t **settings);

/* These give the new role's URI. The password in it is stored nowhere. */
int pc_fleet_add_node(struct pc_fleet *fleet, const char *name, bool is_pool, char **uri);
int pc_fleet_add_user(struct pc_fleet *fleet, const char *name, bool is_operator, char **uri);

/* Returns whether it had a role of its own, which the member of a pool has not. */
int pc_fleet_remove_node(struct pc_fleet *fleet, const char *name);
