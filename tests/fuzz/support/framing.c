// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fuzz/support/framing.h"

#include <signal.h>
#include <sys/socket.h>

#include "fuzz/fuzz.h"
#include "gateway/exchange.h"
#include "gateway/listener.h"

static struct pc_fuzzed result;
static struct event_base *loop;
static struct pc_connection *connection; /* NULL once it has freed itself */
static int peers[PC_SIDES];

void pc_listener_forget(struct pc_connection *c)
{
	connection = NULL;
}

static bool refuse(struct pc_exchange *x, const char *status)
{
	pc_head_reset(&x->refusal.head);
	pc_head_add(&x->refusal.head, ":status", status);
	x->refusal.text = "refused\n";
	return false;
}

enum pc_outcome pc_exchange_begin(struct pc_exchange *x, struct pc_connection *c,
				  struct pc_head *head)
{
	REQUIRE(!x->connection && pc_head_get(head, ":method"));
	x->connection = c;
	x->method = pc_strdup(pc_head_get(head, ":method"));
	x->target = pc_strdup(pc_head_get(head, ":path") ?: "");
	if (strchr(x->target, '!') || !strcmp(x->method, "CONNECT")) {
		x->status = 403;
		refuse(x, "403");
		return PC_REFUSED;
	}
	evbuffer_add(result.allowed, x->target, strlen(x->target) + 1);
	return PC_PASSES;
}

/* No request is held here. */
enum pc_outcome pc_exchange_resume(struct pc_exchange *x, struct pc_head *head)
{
	abort();
}

bool pc_exchange_sends(struct pc_exchange *x, const char *body, size_t len)
{
	REQUIRE(x->connection);
	return true;
}

bool pc_exchange_sends_trailers(struct pc_exchange *x, const struct pc_head *trailers)
{
	return true;
}

void pc_exchange_become_websocket(struct pc_exchange *x)
{
}

bool pc_exchange_answer(struct pc_exchange *x, struct pc_head *head, bool has_body)
{
	REQUIRE(x->connection && !x->status && pc_head_count(head, ":status") == 1);
	x->status = strtoul(pc_head_get(head, ":status"), NULL, 10);
	return x->status != 410 || refuse(x, "404");
}

void pc_exchange_reject(struct pc_exchange *x, struct pc_connection *c, const struct pc_head *head,
			enum pc_reason reason, const char *cause)
{
	x->connection = c;
	x->status = 403;
	refuse(x, "403");
}

void pc_exchange_fail(struct pc_exchange *x, const char *cause)
{
	REQUIRE(x->connection && cause);
	refuse(x, "502");
}

void pc_exchange_end(struct pc_exchange *x)
{
	pc_head_clear(&x->refusal.head);
	free(x->method);
	free(x->target);
	*x = (struct pc_exchange){ 0 };
}

bool pc_fuzz_take_allowed(const void *path, size_t len)
{
	size_t next_len;
	__free char *next = evbuffer_readln(result.allowed, &next_len, EVBUFFER_EOL_NUL);

	REQUIRE(next);
	return next_len == len && !memcmp(next, path, len);
}

static void settle(void)
{
	static char bytes[1 << 16];

	for (ssize_t got = 1; got > 0;) {
		event_base_loop(loop, EVLOOP_NONBLOCK);
		got = read(peers[PC_SERVER], bytes, sizeof(bytes));
		if (got > 0)
			evbuffer_add(result.arrived, bytes, got);
		else
			got = read(peers[PC_CLIENT], bytes, sizeof(bytes));
	}
}

static int connect_peer(enum pc_side side)
{
	int ends[2];

	REQUIRE(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	peers[side] = ends[0];
	return ends[1];
}

static void begin(const struct pc_phase *phase)
{
	if (!loop) {
		signal(SIGPIPE, SIG_IGN);
		loop = pc_must(event_base_new());
		result = (struct pc_fuzzed){ pc_must(evbuffer_new()), pc_must(evbuffer_new()) };
	}
	evbuffer_drain(result.allowed, SIZE_MAX);
	evbuffer_drain(result.arrived, SIZE_MAX);
	connection = pc_connection_new(loop, connect_peer(PC_CLIENT), &(struct pc_steered){ 0 });
	pc_channel_attach(&connection->channels[PC_SERVER], loop, connect_peer(PC_SERVER),
			  event_get_callback(connection->channels[PC_CLIENT].reader), connection);
	pc_connection_enter(connection, phase);
	pc_connection_run(connection);
}

static void take_step(const uint8_t *step, size_t len)
{
	if (*step == 'c' || *step == 's') {
		send(peers[*step == 's'], step + 1, len - 1, 0);
	} else if (*step == 'C' || *step == 'S') {
		shutdown(peers[*step == 'S'], SHUT_WR);
	} else if (*step == 't') {
		pc_connection_allow(connection, 0);
		pc_connection_tick(connection);
	}
	settle();
}

const struct pc_fuzzed *pc_fuzz_phase(const struct pc_phase *phase, const uint8_t *steps,
				      size_t size)
{
	begin(phase);
	for (size_t at = 0, len; connection && at < size; at += len + 1) {
		const uint8_t *end = memchr(steps + at, '~', size - at) ?: steps + size;

		len = end - (steps + at);
		take_step(steps + at, len);
	}
	close(peers[PC_CLIENT]);
	close(peers[PC_SERVER]);
	event_base_loop(loop, EVLOOP_NONBLOCK);
	REQUIRE(!connection);
	return &result;
}
