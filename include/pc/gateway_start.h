/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * How portcullis starts a gateway. The program has two uses:
 *
 *     portcullis-gateway authority SESSION CONSTRAINT...   prints a new CA's certificate and key
 *     portcullis-gateway serve SESSION                     with the descriptors below
 */
#pragma once

#define PC_GATEWAY_PROGRAM "portcullis-gateway"
#define PC_GATEWAY_BACKLOG 1024

/* One that the gateway has no use for is /dev/null. */
enum pc_gateway_fd {
	PC_GATEWAY_FD_ID, /* a pipe that holds its pc_gateway_id */
	PC_GATEWAY_FD_LISTENER4 = 3,
	PC_GATEWAY_FD_LISTENER6,
	PC_GATEWAY_FD_CONTROL, /* a FIFO that shows it to be alive; any byte asks it to end */
	PC_GATEWAY_FD_PLANS,   /* a line of JSON for each of the session's policies */
	PC_GATEWAY_FD_SYSTEM_CAS,
	PC_GATEWAY_FD_CALL,
	PC_GATEWAY_FD_URL_CALL,
	PC_GATEWAY_FD_DECISIONS,   /* a unix socket that listens; see gateway/decisions.h */
	PC_GATEWAY_FD_CREDENTIALS, /* JSON; see policy/credential_source.h */
	PC_GATEWAY_FD_MEMBERSHIP,  /* these three are for gateway/fleet.h */
	PC_GATEWAY_FD_WAKEUP,
	PC_GATEWAY_FD_FLEET,
	PC_GATEWAY_FDS,
};
