/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What matters most among the files that passed from one session to another. */
#pragma once

#include "store/lineage.h"

/*
 * Gives @edge its `via`, which is "unexpected_name", "own_file" or "index", and its `chief`: the
 * first read of that kind.
 */
int pc_passage_weigh(struct pc_store *store, const struct pc_passage *passage, json_t *edge);
