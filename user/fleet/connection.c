// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fleet/connection.h"

#include <endian.h>
#include <inttypes.h>
#include <poll.h>

#include "base/clock.h"
#include "base/text.h"
#include "fleet/uri.h"

#define FIRST_TIMEOUT (5 * PC_SECOND) /* for a server that is away when a command begins */
#define LATER_TIMEOUT (30 * PC_SECOND)
#define PAUSE (200 * PC_MILLISECOND)
#define GREETING_TIMEOUT (5 * PC_SECOND)

enum {
	TYPE_BIGINT = 20,
	TYPE_TEXT = 25,
};

/*
 * Plans are made once, as planning for each partition takes longer than most of our queries. A
 * bitmap scan would read all that matches before a limit could stop it.
 */
#define SETTINGS                                                                   \
	"SET search_path = portcullis; SET jit = off; SET random_page_cost = 1.1;" \
	"SET plan_cache_mode = force_generic_plan; SET work_mem = '32MB';"         \
	"SET enable_bitmapscan = off;"                                             \
	"SET max_parallel_workers_per_gather = 0; SET default_transaction_isolation = 'read committed'"

/*
 * The URI comes last, and so overrides these. They notice within seconds that packets are dropped.
 */
static const char *const keywords[] = { "connect_timeout",
					"tcp_user_timeout",
					"keepalives_idle",
					"keepalives_interval",
					"fallback_application_name",
					"target_session_attrs",
					"dbname",
					"client_encoding",
					NULL };

#define VALUES(fleet)                                                                  \
	((const char *const[]){ "3", "6000", "3", "1", "portcullis",                   \
				(fleet)->use == PC_FLEET_READS ? "any" : "read-write", \
				(fleet)->uri, "UTF8", NULL })

int pc_fleet_new(const char *uri, enum pc_fleet_use use, struct pc_fleet **fleet)
{
	PC_TRY(pc_fleet_uri_check(uri));
	*fleet = pc_alloc(sizeof(**fleet));
	**fleet = (struct pc_fleet){ pc_strdup(uri), use };
	return 0;
}

void pc_fleet_disconnect(struct pc_fleet *f)
{
	pc_pq.finish(pc_take(f->connection));
	pc_strings_clear(&f->prepared);
	f->prepared = (pc_strings){ 0 };
}

/* A thread that is still dialing keeps it until the process ends. */
void pc_fleet_free(struct pc_fleet *f)
{
	if (!f || f->is_dialing)
		return;
	pc_fleet_disconnect(f);
	free(f->uri);
	free(f);
}

static int lose(struct pc_fleet *f, const char *cause)
{
	int result = pc_fail(ENOTCONN, "the fleet's database cannot be reached: %.*s",
			     (int)strcspn(cause, "\n"), cause);

	pc_fleet_disconnect(f);
	return result;
}

static int fail_with(const PGresult *failure)
{
	const char *state = pc_pq.resultErrorField(failure, PG_DIAG_SQLSTATE) ?: "";
	const char *cause =
		pc_pq.resultErrorField(failure, PG_DIAG_MESSAGE_PRIMARY) ?: "it gives no cause";
	bool may_pass;

	if (!strcmp(state, "P0001")) /* one of our own */
		return pc_fail(EINVAL, "%s", cause);
	if (!strcmp(state, "3F000"))
		return pc_fail(ENODATA,
			       "this database has no fleet yet; run 'portcullis fleet init'");
	if (!strcmp(state, "42501"))
		return pc_fail(
			EPERM,
			"this role may not do that in the fleet (%s); reading takes a URI from 'fleet add-user', and acting one from 'fleet add-user --operator'",
			cause);
	/* A standby, a deadlock, or a lack of room. */
	may_pass = !strcmp(state, "25006") || pc_text_starts_with(state, "40") ||
		   pc_text_starts_with(state, "53");
	return pc_fail(may_pass ? EBUSY : EIO, "the fleet's database: %s", cause);
}

static int await_result(struct pc_fleet *f, int64_t deadline)
{
	for (;;) {
		int unsent = pc_pq.flush(f->connection);
		struct pollfd socket = { pc_pq.socket(f->connection),
					 POLLIN | (unsent ? POLLOUT : 0) };
		int64_t left = deadline - pc_clock_now(CLOCK_MONOTONIC);

		if (unsent >= 0 && !pc_pq.isBusy(f->connection))
			return 0;
		if (deadline && left <= 0)
			return lose(f, "it does not answer");
		if (unsent >= 0)
			poll(&socket, 1, deadline ? (int)(left / PC_MILLISECOND) + 1 : -1);
		if (unsent < 0 || !pc_pq.consumeInput(f->connection))
			return lose(f, pc_pq.errorMessage(f->connection));
	}
}

/* Gives the last result of what has been sent. */
static int finish(struct pc_fleet *f, bool is_sent, PGresult **rows)
{
	int64_t deadline = f->patience ? pc_clock_now(CLOCK_MONOTONIC) + f->patience : 0;
	__rows PGresult *last = NULL;

	while (is_sent) {
		PGresult *next;

		PC_TRY(await_result(f, deadline));
		next = pc_pq.getResult(f->connection);
		if (!next)
			break;
		pc_fleet_rows_clear(&last);
		last = next;
	}
	if (!last || pc_pq.status(f->connection) != CONNECTION_OK)
		return lose(f, pc_pq.errorMessage(f->connection));
	if (pc_pq.resultStatus(last) == PGRES_FATAL_ERROR)
		return fail_with(last);
	if (rows)
		*rows = pc_take(last);
	return 0;
}

static int query_once(struct pc_fleet *f, PGresult **rows, const char *sql,
		      const struct pc_fleet_params *p)
{
	size_t at = 0;
	char name[24];

	while (at < f->prepared.len && strcmp(f->prepared.items[at], sql) != 0)
		at++;
	snprintf(name, sizeof(name), "s%zu", at);
	if (at == f->prepared.len) {
		PC_TRY(finish(f, pc_pq.sendPrepare(f->connection, name, sql, p->count, p->types),
			      NULL));
		pc_vec_push(&f->prepared, pc_strdup(sql));
	}
	return finish(f,
		      pc_pq.sendQueryPrepared(f->connection, name, p->count, p->values, p->lengths,
					      p->formats, true),
		      rows);
}

int pc_fleet_check_format(int64_t format)
{
	if (format == PC_FLEET_FORMAT)
		return 0;
	return pc_fail(ENOTSUP,
		       "the fleet's database has format %" PRId64
		       ", from a newer portcullis; upgrade",
		       format);
}

static void ignore_notice(void *context, const char *text)
{
}

static int set_up(struct pc_fleet *f)
{
	__rows PGresult *format = NULL;
	int result;

	if (pc_pq.status(f->connection) != CONNECTION_OK)
		return lose(f, pc_pq.errorMessage(f->connection));
	pc_pq.setnonblocking(f->connection, true);
	pc_pq.setNoticeProcessor(f->connection, ignore_notice, NULL);
	PC_TRY(finish(f, pc_pq.sendQuery(f->connection, SETTINGS), NULL));
	result = query_once(f, &format, "SELECT portcullis.format_number()",
			    &(struct pc_fleet_params){ 0 });
	if (result)
		return result == -ENODATA && f->use == PC_FLEET_MAKES ? 0 : result;
	return pc_fleet_check_format(pc_fleet_number(format, 0, 0));
}

static void *dial(void *fleet)
{
	const struct pc_fleet *f = fleet;

	return pc_must(pc_pq.connectdbParams(keywords, VALUES(f), true));
}

int pc_fleet_connect(struct pc_fleet *f, bool wait)
{
	int64_t patience = f->patience;
	void *dialed = NULL;
	int result;

	if (!wait && !f->is_dialing)
		f->is_dialing = !pthread_create(&f->dialer, NULL, dial, f);
	if (f->is_dialing && pthread_tryjoin_np(f->dialer, &dialed))
		return -EINPROGRESS;
	f->is_dialing = false;
	f->connection = dialed ?: dial(f);
	f->patience = patience ?: GREETING_TIMEOUT;
	result = set_up(f);
	f->patience = patience;
	if (result)
		pc_fleet_disconnect(f);
	f->has_connected |= !result;
	return result;
}

/*
 * A server that answers and still refuses us will not change its mind, unless it has just come up.
 */
static int reconnect(struct pc_fleet *f, int64_t since)
{
	bool was_up = false;

	for (;;) {
		int result = f->connection ? 0 : pc_fleet_connect(f, true);

		if (result != -ENOTCONN || was_up ||
		    pc_clock_now(CLOCK_MONOTONIC) - since >
			    (f->has_connected ? LATER_TIMEOUT : FIRST_TIMEOUT))
			return result;
		pc_clock_sleep(PAUSE);
		was_up = !f->has_connected &&
			 pc_pq.pingParams(keywords, VALUES(f), true) == PQPING_OK;
	}
}

int pc_fleet_query(struct pc_fleet *f, PGresult **rows, const char *sql,
		   const struct pc_fleet_params *params)
{
	int result = -ENOTCONN;

	if (f->use == PC_FLEET_SERVES)
		return f->connection ? query_once(f, rows, sql, params) :
				       lose(f, "there is no connection");
	for (int tries = f->use == PC_FLEET_MAKES ? 1 : 3; tries-- && result == -ENOTCONN;) {
		PC_TRY(reconnect(f, pc_clock_now(CLOCK_MONOTONIC)));
		result = query_once(f, rows, sql, params);
	}
	return result;
}

int pc_fleet_execute(struct pc_fleet *f, const char *sql)
{
	PC_TRY(reconnect(f, pc_clock_now(CLOCK_MONOTONIC)));
	return finish(f, pc_pq.sendQuery(f->connection, sql), NULL);
}

static int add(struct pc_fleet_params *p, Oid type, const void *value, size_t len)
{
	p->types[p->count] = type;
	p->values[p->count] = value;
	p->lengths[p->count] = (int)len;
	p->formats[p->count] = type != TYPE_TEXT;
	return ++p->count;
}

int pc_fleet_add_number(struct pc_fleet_params *p, int64_t number)
{
	p->numbers[p->count] = htobe64(number);
	return add(p, TYPE_BIGINT, &p->numbers[p->count], sizeof(number));
}

int pc_fleet_add_text(struct pc_fleet_params *p, const char *text)
{
	return add(p, TYPE_TEXT, text, 0);
}

int pc_fleet_add_array(struct pc_fleet_params *p, const pc_buffer *array)
{
	return add(p, 0, array->items, array->len);
}

char *pc_fleet_json_text(const json_t *value)
{
	return pc_must(json_dumps(value, JSON_COMPACT));
}

int pc_fleet_call(struct pc_fleet *f, json_t **answer, const char *sql, const char *types, ...)
{
	struct pc_fleet_params params = { 0 };
	__strings pc_strings texts = { 0 };
	__rows PGresult *rows = NULL;
	va_list args;

	va_start(args, types);
	for (; *types; types++) {
		if (*types == 'i') {
			pc_fleet_add_number(&params, va_arg(args, int64_t));
		} else if (*types == 't') {
			pc_fleet_add_text(&params, va_arg(args, const char *));
		} else {
			pc_vec_push(&texts, pc_fleet_json_text(va_arg(args, const json_t *)));
			pc_fleet_add_text(&params, texts.items[texts.len - 1]);
		}
	}
	va_end(args);
	PC_TRY(pc_fleet_query(f, &rows, sql, &params));
	if (answer)
		*answer = pc_pq.ntuples(rows) ? pc_fleet_json(rows, 0, 0) : NULL;
	return 0;
}

int64_t pc_fleet_number(const PGresult *rows, int row, int column)
{
	const char *bytes = pc_pq.getvalue(rows, row, column);
	int len = pc_pq.getlength(rows, row, column);
	uint64_t number = len && (int8_t)*bytes < 0 ? UINT64_MAX : 0;

	for (int i = 0; i < len; i++)
		number = number << 8 | (uint8_t)bytes[i];
	return (int64_t)number;
}

const char *pc_fleet_text(const PGresult *rows, int row, int column)
{
	return pc_pq.getisnull(rows, row, column) ? NULL : pc_pq.getvalue(rows, row, column);
}

bool pc_fleet_is_text(const PGresult *rows, int column)
{
	return pc_pq.ftype(rows, column) == TYPE_TEXT;
}

/* The binary form of jsonb is its text after one byte. */
json_t *pc_fleet_json(const PGresult *rows, int row, int column)
{
	const char *text = pc_fleet_text(rows, row, column);

	return text ? json_loads(text + !pc_fleet_is_text(rows, column),
				 JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL) :
		      NULL;
}

int pc_fleet_take_notices(struct pc_fleet *f)
{
	bool has_any = false;

	if (!pc_pq.consumeInput(f->connection))
		return lose(f, pc_pq.errorMessage(f->connection));
	for (PGnotify *notice; (notice = pc_pq.notifies(f->connection)); has_any = true)
		pc_pq.freemem(notice);
	return has_any;
}
