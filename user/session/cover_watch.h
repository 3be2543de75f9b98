/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Covering a path anew when someone outside a command's session has put another file there. */
#pragma once

#include <event2/event.h>

#include "session/session.h"

struct pc_cover_watch;

/* Call it before the command starts. @command is where its pid will be. NULL: it has no covers. */
int pc_cover_watch_new(struct pc_live_session *session, const pid_t *command,
		       struct event_base *loop, struct pc_cover_watch **watch);
void pc_cover_watch_free(struct pc_cover_watch *watch);
