/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Listing and destroying the IP sockets of a network namespace, through sock_diag. */
#pragma once

#include <linux/inet_diag.h>
#include <linux/netlink.h>

#include "base/address.h"
#include "sys/netns.h"

struct pc_found_socket {
	struct inet_diag_sockid id;
	uint8_t family;
	struct pc_endpoint peer; /* its port is 0 if there is none */
	uint64_t cookie;
	uint64_t cgroup; /* where it was made */
};

typedef PC_VEC(struct pc_found_socket) pc_found_sockets;

/* Returns a descriptor for the calls below, in the namespace of process @pid, or with 0 our own. */
static inline int pc_sock_diag_open(pid_t pid)
{
	return pc_netns_socket_beside(pid, AF_NETLINK, SOCK_RAW, NETLINK_SOCK_DIAG);
}

/* Appends those of one protocol. */
int pc_sock_diag_list(int diag, uint8_t protocol, pc_found_sockets *sockets);

/* For TCP. One that has gone meanwhile is no failure. */
int pc_sock_diag_destroy(int diag, uint8_t family, const struct inet_diag_sockid *id);

/* For a TCP socket whose other end is in the same namespace. False if the kernel cannot tell. */
bool pc_sock_diag_peer_has_closed(int diag, int fd);
