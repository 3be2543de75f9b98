/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The ring buffer's consumer side. libbpf's own hands each record back to the kernel as soon as it
 * is read; this one leaves that until the caller has stored it, so a killed collector loses
 * nothing.
 */
#pragma once

#include "loader/instance.h"

#define PC_RING_RECORD_MAX (16 << 10)

struct pc_ring;

int pc_ring_open(const struct pc_instance *instance, const char *map, struct pc_ring **ring);
void pc_ring_free(struct pc_ring *ring);

/* For an edge-triggered poll. Routine records wake nobody. */
int pc_ring_fd(const struct pc_ring *ring);

/* Unique across boots. */
const char *pc_ring_name(const struct pc_ring *ring);

size_t pc_ring_size(const struct pc_ring *ring);

/* Positions count bytes and never wrap. Records lie between these two. */
uint64_t pc_ring_start(const struct pc_ring *ring);
uint64_t pc_ring_end(const struct pc_ring *ring);

/*
 * Steps over the record at @position. Returns false if it is still being written. A discarded
 * record gives a @len of 0. @record lasts until the next call.
 */
bool pc_ring_next(struct pc_ring *ring, uint64_t *position, const void **record, size_t *len);

/* Lets the kernel reuse all before @position. */
void pc_ring_release(struct pc_ring *ring, uint64_t position);
