// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/document.h"

#include <string.h>
#include <yaml.h>

#include "base/text.h"

struct builder {
	struct pc_document *document;
	const char *file;
	json_t *anchors; /* name to index in document->nodes */
	struct pc_yaml *open[PC_DOCUMENT_DEPTH_MAX];
	size_t depth, aliases, weight, room;
};

static struct pc_origin origin_of(const struct builder *b, yaml_mark_t mark)
{
	return (struct pc_origin){ b->file, mark.line + 1, mark.column + 1 };
}

static int attach(struct builder *b, struct pc_yaml *node, const struct pc_origin *origin)
{
	b->weight += node->weight;
	if (b->weight > PC_DOCUMENT_NODES_MAX)
		return pc_fail_at(
			origin,
			"the file has more than %d values, counting what aliases stand for; make it smaller",
			PC_DOCUMENT_NODES_MAX);
	for (size_t i = 0; i < b->depth; i++) {
		b->open[i]->weight += node->weight;
		b->open[i]->bytes += node->bytes;
	}
	if (b->depth)
		pc_vec_push(&b->open[b->depth - 1]->children, node);
	else if (!b->document->root || b->document->root->kind == PC_YAML_NULL)
		b->document->root = node;
	else if (node->kind != PC_YAML_NULL)
		return pc_fail_at(
			origin,
			"a second document begins here; a policy is one, so remove the '---'");
	return 0;
}

static struct pc_yaml *new_node(struct builder *b, const yaml_event_t *event,
				enum pc_yaml_kind kind, const yaml_char_t *anchor)
{
	struct pc_yaml *node = pc_alloc(sizeof(*node));

	node->kind = kind;
	node->origin = origin_of(b, event->start_mark);
	node->weight = 1;
	if (anchor)
		json_object_set_new(b->anchors, (const char *)anchor,
				    json_integer((json_int_t)b->document->nodes.len));
	pc_vec_push(&b->document->nodes, node);
	return node;
}

static int add_scalar(struct builder *b, const yaml_event_t *event)
{
	struct pc_yaml *node = new_node(b, event, PC_YAML_SCALAR, event->data.scalar.anchor);
	char *value = (char *)event->data.scalar.value;

	if (strlen(value) != event->data.scalar.length)
		return pc_fail_at(&node->origin, "this value holds a NUL; remove it");
	node->text = pc_strdup(pc_text_trim(value));
	node->bytes = strlen(node->text) + 1;
	if (event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
	    (!*node->text || !strcmp(node->text, "~") || !strcasecmp(node->text, "null")))
		node->kind = PC_YAML_NULL;
	return attach(b, node, &node->origin);
}

static int add_collection(struct builder *b, const yaml_event_t *event, enum pc_yaml_kind kind,
			  const yaml_char_t *anchor)
{
	struct pc_yaml *node = new_node(b, event, kind, anchor);

	if (b->depth == PC_DOCUMENT_DEPTH_MAX)
		return pc_fail_at(&node->origin,
				  "this is nested more than %d deep; no policy needs more than 4",
				  PC_DOCUMENT_DEPTH_MAX);
	PC_TRY(attach(b, node, &node->origin));
	b->open[b->depth++] = node;
	return 0;
}

static int add_alias(struct builder *b, const yaml_event_t *event)
{
	const char *name = (const char *)event->data.alias.anchor;
	struct pc_origin origin = origin_of(b, event->start_mark);
	json_t *index = json_object_get(b->anchors, name);
	struct pc_yaml *node;

	if (!index)
		return pc_fail_at(
			&origin,
			"no anchor is named '%.80s'; if this is a wildcard, put it in quotes",
			name);
	if (++b->aliases > PC_DOCUMENT_ALIASES_MAX)
		return pc_fail_at(&origin, "the file has more than %d aliases; use include",
				  PC_DOCUMENT_ALIASES_MAX);
	node = b->document->nodes.items[json_integer_value(index)];
	for (size_t i = 0; i < b->depth; i++)
		if (b->open[i] == node)
			return pc_fail_at(&origin,
					  "this alias is inside its own anchor; remove it");
	b->document->aliased += node->bytes;
	if (b->document->aliased > b->room)
		return pc_fail_at(
			&origin,
			"the text is too large, counting what aliases stand for; make it smaller");
	return attach(b, node, &origin);
}

/* libyaml copies a directive's prefix for each value that has its tag. */
static int check_directives(const struct builder *b, const yaml_event_t *event)
{
	struct pc_origin origin = origin_of(b, event->start_mark);

	for (const yaml_tag_directive_t *tag = event->data.document_start.tag_directives.start;
	     tag != event->data.document_start.tag_directives.end; tag++)
		if (strlen((const char *)tag->prefix) > PC_DOCUMENT_TAG_BYTES_MAX)
			return pc_fail_at(&origin,
					  "a %%TAG directive is longer than %d bytes; remove it",
					  PC_DOCUMENT_TAG_BYTES_MAX);
	return 0;
}

static size_t count_of(const char *text, size_t len, const char *word, size_t word_len)
{
	size_t count = 0;

	for (const char *at = text; (at = memmem(at, text + len - at, word, word_len)); at++)
		count++;
	return count;
}

/* It also compares each directive with all before it, and gives no event until it has read them. */
static int count_directives(const char *file, const char *text, size_t len)
{
	static const char utf8[] = "%TAG", utf16[] = "%\0T\0A\0G";

	if (count_of(text, len, utf8, sizeof(utf8) - 1) +
		    count_of(text, len, utf16, sizeof(utf16) - 1) >
	    PC_DOCUMENT_TAGS_MAX)
		return pc_fail(EINVAL,
			       "%s: the file has more than %d %%TAG directives; remove them", file,
			       PC_DOCUMENT_TAGS_MAX);
	return 0;
}

static int add_event(struct builder *b, const yaml_event_t *event)
{
	switch (event->type) {
	case YAML_DOCUMENT_START_EVENT:
		return check_directives(b, event);
	case YAML_SCALAR_EVENT:
		return add_scalar(b, event);
	case YAML_ALIAS_EVENT:
		return add_alias(b, event);
	case YAML_SEQUENCE_START_EVENT:
		return add_collection(b, event, PC_YAML_LIST, event->data.sequence_start.anchor);
	case YAML_MAPPING_START_EVENT:
		return add_collection(b, event, PC_YAML_MAP, event->data.mapping_start.anchor);
	case YAML_SEQUENCE_END_EVENT:
	case YAML_MAPPING_END_EVENT:
		b->depth -= b->depth > 0;
		return 0;
	default:
		return 0;
	}
}

static int encoding_error(const struct builder *b, const yaml_parser_t *parser, const char *text)
{
	struct pc_origin origin = { b->file, 1, 1 };

	for (size_t i = 0; i < parser->problem_offset; i++) {
		origin.line += text[i] == '\n';
		origin.column = text[i] == '\n' ? 1 : origin.column + 1;
	}
	return pc_fail_at(&origin, "%s; save the file as UTF-8 text", parser->problem);
}

/* The usual slips are rules that YAML wants in quotes, and what comes with pasting. */
static const char *syntax_advice(const yaml_parser_t *parser, const char *text)
{
	const char *line = text;
	size_t len;

	for (size_t i = 0; i < parser->problem_mark.line && strchr(line, '\n'); i++)
		line = strchr(line, '\n') + 1;
	len = strcspn(line, "\n");
	if (parser->context && strstr(parser->context, "alias"))
		return "put a wildcard in quotes, as in \"*.example.com\"";
	if (memmem(line, len, "]:", 2))
		return "put an IPv6 rule in quotes, as in \"[2001:db8::1]:443\"";
	if (strstr(text, ":\xc2\xa0"))
		return "a no-break space follows a colon in this file; use a plain one";
	if (*line == '`')
		return "remove the Markdown fence";
	if (memchr(line, '\t', len))
		return "indent with spaces, not tabs";
	return "check the indentation, quotes and brackets here and on the line before";
}

static int syntax_error(const struct builder *b, const yaml_parser_t *parser, const char *text)
{
	struct pc_origin origin = origin_of(b, parser->problem_mark);

	if (parser->error == YAML_READER_ERROR)
		return encoding_error(b, parser, text);
	return pc_fail_at(&origin, "not valid YAML (%s); %s", parser->problem ?: "out of memory",
			  syntax_advice(parser, text));
}

int pc_document_parse(struct pc_document *document, const char *file, const char *text, size_t len,
		      size_t room)
{
	json_auto_t *anchors = json_object();
	struct builder b = { .document = document, .file = file, .anchors = anchors, .room = room };
	__cleanup(yaml_parser_delete) yaml_parser_t parser;

	if (!yaml_parser_initialize(&parser))
		pc_must(NULL);
	PC_TRY(count_directives(file, text, len));
	yaml_parser_set_input_string(&parser, (const unsigned char *)text, len);
	for (;;) {
		__cleanup(yaml_event_delete) yaml_event_t event;

		if (!yaml_parser_parse(&parser, &event))
			return syntax_error(&b, &parser, text);
		if (event.type == YAML_STREAM_END_EVENT)
			return 0;
		PC_TRY(add_event(&b, &event));
	}
}

void pc_document_clear(struct pc_document *document)
{
	pc_vec_each(node, &document->nodes) {
		free((*node)->text);
		free((*node)->children.items);
		free(*node);
	}
	free(document->nodes.items);
}
