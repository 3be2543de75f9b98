/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The agent's endpoints. They tell no name, path or address of any session. */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>

#include "base/address.h"

struct pc_http;

/* Writes the body. A failure's message becomes the body of a 503. */
struct pc_http_page {
	const char *path;
	int (*write)(struct evbuffer *body, void *context);
};

/* Borrows @pages, which end with a NULL path. */
struct pc_http *pc_http_new(struct event_base *loop, const struct pc_http_page *pages,
			    void *context);
void pc_http_free(struct pc_http *http);

/* With a NULL @address it stops listening. On failure it listens where it did. */
int pc_http_listen(struct pc_http *http, const struct pc_endpoint *address);
