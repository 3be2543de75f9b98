/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The connection to the runtime, which is made again whenever it ends. */
#pragma once

#include <event2/event.h>

#include "kubernetes/nri_plugin.h"

struct pc_nri_connection;

/* What an answer needs to find its way, however long it takes. */
typedef uint64_t pc_nri_ticket;

/* @notice is NULL when a new conversation begins. */
typedef void pc_nri_listener(const struct pc_nri_notice *notice, pc_nri_ticket ticket,
			     void *context);

/* Borrows @path. */
struct pc_nri_connection *pc_nri_connection_new(struct event_base *loop, const char *path,
						pc_nri_listener *listener, void *context);
void pc_nri_connection_free(struct pc_nri_connection *link);

/* Whether the runtime has told all its pods, and will ask before it starts another. */
bool pc_nri_connection_is_up(const struct pc_nri_connection *link);

/* Does nothing if that conversation has ended, or for the ticket 0. */
void pc_nri_connection_answer(struct pc_nri_connection *link, pc_nri_ticket ticket,
			      const char *refusal);
void pc_nri_connection_adjust(struct pc_nri_connection *link, pc_nri_ticket ticket,
			      const pc_strings *variables, const char *hook);

/* A timer that fires while an answer to the request that has just come is still in time. */
struct event *pc_nri_connection_deadline(const struct pc_nri_connection *link,
					 event_callback_fn callback, void *context);
