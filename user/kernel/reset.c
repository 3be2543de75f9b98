// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kernel/reset.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <string.h>

#include "kernel/netns.h"

struct request {
	struct nlmsghdr header;
	struct inet_diag_req_v2 body;
};

static int send_request(int fd, __u16 type, __u16 flags, __u8 family,
			const struct inet_diag_sockid *id)
{
	struct request request = {
		.header = { sizeof(request), type, NLM_F_REQUEST | flags },
		.body = { family, IPPROTO_TCP, .idiag_states = ~0U, .id = *id },
	};

	if (send(fd, &request, sizeof(request), 0) < 0)
		return pc_fail_errno("cannot ask the kernel about sockets");
	return 0;
}

static int destroy(int fd, __u8 family, const struct inet_diag_sockid *id)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} reply;

	PC_TRY(send_request(fd, SOCK_DESTROY, NLM_F_ACK, family, id));
	if (recv(fd, &reply, sizeof(reply), 0) < (ssize_t)sizeof(reply))
		return pc_fail_errno("cannot end a connection");
	if (reply.body.error && reply.body.error != -ENOENT && reply.body.error != -ESTALE)
		return pc_fail(-reply.body.error,
			       "cannot end a connection (%s); this needs CONFIG_INET_DIAG_DESTROY",
			       strerror(-reply.body.error));
	return 0;
}

int pc_reset_connection(const struct pc_event *event)
{
	const struct pc_event_net *net = &event->net;
	__close int fd = pc_netns_socket(net->netns, (pid_t)event->process.pid, AF_NETLINK,
					 SOCK_RAW, NETLINK_SOCK_DIAG);
	bool v4 = pc_addr_is_v4(&net->peer.addr);
	size_t size = v4 ? 4 : 16;
	struct inet_diag_sockid id = {
		.idiag_sport = htons(net->local.port),
		.idiag_dport = htons(net->peer.port),
		.idiag_cookie = { net->socket, net->socket >> 32 },
	};

	PC_TRY(fd);
	memcpy(id.idiag_src, net->local.addr.bytes + 16 - size, size);
	memcpy(id.idiag_dst, net->peer.addr.bytes + 16 - size, size);
	return destroy(fd, v4 ? AF_INET : AF_INET6, &id);
}

static bool was_made_in(const struct nlmsghdr *message, const pc_cgroup_ids *cgroups)
{
	int left = (int)NLMSG_PAYLOAD(message, sizeof(struct inet_diag_msg));
	struct rtattr *attribute = (void *)((struct inet_diag_msg *)NLMSG_DATA(message) + 1);

	for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left))
		pc_vec_each(id, cgroups)
			if (attribute->rta_type == INET_DIAG_CGROUP_ID &&
			    !memcmp(RTA_DATA(attribute), id, sizeof(*id)))
				return true;
	return false;
}

static int reset_family(__u8 family, const pc_cgroup_ids *cgroups)
{
	__close int dump = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	__close int control = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
	struct nlmsghdr buffer[2048];
	ssize_t left;

	PC_TRY(send_request(dump, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, family,
			    &(struct inet_diag_sockid){ 0 }));
	while ((left = recv(dump, buffer, sizeof(buffer), 0)) > 0) {
		for (struct nlmsghdr *m = buffer; NLMSG_OK(m, left); m = NLMSG_NEXT(m, left)) {
			const struct inet_diag_msg *found = NLMSG_DATA(m);

			if (m->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return 0;
			if (was_made_in(m, cgroups))
				PC_TRY(destroy(control, family, &found->id));
		}
	}
	return pc_fail_errno("cannot list sockets");
}

int pc_reset_cgroups(const pc_cgroup_ids *cgroups)
{
	PC_TRY(reset_family(AF_INET, cgroups));
	return reset_family(AF_INET6, cgroups);
}
