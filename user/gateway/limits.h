/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the gateway puts up with. docs/requests.md states these. */
#pragma once

#include "http/head.h"

#define PC_CONNECTIONS_MAX 1024
#define PC_STREAMS_MAX 256 /* on one connection of HTTP/2 */
#define PC_INTERIM_MAX 16  /* 1xx answers to one request */
#define PC_FRAMES_MAX 8192 /* of HTTP/2, that wait for a peer which does not read */
#define PC_HELD_MAX 64	   /* requests that wait for an approval */
#define PC_SHOWN_MAX 3072  /* of the target of such a one, which has to fit an event */
#define PC_MEMORY_MAX (512 << 20)

/* It reads no more from one side while this much waits for the other. */
#define PC_BACKLOG_MAX (64 << 10)
#define PC_STREAM_WINDOW (1 << 20)
#define PC_CONNECTION_WINDOW (8 << 20)

/* In seconds. */
#define PC_OPENING_TIME 20 /* for a hello, a handshake, a connect or a request's head */
#define PC_IDLE_TIME 300   /* between requests */
#define PC_QUIET_TIME 3600 /* with no byte in either direction, during one */
#define PC_CLOSING_TIME 5
