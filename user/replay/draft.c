// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/draft.h"

#include <ctype.h>
#include <inttypes.h>

#include "policy/reader.h"
#include "policy/url.h"
#include "replay/jobs.h"

#define COMMENT_MAX 400	  /* bytes of one piece */
#define COMMENT_COLUMN 32 /* from the item's start */
#define LEFT_OUT_MAX 200  /* lines of one kind */

void pc_draft_init(struct pc_draft *draft)
{
	*draft = (struct pc_draft){ .remarks = json_array() };
	for (int part = 0; part < PC_DRAFT_PARTS; part++)
		draft->parts[part] = json_object();
}

void pc_draft_clear(struct pc_draft *draft)
{
	for (int part = 0; part < PC_DRAFT_PARTS; part++)
		json_decref(draft->parts[part]);
	json_decref(draft->remarks);
	free(draft->group);
}

/* YAML also refuses U+FFFE and U+FFFF, and U+FFFD stands for bytes that it cannot hold. */
bool pc_draft_can_hold(const char *text)
{
	__free char *escaped = pc_text_escape(text, strlen(text));

	return *text && !strcmp(escaped, text) && !strstr(text, "\xef\xbf\xbd") &&
	       !strstr(text, "\xef\xbf\xbe") && !strstr(text, "\xef\xbf\xbf");
}

/* Only ASCII, since readers of YAML differ on what else ends a line. */
static void put_comment(FILE *out, const char *before, const char *text)
{
	size_t at = 0;

	fputs(before, out);
	for (; text[at] && at < COMMENT_MAX; at++) {
		if (text[at] >= ' ' && text[at] <= '~')
			fputc(text[at], out);
		else
			fprintf(out, "\\x%02x", (uint8_t)text[at]);
	}
	fputs(text[at] ? "..." : "", out);
}

static bool needs_no_quotes(const char *text)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:";
	static const char *const words[] = { "null", "true", "false", "yes", "no", "on", "off" };
	struct pc_addr addr;
	__free char *host = pc_must(strndup(text, strcspn(text, ":")));

	for (size_t i = 0; i < PC_COUNT(words); i++)
		if (!strcasecmp(text, words[i]))
			return false;
	return !text[strspn(text, plain)] && text[strlen(text) - 1] != ':' &&
	       (isalpha((uint8_t)*text) || *text == '/' || pc_addr_parse(host, &addr));
}

/* Returns how much it wrote. */
static int put_value(FILE *out, const char *before, const char *text)
{
	json_auto_t *string = pc_json_text(text);
	__free char *quoted = pc_must(json_dumps(string, JSON_ENCODE_ANY));

	return fprintf(out, "%s%s", before, needs_no_quotes(text) ? text : quoted);
}

static void put_facts(FILE *out, const char *before, json_t *item)
{
	__free char *programs = pc_programs_format(json_object_get(item, "programs"));

	put_comment(out, before, programs);
	if (pc_json_number(item, "requests") > 1)
		fprintf(out, "; %" PRId64 " distinct requests", pc_json_number(item, "requests"));
	if (pc_json_has(item, "note"))
		put_comment(out, *programs ? "; " : "", pc_json_string(item, "note"));
	if (pc_json_has(item, "after") && !pc_json_has(item, "clean"))
		put_comment(out, "; REVIEW: first called after ", pc_json_string(item, "after"));
	fputc('\n', out);
}

void pc_draft_sorted_keys(json_t *part, pc_strings *keys)
{
	const char *key;
	json_t *item;

	json_object_foreach(part, key, item)
		pc_vec_push(keys, pc_strdup(key));
	pc_strings_sort(keys);
}

static void put_item(FILE *out, const char *before, const char *text, json_t *item)
{
	int width = put_value(out, before, text);

	fprintf(out, "%*s", width < COMMENT_COLUMN ? COMMENT_COLUMN - width : 0, "");
	put_facts(out, "  # ", item);
}

static void put_http(FILE *out, json_t *http)
{
	static const char *const lists[] = { "allow", "deny" };
	const char *name;
	json_t *item;

	fputs("      http:\n", out);
	json_object_foreach(json_object_get(http, "preset"), name, item)
		put_item(out, "        preset: ", name, item);
	for (size_t i = 0; i < PC_COUNT(lists); i++) {
		json_t *list = json_object_get(http, lists[i]);
		__strings pc_strings rules = { 0 };

		pc_draft_sorted_keys(list, &rules);
		if (rules.len)
			fprintf(out, "        %s:\n", lists[i]);
		pc_vec_each(rule, &rules)
			put_item(out, "          - ", *rule, json_object_get(list, *rule));
	}
}

static void put_rule(FILE *out, const char *text, json_t *item)
{
	bool unchecked = pc_json_has(item, "unchecked"), inspected = pc_json_has(item, "http");

	fputs("    - ", out);
	put_item(out, unchecked || inspected ? "host: " : "", text, item);
	if (unchecked)
		fputs("      check_server_name: false\n", out);
	if (inspected)
		put_http(out, json_object_get(item, "http"));
}

static void put_volume(FILE *out, const char *top, json_t *item)
{
	static const char *const keys[] = { "name", "layout" };

	fputs("  - ", out);
	put_item(out, pc_is_url(top) ? "url: " : "path: ", top, item);
	for (size_t i = 0; i < PC_COUNT(keys); i++) {
		if (!pc_json_has(item, keys[i]))
			continue;
		fprintf(out, "    %s: ", keys[i]);
		put_value(out, "", pc_json_string(item, keys[i]));
		fputc('\n', out);
	}
	if (pc_json_has(item, "had_settings"))
		fputs("    # REVIEW: the jobs' policy protected this volume; copy its settings here\n",
		      out);
}

static void put_list(FILE *out, const struct pc_draft *draft, enum pc_draft_part part,
		     const char *heading)
{
	__strings pc_strings keys = { 0 };

	pc_draft_sorted_keys(draft->parts[part], &keys);
	if (keys.len)
		fprintf(out, "%s:\n", heading);
	pc_vec_each(key, &keys)
		(part == PC_DRAFT_VOLUMES ? put_volume : put_rule)(
			out, *key, json_object_get(draft->parts[part], *key));
}

static void put_left_out(FILE *out, json_t *part, const char *heading)
{
	__strings pc_strings keys = { 0 };

	pc_draft_sorted_keys(part, &keys);
	if (keys.len)
		fprintf(out, "\n# %s:\n", heading);
	for (size_t i = 0; i < keys.len && i < LEFT_OUT_MAX; i++) {
		put_comment(out, "#   ", keys.items[i]);
		put_facts(out, ": ", json_object_get(part, keys.items[i]));
	}
	if (keys.len > LEFT_OUT_MAX)
		fprintf(out, "#   and %zu more\n", keys.len - LEFT_OUT_MAX);
}

static void put_network(FILE *out, const struct pc_draft *draft)
{
	static const char *const headings[PC_DRAFT_VOLUMES] = {
		"  allow",	 "  proxies",	"  sockets",
		"  upstream_ca", "  resolvers", "  record_types",
	};
	size_t count = 0;

	for (int part = 0; part < PC_DRAFT_VOLUMES; part++)
		count += json_object_size(draft->parts[part]);
	if (!count)
		return;
	fputs("\nnetwork:\n", out);
	for (int part = 0; part < PC_DRAFT_VOLUMES; part++)
		put_list(out, draft, part, headings[part]);
	if (draft->dns_grace)
		fprintf(out,
			"  dns_grace: %" PRIu64
			"h  # an address was used that long after its lookup\n",
			draft->dns_grace);
}

int pc_draft_format(const struct pc_draft *draft, char **text)
{
	__policy struct pc_policy *policy = NULL;
	__free char *yaml = NULL;
	size_t len;
	FILE *out = pc_must(open_memstream(&yaml, &len));

	for (size_t i = 0; i < json_array_size(draft->remarks); i++) {
		put_comment(out, "# ", json_string_value(json_array_get(draft->remarks, i)));
		fputc('\n', out);
	}
	fputs("version: 1\n", out);
	if (draft->group) {
		put_value(out, "group: ", draft->group);
		fputc('\n', out);
	}
	put_network(out, draft);
	put_list(out, draft, PC_DRAFT_VOLUMES, "\nvolumes");
	put_left_out(out, draft->parts[PC_DRAFT_DENIED], "Left out, as it was denied");
	put_left_out(
		out, draft->parts[PC_DRAFT_DOUBTED],
		"Left out, as it was first called after the job took a file that its volume does not expect");
	put_left_out(out, draft->parts[PC_DRAFT_NEVER], "Left out, as no policy can allow it");
	put_left_out(
		out, draft->parts[PC_DRAFT_MISSING],
		"Left out, as the name did not exist; the lookup still fails, now as a denial");
	if (fclose(out))
		pc_must(NULL);
	if (pc_policy_parse("the draft", yaml, len, &policy))
		return pc_context(-E2BIG, "these sessions need more than a policy can hold");
	*text = pc_take(yaml);
	return 0;
}
