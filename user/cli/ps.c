// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "cgroup/control.h"
#include "cgroup/session_cgroup.h"
#include "cli/sessions.h"
#include "cli/source.h"
#include "collector/pinned_rows.h"
#include "events/render.h"
#include "loader/maps.h"
#include "session/finish.h"
#include "store/lineage.h"
#include "store/sessions.h"

struct options {
	struct pc_session_options sessions;
	struct pc_source source;
	bool all, json;
};

/* Without the kernel to ask, it is what the last event with one of these two actions says. */
static bool was_last_told(const struct pc_host *host, const struct pc_session_row *row,
			  const char *action, const char *opposite)
{
	return !row->ended && host->store &&
	       pc_store_was_last_action(host->store, row->id, action, opposite) > 0;
}

static const char *state_of(const struct pc_host *host, const struct pc_session_row *row)
{
	if (row->ended)
		return "ended";
	if (!host->instance)
		return was_last_told(host, row, "freeze", "thaw") ? "frozen" : "running";
	if (pc_control_shows(host->instance, row->id, "frozen 1"))
		return "frozen";
	if (pc_session_row_kind(row) != PC_KIND_RUN)
		return pc_is_unwatched(host, row, false) ? "orphaned" : "running";
	return pc_instance_is_locked(host->instance, row->id) ? "running" : "orphaned";
}

static enum pc_taint live_taint(const struct pc_host *host, const struct pc_session_row *row)
{
	struct pc_session session;

	if (row->ended || !host->instance || host->instance->pins < 0 ||
	    pc_map_find_session(host->instance, row->id, &session))
		return PC_TAINT_NONE;
	return session.taint;
}

static bool is_tainted(const struct pc_host *host, const struct pc_session_row *row)
{
	json_auto_t *taint = NULL;

	return live_taint(host, row) == PC_TAINT_NARROW ||
	       (host->store && !pc_store_taint_of(host->store, row->id, &taint) && taint);
}

static bool is_isolated(const struct pc_host *host, const struct pc_session_row *row)
{
	return host->instance ? live_taint(host, row) == PC_TAINT_CUT :
				was_last_told(host, row, "isolate", "");
}

static json_t *row_json(const struct pc_host *host, const struct pc_session_row *row)
{
	static const char *const facts[] = { "mode",	     "group",	      "pid",
					     "command",	     "cgroup",	      "escapable",
					     "file_backend", "policy_digest", "command_hex",
					     "labels",	     "within" };
	json_t *object =
		json_pack("{s:s,s:o,s:s,s:s,s:s?,s:o}", "session", row->name, "session_id",
			  json_sprintf(PC_ID_FORMAT, row->id), "state", state_of(host, row),
			  "started", pc_time_format(row->started).text, "ended",
			  row->ended ? pc_time_format(row->ended).text : NULL, "exit_status",
			  row->status == PC_NO_STATUS ? json_null() : json_integer(row->status));

	for (size_t i = 0; i < PC_COUNT(facts); i++)
		json_object_set(object, facts[i], json_object_get(row->details, facts[i]));
	json_object_set_new(object, "node", pc_json_text(row->node));
	json_object_set_new(object, "kind", json_string(pc_kind_names[pc_session_row_kind(row)]));
	json_object_set_new(object, "tainted", json_boolean(is_tainted(host, row)));
	json_object_set_new(object, "isolated", json_boolean(is_isolated(host, row)));
	return object;
}

/* A job has no command of its own, and its cgroup tells less than its repository and ref. */
static char *command_of(const struct pc_session_row *row)
{
	const json_t *labels = json_object_get(row->details, "labels");
	bool has_command = json_array_size(json_object_get(row->details, "command"));
	__free char *command = pc_render_command(row->details, "command");
	__free char *repository = pc_text_get(labels, "repository"),
		    *ref = pc_text_get(labels, "ref");

	if (!*repository && !*ref)
		return has_command ? pc_take(command) : pc_text_get(row->details, "cgroup");
	return pc_format("%s%s(%s%s%s)", command, has_command ? "  " : "", repository,
			 *repository && *ref ? " " : "", ref);
}

static void print_table(const struct pc_host *host, const pc_session_rows *rows, bool has_nodes)
{
	int width = strlen("NAME"), node_width = has_nodes ? strlen("NODE  ") : 0;

	pc_vec_each(row, rows) {
		width = MAX(width, (int)strlen(row->name));
		node_width = has_nodes ? MAX(node_width, (int)strlen(row->node) + 2) : 0;
	}
	printf("%-16s  %-*s  %-*s%-9s  %-7s  %-20s  %s\n", "ID", width, "NAME", node_width,
	       has_nodes ? "NODE" : "", "STATE", "MODE", "STARTED", "COMMAND");
	pc_vec_each(row, rows) {
		__free char *command = command_of(row), *mode = pc_text_get(row->details, "mode");
		__free char *name = pc_text_escape(row->name, strlen(row->name));
		__free char *node = pc_text_escape(row->node, has_nodes ? strlen(row->node) : 0);
		__free char *state = row->status == PC_NO_STATUS ?
					     pc_strdup(state_of(host, row)) :
					     pc_format("exit %d", row->status);

		printf(PC_ID_FORMAT "  %-*s  %-*s%-9s  %-7s  %.19sZ  %s%s\n", row->id, width, name,
		       node_width, node, state, mode, pc_time_format(row->started).text, command,
		       is_isolated(host, row) ? "  (isolated)" :
		       is_tainted(host, row)  ? "  (tainted)" :
						"");
	}
}

static int find_sessions(struct pc_host *host, const struct options *options, pc_session_rows *rows)
{
	bool all = options->all || options->source.from.len;
	int result = pc_source_open(host, &options->source, false) ?:
			     pc_store_list_sessions(host->store, all, rows);

	if (!result || result == -ENOTSUP || !host->instance || host->instance->pins < 0)
		return result == -ENOENT ? 0 : result;
	pc_say("warning: only the sessions that are running can be listed: %s", pc_error_message());
	pc_session_rows_clear(rows);
	*rows = (pc_session_rows){ 0 };
	pc_pinned_rows_list(host->instance, rows);
	return 0;
}

static void keep_chosen(pc_session_rows *rows, const struct pc_session_filter *filter)
{
	size_t kept = 0;

	pc_vec_each(row, rows) {
		if (pc_session_filter_takes(filter, row->id, row->details))
			rows->items[kept++] = *row;
		else
			pc_session_row_clear(row);
	}
	rows->len = kept;
}

static int list_sessions(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__session_rows pc_session_rows rows = { 0 };
	__host struct pc_host host = { 0 };
	__session_filter struct pc_session_filter filter = { 0 };
	json_t *list;

	PC_TRY(pc_cli_parse_sessions(&options->sessions, &filter));
	PC_TRY(find_sessions(&host, options, &rows));
	keep_chosen(&rows, &filter);
	if (!options->json) {
		print_table(&host, &rows, options->source.fleet || options->source.from.len);
		return 0;
	}
	list = json_array();
	pc_vec_each(row, &rows)
		json_array_append_new(list, row_json(&host, row));
	pc_cli_print_json(list);
	return 0;
}

const struct pc_cli_command pc_cli_ps = {
	.name = "ps",
	.summary = "List sessions",
	.details =
		"An orphaned session has lost its 'run' process, or the keeper of its file tracing. It stays\n"
		"under its policy until it ends. With --from, those that have ended are listed too.\n",
	.options =
		(const struct pc_option[]){
			{ "all", 'a', NULL, PC_OPTION_FLAG, offsetof(struct options, all),
			  "also list those that have ended" },
			{ "json", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, json),
			  "print a JSON array" },
			PC_SESSION_OPTIONS(offsetof(struct options, sessions)),
			PC_SOURCE_OPTIONS(offsetof(struct options, source)),
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = list_sessions,
};
