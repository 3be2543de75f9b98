/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Requests that wait for a decision, and the approvals that go on covering others. */
#pragma once

#include "gateway/connection.h"

#define PC_HOLD_ID_BYTES 6

enum pc_approval {
	PC_APPROVAL_NONE, /* none has been needed */
	PC_APPROVAL_AWAITED,
	PC_APPROVAL_GIVEN,
	PC_APPROVAL_REFUSED,
	PC_APPROVAL_TIMED_OUT,
	PC_APPROVAL_WITHDRAWN,
};

/* What events call the last four. */
extern const char *const pc_approval_names[];

/* It starts out zeroed. */
struct pc_hold {
	TAILQ_ENTRY(pc_hold) link;
	struct pc_connection *connection;
	enum pc_approval approval;
	char id[2 * PC_HOLD_ID_BYTES + 1];
	char *cause; /* who has decided, in words */
	json_t *request;
	struct pc_name name; /* of its host */
	bool is_tainted;     /* as far as whoever decides on this id can know */
	struct event *timer;
};

/*
 * Takes @request over, which is what `pending` shows of it. Unless an approval covers it already,
 * it is then awaited, and its connection is run once that has changed. Fails if too many are held.
 */
int pc_hold_begin(struct pc_hold *hold, struct pc_connection *c, json_t *request);

/* If the session has been tainted since the approval, it is awaited anew. */
void pc_hold_await_anew_if_tainted(struct pc_hold *hold);

void pc_hold_withdraw(struct pc_hold *hold);
void pc_hold_clear(struct pc_hold *hold);

/* Call once a second. */
void pc_holds_tick(void);

/* See gateway/decisions.h for what these two give and take. */
json_t *pc_holds_list(void);
bool pc_holds_decide(const json_t *decision);

/* Before the sandbox is entered. */
void pc_holds_init(void);
