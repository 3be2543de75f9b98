// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/activity.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/render.h"
#include "forensics/path_history.h"
#include "store/lineage.h"
#include "store/retention.h"
#include "store/sessions.h"

#define LOOKED_AT 40
#define SHOWN 5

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
	description =
		json_pack("{s:s?,s:O,s:s?,s:O?,s:s?,s:b,s:O?}", "session", row.name, "session_id",
			  id, "node", row.node, "group", json_object_get(row.details, "group"),
			  "started", result ? NULL : pc_time_format(row.started).text, "running",
			  !result && !row.ended, "tainted", json_object_get(taint, "cause"));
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
	json_t *then =
		json_pack("{s:[],s:[],s:[],s:b}", "alerts", "called", "wrote", "more", false);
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
