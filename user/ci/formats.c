// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "ci/formats.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "cgroup/session_cgroup.h"
#include "report/formats.h"

/* GitHub's runner keeps ten annotations of a level from each step, and a summary of 1 MiB. */
#define ANNOTATIONS_MAX 10
#define SUGGESTED_MAX (64 << 10)

static const char *notice_of(const struct pc_ci_outcome *outcome)
{
	if (outcome->failure)
		return outcome->failure;
	return outcome->has_losses ? "Some of this job's events were lost." : NULL;
}

/* No line of a draft begins with a backtick, so none can close a fence. */
static void put_suggested(FILE *out, const struct pc_ci_outcome *outcome, const char *open,
			  const char *close)
{
	if (strlen(outcome->suggested) > SUGGESTED_MAX)
		fprintf(out,
			"It is too long to show. On the runner: portcullis policy learn --session " PC_ID_FORMAT
			"\n",
			outcome->row->id);
	else
		fprintf(out, "It allows whatever this job did, so read it first.\n\n%s%s%s", open,
			outcome->suggested, close);
}

static void write_text(FILE *out, const struct pc_ci_outcome *outcome)
{
	pc_report_text(out, outcome->summary);
	if (outcome->suggested) {
		fputs("\nSuggested policy:\n", out);
		put_suggested(out, outcome, "", "");
	}
	if (notice_of(outcome))
		fprintf(out, "\n%s\n", notice_of(outcome));
}

static void write_markdown(FILE *out, const struct pc_ci_outcome *outcome)
{
	pc_report_markdown(out, outcome->summary);
	if (notice_of(outcome))
		fprintf(out, "\n**%s**\n", notice_of(outcome));
	if (outcome->suggested) {
		fputs("\n### Suggested policy\n\n", out);
		put_suggested(out, outcome, "```yaml\n", "```\n");
	}
}

/* A summary's strings have no line breaks, but the runner would make one of "%0A". */
static void annotate(FILE *out, const char *level, const char *message)
{
	fprintf(out, "::%s title=portcullis::", level);
	for (; *message; message++)
		fprintf(out, *message == '%' ? "%c25" : "%c", *message);
	fputc('\n', out);
}

static const char *advice_on(const json_t *denial)
{
	const char *what = pc_json_string(denial, "what");

	if (!pc_json_is(denial, "type", "connect") || *what != '/')
		return "";
	return pc_ci_is_systemd_socket(what) ? "; this alone fails no job" :
					       "; network.sockets can allow it";
}

static char *describe_denial(const json_t *denial)
{
	const char *process = pc_json_string(denial, "process");
	const char *type =
		pc_json_is(denial, "type", "escape") ? "" : pc_json_string(denial, "type");
	int64_t count = pc_json_number(denial, "count");
	__free char *times = pc_format(" (%" PRId64 " times)", count);

	return pc_format("%s %s%s%s%s%s: %s%s%s",
			 pc_json_is(denial, "verdict", "deny") ? "Denied" : "Would deny", type,
			 *type ? " " : "", pc_json_string(denial, "what"), *process ? " by " : "",
			 process, pc_json_string(denial, "reason"), count > 1 ? times : "",
			 advice_on(denial));
}

/* A real taint comes before one in audit mode. NULL if there is neither. */
static const json_t *find_taint(const json_t *summary)
{
	const json_t *found = NULL;
	json_t *alert;
	size_t i;

	json_array_foreach(json_object_get(summary, "alerts"), i, alert)
		if (pc_json_is(alert, "type", "taint") && (!found || pc_json_flag(found, "audit")))
			found = alert;
	return found;
}

/* Where a taint fails the job, one annotation says both. */
static void list_notices(const struct pc_ci_outcome *outcome, pc_strings *notices)
{
	const json_t *taint = find_taint(outcome->summary);
	bool audit = pc_json_flag(taint, "audit");
	bool explains = taint && !audit && outcome->fails_for_taint;

	if (notice_of(outcome) && !explains)
		pc_vec_push(notices, pc_strdup(notice_of(outcome)));
	if (taint)
		pc_vec_push(notices, pc_format("%s: %s",
					       explains ? "This job fails because it was tainted" :
					       audit	? "Would be tainted" :
							  "Tainted",
					       pc_json_string(taint, "what")));
}

static void annotate_denials(FILE *out, const char *level, const json_t *denials, size_t room)
{
	size_t count = json_array_size(denials), shown = count > room ? room - 1 : count;
	__free char *rest =
		pc_format("And %zu more denials; see the job's summary.", count - shown);

	for (size_t i = 0; i < shown; i++) {
		__free char *message = describe_denial(json_array_get(denials, i));

		annotate(out, level, message);
	}
	if (shown < count)
		annotate(out, level, rest);
}

static void write_annotations(FILE *out, const struct pc_ci_outcome *outcome)
{
	const char *level = outcome->failure ? "error" : "warning";
	__strings pc_strings notices = { 0 };

	list_notices(outcome, &notices);
	pc_vec_each(notice, &notices)
		annotate(out, level, *notice);
	annotate_denials(out, level, json_object_get(outcome->summary, "denials"),
			 ANNOTATIONS_MAX - notices.len);
}

static const struct pc_ci_format formats[] = {
	{ "text", true, write_text },
	{ "markdown", true, write_markdown },
	{ "github", false, write_annotations },
};

const struct pc_ci_format *pc_ci_format_named(const char *name)
{
	for (size_t i = 0; i < PC_COUNT(formats); i++)
		if (!strcmp(formats[i].name, name))
			return &formats[i];
	return NULL;
}

/*
 * Any format may end up in a log. There GitHub's runner obeys "##[" anywhere in a line, and "::"
 * after leading spaces of any script. Only our annotations have "::" before the first letter, digit
 * or bar of a table.
 */
void pc_ci_format_print(const struct pc_ci_format *format, const struct pc_ci_outcome *outcome)
{
	bool has_commands = format->write == write_annotations, has_begun = false;
	__free char *text = NULL;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	format->write(out, outcome);
	if (fclose(out))
		pc_must(NULL);
	for (const char *at = text; *at; at++) {
		if (pc_text_starts_with(at, "##[") ||
		    (!has_commands && !has_begun && pc_text_starts_with(at, "::")))
			printf("\\x%02x", *at);
		else
			putchar(*at);
		has_begun = *at != '\n' && (has_begun || isalnum((unsigned char)*at) || *at == '|');
	}
}
