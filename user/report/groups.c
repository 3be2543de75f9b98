// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "report/groups.h"

#include <inttypes.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/text.h"
#include "events/render.h"
#include "events/request.h"

#define NAMES_KEPT 3
#define REQUESTS_NAMED 5 /* for one session, method, host and reason */

static const char *const decisions[] = { "approve", "refuse", "grant", "revoke", NULL };

struct item {
	struct pc_groups *groups;
	const struct pc_event_row *event;
	const json_t *fields;
	json_t *session;
	struct pc_id_text id;
};

struct pc_groups pc_groups_begin(void)
{
	static const char *const totals[] = { "events",	  "sessions", "tainted",     "alerts",
					      "findings", "denied",   "audited",     "hosts",
					      "sent",	  "received", "connections", "foreign",
					      "consumed", "lost",     "missing",     "unended",
					      "missed",	  "folded",   "requests" };
	struct pc_groups groups = { pc_tally_begin(), pc_tally_begin(), pc_tally_begin(),
				    pc_tally_begin(), pc_tally_begin(), pc_tally_begin(),
				    pc_tally_begin(), pc_tally_begin(), json_object(),
				    json_object() };

	for (size_t i = 0; i < PC_COUNT(totals); i++)
		pc_tally_add(groups.totals, totals[i], 0);
	return groups;
}

void pc_groups_clear(struct pc_groups *groups)
{
	pc_tally_clear(&groups->alerts);
	pc_tally_clear(&groups->denials);
	pc_tally_clear(&groups->hosts);
	pc_tally_clear(&groups->takings);
	pc_tally_clear(&groups->losses);
	pc_tally_clear(&groups->requests);
	pc_tally_clear(&groups->decisions);
	pc_tally_clear(&groups->named);
	json_decref(groups->totals);
	json_decref(groups->taints);
}

static bool is(const struct item *item, const char *type)
{
	return !strcmp(item->event->type, type);
}

static bool was(const struct item *item, const char *verdict)
{
	return !strcmp(item->event->verdict, verdict);
}

static void count(struct item *item, const char *key)
{
	json_t *own = json_object_get(item->session, key);

	pc_tally_add(item->groups->totals, key, 1);
	json_integer_set(own, json_integer_value(own) + 1);
}

static void begin_row(const struct item *item, json_t *row)
{
	json_object_update_new(row, json_pack("{s:s,s:o,s:s}", "time",
					      pc_time_format(item->event->time).text, "session",
					      pc_tally_text(item->event->session_name),
					      "session_id", item->id.text));
}

/* Counts the event in the row of those of its session that are @alike, which this takes over. */
static json_t *group(struct item *item, struct pc_tally_table *table, json_t *alike)
{
	json_auto_t *owned = alike;
	__free char *text = pc_json_dump(owned), *key = pc_format("%s%s", item->id.text, text);
	json_t *row = pc_tally_row(table, key, item->id.text);

	if (!row)
		return NULL;
	if (!json_object_size(row)) {
		begin_row(item, row);
		json_object_update(row, owned);
	}
	pc_tally_add(row, "count", 1);
	return row;
}

/* A refused install is thousands of paths, which must not crowd out every other denial. */
static json_t *name_request(const struct item *item)
{
	__free char *method = pc_text_get(item->fields, "method");
	__free char *host = pc_request_event_host(item->fields);
	__free char *whole = pc_request_event_line(item->fields);
	__free char *rest = pc_format("%s %s, other paths", method, host);
	__free char *key = pc_format("%s %.400s %.400s", item->id.text, rest,
				     pc_json_string(item->fields, "reason"));
	json_t *named = pc_tally_row(&item->groups->named, key, item->id.text);
	json_auto_t *line = pc_tally_text(whole);

	if (named && json_object_size(named) < REQUESTS_NAMED)
		json_object_set(named, json_string_value(line), json_true());
	return json_object_get(named, json_string_value(line)) ? json_incref(line) :
								 pc_tally_text(rest);
}

static json_t *describe(const struct item *item)
{
	return json_pack("{s:o,s:o,s:o,s:o,s:o}", "type", pc_tally_text(item->event->type),
			 "verdict", pc_tally_text(item->event->verdict), "what",
			 is(item, "request") ? name_request(item) :
					       pc_tally_subject(item->event->type, item->fields),
			 "process", pc_tally_field(item->fields, "comm"), "reason",
			 pc_tally_field(item->fields, "reason"));
}

static json_t *describe_alert(const struct item *item)
{
	const json_t *earlier = json_object_get(item->fields, "after_foreign");
	json_t *alike = describe(item);

	json_object_set_new(alike, "finding", pc_tally_field(item->fields, "finding"));
	json_object_set_new(alike, "audit", json_boolean(pc_json_has(item->fields, "audit")));
	json_object_set_new(alike, "writer_id",
			    pc_json_from_id(pc_json_id(earlier ?: item->fields, "writer_id")));
	if (earlier) {
		__free char *taking = pc_render_subject("foreign", earlier);
		__free char *what =
			pc_format("%s, after: %s", pc_json_string(alike, "what"), taking);

		json_object_set_new(alike, "what", pc_tally_text(what));
	}
	return alike;
}

static void add_alert(struct item *item)
{
	json_t *row = group(item, &item->groups->alerts, describe_alert(item));

	if (row && pc_json_has(item->fields, "finding"))
		json_object_set_new(row, "weight", json_integer(1));
}

static char *taint_key(const struct pc_event_row *event, const json_t *fields)
{
	return pc_format("%016" PRIx64 " %d", event->session, pc_json_has(fields, "audit"));
}

static json_t *taint_row(const struct pc_groups *groups, const struct pc_event_row *event,
			 const json_t *fields)
{
	__free char *key = taint_key(event, fields);

	return json_object_get(groups->taints, key);
}

/* A finding is an alert in its own right, and so is a secret that a tainted session reads. */
static bool is_about_taint(const struct pc_groups *groups, const struct pc_event_row *event,
			   const json_t *fields)
{
	if (!strcmp(event->type, "taint"))
		return event->alert;
	return event->alert && pc_json_is(fields, "action", "taint") &&
	       !pc_json_has(fields, "finding") &&
	       (strcmp(event->type, "secret") != 0 || !taint_row(groups, event, fields));
}

/* The first read stands in for the `taint` event, which may be lost or outside the span. */
bool pc_groups_tells_taint(const struct pc_groups *groups, const struct pc_event_row *event,
			   const json_t *fields)
{
	return is_about_taint(groups, event, fields) &&
	       (!strcmp(event->type, "taint") || !taint_row(groups, event, fields));
}

/* A taint and all the reads that would have caused it are one alert, in one row. */
static void add_to_taint(struct item *item)
{
	struct pc_groups *groups = item->groups;
	json_t *row = taint_row(groups, item->event, item->fields);
	__free char *key = taint_key(item->event, item->fields);

	if (row) {
		pc_tally_add(groups->totals, "folded", 1);
	} else {
		count(item, "alerts");
		row = group(item, &groups->alerts, describe_alert(item));
		json_object_set(groups->taints, key, row);
	}
	if (!row)
		return;
	if (is(item, "taint"))
		json_object_update_new(row, describe_alert(item));
	json_object_update_new(row, json_pack("{s:s,s:i}", "type", "taint", "weight", 1));
	pc_tally_add(row, "reads", !is(item, "taint"));
}

/* Takes @name over. */
static void add_name(json_t *names, json_t *name)
{
	json_auto_t *owned = name;

	if (json_array_size(names) < NAMES_KEPT && json_string_length(owned) &&
	    !pc_json_contains(names, owned))
		json_array_append(names, owned);
}

static void add_call(struct item *item)
{
	const json_t *fields = item->fields;
	json_auto_t *name = pc_tally_field(fields, pc_json_has(fields, "name") ? "name" : "addr");
	__free char *peer = pc_host_port(json_string_value(name), pc_json_number(fields, "port"));
	__free char *host = pc_format("%s%s", peer,
				      strcmp(pc_json_string(fields, "proto"), "udp") ? "" : "/udp");
	json_t *sums[] = { item->groups->totals, NULL };

	if (!json_string_length(name))
		return;
	sums[1] = pc_tally_row(&item->groups->hosts, host, item->id.text);
	if (sums[1] && !json_object_size(sums[1]))
		json_object_update_new(sums[1],
				       json_pack("{s:s,s:s,s:o,s:s,s:[]}", "host", host, "time",
						 pc_time_format(item->event->time).text, "session",
						 pc_tally_text(item->event->session_name),
						 "session_id", item->id.text, "processes"));
	if (sums[1])
		add_name(json_object_get(sums[1], "processes"), pc_tally_field(fields, "comm"));
	for (size_t i = 0; i < PC_COUNT(sums) && sums[i]; i++) {
		pc_tally_add(sums[i], "connections", is(item, "connect"));
		pc_tally_add(sums[i], "sent", pc_json_number(fields, "sent"));
		pc_tally_add(sums[i], "received", pc_json_number(fields, "received"));
	}
}

/* Shortens the row's `below` to the directory that also holds @path. */
static void note_directory(json_t *row, const char *path)
{
	const char *known = pc_json_has(row, "below") ? pc_json_string(row, "below") : path;
	size_t len = 0;

	for (size_t at = 0; known[at] && known[at] == path[at]; at++)
		len = path[at] == '/' ? at + 1 : len;
	json_object_set_new(row, "below", json_stringn(path, len));
}

static void add_request(struct item *item)
{
	const json_t *fields = item->fields;
	__free char *host = pc_request_event_host(fields);
	const char *method = pc_request_event_method(fields);
	int64_t status = pc_json_number(fields, "status");
	json_t *row = group(item, &item->groups->requests,
			    json_pack("{s:o,s:o,s:o,s:[],s:[]}", "host", pc_tally_text(host),
				      "method", pc_tally_text(method), "verdict",
				      pc_tally_text(item->event->verdict), "paths", "credentials"));
	json_auto_t *path = pc_tally_field(fields, "path");
	bool reads = pc_text_choice(method, (const char *const[]){ "GET", "HEAD", NULL }) >= 0;

	count(item, "requests");
	if (!row)
		return;
	json_object_set_new(row, "weight", json_integer(2 * !was(item, "allow") + !reads));
	note_directory(row, json_string_value(path));
	add_name(json_object_get(row, "paths"), json_incref(path));
	add_name(json_object_get(row, "credentials"), pc_tally_field(fields, "credential"));
	pc_tally_add(row, "failed", !was(item, "deny") && (!status || status >= 400));
	pc_tally_add(row, "sent", pc_json_number(fields, "sent"));
	pc_tally_add(row, "received", pc_json_number(fields, "received"));
}

/* The row of the session's reads that are like @event. It is empty if it is new. */
static json_t *taking_row(struct pc_groups *groups, const struct pc_event_row *event)
{
	struct pc_packed fields = event->fields;
	struct pc_id_text id = pc_id_format(event->session);
	__vec pc_buffer key = { 0 };

	pc_buffer_add_text(&key, id.text);
	pc_buffer_add_number(&key, pc_packed_is(fields, "reason_code", "tainted_writer") << 3 |
					   pc_packed_has(fields, "inferred") << 2 |
					   !strcmp(event->verdict, "deny") << 1 |
					   pc_event_has_missed(event));
	pc_buffer_add_text(&key, event->type);
	pc_buffer_add_text(&key, pc_packed_string(fields, "writer_id") ?: "");
	return pc_tally_row(&groups->takings, pc_buffer_text(&key), id.text);
}

static void add_taking(struct item *item)
{
	json_t *row = taking_row(item->groups, item->event);
	bool missed = pc_event_has_missed(item->event);
	json_auto_t *fields = NULL;
	__free char *place = NULL;

	count(item, missed ? "missed" : is(item, "foreign") ? "foreign" : "consumed");
	if (row && json_array_size(json_object_get(row, "files")) < NAMES_KEPT) {
		fields = pc_render_fields(item->event);
		place = pc_render_place(fields);
	}
	if (row && !json_object_size(row)) {
		begin_row(item, row);
		json_object_update_new(
			row, json_pack("{s:o,s:o,s:s,s:b,s:b,s:b,s:b,s:[],s:i,s:i}", "writer",
				       pc_tally_field(fields, "writer"), "writer_id",
				       pc_json_from_id(pc_json_id(fields, "writer_id")), "kind",
				       item->event->type, "writer_tainted",
				       pc_json_is(fields, "reason_code", "tainted_writer"),
				       "inferred", pc_json_has(fields, "inferred"), "denied",
				       was(item, "deny"), "missed", missed, "files", "count", 0,
				       "weight", is(item, "foreign") && !missed));
	}
	if (place)
		add_name(json_object_get(row, "files"), pc_tally_text(place));
	if (row)
		pc_tally_add(row, "count", 1);
}

static void add_loss(struct item *item)
{
	int64_t lost = pc_json_number(item->fields, "count");
	json_t *row = group(item, &item->groups->losses,
			    json_pack("{s:o,s:b}", "reason", pc_tally_field(item->fields, "reason"),
				      "counted", lost > 0));

	pc_tally_add(item->groups->totals, "lost", lost);
	if (row)
		pc_tally_add(row, "events", lost);
}

void pc_groups_add(struct pc_groups *groups, const struct pc_event_row *event, const json_t *fields,
		   json_t *session)
{
	struct item item = { groups, event, fields, session, pc_id_format(event->session) };
	/* As in a session's own totals, the harmless ones, which are no alerts, do not count. */
	bool refused = event->alert && (was(&item, "deny") || was(&item, "audit"));
	bool finding = pc_json_has(fields, "finding"),
	     taint = is_about_taint(groups, event, fields);

	count(&item, "events");
	if (event->alert && !taint)
		count(&item, "alerts");
	if (finding)
		count(&item, "findings");
	if (refused) {
		count(&item, was(&item, "deny") ? "denied" : "audited");
		group(&item, &groups->denials, describe(&item));
	}
	if (is(&item, "lost"))
		add_loss(&item);
	else if (taint)
		add_to_taint(&item);
	else if (finding || (event->alert && !refused))
		add_alert(&item);
	if (pc_event_type_has(event->type, PC_IS_READ))
		add_taking(&item);
	if (is(&item, "control") &&
	    pc_text_choice(pc_json_string(fields, "action"), decisions) >= 0)
		group(&item, &groups->decisions, describe(&item));
	if (is(&item, "request") && pc_json_has(fields, "method"))
		add_request(&item);
	if ((is(&item, "flow") || (is(&item, "connect") && !was(&item, "deny"))) &&
	    !pc_json_has(fields, "inbound"))
		add_call(&item);
}

bool pc_groups_add_routine(struct pc_groups *groups, const struct pc_event_row *event,
			   json_t *session)
{
	struct item item = { groups, event, NULL, session, pc_id_format(event->session) };
	bool is_read = pc_event_type_has(event->type, PC_IS_READ);

	if (event->alert ||
	    !(is_read || is(&item, "file") || is(&item, "exec") || is(&item, "dns")))
		return false;
	count(&item, "events");
	if (is_read)
		add_taking(&item);
	return true;
}
