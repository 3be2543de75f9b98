// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/bundle.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/clock.h"
#include "base/progress.h"
#include "base/text.h"
#include "events/render.h"
#include "store/import.h"

#define LINE_MAX_BYTES (1 << 20)
#define BUFFER_SIZE (1 << 17)

static void close_gzip(gzFile *file)
{
	if (*file)
		gzclose(*file);
}

struct writer {
	FILE *out;
	struct pc_progress progress;
	uint64_t count;
};

static ssize_t compress_bytes(void *file, const char *bytes, size_t len)
{
	return gzwrite(file, bytes, len);
}

static int finish_gzip(void *file)
{
	return gzclose(file) == Z_OK ? 0 : EOF;
}

static int write_event(const struct pc_event_row *event, void *context)
{
	struct writer *w = context;

	pc_progress_step(&w->progress, ++w->count, -1);
	return pc_render_json(event, w->out);
}

int pc_bundle_write(struct pc_store *store, struct pc_event_query *query, int fd, uint64_t *count)
{
	struct writer w = {
		pc_must(fopencookie(
			pc_must(gzdopen(fd, "wb")), "w",
			(cookie_io_functions_t){ .write = compress_bytes, .close = finish_gzip })),
		pc_progress_begin("exporting"),
	};
	int result = pc_store_query_events(store, query, write_event, &w);

	pc_progress_end(&w.progress);
	if (fclose(w.out) && !result)
		return pc_fail_errno("cannot write the events");
	*count = w.count;
	return result;
}

struct reader {
	struct pc_store *store;
	const char *path;
	int number; /* of the file */
	uint64_t line, events, bad;
	char *first_fault;
};

static bool is_word(const char *text)
{
	return *text && !text[strspn(text, "abcdefghijklmnopqrstuvwxyz_0123456789")];
}

/* The fields that the store keeps in columns are printed as they are, so they are checked here. */
static int check_event(const json_t *event, struct pc_event_row *row)
{
	static const char *const needed[] = { "time", "session_id", "type", "verdict" };

	if (pc_json_number(event, "v") != PC_SCHEMA_VERSION)
		return pc_fail(EINVAL, "%s",
			       pc_json_number(event, "v") > PC_SCHEMA_VERSION ?
				       "this event is from a newer portcullis; upgrade" :
				       "this is not a portcullis event");
	for (size_t i = 0; i < PC_COUNT(needed); i++)
		if (i ? !is_word(pc_json_string(event, needed[i])) : !pc_json_has(event, needed[i]))
			return pc_fail(EINVAL, "this event has no usable '%s'", needed[i]);
	*row = (struct pc_event_row){
		.session = pc_json_id(event, "session_id"),
		.seq = pc_json_number(event, "seq"),
		.type = pc_json_string(event, "type"),
		.verdict = pc_json_string(event, "verdict"),
		.alert = json_is_true(json_object_get(event, "alert")),
		.session_name = pc_json_string(event, "session"),
		.node = pc_json_string(event, "node"),
	};
	if (!row->session || pc_json_number(event, "seq") <= 0)
		return pc_fail(EINVAL, "this event has no usable 'session_id' and 'seq'");
	return pc_time_parse(pc_json_string(event, "time"), &row->time);
}

static void note_fault(struct reader *r, const char *fault)
{
	if (!r->bad++)
		r->first_fault = pc_format("%s:%" PRIu64 ": %s", r->path, r->line, fault);
}

static int read_line(struct reader *r, char *line)
{
	static const char *const columns[] = { "v",   "time", "node",	 "session", "session_id",
					       "seq", "type", "verdict", "alert" };
	json_auto_t *event = NULL, *fields = NULL;
	struct pc_event_row row;
	json_error_t error;

	line = pc_text_trim(line);
	if (!*line)
		return 0;
	event = json_loads(line, JSON_ALLOW_NUL, &error);
	if (!event || check_event(event, &row)) {
		note_fault(r, event ? pc_error_message() : "this is not a line of JSON");
		return 0;
	}
	r->events++;
	fields = json_copy(event);
	for (size_t i = 0; i < PC_COUNT(columns); i++)
		json_object_del(fields, columns[i]);
	if (!json_object_size(fields))
		json_object_set_new(fields, "reason", json_string(""));
	return pc_store_import_event(r->store, &row, fields, r->number);
}

/* Returns whether the file ends as it should. */
static int read_lines(struct reader *r, gzFile file, double size)
{
	__free char *line = pc_alloc(LINE_MAX_BYTES), *what = pc_format("reading %s", r->path);
	__progress struct pc_progress progress = pc_progress_begin(what);
	uint64_t bad_before_last = 0;
	bool whole = true;
	int error;

	while (gzgets(file, line, LINE_MAX_BYTES)) {
		r->line += whole;
		whole = strchr(line, '\n');
		bad_before_last = r->bad;
		PC_TRY(read_line(r, line));
		pc_progress_step(&progress, r->events,
				 size > 0 ? (double)gzoffset(file) / size : -1);
	}
	gzerror(file, &error);
	if (error == Z_ERRNO)
		return pc_fail_errno("cannot read %s", r->path);
	if (!whole && r->events && r->bad > bad_before_last) {
		r->bad--;
		return false;
	}
	return error == Z_OK;
}

static int tell_of_gap(struct reader *r, char *text)
{
	__free char *owned = text;

	pc_say("warning: %s", owned);
	return pc_store_import_gap(r->store, owned);
}

static int read_file(struct reader *r)
{
	int fd = strcmp(r->path, "-") ? open(r->path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
	__cleanup(close_gzip) gzFile file = fd < 0 ? NULL : pc_must(gzdopen(fd, "rb"));
	struct stat status;
	int complete;

	if (!file || fstat(fd, &status))
		return pc_fail_errno("cannot open %s", r->path);
	gzbuffer(file, BUFFER_SIZE);
	PC_TRY(complete = read_lines(r, file, (double)status.st_size));
	if (r->bad && !r->events && (complete || r->line > 1))
		return pc_fail(EINVAL, "%s; give what 'export', 'tail --json' or --events wrote",
			       r->first_fault);
	if (r->bad)
		PC_TRY(tell_of_gap(
			r, pc_format("%s; lines left out: %" PRIu64, r->first_fault, r->bad)));
	if (!complete)
		PC_TRY(tell_of_gap(r, pc_format("%s is cut off or damaged after %" PRIu64
						" events; those are used",
						r->path, r->events)));
	return 0;
}

static int read_files(struct pc_store *store, const pc_strings *paths)
{
	pc_vec_each(path, paths) {
		struct reader r = { store, *path, (int)(path - paths->items) };
		int result = read_file(&r);

		free(r.first_fault);
		PC_TRY(result);
	}
	return pc_store_import_end(store);
}

int pc_bundle_read(const pc_strings *paths, struct pc_store **store)
{
	__store struct pc_store *s = NULL;

	PC_TRY(pc_store_open_scratch(&s));
	PC_TRY(pc_store_begin(s, true));
	PC_TRY(pc_store_end(s, read_files(s, paths)));
	*store = pc_take(s);
	return 0;
}
