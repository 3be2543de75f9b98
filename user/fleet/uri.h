/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The URI of a fleet's database. No message here quotes it, as it may hold a password. */
#pragma once

#include "fleet/libpq.h"

int pc_fleet_uri_check(const char *uri);

/* The URI by which another role reaches the server of @connection, with the same settings. */
char *pc_fleet_uri_for(PGconn *connection, const char *uri, const char *role, const char *password);
