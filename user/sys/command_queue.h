/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Runs subcommands of portcullis one after another, each as a process of its own: they can take
 * long, enter other namespaces, and leave a keeper behind. A queue reaps every child of its
 * process.
 */
#pragma once

#include <event2/event.h>

#include "base/memory.h"

struct pc_command_queue;

/* @tag is what the command was added with. @failure is its last words, or NULL if it succeeded. */
typedef void pc_command_done(uint64_t tag, const char *failure, void *context);

struct pc_command_queue *pc_command_queue_new(struct event_base *loop);
void pc_command_queue_free(struct pc_command_queue *commands);

/* @words are portcullis's arguments, and end with NULL. */
void pc_command_queue_add(struct pc_command_queue *commands, const char *const *words,
			  pc_command_done *done, uint64_t tag, void *context);

bool pc_command_queue_are_done(const struct pc_command_queue *commands);
