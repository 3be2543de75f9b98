// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/activity.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/render.h"
#include "forensics/expected.h"
#include "forensics/path_history.h"
#include "store/lineage.h"
#include "store/retention.h"
#include "store/sessions.h"

#define LOOKED_AT 40
#define SHOWN 5
#define ROWS_MAX 200000

void pc_activity_add_gap(json_t *trace, const json_t *described, uint64_t session,
			 const char *reason)
{
	json_t *id = pc_json_from_id(session);
	json_t *name =
		json_object_get(json_object_get(described, json_string_value(id)), "session");

	json_array_append_new(
		json_object_get(trace, "gaps"),
		json_pack("{s:O?,s:o,s:s}", "session", name, "session_id", id, "reason", reason));
}

int pc_activity_add_store_gaps(struct pc_store *store, json_t *trace, int64_t since)
{
	json_auto_t *gaps = json_array();
	int64_t horizon = 0;
	json_t *gap;
	size_t i;

	PC_TRY(pc_store_gaps(store, gaps));
	PC_TRY(pc_store_horizon(store, &horizon));
	json_array_foreach(gaps, i, gap)
		pc_activity_add_gap(trace, NULL, 0, pc_json_string(gap, "reason"));
	if (horizon && horizon >= since) {
		__free char *reason = pc_format("some events up to %.19sZ have expired",
						pc_time_format(horizon).text);

		pc_activity_add_gap(trace, NULL, 0, reason);
	}
	return 0;
}

static int add_losses(struct pc_store *store, json_t *trace, json_t *described, uint64_t session)
{
	json_auto_t *losses = json_array();
	int64_t expired = 0;
	json_t *loss;
	size_t i;

	PC_TRY(pc_store_count_expired(store, session, &expired));
	if (expired) {
		__free char *reason = pc_format(
			"%" PRId64 " of its events have expired, or are not in these files",
			expired);

		pc_activity_add_gap(trace, described, session, reason);
	}
	PC_TRY(pc_store_losses(store, session, losses));
	json_array_foreach(losses, i, loss) {
		__free char *count = pc_render_subject("lost", loss);
		__free char *reason =
			pc_format("lost %s: %s", count, pc_json_string(loss, "reason"));

		pc_activity_add_gap(trace, described, session, reason);
	}
	return 0;
}

int pc_activity_describe(struct pc_store *store, json_t *trace, json_t *described, uint64_t session)
{
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *id = pc_json_from_id(session), *taint = NULL;
	json_t *description;
	int result;

	if (json_object_get(described, json_string_value(id)))
		return 0;
	result = pc_store_get_session(store, session, &row);
	if (result != -ENOENT)
		PC_TRY(result ?: pc_store_taint_of(store, session, &taint));
	description = json_pack("{s:s?,s:O,s:s?,s:O?,s:s?,s:b,s:O?,s:O?}", "session", row.name,
				"session_id", id, "node", row.node, "group",
				json_object_get(row.details, "group"), "started",
				result ? NULL : pc_time_format(row.started).text, "running",
				!result && !row.ended, "tainted", json_object_get(taint, "cause"),
				"labels", json_object_get(row.details, "labels"));
	json_object_set(described, json_string_value(id), description);
	json_array_append_new(json_object_get(trace, "sessions"), description);
	if (result)
		pc_activity_add_gap(trace, described, session,
				    "its events have expired, or are not in these files");
	return add_losses(store, trace, described, session);
}

/* Takes @line over. */
static void add_line(json_t *then, const char *key, char *line)
{
	json_auto_t *text = pc_json_text(line);
	json_t *list = json_object_get(then, key);

	free(line);
	if (pc_json_contains(list, text))
		return;
	if (json_array_size(list) < SHOWN)
		json_array_append(list, text);
	else
		json_object_set_new(then, "more", json_true());
}

static char *tell_alert(const json_t *event)
{
	const char *type = pc_json_string(event, "type"),
		   *verdict = pc_json_string(event, "verdict");
	bool lookup = !strcmp(type, "dns");
	__free char *subject = lookup ? pc_text_get(event, "name") : pc_render_subject(type, event);

	return pc_format("%s%s %s",
			 !strcmp(verdict, "deny")  ? "denied " :
			 !strcmp(verdict, "audit") ? "would be denied " :
						     "",
			 lookup ? "lookup of" : type, subject);
}

int pc_activity_since(struct pc_store *store, json_t *description, int64_t time)
{
	json_auto_t *alerts = json_array(), *hosts = json_array(), *changes = json_array();
	json_t *then = json_pack("{s:[],s:[],s:[],s:b,s:s?}", "alerts", "called", "wrote", "more",
				 false, "since", time ? pc_time_format(time).text : NULL);
	uint64_t session = pc_json_id(description, "session_id");
	json_t *row;
	size_t i;

	json_object_set_new(description, "then", then);
	PC_TRY(pc_store_alerts_since(store, session, time, LOOKED_AT, alerts));
	PC_TRY(pc_store_hosts_since(store, session, time, LOOKED_AT, hosts));
	PC_TRY(pc_store_changes_since(store, session, time, LOOKED_AT, changes));
	if (json_array_size(alerts) == LOOKED_AT || json_array_size(changes) == LOOKED_AT)
		json_object_set_new(then, "more", json_true());
	json_array_foreach(alerts, i, row)
		add_line(then, "alerts", tell_alert(row));
	json_array_foreach(hosts, i, row)
		add_line(then, "called", pc_text_get(row, "host"));
	json_array_foreach(changes, i, row)
		if (pc_change_is_write(row) && !pc_change_is_undone(changes, i))
			add_line(then, "wrote", pc_render_place(row));
	return 0;
}

struct conduct {
	struct pc_store *store;
	uint64_t session;
	int64_t exposed, taken;
	json_t *facts;
};

static void note_if_cut(struct conduct *c, const json_t *rows, size_t limit)
{
	if (json_array_size(rows) == limit)
		json_object_set_new(c->facts, "more", json_true());
}

static int add_commands(struct conduct *c)
{
	json_auto_t *commands = json_array();
	json_t *row;
	size_t i;

	PC_TRY(pc_store_commands_since(c->store, c->session, c->taken, LOOKED_AT, commands));
	note_if_cut(c, commands, LOOKED_AT);
	json_array_foreach(commands, i, row)
		add_line(c->facts, "ran", pc_render_subject("exec", row));
	return 0;
}

/* Unexpected names are left to add_writes. */
static int add_alerts(struct conduct *c)
{
	json_auto_t *alerts = json_array();
	json_t *row;
	size_t i;

	PC_TRY(pc_store_alerts_since(c->store, c->session, c->exposed, LOOKED_AT, alerts));
	note_if_cut(c, alerts, LOOKED_AT);
	json_array_foreach(alerts, i, row)
		if (!pc_json_is(row, "finding", "unexpected_name"))
			add_line(c->facts, "alerts", tell_alert(row));
	return 0;
}

/* The new ones come first, and of each kind those that were sent most. */
static int add_hosts(struct conduct *c)
{
	json_auto_t *hosts = json_array(), *known = json_array();
	json_t *listed = json_object_get(c->facts, "hosts"), *row;
	size_t i;

	PC_TRY(pc_store_uploads_since(c->store, c->session, c->exposed, ROWS_MAX, hosts));
	json_array_foreach(hosts, i, row) {
		bool is_new = c->taken && pc_json_number(row, "first") >= c->taken;
		__free char *host = pc_text_get(row, "host");

		json_array_append_new(is_new ? listed : known,
				      json_pack("{s:o,s:b,s:O}", "host", pc_json_text(host), "new",
						is_new, "sent", json_object_get(row, "sent")));
	}
	json_array_extend(listed, known);
	for (i = json_array_size(listed); i > SHOWN; i--) {
		json_array_remove(listed, i - 1);
		json_object_set_new(c->facts, "more", json_true());
	}
	return 0;
}

static int add_writes(struct conduct *c)
{
	json_auto_t *paths = json_array(), *changes = json_array();
	__expected pc_expected expected = { 0 };
	int64_t routine = 0;
	json_t *row;
	size_t i;

	PC_TRY(pc_expected_read(c->store, c->session, &expected));
	if (expected.len)
		PC_TRY(pc_store_paths_written_since(c->store, c->session, c->exposed, ROWS_MAX,
						    paths));
	note_if_cut(c, paths, ROWS_MAX);
	json_array_foreach(paths, i, row) {
		enum pc_name_standing standing = pc_expected_judge(&expected, row);

		routine += standing == PC_NAME_EXPECTED;
		if (standing == PC_NAME_UNEXPECTED)
			add_line(c->facts, "unexpected", pc_render_place(row));
	}
	json_object_set_new(c->facts, "routine_writes", json_integer(routine));
	PC_TRY(pc_store_changes_since(c->store, c->session, c->exposed, LOOKED_AT, changes));
	json_array_foreach(changes, i, row) {
		if (pc_expected_judge(&expected, row) != PC_NAME_UNCHECKED)
			continue;
		note_if_cut(c, changes, LOOKED_AT);
		if (pc_change_is_write(row) && !pc_change_is_undone(changes, i))
			add_line(c->facts, "wrote", pc_render_place(row));
	}
	return 0;
}

int pc_activity_conduct(struct pc_store *store, json_t *description, int64_t taken)
{
	const json_t *then = json_object_get(description, "then");
	struct conduct c = { store, pc_json_id(description, "session_id"),
			     .facts = json_pack("{s:[],s:[],s:[],s:[],s:[],s:b}", "ran", "alerts",
						"hosts", "unexpected", "wrote", "more", false) };

	if (pc_json_has(then, "since"))
		pc_time_parse(pc_json_string(then, "since"), &c.exposed);
	c.taken = taken ?: c.exposed;
	json_object_set_new(description, "conduct", c.facts);
	return add_commands(&c) ?: add_alerts(&c) ?: add_hosts(&c) ?: add_writes(&c);
}

static void tell_each(const json_t *conduct, const char *key, const char *before, pc_strings *lines)
{
	const json_t *list = json_object_get(conduct, key);

	for (size_t i = 0; i < json_array_size(list); i++)
		pc_vec_push(lines,
			    pc_format("%s%s", before, json_string_value(json_array_get(list, i))));
}

static char *tell_host(const json_t *host)
{
	int64_t sent = pc_json_number(host, "sent");
	__free char *upload = pc_format(", and sent %" PRId64 " bytes", sent);

	return pc_format("called %s%s%s", pc_json_string(host, "host"),
			 pc_json_flag(host, "new") ? " for the first time" : "",
			 sent ? upload : "");
}

void pc_activity_tell(const json_t *description, pc_strings *lines)
{
	const json_t *conduct = json_object_get(description, "conduct");
	int64_t routine = pc_json_number(conduct, "routine_writes");
	__free char *wrote = NULL;
	json_t *item;
	size_t i;

	tell_each(conduct, "ran", "ran ", lines);
	tell_each(conduct, "alerts", "", lines);
	json_array_foreach(json_object_get(conduct, "hosts"), i, item)
		pc_vec_push(lines, tell_host(item));
	tell_each(conduct, "unexpected", "wrote the unexpected name ", lines);
	json_array_foreach(json_object_get(conduct, "wrote"), i, item) {
		__free char *before = wrote;

		wrote = pc_format("%s%s%s", before ?: "wrote ", before ? ", " : "",
				  json_string_value(item));
	}
	if (wrote)
		pc_vec_push(lines, pc_take(wrote));
	if (routine)
		pc_vec_push(lines, pc_format("wrote %" PRId64 " expected path%s, as is routine",
					     routine, routine == 1 ? "" : "s"));
}
