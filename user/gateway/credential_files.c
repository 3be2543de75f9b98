// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/credential_files.h"

#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "gateway/plan.h"
#include "gateway/sandbox.h"
#include "pc/gateway_start.h"

#define TIMEOUT_SECONDS 5
#define TRIES 5 /* a file that is written in place is empty for a moment */
#define PAUSE (10 * PC_MILLISECOND)

struct reply {
	int result;
	char text[PC_CREDENTIAL_MAX + 1]; /* the value, or else the message */
};

static json_t *sources;
static int child = -1;
static bool is_lost;

/* The whole gateway waits, so a file that stays away is not tried again and again. */
static void answer(int gateway, size_t index)
{
	static bool has_failed[PC_CREDENTIALS_MAX];
	const json_t *source = json_array_get(sources, index);
	int tries = has_failed[index] ? 1 : TRIES;
	__free char *value = NULL;
	struct reply reply;

	while ((reply.result = pc_credential_read(source, &value)) && --tries)
		pc_clock_sleep(PAUSE);
	has_failed[index] = reply.result;
	snprintf(reply.text, sizeof(reply.text), "%s", reply.result ? pc_error_message() : value);
	(void)!write(gateway, &reply, sizeof(reply.result) + strlen(reply.text) + 1);
}

static int serve(int gateway)
{
	uint8_t index;

	dup2(gateway, STDIN_FILENO);
	closefrom(STDERR_FILENO + 1);
	if (pc_sandbox_enter_as_reader()) {
		pc_say("a gateway cannot read credentials: %s", pc_error_message());
		return PC_EXIT_FAILURE;
	}
	while (read(STDIN_FILENO, &index, sizeof(index)) == sizeof(index) &&
	       index < PC_CREDENTIALS_MAX)
		answer(STDIN_FILENO, index);
	return 0;
}

int pc_credential_files_open(void)
{
	__free char *text = pc_read_given_file(PC_GATEWAY_FD_CREDENTIALS, 0);
	bool has_files = false;
	int ends[2];
	pid_t pid;

	close(PC_GATEWAY_FD_CREDENTIALS);
	sources = json_loads(text, 0, NULL);
	for (size_t i = 0; i < json_array_size(sources); i++)
		has_files |= pc_json_has(json_array_get(sources, i), "path");
	if (!has_files)
		return 0;
	if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) || (pid = fork()) < 0)
		return pc_fail_errno("cannot start a process");
	if (!pid)
		_exit(serve(ends[1]));
	close(ends[1]);
	child = ends[0];
	setsockopt(child, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ TIMEOUT_SECONDS },
		   sizeof(struct timeval));
	return 0;
}

const json_t *pc_credential_sources(void)
{
	return sources;
}

bool pc_credential_files_are_lost(void)
{
	return is_lost || (child >= 0 && !recv(child, &(char){ 0 }, 1, MSG_DONTWAIT | MSG_PEEK));
}

int pc_credential_files_read(size_t index, char **value)
{
	struct reply reply;

	if (!pc_json_has(json_array_get(sources, index), "path"))
		return pc_credential_read(json_array_get(sources, index), value);
	is_lost = is_lost || write(child, &(uint8_t){ index }, 1) != 1 ||
		  read(child, &reply, sizeof(reply)) <= 0;
	if (is_lost)
		return pc_fail(EIO, "the process that reads its file does not answer");
	if (reply.result)
		return pc_fail(-reply.result, "%s", reply.text);
	*value = pc_strdup(reply.text);
	return 0;
}
