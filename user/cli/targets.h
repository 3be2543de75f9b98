/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The sessions that a command acts on, on this machine or in a fleet. */
#pragma once

#include "cli/command.h"
#include "session/host.h"
#include "store/sessions.h"

typedef PC_VEC(const struct pc_session_row *) pc_target_list;

struct pc_targets {
	struct pc_host host;
	pc_session_rows rows;
	pc_session_rows pinned, live_in_fleet; /* each is filled when it is first searched */
	char *store_fault;
	bool are_writers; /* so ended sessions of the same name matter too */
	int status;
};

#define PC_TARGETS_FROM_INPUT \
	"A SESSION of '-' reads them from standard input, as from 'trace --exposed'.\n"

#define PC_TARGETS_OPTION_FLEET(at)                                                        \
	{                                                                                  \
		"fleet", 0, NULL, PC_OPTION_FLAG, at, "on whichever node has each session" \
	}

void pc_targets_clear(struct pc_targets *t);

/* One session that fails must not save the others, so this prints the error and sets the status. */
bool pc_targets_went_well(struct pc_targets *t, const struct pc_session_row *row, int result);

int pc_targets_look_up(struct pc_targets *t, const char *name, struct pc_session_row *row);
void pc_targets_add(struct pc_targets *t, const char *name);
void pc_targets_add_all(struct pc_targets *t, char **operands);

/* Adds a `control` event, within the caller's transaction. */
int pc_targets_record(struct pc_targets *t, uint64_t session, const char *action);

/* Has each target's node carry out @action, tells of each, and returns the exit status. */
int pc_targets_order(struct pc_targets *t, const char *action, const char *outcome);

void pc_target_tell(const struct pc_session_row *row, const char *outcome);
void pc_target_tell_ended(const struct pc_session_row *row);
