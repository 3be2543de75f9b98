/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The socket by which root lists and decides held requests. It lies in the state directory, where
 * no session can reach it. A caller sends one JSON object and ends its side, and gets one back:
 *
 *     {}                               {"held": [REQUEST, ...]}
 *     {"request": REQUEST, ...}        {"done": whether that request was still held}
 *
 * A decision also has `approves`, `cause`, `by`, and the `pid`, `ppid`, `uid` and `comm` of who
 * made it. With `for`, in seconds, it covers like requests too, and with `whole_host` all to that
 * host. With `is_made`, another of the session's gateways has had the request.
 */
#pragma once

#include <event2/event.h>

/* The callback for that socket. Its context is the loop. */
void pc_decisions_accept(evutil_socket_t listener, short what, void *loop);
