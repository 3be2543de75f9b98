// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "init/draft.h"

#include <string.h>

#include "base/text.h"
#include "policy/filesystem.h"

#define PLAIN "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._/-~:@"

/* What a JSON string can hold, YAML reads alike. */
static void put_word(FILE *out, const char *text)
{
	json_auto_t *string = pc_json_text(text);
	bool is_plain = (text[1] || *text == '.') && !text[strspn(text, PLAIN)] &&
			!strchr("-:@", *text) && text[strlen(text) - 1] != ':';
	__free char *plain = pc_text_escape(text, strlen(text));

	if (is_plain)
		fputs(text, out);
	else if (!strchr(text, '\'') && !strcmp(plain, text))
		fprintf(out, "'%s'", text);
	else
		json_dumpf(string, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

static void put_words(FILE *out, const pc_strings *words)
{
	fputc('[', out);
	pc_vec_each(word, words) {
		fputs(word == words->items ? "" : ", ", out);
		put_word(out, *word);
	}
	fputs("]\n", out);
}

static void put_list(FILE *out, const char *before, const pc_strings *words)
{
	if (!words->len)
		return;
	fputs(before, out);
	put_words(out, words);
}

static void put_value(FILE *out, const char *before, const char *text)
{
	fputs(before, out);
	put_word(out, text);
	fputc('\n', out);
}

static void list_distinct(const json_t *array, pc_strings *words)
{
	for (size_t i = 0; i < json_array_size(array); i++)
		if (!pc_strings_contain(words, json_string_value(json_array_get(array, i))))
			pc_vec_push(words, pc_strdup(json_string_value(json_array_get(array, i))));
}

static bool takes_pushes(const json_t *host)
{
	return json_array_size(json_object_get(host, "pushes"));
}

static bool is_in_use(const json_t *host)
{
	return json_array_size(json_object_get(host, "presets"));
}

/* A host that serves several tools has a rule for each, and their presets add up. */
static void put_host(FILE *out, const json_t *host)
{
	__strings pc_strings presets = { 0 }, pushes = { 0 };

	list_distinct(json_object_get(host, "presets"), &presets);
	list_distinct(json_object_get(host, "pushes"), &pushes);
	fprintf(out, "    # From %s.\n", pc_json_string(host, "why"));
	pc_vec_each(preset, &presets) {
		if (**preset && pc_strings_contain(&presets, ""))
			continue;
		put_value(out, "    - host: ", pc_json_string(host, "rule"));
		if (!**preset) {
			fputs("      http: log\n", out);
		} else if (pushes.len && !strcmp(*preset, "git-fetch")) {
			fprintf(out, "      http:\n        preset: %s\n", *preset);
			put_list(out, "        allow: ", &pushes);
		} else {
			fprintf(out, "      http: {preset: %s}\n", *preset);
		}
	}
}

static void put_network(FILE *out, const struct pc_survey *s)
{
	bool has_any = false;
	const char *rule;
	json_t *host;

	json_object_foreach(s->hosts, rule, host)
		has_any |= is_in_use(host);
	fputs("\n# All other hosts are denied. A preset allows what its tool needs to download, and no more.\n"
	      "# Put a rule for publishing under 'ask', as 'allow' would hold after a taint too.\n"
	      "network:\n",
	      out);
	fputs(has_any ? "  allow:\n" : "  allow: []\n", out);
	json_object_foreach(s->hosts, rule, host)
		if (is_in_use(host))
			put_host(out, host);
	put_list(out, "  proxies: ", &s->proxies);
	put_list(out, "  upstream_ca: ", &s->authorities);
}

static void put_credential(FILE *out, const struct pc_survey *s, const char *name,
			   const json_t *credential)
{
	__strings pc_strings hosts = { 0 }, files = { 0 };
	bool can_push = false, is_used = false;

	list_distinct(json_object_get(credential, "hosts"), &hosts);
	pc_vec_each(rule, &hosts) {
		can_push |= takes_pushes(json_object_get(s->hosts, *rule));
		is_used |= is_in_use(json_object_get(s->hosts, *rule));
	}
	if (!is_used)
		fputs("  # No setting uses this host, so it is not allowed. This only keeps its token out.\n",
		      out);
	put_value(out, "  - env: ", name);
	if (pc_json_has(credential, "from")) {
		pc_vec_push(&files, pc_strdup(pc_json_string(credential, "from")));
		put_value(out, "    from: ", files.items[0]);
	}
	if (pc_json_has(credential, "match"))
		put_value(out, "    match: ", pc_json_string(credential, "match"));
	put_list(out, "    files: ", &files);
	put_list(out, "    hosts: ", &hosts);
	if (pc_json_has(credential, "is_key"))
		fputs("    headers: [Authorization, X-Api-Key, Api-Key, X-Goog-Api-Key]\n", out);
	if (is_used && !can_push)
		fputs("    tainted: keep\n", out);
}

static void put_credentials(FILE *out, const struct pc_survey *s)
{
	const char *name;
	json_t *credential;

	if (json_object_size(s->credentials))
		fputs("\n# The session has a stand-in for each, and the real value goes only to these hosts.\n"
		      "# One with no 'from' is taken from its variable, so start the session with 'sudo -E'.\n"
		      "credentials:\n",
		      out);
	json_object_foreach(s->credentials, name, credential)
		put_credential(out, s, name, credential);
}

static void put_filesystem(FILE *out, const struct pc_survey *s)
{
	__vec pc_strings writable = { 0 }, private = { 0 };

	fputs("\n# The session can write to the directory that it is started in, and to its volumes.\n"
	      "# If your agent keeps its state in your home, add that directory.\n"
	      "filesystem:\n",
	      out);
	pc_vec_push(&writable, ".");
	pc_vec_each(place, &s->writable)
		pc_vec_push(&writable, *place);
	put_list(out, "  writable: ", &writable);
	for (const char *const *place = pc_default_private_places; *place && s->private.len;
	     place++)
		pc_vec_push(&private, (char *)*place);
	pc_vec_each(place, &s->private)
		pc_vec_push(&private, *place);
	put_list(out,
		 "  # Each begins empty, and goes at the session's end.\n  private: ", &private);
	put_list(out,
		 "  # You run what these say, outside the session.\n  read_only: ", &s->read_only);
	put_list(out, "  hidden: ", &s->hidden);
}

static void put_volumes(FILE *out, const struct pc_survey *s)
{
	const char *path;
	json_t *preset;

	if (json_object_size(s->volumes))
		fputs("\n# A session is tainted when it reads here what one of another group has written.\n"
		      "volumes:\n",
		      out);
	json_object_foreach(s->volumes, path, preset) {
		put_value(out, "  - path: ", path);
		fprintf(out, "    preset: %s\n    foreign: taint\n", json_string_value(preset));
	}
}

static void put_tainted(FILE *out, const struct pc_survey *s)
{
	__strings pc_strings kept = { 0 }, asked = { 0 };
	const char *rule;
	json_t *host;

	json_object_foreach(s->hosts, rule, host)
		if (is_in_use(host) && takes_pushes(host))
			pc_vec_push(&asked, pc_strdup(rule));
		else if (is_in_use(host))
			pc_vec_push(&kept, pc_strdup(rule));
	if (kept.len || asked.len)
		fputs("\ntainted:\n", out);
	put_list(out, "  # A tainted session keeps these.\n  allow: ", &kept);
	put_list(
		out,
		"  # Each of its requests to these waits until you decide; see 'portcullis pending'.\n  ask: ",
		&asked);
}

void pc_init_draft(FILE *out, const struct pc_survey *s)
{
	__free char *project = pc_text_escape(s->project, strlen(s->project));
	__free char *group = pc_format("project:%.240s", project);

	fputs("# A first policy, drafted from your tools' settings and the project's. Read it before you use it,\n"
	      "# and keep it outside the project, where a session cannot change it.\n",
	      out);
	pc_vec_each(note, &s->notes) {
		__free char *plain = pc_text_escape(*note, strlen(*note));

		fprintf(out, "# To do: %s\n", plain);
	}
	put_value(out,
		  "version: 1\n\n# The sessions of one group trust each other's writes.\ngroup: ",
		  group);
	put_network(out, s);
	put_credentials(out, s);
	put_filesystem(out, s);
	put_volumes(out, s);
	put_tainted(out, s);
}
