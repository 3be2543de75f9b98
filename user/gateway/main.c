// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The gateway: a process beside a session, to which the kernel steers its connections to inspected
 * hosts.
 *
 * Theory of operation
 *
 * Each connection from a client has one connection to the server, with the same protocol, and they
 * end together. Nothing is pooled or translated, so each side sees what it would have seen without
 * the gateway. A connection passes through phases. Each has a file of its name, except that
 * closing is in tunnel.c:
 *
 *     opening -> handshake -> http1 or http2 -> closing
 *             -> tunnel, for a name that only shares the address, and after a WebSocket's upgrade
 *
 * A proxy's answer to CONNECT leads from http1 back to opening. The two versions of HTTP only frame
 * messages; exchange.c decides on each request and answer, and asks the kernel for all that can
 * change: the session's taint, its policy's generation, and the labels of volumes. A request that
 * needs an approval waits in held.c, and credentials.c puts real values in only after that.
 *
 * It gives up every privilege before it reads a byte from either side, and can open no file.
 */
#include <malloc.h>
#include <signal.h>
#include <string.h>

#include "gateway/authority.h"
#include "gateway/credential_files.h"
#include "gateway/held.h"
#include "gateway/kernel.h"
#include "gateway/listener.h"
#include "gateway/sandbox.h"
#include "gateway/tls.h"
#include "pc/gateway_start.h"

/* Buffers come and go with every read. The listener gives memory back when all is quiet. */
#define KEPT_FREE (4 << 20)

static int serve(void)
{
	unsigned int most_connections = pc_sandbox_limit_connections();

	mallopt(M_MMAP_THRESHOLD, KEPT_FREE);
	mallopt(M_TRIM_THRESHOLD, KEPT_FREE);
	PC_TRY(pc_kernel_open());
	PC_TRY(pc_credential_files_open());
	pc_holds_init();
	PC_TRY(pc_sandbox_enter());
	return pc_listener_run(most_connections);
}

int main(int argc, char **argv)
{
	int result;

	signal(SIGPIPE, SIG_IGN);
	pc_tls_init();
	if (argc == 3 && !strcmp(argv[1], "serve"))
		result = serve();
	else if (argc > 3 && !strcmp(argv[1], "authority"))
		result = pc_authority_print(argv[2], argv + 3, stdout);
	else
		result = pc_fail(EINVAL, "only portcullis starts this program");
	if (result)
		pc_say("the gateway of session %s: %s", argc > 2 ? argv[2] : "-",
		       pc_error_message());
	return result ? PC_EXIT_FAILURE : 0;
}
