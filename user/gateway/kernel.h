/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The gateway's calls to the kernel; see pc/gateway.h. These return 0 or -errno, with no message.
 */
#pragma once

#include "base/memory.h"
#include "pc/gateway.h"

int pc_kernel_open(void);

const struct pc_gateway_key *pc_kernel_own_key(void);

/* -ESRCH if the session is over, or has yet to begin. */
int pc_kernel_accept(const struct pc_endpoint *client, struct pc_steered *connection);

/* Completes @name if it is short for the connection's. */
int pc_kernel_judge(const struct pc_steered *connection, struct pc_name *name, unsigned int port,
		    struct pc_gateway_verdict *verdict);

/* Also true if the kernel does not say. */
bool pc_kernel_is_tainted(const struct pc_steered *connection);

/* @cursor begins at 0. -ENOENT after the last. */
int pc_kernel_next_address(const struct pc_name *name, uint64_t *cursor, struct pc_addr *addr);

struct pc_request_report {
	const struct pc_name *name;
	unsigned int port;
	struct pc_gateway_verdict verdict;
	uint64_t sent, received;
	const char *texts[PC_REQUEST_TEXTS]; /* NULL for none */
	bool is_decision;		     /* on a held request */
};

void pc_kernel_report(const struct pc_steered *connection, const struct pc_request_report *report);

/* @from may be NULL. */
int pc_kernel_url(const struct pc_steered *connection, struct pc_url_request *request,
		  const char *path, const char *from);

/* Sets @name, and returns false if @text does not fit. */
bool pc_name_set(struct pc_name *name, const char *text);
