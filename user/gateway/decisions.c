// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/decisions.h"

#include <sys/socket.h>

#include "gateway/held.h"

static void answer(struct pc_channel *caller)
{
	size_t len = evbuffer_get_length(caller->in);
	json_auto_t *asked =
		json_loadb((const char *)evbuffer_pullup(caller->in, -1) ?: "", len, 0, NULL);
	json_auto_t *reply = pc_json_has(asked, "request") ?
				     json_pack("{s:b}", "done", pc_holds_decide(asked)) :
				     json_pack("{s:o}", "held", pc_holds_list());
	__free char *text = pc_json_dump(reply);

	pc_channel_send_text(caller, text);
	pc_channel_finish(caller, true);
}

static void on_ready(evutil_socket_t fd, short what, void *context)
{
	struct pc_channel *caller = context;

	if (what & EV_READ)
		pc_channel_receive(caller);
	if (caller->at_end && !caller->is_finishing)
		answer(caller);
	pc_channel_flush(caller);
	if (!caller->is_finishing || pc_channel_backlog(caller)) {
		pc_channel_wait(caller, true);
		return;
	}
	pc_channel_clear(caller);
	free(caller);
}

void pc_decisions_accept(evutil_socket_t listener, short what, void *loop)
{
	int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	struct pc_channel *caller;

	if (fd < 0)
		return;
	caller = pc_alloc(sizeof(*caller));
	pc_channel_init(caller);
	pc_channel_attach(caller, loop, fd, on_ready, caller);
	pc_channel_wait(caller, true);
}
