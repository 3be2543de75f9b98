/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The gateway's event loop: accepting connections, keeping their time, and ending. */
#pragma once

struct pc_connection;

/* Returns when the gateway has been asked to end, or its session is gone. */
int pc_listener_run(unsigned int most_connections);

/* For a connection that is being freed. */
void pc_listener_forget(struct pc_connection *c);
