// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "net/reset.h"

#include <linux/netlink.h>
#include <string.h>

#include "loader/link_pins.h"
#include "loader/maps.h"
#include "sys/netns.h"
#include "sys/sock_diag.h"

int pc_reset_connection(const struct pc_event *event)
{
	const struct pc_event_net *net = &event->net;
	__close int fd = pc_netns_socket(net->netns, (pid_t)event->process.pid, AF_NETLINK,
					 SOCK_RAW, NETLINK_SOCK_DIAG);
	const struct pc_endpoint *peer = net->wire.port ? &net->wire : &net->peer;
	bool v4 = pc_addr_is_v4(&peer->addr);
	size_t size = v4 ? 4 : 16;
	struct inet_diag_sockid id = {
		.idiag_sport = htons(net->local.port),
		.idiag_dport = htons(peer->port),
		.idiag_cookie = { net->socket, net->socket >> 32 },
	};

	PC_TRY(fd);
	memcpy(id.idiag_src, net->local.addr.bytes + 16 - size, size);
	memcpy(id.idiag_dst, peer->addr.bytes + 16 - size, size);
	return pc_sock_diag_destroy(fd, v4 ? AF_INET : AF_INET6, &id);
}

typedef bool socket_test(const struct pc_found_socket *found, const void *context);

static int reset_where(pid_t pid, socket_test *test, const void *context)
{
	__close int diag = pc_sock_diag_open(pid);
	__vec pc_found_sockets sockets = { 0 };

	if (diag < 0)
		return diag == -ESRCH ? 0 : diag;
	PC_TRY(pc_sock_diag_list(diag, IPPROTO_TCP, &sockets));
	pc_vec_each(found, &sockets)
		if (test(found, context))
			PC_TRY(pc_sock_diag_destroy(diag, found->family, &found->id));
	return 0;
}

static bool was_made_in(const struct pc_found_socket *found, const void *cgroups)
{
	return pc_cgroup_is_among(cgroups, found->cgroup);
}

int pc_reset_cgroups(const pc_cgroup_ids *cgroups)
{
	return reset_where(0, was_made_in, cgroups);
}

static bool was_refused(const struct pc_found_socket *found, const void *context)
{
	const struct pc_session_cgroup *cg = context;

	return !pc_map_get(cg->instance, "refusals",
			   &(struct pc_id_key){ cg->session, found->cookie }, &(uint32_t){ 0 });
}

int pc_reset_refused(const struct pc_session_cgroup *cg)
{
	__vec pc_pids samples = { 0 };

	pc_link_pins_sample_networks(cg->pin_dir, &samples);
	pc_vec_each(pid, &samples)
		PC_TRY(reset_where(*pid, was_refused, cg));
	return 0;
}
