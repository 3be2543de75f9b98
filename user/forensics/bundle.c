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
#include "events/packed_text.h"
#include "events/render.h"
#include "forensics/unpack.h"
#include "store/co_writers.h"
#include "store/import.h"

#define LINE_MAX_BYTES (1 << 20)
#define SHARED_WRITES "shared_writes"
#define SHARED_WRITES_MAX 4096 /* on one line */
#define PROGRESS_EVERY 256     /* lines */

struct writer {
	FILE *out;
	struct pc_progress progress;
	uint64_t count;
	struct pc_store *store;
	/* For each session met, its shared writes that are left; NULL if none has any. */
	json_t *begun;
	size_t unwritten;
};

static ssize_t compress_bytes(void *file, const char *bytes, size_t len)
{
	return gzwrite(file, bytes, len);
}

static int finish_gzip(void *file)
{
	return gzclose(file) == Z_OK ? 0 : EOF;
}

/* A bundle has no file labels, so this carries what they add to events with `many_writers`. */
static int write_with_shared_writes(struct writer *w, const struct pc_event_row *event,
				    json_t *left)
{
	json_t *writes = json_array();
	struct pc_event_row copy = *event;
	__vec pc_buffer fields = { 0 };

	for (size_t at = json_array_size(left);
	     at-- && json_array_size(writes) < SHARED_WRITES_MAX;) {
		json_array_append(writes, json_array_get(left, at));
		json_array_remove(left, at);
	}
	w->unwritten -= json_array_size(writes);
	pc_buffer_add(&fields, event->fields.bytes, event->fields.len);
	pc_pack_update(&fields, json_pack("{s:o}", SHARED_WRITES, writes));
	copy.fields = pc_packed_in(&fields);
	return pc_render_json(&copy, w->out);
}

static int write_event(const struct pc_event_row *event, void *context)
{
	struct writer *w = context;
	json_t *left =
		w->begun ? json_object_get(w->begun, pc_id_format(event->session).text) : NULL;

	pc_progress_step(&w->progress, ++w->count, -1);
	if (!w->begun || (left && !json_array_size(left)))
		return pc_render_json(event, w->out);
	if (!left) {
		json_object_set_new(w->begun, pc_id_format(event->session).text,
				    left = json_array());
		PC_TRY(pc_store_shared_writes(w->store, event->session, left));
		w->unwritten += json_array_size(left);
	}
	return write_with_shared_writes(w, event, left);
}

int pc_bundle_write(struct pc_store *store, struct pc_event_query *query, int fd, uint64_t *count)
{
	struct writer w = {
		pc_must(fopencookie(
			pc_must(gzdopen(fd, "wb")), "w",
			(cookie_io_functions_t){ .write = compress_bytes, .close = finish_gzip })),
		pc_progress_begin("exporting"),
	};
	int result = pc_store_has_summed_reads(store);
	json_auto_t *begun = result > 0 ? json_object() : NULL;

	w.store = store;
	w.begun = begun;
	if (result >= 0)
		result = pc_store_query_events(store, query, write_event, &w);
	pc_progress_end(&w.progress);
	if (fclose(w.out) && !result)
		return pc_fail_errno("cannot write the events");
	if (!result && w.unwritten)
		pc_say("warning: too few events were chosen to carry all that their sessions wrote, so a trace of this bundle can miss readers");
	*count = w.count;
	return result;
}

struct reader {
	struct pc_store *store;
	const char *path;
	int number; /* of the file */
	uint64_t line, events, bad;
	char *first_fault;
	bool has_summed_reads, has_shared_writes;
	pc_buffer event, fields; /* of the line at hand, packed */
};

/* The fields that the store keeps in columns are printed as they are, so they are checked here. */
static int check_event(struct pc_packed event, struct pc_event_row *row)
{
	static const char *const words[] = { "session_id", "type", "verdict" };
	int64_t version = pc_packed_number(event, "v");

	if (version != PC_SCHEMA_VERSION)
		return pc_fail(EINVAL, "%s",
			       version > PC_SCHEMA_VERSION ?
				       "this event is from a newer portcullis; upgrade" :
				       "this is not a portcullis event");
	if (!pc_packed_has(event, "time"))
		return pc_fail(EINVAL, "this event has no usable 'time'");
	for (size_t i = 0; i < PC_COUNT(words); i++)
		if (!pc_event_is_word(pc_packed_string(event, words[i]) ?: ""))
			return pc_fail(EINVAL, "this event has no usable '%s'", words[i]);
	*row = (struct pc_event_row){
		.session = pc_packed_id(event, "session_id"),
		.seq = pc_packed_number(event, "seq"),
		.type = pc_packed_string(event, "type"),
		.verdict = pc_packed_string(event, "verdict"),
		.alert = pc_packed_get(event, "alert").kind == PC_VALUE_TRUE,
		.session_name = pc_packed_string(event, "session") ?: "",
		.node = pc_packed_string(event, "node") ?: "",
	};
	if (!row->session || (int64_t)row->seq <= 0)
		return pc_fail(EINVAL, "this event has no usable 'session_id' and 'seq'");
	return pc_time_parse(pc_packed_string(event, "time") ?: "", &row->time);
}

static int note_fault(struct reader *r, const char *fault)
{
	if (!r->bad++)
		r->first_fault = pc_format("%s:%" PRIu64 ": %s", r->path, r->line, fault);
	return 0;
}

static int read_shared_writes(struct reader *r, const struct pc_event_row *row)
{
	struct pc_value writes = pc_packed_get(pc_packed_in(&r->event), SHARED_WRITES);
	json_auto_t *rows = writes.kind == PC_VALUE_JSON ? json_loads(writes.value, 0, NULL) : NULL;

	r->has_shared_writes |= rows != NULL;
	r->has_summed_reads |= pc_packed_has(pc_packed_in(&r->event), "many_writers");
	return pc_store_import_shared_writes(r->store, row->session, rows);
}

static int read_line(struct reader *r, char *line)
{
	static const char *const columns[] = { PC_EVENT_COLUMNS, SHARED_WRITES, NULL };
	struct pc_event_row row;
	json_error_t error;
	int result;

	line = pc_text_trim(line);
	if (!*line)
		return 0;
	if (!pc_packed_read(line, &r->event, &error))
		return note_fault(r, json_error_code(&error) == json_error_duplicate_key ?
					     "this line has a key twice" :
					     "this is not a line of JSON");
	if (check_event(pc_packed_in(&r->event), &row))
		return note_fault(r, pc_error_message());
	r->events++;
	PC_TRY(read_shared_writes(r, &row));
	r->fields.len = 0;
	pc_pack_without(&r->fields, pc_packed_in(&r->event), columns);
	if (!r->fields.len)
		pc_pack_text(&r->fields, "reason", "");
	row.fields = pc_packed_in(&r->fields);
	result = pc_store_import_event(r->store, &row, r->number);
	return result == -EEXIST ? note_fault(r, pc_error_message()) : result;
}

/*
 * Keeps as much of a line as fits, and returns the byte that ended it, or EOF. A crash leaves NUL
 * bytes in place of what was not yet on disk, so a run of those ends a line too.
 */
static int next_line(FILE *text, char *line, size_t *len)
{
	size_t kept = 0;
	int byte;

	while ((byte = getc_unlocked(text)) > 0 && byte != '\n')
		if (kept < LINE_MAX_BYTES)
			line[kept++] = (char)byte;
	line[kept] = 0;
	*len = kept;
	if (byte)
		return byte;
	while (!(byte = getc_unlocked(text)))
		continue;
	ungetc(byte, text);
	return 0;
}

/* Returns whether the file ends as it should. */
static int read_lines(struct reader *r, FILE *file, double size)
{
	__free char *line = pc_alloc(LINE_MAX_BYTES + 1), *what = pc_format("reading %s", r->path);
	__progress struct pc_progress progress = pc_progress_begin(what);
	__fclose FILE *text = pc_unpack_open(file);
	uint64_t bad_before_last = 0;
	int end = '\n', error = 0;
	size_t len;

	while (end != EOF) {
		bool is_new = end == '\n';

		end = next_line(text, line, &len);
		error = error ?: ferror(text) ? errno : 0;
		r->line += is_new && (len || end != EOF);
		bad_before_last = r->bad;
		PC_TRY(len < LINE_MAX_BYTES ? read_line(r, line) :
					      note_fault(r, "this line is longer than 1 MiB"));
		if (!end)
			note_fault(r, "NUL bytes stand here, perhaps in place of events");
		if (r->line % PROGRESS_EVERY == 0)
			pc_progress_step(&progress, r->events,
					 size > 0 ? (double)ftello(file) / size : -1);
	}
	if (error && error != EBADMSG)
		return pc_fail(error, "cannot read %s: %s", r->path, strerror(error));
	if (r->events && r->bad > bad_before_last) {
		r->bad--;
		return false;
	}
	return !error;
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
	__fclose FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	struct stat status;
	int complete;

	if (!file || fstat(fd, &status))
		return pc_fail_errno("cannot open %s", r->path);
	PC_TRY(complete = read_lines(r, file, (double)status.st_size));
	if (r->bad && !r->events && (complete || r->line > 1))
		return pc_fail(EINVAL, "%s; give what 'export', 'tail --json' or --events wrote",
			       r->first_fault);
	if (r->bad)
		PC_TRY(tell_of_gap(
			r, pc_format("%s; lines left out: %" PRIu64, r->first_fault, r->bad)));
	if (r->has_summed_reads && !r->has_shared_writes)
		PC_TRY(tell_of_gap(
			r,
			pc_format(
				"%s has reads that name only one of many writers; a bundle from 'export' has them all",
				r->path)));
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
		free(r.event.items);
		free(r.fields.items);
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
