// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/kernel.h"

#include <linux/bpf.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>

#include "pc/gateway_start.h"
#include "pc/tables.h"

#define SHORT_CALL offsetof(struct pc_gateway_call, detail)

static struct pc_gateway_id own_id;

int pc_kernel_open(void)
{
	if (read(PC_GATEWAY_FD_ID, &own_id, sizeof(own_id)) != sizeof(own_id))
		return pc_fail(EPROTO, "it was not told its session");
	return 0;
}

const struct pc_gateway_key *pc_kernel_own_key(void)
{
	return &own_id.key;
}

/* libbpf would bring libelf and zlib along, for this one call. */
static int run(int program, void *context, size_t size)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.test.prog_fd = program;
	attr.test.ctx_in = (uintptr_t)context;
	attr.test.ctx_size_in = size;
	return syscall(SYS_bpf, BPF_PROG_TEST_RUN, &attr, sizeof(attr)) ? -errno :
									  -(int)attr.test.retval;
}

/* Only the short part is cleared, as this is done twice for each request. */
static void begin(struct pc_gateway_call *call, enum pc_gateway_op op)
{
	memset(call, 0, SHORT_CALL);
	call->id = own_id;
	call->op = op;
}

int pc_kernel_accept(const struct pc_endpoint *client, struct pc_steered *connection)
{
	struct pc_gateway_call call;

	begin(&call, PC_GATEWAY_ACCEPT);
	call.endpoint = *client;
	PC_TRY(run(PC_GATEWAY_FD_CALL, &call, SHORT_CALL));
	*connection = call.connection;
	return 0;
}

int pc_kernel_judge(const struct pc_steered *connection, struct pc_name *name, unsigned int port,
		    struct pc_gateway_verdict *verdict)
{
	struct pc_gateway_call call;

	begin(&call, PC_GATEWAY_JUDGE);
	call.connection = *connection;
	call.name = *name;
	call.port = port;
	PC_TRY(run(PC_GATEWAY_FD_CALL, &call, SHORT_CALL));
	*name = call.name;
	*verdict = call.verdict;
	return 0;
}

bool pc_kernel_is_tainted(const struct pc_steered *connection)
{
	struct pc_name name = connection->name;
	struct pc_gateway_verdict verdict;

	return pc_kernel_judge(connection, &name, connection->peer.port, &verdict) ||
	       verdict.taint >= PC_TAINT_NARROW;
}

int pc_kernel_next_address(const struct pc_name *name, uint64_t *cursor, struct pc_addr *addr)
{
	struct pc_gateway_call call;

	begin(&call, PC_GATEWAY_NEXT_ADDRESS);
	call.name = *name;
	call.cursor = *cursor;
	PC_TRY(run(PC_GATEWAY_FD_CALL, &call, SHORT_CALL));
	*cursor = call.cursor;
	*addr = call.endpoint.addr;
	return 0;
}

/* The path and the query come last, so it is they that are cut. */
static void add_text(struct pc_gateway_call *call, const char *text, size_t most)
{
	size_t len = strnlen(text, most);

	memcpy(call->detail + call->detail_len, text, len);
	call->detail_len += len;
	call->detail[call->detail_len++] = 0;
	call->detail_is_cut |= !!text[len];
}

void pc_kernel_report(const struct pc_steered *connection, const struct pc_request_report *report)
{
	struct pc_gateway_call call;

	begin(&call, report->is_decision ? PC_GATEWAY_DECIDED : PC_GATEWAY_REPORT);
	call.connection = *connection;
	call.name = *report->name;
	call.port = report->port;
	call.verdict = report->verdict;
	call.sent = report->sent;
	call.received = report->received;
	for (int i = 0; i < PC_REQUEST_TEXTS; i++)
		add_text(&call, report->texts[i] ?: "",
			 i < PC_REQUEST_PATH ?
				 PC_PART_MAX / 8 :
				 PC_PART_MAX - call.detail_len - (PC_REQUEST_TEXTS - i));
	run(PC_GATEWAY_FD_CALL, &call, SHORT_CALL + call.detail_len);
}

int pc_kernel_url(const struct pc_steered *connection, struct pc_url_request *request,
		  const char *path, const char *from)
{
	size_t path_len = strlen(path), from_len = strlen(from ?: "");
	struct pc_url_call call;
	int result;

	if (path_len >= PC_PART_MAX || from_len >= PC_PART_MAX)
		return -ENAMETOOLONG;
	call.request = *request;
	call.request.id = own_id;
	call.request.path_len = path_len;
	call.request.from_len = from_len;
	call.task = connection->task;
	memcpy(mempcpy(call.text, path, path_len), from ?: "", from_len);
	result = run(PC_GATEWAY_FD_URL_CALL, &call,
		     offsetof(struct pc_url_call, text) + path_len + from_len);
	request->ignored_by = call.request.ignored_by;
	return result;
}

bool pc_name_set(struct pc_name *name, const char *text)
{
	size_t len = strlen(text);

	*name = (struct pc_name){ 0 };
	if (len > PC_NAME_MAX)
		return false;
	name->len = len;
	memcpy(name->text, text, len);
	return true;
}
