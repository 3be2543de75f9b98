/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A client's connection and the one to its server, and the phases that they pass through. */
#pragma once

#include <sys/queue.h>

#include "gateway/channel.h"
#include "gateway/dial.h"
#include "gateway/host.h"
#include "gateway/limits.h"
#include "http/scrubber.h"

enum pc_side {
	PC_CLIENT,
	PC_SERVER,
	PC_SIDES,
};

struct pc_connection;

/* All but `receive` may be NULL. */
struct pc_phase {
	/* Returns how much it has consumed. With 0, the rest waits until something else happens. */
	size_t (*receive)(struct pc_connection *c, enum pc_side side, const char *bytes,
			  size_t len);

	/* Called once for each side in each phase, when all that the side will send is consumed. */
	void (*on_end)(struct pc_connection *c, enum pc_side side);

	/* Does what needs no input. Returns whether it has sent anything. */
	bool (*advance)(struct pc_connection *c);

	/* The time that the phase has set is up. By default the connection just closes. */
	void (*on_timeout)(struct pc_connection *c);

	void (*clear)(struct pc_connection *c);
	size_t state_size;
	bool keeps_input;     /* it leaves what it has seen in the channel, and reads on */
	bool has_own_windows; /* it may read from one side while the other is slow */
};

/* Why no request can reach the server. */
struct pc_server_failure {
	enum pc_reason reason; /* PC_REASON_NONE if nothing has failed */
	char *cause;
};

enum pc_redial {
	PC_REDIAL_NONE,
	PC_REDIAL_DUE, /* the server's side has been dropped */
	PC_REDIAL_TUNNEL,
	PC_REDIAL_TLS,
};

struct pc_websocket {
	char *target; /* of the request that has made the connection one, or NULL */
	bool began_tainted, is_approved, has_revocable_credential;
	struct pc_scrubber scrubber; /* for what the server sends */
};

struct pc_connection {
	LIST_ENTRY(pc_connection) link;
	struct event_base *loop;
	struct pc_steered steered;
	struct pc_channel channels[PC_SIDES];
	struct pc_dial *dial;
	enum pc_redial redial;
	struct pc_server_failure failure;

	const struct pc_phase *phase, *next_phase;
	void *state;
	bool told_end[PC_SIDES];
	bool is_over;

	unsigned int seconds_left, patience; /* traffic restores `patience`, unless that is 0 */
	unsigned int dial_seconds;

	struct pc_named_host tunnel; /* what a proxy has connected it to, if it has a port */
	bool tunnel_is_inspected;
	char *tunnel_request;	      /* the CONNECT, as it was sent */
	struct pc_named_host secured; /* what its TLS is for, likewise */
	bool has_used_tls; /* the client has sent something in it, or has been reported */
	struct pc_judged_host host;
	struct pc_websocket websocket;
};

extern const struct pc_phase pc_opening, pc_handshake, pc_http1, pc_http2, pc_tunnel, pc_closing;

/* Takes @fd over. */
struct pc_connection *pc_connection_new(struct event_base *loop, int fd,
					const struct pc_steered *steered);

/* It frees itself when it is over, and any of these may find that it is. */
void pc_connection_run(struct pc_connection *c);
void pc_connection_tick(struct pc_connection *c); /* once a second */
void pc_connection_free(struct pc_connection *c);

/* The rest is for phases. A change of phase takes effect when the present call has returned. */
static inline void pc_connection_enter(struct pc_connection *c, const struct pc_phase *phase)
{
	c->next_phase = phase;
}

/* Whether its requests go to a proxy, and not through one. */
static inline bool pc_connection_is_for_proxy(const struct pc_connection *c)
{
	return c->steered.is_proxy && !c->tunnel.port;
}

/* Begins to connect to the server, unless that has been done. */
void pc_connection_dial(struct pc_connection *c);

/* Begins TLS with it, or goes on. Returns whether that is settled, one way or the other. */
bool pc_handshake_with_server(struct pc_connection *c, unsigned int offered);

/* Closes the server's side, and keeps the client's. */
void pc_connection_drop_server(struct pc_connection *c);

/* Call until it returns true: there is then a new connection to the server, or a failure. */
bool pc_connection_redial(struct pc_connection *c);

/* From here on, the server's side counts as ended. */
void pc_connection_fail(struct pc_connection *c, enum pc_reason reason, const char *cause);

/* Allows so many seconds from now, or from the last traffic. */
static inline void pc_connection_allow(struct pc_connection *c, unsigned int seconds)
{
	c->seconds_left = seconds;
	c->patience = 0;
}

static inline void pc_connection_allow_quiet(struct pc_connection *c, unsigned int seconds)
{
	c->seconds_left = c->patience = seconds;
}

/* Judges @asked, in c->host. On any but a proxy's connection, the port is the connection's own. */
int pc_connection_judge(struct pc_connection *c, const struct pc_named_host *asked);

/*
 * Whether c->host may be asked for here, inspected or not. The gateway was given this connection
 * because an inspected host is at its far end.
 */
bool pc_connection_leads_to_host(const struct pc_connection *c);

/* The client has closed the connection in its handshake, or straight after it, with no alert. */
void pc_connection_report_leaving(struct pc_connection *c);

/* Reports trouble that belongs to no request. Returns whether it may go on, as in audit mode. */
bool pc_connection_report(struct pc_connection *c, enum pc_reason reason, const char *cause);
