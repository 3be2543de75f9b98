/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One request and its answer: all that is decided about them, in any version of HTTP. */
#pragma once

#include "gateway/credentials.h"
#include "gateway/held.h"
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
	struct pc_named_host host; /* as it was asked for */
	struct pc_name name;
	bool is_reported;
	struct pc_gateway_verdict verdict;
	char *rule, *cause;
	unsigned int status;
	struct pc_volume_uses uses;
	struct pc_refusal refusal;

	bool asks;	    /* a request rule wants an approval for it */
	bool ends_at_taint; /* it has passed in a way that it could not after one */
	struct pc_hold hold;
	struct pc_head held_head; /* empty unless it is held */
	struct pc_credential_use credentials;
};

/* With a refusal, `refusal` is to be sent, and the exchange has been reported. */
enum pc_outcome {
	PC_REFUSED,
	PC_PASSES, /* with its head as that now is */
	PC_HELD,   /* the exchange has taken its head */
};

enum pc_outcome pc_exchange_begin(struct pc_exchange *x, struct pc_connection *c,
				  struct pc_head *head);

static inline bool pc_exchange_is_held(const struct pc_exchange *x)
{
	return x->held_head.len;
}

/* Whether it is held, and may now be resumed. */
static inline bool pc_exchange_is_decided(const struct pc_exchange *x)
{
	return pc_exchange_is_held(x) && x->hold.approval != PC_APPROVAL_AWAITED;
}

/* Judges it again, by the decision and by the policy as it is now. @head begins empty. */
enum pc_outcome pc_exchange_resume(struct pc_exchange *x, struct pc_head *head);

/* The next three return whether the message may go on. If not, it is as with PC_REFUSED. */
bool pc_exchange_sends(struct pc_exchange *x, const char *body, size_t len);
bool pc_exchange_sends_trailers(struct pc_exchange *x, const struct pc_head *trailers);

/* For the final answer, before any byte of it goes to the client. */
bool pc_exchange_answer(struct pc_exchange *x, struct pc_head *head, bool has_body);

/* Leaves to its connection what that has to know from now on. */
void pc_exchange_become_websocket(struct pc_exchange *x);

#define PC_BAD_CODING "its body cannot be unpacked, so it could hide a credential"

/* For a request that cannot be read. @head has what there is of it. */
void pc_exchange_reject(struct pc_exchange *x, struct pc_connection *c, const struct pc_head *head,
			enum pc_reason reason, const char *cause);

/* The server will give no answer, or no more of it. Sets `refusal`, for where none has begun. */
void pc_exchange_fail(struct pc_exchange *x, const char *cause);

/* Reports it, unless that has been done, and makes it ready for the next request. */
void pc_exchange_end(struct pc_exchange *x);
