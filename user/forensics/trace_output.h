/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A trace, for people and for Graphviz. Whatever a session named stays text. */
#pragma once

#include "base/memory.h"

void pc_trace_print_tree(FILE *out, const json_t *trace);
void pc_trace_print_dot(FILE *out, const json_t *trace);
