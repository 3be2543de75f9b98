/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * One side of a connection: a socket, with or without TLS, and its buffers.
 *
 *     socket -> in -> unread -> a phase -> staged -> out -> socket
 *
 * Without TLS, `unread` and `out` go unused.
 */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>
#include <openssl/ssl.h>

#include "base/memory.h"

struct pc_channel {
	int fd; /* -1 until it is connected; what is sent meanwhile waits */
	SSL *ssl;
	struct evbuffer *in, *unread, *staged, *out;
	struct event *reader, *writer;
	bool at_end; /* of what the peer sends */
	bool is_cut; /* and that was an error, or TLS with no closing alert */
	bool cannot_send;
	bool is_finishing; /* nothing more will be sent */
	bool is_shut;
};

void pc_channel_init(struct pc_channel *channel);
void pc_channel_clear(struct pc_channel *channel);

/* Takes @fd over. @notify is called whenever the socket is ready for what the channel waits for. */
void pc_channel_attach(struct pc_channel *channel, struct event_base *loop, int fd,
		       event_callback_fn notify, void *context);

/* Takes @ssl over. What has been received and not consumed belongs to the handshake. */
void pc_channel_start_tls(struct pc_channel *channel, SSL *ssl);

/* Returns 1 once it is done. Fails with -EPIPE if the peer has just gone, or else with -EPROTO. */
int pc_channel_handshake(struct pc_channel *channel);

void pc_channel_receive(struct pc_channel *channel);

/* Gives some of the bytes that have been received, and returns how many. */
size_t pc_channel_peek(struct pc_channel *channel, const char **bytes);
void pc_channel_consume(struct pc_channel *channel, size_t len);

/* Whether all that the peer will ever send has been consumed. */
bool pc_channel_has_ended(struct pc_channel *channel);

void pc_channel_send(struct pc_channel *channel, const void *bytes, size_t len);
void pc_channel_send_text(struct pc_channel *channel, const char *text);

/* Ends what we send, once all is out. Unless @cleanly, TLS is left without its closing alert. */
void pc_channel_finish(struct pc_channel *channel, bool cleanly);

/* Writes what the socket takes, and has the peer get a reset when the channel is cleared. */
void pc_channel_reset(struct pc_channel *channel);

/* Writes what the socket takes, and returns whether that was anything. */
bool pc_channel_flush(struct pc_channel *channel);

size_t pc_channel_backlog(const struct pc_channel *channel);

/* Waits for room if there is a backlog, and if @wants_input, for that. */
void pc_channel_wait(struct pc_channel *channel, bool wants_input);
