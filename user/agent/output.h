/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The agent's JSON Lines. They are read from the store, and a file in the state directory says how
 * far, so none is missing after a restart, and a reader that is slow holds nothing else up.
 */
#pragma once

#include "store/events.h"

struct pc_output;

/* Borrows @store. It has nowhere to write yet. */
int pc_output_new(struct pc_store *store, const char *state_dir, struct pc_output **output);
void pc_output_free(struct pc_output *output);

/* @path is "-" for standard output, or NULL for nowhere. On failure the output stays as it was. */
int pc_output_open(struct pc_output *output, const char *path);

/* Writes some of what is due, without waiting. Returns 1 if more could be written at once. */
int pc_output_step(struct pc_output *output);

/* How many stored events are still to be written. */
int64_t pc_output_backlog(const struct pc_output *output);
