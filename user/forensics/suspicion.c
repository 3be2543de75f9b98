// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "forensics/suspicion.h"

#include <string.h>

#include "events/render.h"
#include "events/request.h"
#include "store/writers.h"

#define HOSTS_MAX 100000 /* further ones count as new */

void pc_suspicion_clear(struct pc_suspicion *s)
{
	pc_expected_clear(&s->expected);
	json_decref(s->hosts);
	free(s->taking);
}

/* What a rule that allowed the event would have to name. */
static const char *host_of(const json_t *fields)
{
	if (pc_json_is(fields, "reason_code", "not_resolver") && pc_json_has(fields, "resolver"))
		return pc_json_string(fields, "resolver");
	return pc_json_string(fields, pc_json_has(fields, "name") ? "name" :
				      pc_json_has(fields, "addr") ? "addr" :
								    "path");
}

/* A request rule names a method and a path too, so a known host makes no request known. */
static char *call_of(const struct pc_event_row *event, const json_t *fields)
{
	return strcmp(event->type, "request") ? pc_strdup(host_of(fields)) :
						pc_request_event_line(fields);
}

static void note_host(struct pc_suspicion *s, const struct pc_event_row *event,
		      const json_t *fields)
{
	__free char *call = call_of(event, fields);

	s->hosts = s->hosts ?: json_object();
	if (json_object_size(s->hosts) < HOSTS_MAX && !pc_json_has(fields, "inbound"))
		json_object_set(s->hosts, call, json_true());
}

static int read_volumes(struct pc_suspicion *s)
{
	pc_expected_clear(&s->expected);
	PC_TRY(pc_expected_read(s->store, s->session, &s->expected));
	s->knows_volumes = true;
	return 0;
}

static int note_taking(struct pc_suspicion *s, const char *type, const json_t *fields)
{
	json_auto_t *named = NULL;

	if (!s->knows_volumes)
		PC_TRY(read_volumes(s));
	if (pc_expected_judge(&s->expected, fields) != PC_NAME_UNEXPECTED)
		return 0;
	named = json_deep_copy(fields);
	PC_TRY(pc_writers_name(s->store, named));
	s->taking = pc_render_subject(type, named);
	return 0;
}

int pc_suspicion_note(struct pc_suspicion *s, const struct pc_event_row *event,
		      const json_t *fields)
{
	if (s->taking)
		return 0;
	if (pc_event_type_has(event->type, PC_HAS_HOST))
		note_host(s, event, fields);
	return pc_event_is_taking(event) ? note_taking(s, event->type, fields) : 0;
}

static int note_row(const struct pc_event_row *event, void *suspicion)
{
	json_auto_t *fields = pc_render_fields(event);

	return pc_suspicion_note(suspicion, event, fields);
}

/*
 * A reload may bring `expect` at any time, so nothing is passed over for good until there is one.
 */
int pc_suspicion_catch_up(struct pc_suspicion *s, struct pc_event_query *query)
{
	if (s->taking)
		return 0;
	PC_TRY(read_volumes(s));
	return s->expected.len ? pc_store_query_events(s->store, query, note_row, s) : 0;
}

const char *pc_suspicion_of(const struct pc_suspicion *s, const struct pc_event_row *event,
			    const json_t *fields)
{
	__free char *call = s->taking && pc_event_type_has(event->type, PC_HAS_HOST) ?
				    call_of(event, fields) :
				    NULL;

	return call && !json_object_get(s->hosts, call) ? s->taking : NULL;
}
