// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/output.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>

#include "base/interrupt.h"
#include "base/memory.h"

#define WAIT_MILLISECONDS 100

/* At most PIPE_BUF bytes, which a pipe that has room takes without waiting. */
struct piece {
	int fd;
	char *bytes;
	size_t len, written;
};

static struct {
	pid_t guarded; /* not its children, which write for themselves */
	PC_VEC(struct piece) pieces;
	size_t next;
	int error; /* the first of standard output */
} queue;

static int state_of(int fd, int timeout)
{
	struct pollfd state = { fd, POLLOUT };

	return poll(&state, 1, timeout) > 0 ? state.revents : 0;
}

static void give_up(struct piece *piece, int error)
{
	bool reader_left = error == EPIPE || (state_of(piece->fd, 0) & POLLHUP);

	if (piece->fd == STDOUT_FILENO && !reader_left)
		queue.error = queue.error ?: error;
	piece->written = piece->len;
}

/* Returns whether nothing is left. */
static bool write_pieces(int timeout)
{
	while (queue.next < queue.pieces.len) {
		struct piece *piece = &queue.pieces.items[queue.next];
		ssize_t len;

		if (!state_of(piece->fd, timeout))
			return false;
		len = write(piece->fd, piece->bytes + piece->written, piece->len - piece->written);
		if (len < 0 && (errno == EAGAIN || errno == EINTR))
			return false;
		if (len < 0)
			give_up(piece, errno);
		else
			piece->written += len;
		if (piece->written == piece->len)
			free(queue.pieces.items[queue.next++].bytes);
	}
	queue.next = queue.pieces.len = 0;
	return true;
}

void pc_output_write(int fd, const char *bytes, size_t len)
{
	if (queue.guarded != getpid()) {
		dprintf(fd, "%.*s", (int)len, bytes);
		return;
	}
	for (size_t at = 0; at < len; at += PIPE_BUF) {
		size_t size = len - at < PIPE_BUF ? len - at : PIPE_BUF;

		pc_vec_push(&queue.pieces,
			    (struct piece){ fd, memcpy(pc_alloc(size), bytes + at, size), size });
	}
	write_pieces(0);
}

static ssize_t write_stream(void *unused, const char *bytes, size_t len)
{
	pc_output_write(STDOUT_FILENO, bytes, len);
	return (ssize_t)len;
}

void pc_output_guard(void)
{
	static const int signals[] = { SIGPIPE, SIGHUP, SIGXFSZ, SIGTTOU };

	for (size_t i = 0; i < PC_COUNT(signals); i++)
		signal(signals[i], SIG_IGN);
	queue.guarded = getpid();
	stdout = pc_must(fopencookie(NULL, "w", (cookie_io_functions_t){ .write = write_stream }));
	if (isatty(STDOUT_FILENO))
		setlinebuf(stdout);
}

int pc_output_finish(void)
{
	if (fflush(stdout))
		return pc_fail_errno("cannot write to standard output");
	while (!write_pieces(WAIT_MILLISECONDS) && !pc_interrupt_pending())
		continue;
	if (queue.error)
		return pc_fail(queue.error, "cannot write to standard output: %s; the work went on",
			       strerror(queue.error));
	return 0;
}
