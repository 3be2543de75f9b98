// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "sys/sock_diag.h"

#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

struct request {
	struct nlmsghdr header;
	struct inet_diag_req_v2 body;
};

static int send_request(int diag, __u16 type, __u16 flags, struct inet_diag_req_v2 body)
{
	struct request request = { { sizeof(request), type, NLM_F_REQUEST | flags }, body };

	request.body.idiag_states = ~0U;
	if (write(diag, &request, sizeof(request)) < 0)
		return pc_fail_errno("cannot ask the kernel about sockets");
	return 0;
}

int pc_sock_diag_destroy(int diag, uint8_t family, const struct inet_diag_sockid *id)
{
	struct {
		struct nlmsghdr header;
		struct nlmsgerr body;
	} reply;

	PC_TRY(send_request(diag, SOCK_DESTROY, NLM_F_ACK,
			    (struct inet_diag_req_v2){ family, IPPROTO_TCP, .id = *id }));
	if (recv(diag, &reply, sizeof(reply), 0) < (ssize_t)sizeof(reply))
		return pc_fail_errno("cannot end a connection");
	if (reply.body.error && reply.body.error != -ENOENT && reply.body.error != -ESTALE)
		return pc_fail(-reply.body.error,
			       "cannot end a connection (%s); this needs CONFIG_INET_DIAG_DESTROY",
			       strerror(-reply.body.error));
	return 0;
}

static void read_end(const struct sockaddr_in6 *end, __be16 *port, __be32 *addr)
{
	*port = end->sin6_port;
	if (end->sin6_family == AF_INET6)
		memcpy(addr, &end->sin6_addr, sizeof(end->sin6_addr));
	else
		*addr = ((const struct sockaddr_in *)end)->sin_addr.s_addr;
}

bool pc_sock_diag_peer_has_closed(int diag, int fd)
{
	struct inet_diag_req_v2 body = { .sdiag_protocol = IPPROTO_TCP,
					 .id.idiag_cookie = { INET_DIAG_NOCOOKIE,
							      INET_DIAG_NOCOOKIE } };
	struct sockaddr_in6 own = { 0 }, peer = { 0 };
	struct {
		struct nlmsghdr header;
		struct inet_diag_msg body;
	} reply;

	if (getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) }) ||
	    getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }))
		return false;
	body.sdiag_family = own.sin6_family;
	read_end(&peer, &body.id.idiag_sport, body.id.idiag_src);
	read_end(&own, &body.id.idiag_dport, body.id.idiag_dst);
	return !send_request(diag, SOCK_DIAG_BY_FAMILY, 0, body) &&
	       recv(diag, &reply, sizeof(reply), 0) == sizeof(reply) &&
	       reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
	       reply.body.idiag_state != TCP_ESTABLISHED;
}

static struct pc_found_socket read_message(const struct nlmsghdr *message)
{
	const struct inet_diag_msg *head = NLMSG_DATA(message);
	struct rtattr *attribute = (void *)(head + 1);
	int left = (int)NLMSG_PAYLOAD(message, sizeof(*head));
	struct pc_found_socket found = {
		head->id,
		head->idiag_family,
		{ pc_addr_from_v4(head->id.idiag_dst[0]), ntohs(head->id.idiag_dport) },
		(uint64_t)head->id.idiag_cookie[1] << 32 | head->id.idiag_cookie[0],
	};

	if (found.family == AF_INET6)
		memcpy(&found.peer.addr, head->id.idiag_dst, sizeof(found.peer.addr));
	for (; RTA_OK(attribute, left); attribute = RTA_NEXT(attribute, left))
		if (attribute->rta_type == INET_DIAG_CGROUP_ID)
			memcpy(&found.cgroup, RTA_DATA(attribute), sizeof(found.cgroup));
	return found;
}

static int list_family(int diag, uint8_t family, uint8_t protocol, pc_found_sockets *sockets)
{
	struct nlmsghdr buffer[2048];
	ssize_t left;

	PC_TRY(send_request(diag, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP,
			    (struct inet_diag_req_v2){ family, protocol }));
	while ((left = recv(diag, buffer, sizeof(buffer), 0)) > 0) {
		for (struct nlmsghdr *m = buffer; NLMSG_OK(m, left); m = NLMSG_NEXT(m, left)) {
			if (m->nlmsg_type != SOCK_DIAG_BY_FAMILY)
				return 0;
			pc_vec_push(sockets, read_message(m));
		}
	}
	return pc_fail_errno("cannot list sockets");
}

int pc_sock_diag_list(int diag, uint8_t protocol, pc_found_sockets *sockets)
{
	PC_TRY(list_family(diag, AF_INET, protocol, sockets));
	return list_family(diag, AF_INET6, protocol, sockets);
}
