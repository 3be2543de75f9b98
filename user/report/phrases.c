// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "report/phrases.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"

static char *with_commas(int64_t number)
{
	__free char *higher = number >= 1000 ? with_commas(number / 1000) : NULL;

	return higher ? pc_format("%s,%03d", higher, (int)(number % 1000)) :
			pc_format("%" PRId64, number);
}

static void append(char **text, const char *separator, const char *more)
{
	__free char *before = *text;

	*text = before ? pc_format("%s%s%s", before, separator, more) : pc_strdup(more);
}

static bool has(const json_t *row, const char *flag)
{
	return pc_json_flag(row, flag);
}

char *pc_phrase_count(int64_t count, const char *noun)
{
	__free char *number = with_commas(count);

	return pc_format("%s %s%s", number, noun, count == 1 ? "" : "s");
}

static char *tell_totals(const json_t *summary)
{
	static const char *const parts[][2] = {
		{ "tainted", "tainted session" }, { "alerts", "alert" },
		{ "findings", "finding" },	  { "denied", "denial" },
		{ "audited", "would-be denial" },
	};
	const json_t *totals = json_object_get(summary, "totals");
	char *text = NULL;

	for (size_t i = 0; i < PC_COUNT(parts); i++) {
		int64_t count = pc_json_number(totals, parts[i][0]);
		__free char *part = pc_phrase_count(count, parts[i][1]);

		if (count)
			append(&text, ", ", part);
	}
	return text;
}

char *pc_phrase_headline(const json_t *summary)
{
	const json_t *reach = json_object_get(summary, "reach");
	__free char *totals = tell_totals(summary);
	__free char *reached = pc_phrase_count(pc_json_number(reach, "sessions"), "session");

	if (json_is_object(reach))
		return pc_format("Its work reached %s%s%s%s", has(reach, "cut") ? "at least " : "",
				 reached, totals ? ". " : "", totals ?: "");
	if (totals)
		return pc_take(totals);
	return pc_strdup(pc_json_number(json_object_get(summary, "totals"), "events") ?
				 "No alerts and no denials" :
				 "No events");
}

char *pc_phrase_record(const json_t *summary)
{
	const json_t *totals = json_object_get(summary, "totals");
	int64_t unended = pc_json_number(totals, "unended");
	__free char *sessions = pc_phrase_count(unended, "session");
	__free char *gaps =
		pc_phrase_count((int64_t)json_array_size(json_object_get(summary, "gaps")), "gap");

	if (!has(summary, "complete"))
		return pc_format("The record is incomplete: it has %s.", gaps);
	if (pc_json_number(json_object_get(summary, "left_out"), "sessions"))
		return pc_strdup(
			"The record has no known gaps, but not every session was checked.");
	if (unended && has(summary, "is_own_job"))
		return pc_strdup("The record is complete so far.");
	if (unended)
		return pc_format("The record has no known gaps, but stops before the end of %s.",
				 sessions);
	return pc_strdup("The record is complete.");
}

static char *misses_of(const json_t *totals)
{
	int64_t count = pc_json_number(totals, "missed");
	__free char *number = with_commas(count);

	if (!count)
		return pc_strdup("");
	return pc_format(" %s miss%s kept foreign work out.", number, count == 1 ? "" : "es");
}

char *pc_phrase_span(const json_t *summary)
{
	const json_t *totals = json_object_get(summary, "totals");
	bool more = pc_json_number(json_object_get(summary, "left_out"), "sessions");
	__free char *events = pc_phrase_count(pc_json_number(totals, "events"), "event");
	__free char *sessions = pc_phrase_count(pc_json_number(totals, "sessions"), "session");
	__free char *first = pc_phrase_time(summary, "first");
	__free char *last = pc_phrase_time(summary, "last"), *misses = misses_of(totals);

	if (!pc_json_number(totals, "events"))
		return pc_strdup("No stored event matches.");
	return pc_format("%s of %s%s, from %s to %s UTC.%s", events, more ? "more than " : "",
			 sessions, first, last, misses);
}

char *pc_phrase_other_alerts(const json_t *summary)
{
	int64_t total = pc_json_number(json_object_get(summary, "totals"), "alerts");
	int64_t others = total - pc_json_number(json_object_get(summary, "left_out"), "alerts");
	__free char *all = pc_phrase_count(total, "alert"), *number = NULL;
	json_t *row;
	size_t i;

	json_array_foreach(json_object_get(summary, "alerts"), i, row)
		others -= pc_json_number(row, "count");
	if (others <= 0)
		return NULL;
	number = with_commas(others);
	return pc_format("Of the %s, %s %s under Denials%s instead.", all, number,
			 others == 1 ? "is" : "are",
			 has(summary, "complete") ? "" : " or Gaps in the record");
}

/* Goes on after a session's name with its id and its source, and then with the words @next. */
static void identify(json_t *parts, const json_t *session, const char *next)
{
	const char *id = pc_json_string(session, "session_id");

	if (!*pc_json_string(session, "source")) {
		json_array_append_new(parts, json_sprintf(" (%s)%s", id, next));
		return;
	}
	json_array_append_new(parts, json_sprintf(" (%s, ", id));
	json_array_append(parts, json_object_get(session, "source"));
	json_array_append_new(parts, json_sprintf(")%s", next));
}

void pc_phrase_origin(json_t *parts, const json_t *origin)
{
	__free char *reached = pc_phrase_count(pc_json_number(origin, "reached"), "session");
	__free char *tainted = with_commas(pc_json_number(origin, "tainted"));

	if (pc_json_has(origin, "cause")) {
		identify(parts, origin, ", tainted by: ");
		json_array_append(parts, json_object_get(origin, "cause"));
	}
	if (!pc_json_has(origin, "file"))
		return;
	if (pc_json_has(origin, "cause"))
		json_array_append_new(parts, json_string(". It wrote "));
	else
		identify(parts, origin, ", which wrote ");
	json_array_append(parts, json_object_get(origin, "file"));
	json_array_append_new(parts, json_sprintf(". That reached %s, and tainted %s.", reached,
						  *tainted == '0' ? "none" : tainted));
}

json_t *pc_phrase_reach(const json_t *reach)
{
	int64_t took = pc_json_number(reach, "took_work"),
		shared = pc_json_number(reach, "sessions") - took;
	__free char *takers = pc_phrase_count(took, "session"),
		    *sharers = pc_phrase_count(shared, "session");
	__free char *first =
		pc_format(" %s took its work, at first hand or through others.", takers);
	__free char *second = pc_format(" %s only shared an index file or a directory.", sharers);
	__free char *files = pc_phrase_list(reach, "files");
	json_t *parts = json_pack("[s,s]", "The session ", pc_json_string(reach, "session"));

	identify(parts, reach, " wrote ");
	json_array_append_new(parts, json_string(files));
	json_array_append_new(
		parts,
		json_sprintf(".%s%s%s", took ? first : "", shared ? second : "",
			     has(reach, "complete") ?
				     "" :
				     " The trace has gaps, which 'portcullis trace' lists."));
	return parts;
}

char *pc_phrase_exposure(const json_t *row, const char *key)
{
	const char *kind = pc_json_is(row, key, "unexpected_name") ? "unexpected name" :
			   pc_json_is(row, "exposure", "index")	   ? "index only" :
								     "work";

	return pc_format("%s%s", kind, has(row, "tainted") ? ", tainted" : "");
}

char *pc_phrase_number(const json_t *row, const char *key)
{
	return pc_json_has(row, key) ? with_commas(pc_json_number(row, key)) : pc_strdup("unknown");
}

char *pc_phrase_size(const json_t *row, const char *key)
{
	double size = (double)pc_json_number(row, key) / 1024;
	const char *unit = "KMGTPE";

	if (size < 1)
		return pc_format("%" PRId64 " B", pc_json_number(row, key));
	for (; size >= 1024; unit++)
		size /= 1024;
	return pc_format("%.1f %ciB", size, *unit);
}

char *pc_phrase_time(const json_t *row, const char *key)
{
	const char *time = pc_json_string(row, key), *clock = strchr(time, 'T');

	return clock ? pc_format("%.10s %.8s", time, clock + 1) : pc_strdup("");
}

char *pc_phrase_outcome(const json_t *row, const char *key)
{
	char *text = pc_json_has(row, key) ?
			     pc_format("exit %" PRId64, pc_json_number(row, key)) :
			     pc_strdup(pc_json_has(row, "ended") ? "ended" : "not ended");

	if (!strcmp(pc_json_string(row, "mode"), "audit"))
		append(&text, ", ", "audit");
	if (pc_json_has(row, "tainted"))
		append(&text, ", ", "tainted");
	return text;
}

char *pc_phrase_verdict(const json_t *row, const char *key)
{
	return pc_strdup(pc_json_is(row, key, "deny")  ? "deny" :
			 pc_json_is(row, key, "allow") ? "allow" :
							 "audit");
}

char *pc_phrase_taking(const json_t *row, const char *key)
{
	return pc_format("%s%s%s",
			 strcmp(pc_json_string(row, key), "foreign") ? "trusted" : "foreign",
			 has(row, "denied") ? ", denied" :
			 has(row, "missed") ? ", missed" :
					      "",
			 has(row, "inferred") ? ", inferred" : "");
}

char *pc_phrase_alert(const json_t *row, const char *key)
{
	char *text = pc_text_get(row, *pc_json_string(row, "finding") ? "finding" : key);

	if (has(row, "audit"))
		append(&text, ", ", "audit");
	return text;
}

char *pc_phrase_reason(const json_t *row, const char *key)
{
	__free char *reason = pc_text_get(row, key),
		    *number = with_commas(pc_json_number(row, "reads"));

	if (pc_json_number(row, "reads") < 2)
		return pc_take(reason);
	return pc_format("%s%s%s reads would each have tainted it", reason, *reason ? "; " : "",
			 number);
}

char *pc_phrase_writer(const json_t *row, const char *key)
{
	if (!pc_json_has(row, "writer_id"))
		return pc_strdup("(not known)");
	return pc_text_get(row, *pc_json_string(row, key) ? key : "writer_id");
}

static char *join(const json_t *list, const char *separator)
{
	char *text = NULL;

	for (size_t i = 0; i < json_array_size(list); i++)
		append(&text, separator, json_string_value(json_array_get(list, i)));
	return text ?: pc_strdup("");
}

char *pc_phrase_list(const json_t *row, const char *key)
{
	return join(json_object_get(row, key), ", ");
}

char *pc_phrase_steps(const json_t *row, const char *key)
{
	return join(json_object_get(row, key), "; ");
}

static bool has_one_path(const json_t *row)
{
	return json_array_size(json_object_get(row, "paths")) < 2;
}

char *pc_phrase_requests(const json_t *row, const char *key)
{
	__free char *path = has_one_path(row) ? pc_phrase_list(row, "paths") :
						pc_format("%s**", pc_json_string(row, "below"));

	return pc_format("%s %s%s", pc_json_string(row, key), pc_json_string(row, "host"), path);
}

char *pc_phrase_paths(const json_t *row, const char *key)
{
	return has_one_path(row) ? pc_strdup("") : pc_phrase_list(row, key);
}
