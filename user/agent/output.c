// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/output.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>

#include "base/json.h"
#include "events/render.h"

#define BATCH_BYTES (256 << 10)
#define LONGEST_LINE (1 << 20)
#define POSITION_FORMAT "%20" PRId64 "\n"
#define POSITION_BYTES 21

struct line {
	size_t end;
	int64_t position;
};

struct pc_output {
	struct pc_store *store;
	int fd; /* -1 for nowhere */
	bool is_file;
	int marker; /* holds `position` */
	unsigned int history;
	int64_t position; /* of the last event that has been written whole */

	/* The batch. */
	FILE *stream;
	char *text;
	size_t len, written;
	PC_VEC(struct line) lines;
	size_t next_line;
};

/* An agent that has never run here begins with what happens from now on. */
static int read_position(struct pc_output *o)
{
	char text[POSITION_BYTES + 1] = "";
	int64_t end = 0;

	PC_TRY(pc_store_get_cursor(o->store, &end));
	o->position = pread(o->marker, text, POSITION_BYTES, 0) == POSITION_BYTES ?
			      strtoll(text, NULL, 10) :
			      end;
	if (o->position > end) /* the store has been replaced */
		o->position = 0;
	return 0;
}

static int save_position(const struct pc_output *o)
{
	__free char *text = pc_format(POSITION_FORMAT, o->position);

	if (pwrite(o->marker, text, POSITION_BYTES, 0) != POSITION_BYTES)
		return pc_fail_errno("cannot note how far the events have been written");
	return 0;
}

int pc_output_new(struct pc_store *store, const char *state_dir, struct pc_output **output)
{
	__free char *path = pc_format("%s/agent.position", state_dir);
	struct pc_output *o = pc_alloc(sizeof(*o));
	int result;

	*o = (struct pc_output){ store, -1,
				 .marker = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600) };
	result = o->marker < 0	  ? pc_fail_errno("cannot open %s", path) :
		 read_position(o) ?:
				    save_position(o);
	if (result)
		pc_output_free(o);
	else
		*output = o;
	return result;
}

static void drop_batch(struct pc_output *o)
{
	free(pc_take(o->text));
	o->len = o->written = o->lines.len = o->next_line = 0;
}

void pc_output_free(struct pc_output *o)
{
	if (!o)
		return;
	drop_batch(o);
	free(o->lines.items);
	pc_close_at(&o->fd);
	pc_close_at(&o->marker);
	free(o);
}

/* An agent can be killed within a line, or between writing lines and noting that it has. */
static int resume_file(struct pc_output *o, int fd, off_t size)
{
	size_t len = size < LONGEST_LINE ? (size_t)size : LONGEST_LINE;
	__free char *tail = pc_alloc(len + 1);
	json_auto_t *last = NULL;
	char *end, *start;

	if (pread(fd, tail, len, size - (off_t)len) != (ssize_t)len)
		return 0;
	end = memrchr(tail, '\n', len);
	start = end ? end + 1 : tail;
	if (*start && (strncmp(start, "{\"v\":", strnlen(start, strlen("{\"v\":"))) ?
			       write(fd, "\n", 1) < 0 :
			       ftruncate(fd, size - (tail + len - start))))
		return pc_fail_errno("cannot mend its last line");
	if (!end)
		return 0;
	start = memrchr(tail, '\n', end - tail) ?: tail;
	last = json_loadb(start, end - start, JSON_ALLOW_NUL, NULL);
	return pc_store_find_event(o->store, pc_json_id(last, "session_id"),
				   pc_json_number(last, "seq"), o->position, &o->position);
}

/* A link could have been left by anyone who can write to the directory. */
static int open_target(const char *path)
{
	if (!strcmp(path, "-"))
		return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
	return open(path,
		    O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
		    0640);
}

int pc_output_open(struct pc_output *o, const char *path)
{
	__close int fd = path ? open_target(path) : -1;
	struct stat file = { 0 };

	if (path && (fd < 0 || fstat(fd, &file)))
		return pc_fail(
			errno,
			"cannot write the events to %s: %m; name a file, not a link, in a directory that exists",
			path);
	if (path && strcmp(path, "-") != 0 && S_ISREG(file.st_mode)) {
		int result = resume_file(o, fd, file.st_size);

		if (result)
			return pc_context(result, "%s", path);
		drop_batch(o);
	}
	pc_close_at(&o->fd);
	o->fd = pc_take_fd(&fd);
	o->is_file = S_ISREG(file.st_mode);
	return 0;
}

static int add_line(const struct pc_event_row *event, void *output)
{
	struct pc_output *o = output;
	size_t end;

	PC_TRY(pc_render_json(event, o->stream));
	end = ftell(o->stream);
	pc_vec_push(&o->lines, (struct line){ end, event->position });
	return end < BATCH_BYTES ? 0 : -EAGAIN;
}

static int fill_batch(struct pc_output *o)
{
	struct pc_event_query query = { .order = PC_BY_ARRIVAL,
					.cursor = o->position,
					.history = o->history };
	int result;

	drop_batch(o);
	o->stream = pc_must(open_memstream(&o->text, &o->len));
	result = pc_store_query_events(o->store, &query, add_line, o);
	fclose(pc_take(o->stream));
	if (query.cursor < o->position) /* the store has lost its newest events */
		o->position = query.cursor;
	return result == -EAGAIN ? 0 : result;
}

/* A pipe that is writable takes PIPE_BUF bytes in one piece. They end with a line if they can. */
static size_t next_piece(const struct pc_output *o)
{
	size_t left = o->len - o->written;
	const char *start = o->text + o->written, *end;

	if (o->is_file || left <= PIPE_BUF)
		return left;
	end = memrchr(start, '\n', PIPE_BUF);
	return end ? (size_t)(end + 1 - start) : PIPE_BUF;
}

static int write_batch(struct pc_output *o)
{
	while (o->written < o->len && poll(&(struct pollfd){ o->fd, POLLOUT }, 1, 0) > 0) {
		ssize_t done = write(o->fd, o->text + o->written, next_piece(o));

		if (done < 0)
			return errno == EAGAIN ? 0 : pc_fail_errno("cannot write the events");
		o->written += done;
		for (;
		     o->next_line < o->lines.len && o->lines.items[o->next_line].end <= o->written;
		     o->next_line++)
			o->position = o->lines.items[o->next_line].position;
		PC_TRY(save_position(o));
	}
	return o->len >= BATCH_BYTES && o->written == o->len;
}

int pc_output_step(struct pc_output *o)
{
	int64_t before = o->position;

	if (o->written == o->len && o->history != pc_store_history(o->store)) {
		o->history = pc_store_history(o->store);
		o->position = 0;
	}
	if (o->fd < 0) {
		drop_batch(o);
		PC_TRY(pc_store_get_cursor(o->store, &o->position));
		return o->position == before ? 0 : save_position(o);
	}
	if (o->written == o->len)
		PC_TRY(fill_batch(o));
	return write_batch(o);
}

int64_t pc_output_backlog(const struct pc_output *o)
{
	int64_t end = 0;

	return pc_store_get_cursor(o->store, &end) || end < o->position ? 0 : end - o->position;
}
