// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/trace_output.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "events/render.h"
#include "forensics/activity.h"
#include "forensics/reach.h"

#define FOLDED_SHOWN 5
#define REPEATS_FOLDED 3 /* or more */

struct drawing {
	FILE *out;
	const json_t *trace;
	json_t *sessions; /* by id */
	json_t *children; /* lists of edges, by direction and the id of the near end */
	json_t *drawn;	  /* the ids in the tree at hand */
};

static void clear_drawing(struct drawing *d)
{
	json_decref(d->sessions);
	json_decref(d->children);
	json_decref(d->drawn);
}

static bool is(const json_t *object, const char *key, const char *value)
{
	return !strcmp(pc_json_string(object, key), value);
}

static char *children_key(bool down, const char *id)
{
	return pc_format("%d%s", down, id);
}

static struct drawing begin_drawing(FILE *out, const json_t *trace)
{
	struct drawing d = { out, trace, json_object(), json_object(), json_object() };
	json_auto_t *edges = json_copy(json_object_get(trace, "edges"));
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(trace, "sessions"), i, item)
		json_object_set(d.sessions, pc_json_string(item, "session_id"), item);
	pc_edges_sort(edges);
	json_array_foreach(edges, i, item) {
		bool down = is(item, "direction", "downstream");
		__free char *key = children_key(down, pc_json_string(item, down ? "from" : "to"));

		if (is(item, "via", "index"))
			continue;
		if (!json_object_get(d.children, key))
			json_object_set_new(d.children, key, json_array());
		json_array_append(json_object_get(d.children, key), item);
	}
	return d;
}

/* A job's own group names its repository, and a pod's session is named after the pod. */
static char *source_of(const json_t *session)
{
	const json_t *labels = json_object_get(session, "labels");
	const char *repository = pc_json_string(labels, "repository");

	if (pc_json_has(labels, "pod") ||
	    (*repository && strstr(pc_json_string(session, "group"), repository)))
		return pc_strdup("");
	return pc_render_source(labels);
}

static char *title_of(const json_t *session)
{
	__free char *name = pc_text_get(session, "session"), *group = pc_text_get(session, "group");
	__free char *source = source_of(session);

	return pc_format("%s%s(%s%s%s%s%s%s%s)", name, *name ? " " : "",
			 pc_json_string(session, "session_id"), *source ? ", " : "", source,
			 *group ? ", group " : "", group,
			 pc_json_has(session, "tainted") ? ", tainted" : "",
			 pc_json_flag(session, "running") ? ", running" : "");
}

static void draw_conduct(struct drawing *d, const json_t *session, const char *indent)
{
	__strings pc_strings lines = { 0 };

	pc_activity_tell(session, &lines);
	pc_vec_each(line, &lines)
		fprintf(d->out, "%sthen %s\n", indent, *line);
	if (pc_json_flag(json_object_get(session, "conduct"), "more"))
		fprintf(d->out, "%sand more; see 'portcullis tail --session %s'\n", indent,
			pc_json_string(session, "session_id"));
}

static const json_t *children_of(const struct drawing *d, bool down, const char *id)
{
	__free char *key = children_key(down, id);

	return json_object_get(d->children, key);
}

static void draw_step(struct drawing *d, const json_t *session, const json_t *edge,
		      const char *indent, bool last)
{
	__free char *title = title_of(session), *how = pc_edge_tell(edge);

	fprintf(d->out, "%s%s %s: %s, at %.19sZ\n", indent, last ? "└─" : "├─", title, how,
		pc_json_string(pc_edge_chief(edge), "time"));
}

/* Where all take each other's cached objects, most steps lead to a session that has its place. */
static size_t fold_repeats(const json_t *all, json_t *edges)
{
	json_t *edge;
	size_t i;

	json_array_foreach(all, i, edge)
		if (pc_json_has(edge, "main") || !is(edge, "via", "own_file"))
			json_array_append(edges, edge);
	if (json_array_size(all) - json_array_size(edges) < REPEATS_FOLDED) {
		json_array_clear(edges);
		json_array_extend(edges, (json_t *)all);
	}
	return json_array_size(all) - json_array_size(edges);
}

static void draw_branches(struct drawing *d, bool down, const char *id, const char *indent)
{
	json_auto_t *edges = json_array();
	size_t repeats = fold_repeats(children_of(d, down, id), edges);

	for (size_t i = 0; i < json_array_size(edges); i++) {
		const json_t *edge = json_array_get(edges, i);
		const char *far = pc_json_string(edge, down ? "to" : "from");
		const json_t *session = json_object_get(d->sessions, far);
		bool last = i + 1 == json_array_size(edges) && !repeats;
		__free char *deeper = pc_format("%s%s", indent, last ? "   " : "│  ");
		__free char *beside =
			pc_format("%s%s", deeper, children_of(d, down, far) ? "│  " : "   ");

		draw_step(d, session, edge, indent, last);
		json_object_set_new(d->drawn, far, json_true());
		if (!pc_json_has(edge, "main"))
			continue;
		if (down)
			draw_conduct(d, session, beside);
		draw_branches(d, down, far, deeper);
	}
	if (repeats)
		fprintf(d->out, "%s└─ and %zu sessions that are shown elsewhere\n", indent,
			repeats);
}

/* The hosts that the fewest of them called come first, as those are the ones to look at. */
static void draw_hosts_of(struct drawing *d, const json_t *sessions)
{
	json_auto_t *counts = json_object(), *hosts = json_array();
	json_t *session, *host;
	const char *name;
	size_t i, j;

	json_array_foreach(sessions, i, session) {
		json_array_foreach(json_object_get(json_object_get(session, "then"), "called"), j,
				   host) {
			name = json_string_value(host);
			json_object_set_new(counts, name,
					    json_integer(pc_json_number(counts, name) + 1));
		}
	}
	json_object_foreach(counts, name, host)
		json_array_append_new(hosts, json_pack("{s:s,s:O}", "host", name, "count", host));
	pc_json_sort(hosts, "count");
	for (i = 0; i < json_array_size(hosts) && i < FOLDED_SHOWN; i++)
		fprintf(d->out, "%s%" PRId64 " called %s", i ? ", " : "; then ",
			pc_json_number(json_array_get(hosts, i), "count"),
			pc_json_string(json_array_get(hosts, i), "host"));
	fputs(json_array_size(hosts) > FOLDED_SHOWN ? ", and more" : "", d->out);
}

static void draw_folded(struct drawing *d, const json_t *sessions, bool down)
{
	size_t count = json_array_size(sessions);

	fprintf(d->out, "└─ %zu session%s with routine traffic: ", count, count == 1 ? "" : "s");
	for (size_t i = 0; i < count && i < FOLDED_SHOWN; i++) {
		const json_t *session = json_array_get(sessions, i);
		__free char *name = pc_text_get(
			session, pc_json_has(session, "session") ? "session" : "session_id");

		fprintf(d->out, "%s%s", i ? ", " : "", name);
	}
	if (count > FOLDED_SHOWN)
		fprintf(d->out, " and %zu more", count - FOLDED_SHOWN);
	if (down)
		draw_hosts_of(d, sessions);
	fputc('\n', d->out);
}

/* Those that the tree has no place for, since an index lies on every way to them. */
static void draw_rest(struct drawing *d, const json_t *reached, bool down)
{
	json_auto_t *apart = json_array(), *folded = json_array();
	json_t *item;
	size_t i;

	json_array_foreach(reached, i, item) {
		json_t *session = json_object_get(item, "session");

		if (json_object_get(d->drawn, pc_json_string(session, "session_id")))
			continue;
		if (pc_json_flag(item, "stands_out"))
			json_array_append(apart, item);
		else
			json_array_append(folded, session);
	}
	if (json_array_size(apart) || json_array_size(folded))
		fprintf(d->out,
			"\n%s only through index files and directories that sessions share:\n",
			down ? "Reached" : "Came before it");
	json_array_foreach(apart, i, item) {
		bool last = i + 1 == json_array_size(apart) && !json_array_size(folded);

		draw_step(d, json_object_get(item, "session"), json_object_get(item, "edge"), "",
			  last);
		if (down)
			draw_conduct(d, json_object_get(item, "session"),
				     last ? "      " : "│     ");
	}
	if (json_array_size(folded))
		draw_folded(d, folded, down);
}

static void draw_half(struct drawing *d, bool down, const char *id, const char *heading)
{
	json_auto_t *reached = pc_reach_list(d->trace, down);

	if (children_of(d, down, id) || !json_array_size(reached))
		fprintf(d->out, "\n%s:%s\n", heading,
			children_of(d, down, id) ? "" : " no session");
	json_object_clear(d->drawn);
	draw_branches(d, down, id, "");
	draw_rest(d, reached, down);
}

void pc_trace_print_tree(FILE *out, const json_t *trace)
{
	__cleanup(clear_drawing) struct drawing d = begin_drawing(out, trace);
	const json_t *subject = json_object_get(trace, "subject");
	const char *id = pc_json_string(subject, "session_id");
	const json_t *session = json_object_get(d.sessions, id);
	__free char *title = *id ? title_of(session) : pc_render_place(subject);
	__free char *cause = pc_text_get(session, "tainted");
	json_t *gap;
	size_t i;

	fputs(title, out);
	if (pc_json_has(subject, "removed"))
		fprintf(out, ", removed at %.19sZ", pc_json_string(subject, "removed"));
	fprintf(out, "%s%s\n", *cause ? "\n   tainted by: " : "", cause);
	draw_conduct(&d, session, "   ");
	draw_half(&d, false, id,
		  *id ? "Took from, and where they had it from" :
			"Written by, and whose work they had taken before");
	draw_half(&d, true, id,
		  *id ? "Its work was taken by, and then theirs" :
			"Taken by, and then their work by");
	json_array_foreach(json_object_get(trace, "gaps"), i, gap) {
		__free char *who = pc_json_has(gap, "session_id") ? title_of(gap) : pc_strdup("");
		__free char *reason = pc_text_get(gap, "reason");

		fprintf(out, "%s   %s%s%s\n", i ? "" : "\nGaps:\n", who, *who ? ": " : "", reason);
	}
}

/* Graphviz reads backslashes and entities even between quotes. */
static void put_caption(FILE *out, const char *text)
{
	fputs("label=\"", out);
	for (; *text; text++) {
		if (*text == '&')
			fputs("&amp;", out);
		else
			fprintf(out, "%s%c", strchr("\"\\", *text) ? "\\" : "", *text);
	}
	fputc('"', out);
}

static void draw_dot_edge(FILE *out, const json_t *edge)
{
	__free char *how = pc_edge_tell(edge);

	fprintf(out, "\t\"%s\" -> \"%s\" [",
		pc_json_has(edge, "from") ? pc_json_string(edge, "from") : "path",
		pc_json_has(edge, "to") ? pc_json_string(edge, "to") : "path");
	put_caption(out, how);
	fprintf(out, "%s];\n",
		is(edge, "kind", "shared") || pc_json_has(edge, "inferred") ? ", style=dashed" :
		is(edge, "via", "index")				    ? ", color=gray" :
		is(edge, "kind", "foreign")				    ? ", color=firebrick" :
									      "");
}

void pc_trace_print_dot(FILE *out, const json_t *trace)
{
	const json_t *subject = json_object_get(trace, "subject");
	__free char *place = pc_render_place(subject);
	json_t *item;
	size_t i;

	fputs("strict digraph lineage {\n\trankdir=LR;\n\tnode [shape=box];\n", out);
	if (!pc_json_has(subject, "session_id")) {
		fputs("\t\"path\" [shape=note, ", out);
		put_caption(out, place);
		fputs("];\n", out);
	}
	json_array_foreach(json_object_get(trace, "sessions"), i, item) {
		__free char *title = title_of(item);

		fprintf(out, "\t\"%s\" [", pc_json_string(item, "session_id"));
		put_caption(out, title);
		fputs(pc_json_has(item, "tainted") ? ", style=filled, fillcolor=mistyrose];\n" :
						     "];\n",
		      out);
	}
	json_array_foreach(json_object_get(trace, "edges"), i, item)
		draw_dot_edge(out, item);
	json_array_foreach(json_object_get(trace, "gaps"), i, item) {
		__free char *reason = pc_text_get(item, "reason");

		fprintf(out, "\tgap%zu [shape=plaintext, ", i);
		put_caption(out, reason);
		fputs("];\n", out);
		if (pc_json_has(item, "session_id"))
			fprintf(out, "\tgap%zu -> \"%s\" [style=dotted, arrowhead=none];\n", i,
				pc_json_string(item, "session_id"));
	}
	fputs("}\n", out);
}
