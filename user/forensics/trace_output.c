// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/trace_output.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "events/render.h"

struct drawing {
	FILE *out;
	const json_t *trace;
	json_t *sessions; /* by id */
	json_t *children; /* lists of edges, by direction and the id of the near end */
};

static void clear_drawing(struct drawing *d)
{
	json_decref(d->sessions);
	json_decref(d->children);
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
	struct drawing d = { out, trace, json_object(), json_object() };
	json_t *item;
	size_t i;

	json_array_foreach(json_object_get(trace, "sessions"), i, item)
		json_object_set(d.sessions, pc_json_string(item, "session_id"), item);
	json_array_foreach(json_object_get(trace, "edges"), i, item) {
		bool down = is(item, "direction", "downstream");
		__free char *key = children_key(down, pc_json_string(item, down ? "from" : "to"));

		if (!json_object_get(d.children, key))
			json_object_set_new(d.children, key, json_array());
		json_array_append(json_object_get(d.children, key), item);
	}
	return d;
}

static char *title_of(const json_t *session)
{
	__free char *name = pc_text_get(session, "session"), *group = pc_text_get(session, "group");

	return pc_format("%s%s(%s%s%s%s%s)", name, *name ? " " : "",
			 pc_json_string(session, "session_id"), *group ? ", group " : "", group,
			 pc_json_has(session, "tainted") ? ", tainted" : "",
			 json_is_true(json_object_get(session, "running")) ? ", running" : "");
}

static char *how_of(const json_t *edge)
{
	__free char *host = pc_text_get(edge, "host"), *place = pc_render_place(edge);
	__free char *op = pc_text_get(edge, "op");
	__free char *more = pc_format(" and %" PRId64 " more", pc_json_number(edge, "count") - 1);

	if (is(edge, "kind", "shared"))
		return pc_format("possibly, through the shared host %s", host);
	return pc_format("%s%s %s%s%s%s",
			 is(edge, "verdict", "deny") ? "denied " :
			 pc_json_has(edge, "missed") ? "missed " :
						       "",
			 pc_json_has(edge, "moved_in") ? "moved in" : op, place,
			 pc_json_number(edge, "count") > 1 ? more : "",
			 is(edge, "reason_code", "ignored") ? ", ignored" :
			 is(edge, "kind", "consume")	    ? ", trusted" :
							      "",
			 pc_json_has(edge, "inferred") ? ", inferred" : "");
}

static void draw_conduct(struct drawing *d, const json_t *session, const char *indent)
{
	static const char *const parts[][2] = { { "alerts", "" },
						{ "called", "called " },
						{ "wrote", "wrote " } };
	const json_t *then = json_object_get(session, "then");

	for (size_t i = 0; i < PC_COUNT(parts); i++) {
		for (size_t j = 0; j < json_array_size(json_object_get(then, parts[i][0])); j++) {
			__free char *line = pc_text_get_item(then, parts[i][0], j);

			fprintf(d->out, "%sthen %s%s\n", indent, parts[i][1], line);
		}
	}
	if (json_is_true(json_object_get(then, "more")))
		fprintf(d->out, "%sand more; see 'portcullis tail --session %s'\n", indent,
			pc_json_string(session, "session_id"));
}

static const json_t *children_of(const struct drawing *d, bool down, const char *id)
{
	__free char *key = children_key(down, id);

	return json_object_get(d->children, key);
}

static void draw_branches(struct drawing *d, bool down, const char *id, const char *indent)
{
	const json_t *edges = children_of(d, down, id);

	for (size_t i = 0; i < json_array_size(edges); i++) {
		const json_t *edge = json_array_get(edges, i);
		const char *far = pc_json_string(edge, down ? "to" : "from");
		const json_t *session = json_object_get(d->sessions, far);
		bool followed = json_is_true(json_object_get(edge, "followed"));
		bool last = i + 1 == json_array_size(edges);
		__free char *title = title_of(session), *how = how_of(edge);
		__free char *deeper = pc_format("%s%s", indent, last ? "   " : "│  ");
		__free char *beside =
			pc_format("%s%s", deeper, children_of(d, down, far) ? "│  " : "   ");

		fprintf(d->out, "%s%s %s: %s, at %.19sZ\n", indent, last ? "└─" : "├─", title, how,
			pc_json_string(edge, "time"));
		if (down && (followed || is(edge, "reason_code", "ignored")))
			draw_conduct(d, session, beside);
		if (followed)
			draw_branches(d, down, far, deeper);
	}
}

static void draw_half(struct drawing *d, bool down, const char *id, const char *heading)
{
	fprintf(d->out, "\n%s:%s\n", heading, children_of(d, down, id) ? "" : " no session");
	draw_branches(d, down, id, "");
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
	__free char *how = how_of(edge);

	fprintf(out, "\t\"%s\" -> \"%s\" [",
		pc_json_has(edge, "from") ? pc_json_string(edge, "from") : "path",
		pc_json_has(edge, "to") ? pc_json_string(edge, "to") : "path");
	put_caption(out, how);
	fprintf(out, "%s];\n",
		is(edge, "kind", "shared") || pc_json_has(edge, "inferred") ? ", style=dashed" :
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
