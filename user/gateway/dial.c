// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/dial.h"

#include <string.h>

#include "gateway/kernel.h"
#include "gateway/limits.h"
#include "gateway/plan.h"

#define ADDRESSES_MAX 8
#define TIMEOUT_WITH_OTHERS 2 /* seconds for an address that is not the last */

struct pc_dial {
	struct event_base *loop;
	struct pc_name name;
	unsigned int port;
	pc_addrs addresses;
	size_t next;
	bool knows_others;
	int fd, first_error;
	struct event *event;
	pc_dial_done *done;
	void *context;
};

static void add_other(struct pc_dial *d, const struct pc_addr *addr)
{
	bool is_own = pc_addr_is_localhost(addr) && pc_host_name_is_localhost(d->name.text);
	const struct pc_policy_rule *rule =
		pc_policy_explain(pc_plan_current()->policy,
				  &(struct pc_target){ NULL, *addr, PC_TCP, d->port })
			.rule;

	if (d->addresses.len < ADDRESSES_MAX && (is_own || !pc_addr_is_special(addr)) &&
	    !pc_addrs_contain(&d->addresses, addr) && !rule)
		pc_vec_push(&d->addresses, *addr);
}

/* An address that has a rule of its own in the plan is denied, or has other request rules. */
static void find_others(struct pc_dial *d)
{
	uint64_t cursor = 0;
	struct pc_addr addr;
	json_t *host;
	size_t i;

	d->knows_others = true;
	if (!d->name.len)
		return;
	json_array_foreach(json_object_get(pc_plan_current()->document, "hosts"), i, host)
		if (pc_json_is(host, "name", d->name.text) &&
		    pc_addr_parse(pc_json_string(host, "addr"), &addr))
			add_other(d, &addr);
	while (d->addresses.len < ADDRESSES_MAX &&
	       !pc_kernel_next_address(&d->name, &cursor, &addr))
		add_other(d, &addr);
}

static void on_ready(evutil_socket_t fd, short what, void *context);

static void wait_for(struct pc_dial *d, time_t seconds)
{
	event_assign(d->event, d->loop, d->fd, EV_WRITE, on_ready, d);
	event_add(d->event, &(struct timeval){ seconds });
}

static void try_next(struct pc_dial *d)
{
	union pc_sockaddr to;
	socklen_t len = pc_endpoint_to_sockaddr(
		&(struct pc_endpoint){ d->addresses.items[d->next++], d->port }, &to);

	d->fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK, 0);
	if (d->fd >= 0 && (!connect(d->fd, &to.any, len) || errno == EINPROGRESS)) {
		wait_for(d, TIMEOUT_WITH_OTHERS);
		return;
	}
	d->first_error = d->first_error ?: errno;
	pc_close_at(&d->fd);
	event_assign(d->event, d->loop, -1, 0, on_ready, d);
	event_active(d->event, 0, 0);
}

/* The last address is waited for until the connection's own time is up. */
static void on_ready(evutil_socket_t fd, short what, void *context)
{
	struct pc_dial *d = context;
	int error = ETIMEDOUT;

	if (what & EV_WRITE)
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) });
	if (!error) {
		d->done(pc_take_fd(&d->fd), d->context);
		return;
	}
	if (!d->knows_others)
		find_others(d);
	if (d->next == d->addresses.len && (what & EV_TIMEOUT)) {
		wait_for(d, PC_OPENING_TIME);
		return;
	}
	if (d->next == 1 && (what & EV_TIMEOUT)) { /* it may only be slow */
		struct pc_addr first = d->addresses.items[0];

		pc_vec_push(&d->addresses, first);
	}
	d->first_error = d->first_error ?: error;
	pc_close_at(&d->fd);
	if (d->next < d->addresses.len)
		try_next(d);
	else
		d->done(pc_fail(d->first_error, "cannot connect: %s", strerror(d->first_error)),
			d->context);
}

struct pc_dial *pc_dial_new(struct event_base *loop, const struct pc_endpoint *peer,
			    const struct pc_name *name, pc_dial_done *done, void *context)
{
	struct pc_dial *d = pc_alloc(sizeof(*d));

	*d = (struct pc_dial){ loop,
			       *name,
			       peer->port,
			       .done = done,
			       .context = context,
			       .event = pc_must(event_new(loop, -1, 0, on_ready, d)) };
	pc_vec_push(&d->addresses, peer->addr);
	try_next(d);
	return d;
}

void pc_dial_free(struct pc_dial *d)
{
	if (!d)
		return;
	event_free(d->event);
	pc_close_at(&d->fd);
	free(d->addresses.items);
	free(d);
}
