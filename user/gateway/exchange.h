/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One request and its answer: all that is decided about them, in any version of HTTP. */
#pragma once

#include "gateway/connection.h"
#include "gateway/volumes.h"
#include "http/head.h"

/* What the gateway answers in the server's place. */
struct pc_refusal {
	struct pc_head head; /* with `:status` */
	char *text;
};

struct pc_exchange {
	struct pc_connection *connection; /* NULL before it has begun, and after its end */
	const char *version;
	bool is_websocket, has_body; /* for the caller to set, like `version` */
	bool request_is_whole;
	uint64_t sent, received;

	char *method, *target;
	struct pc_host host; /* as it was asked for */
	struct pc_name name;
	bool is_reported;
	struct pc_gateway_verdict verdict;
	char *rule, *cause;
	unsigned int status;
	struct pc_volume_uses uses;
	struct pc_refusal refusal;
};

/*
 * These two return whether the message may go on. If not, `refusal` is to be sent, and the
 * exchange has been reported.
 */
bool pc_exchange_begin(struct pc_exchange *x, struct pc_connection *c, const struct pc_head *head);

/* For the final answer, before any byte of it goes to the client. */
bool pc_exchange_answer(struct pc_exchange *x, const struct pc_head *head);

/* For a request that cannot be read. @head has what there is of it. */
void pc_exchange_reject(struct pc_exchange *x, struct pc_connection *c, const struct pc_head *head,
			enum pc_reason reason, const char *cause);

/* The server will give no answer, or no more of it. Sets `refusal`, for where none has begun. */
void pc_exchange_fail(struct pc_exchange *x, const char *cause);

/* Reports it, unless that has been done, and makes it ready for the next request. */
void pc_exchange_end(struct pc_exchange *x);
