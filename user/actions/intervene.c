// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "actions/intervene.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "cgroup/control.h"
#include "events/decode.h"
#include "events/vocabulary.h"

int pc_record_own_event(struct pc_store *store, uint64_t session, uint64_t seq,
			enum pc_event_type type, json_t *fields)
{
	json_auto_t *owned = fields;
	struct pc_event_row event = {
		.session = session,
		.seq = seq,
		.time = pc_clock_now(CLOCK_REALTIME),
		.type = pc_event_types[type].name,
		.verdict = pc_verdicts[PC_VERDICT_ALLOW],
		.alert = (pc_event_types[type].traits & PC_IS_ALERT) ||
			 pc_json_has(fields, "trigger"),
	};

	assert(pc_event_type_declares(type, fields));
	return pc_store_add_event(store, &event, owned);
}

/* fsnotify cannot refuse a write. Only an enforcing `run` has mounts that are ours to change. */
static void protect_volumes(const struct pc_session_row *session)
{
	__strings pc_strings paths = { 0 };
	json_t *root;
	size_t i;

	json_array_foreach(json_object_get(session->details, "roots"), i, root)
		if (pc_json_has(root, "path") && !*pc_json_string(root, "prefix"))
			pc_vec_push(&paths, pc_strdup(pc_json_string(root, "path")));
	if (!paths.len || strcmp(pc_json_string(session->details, "file_backend"), "fsnotify") != 0)
		return;
	if (pc_session_row_kind(session) != PC_KIND_RUN ||
	    !pc_json_is(session->details, "mode", "enforce") ||
	    pc_control_protect(session->id, (pid_t)pc_json_number(session->details, "pid"), &paths))
		pc_say("warning: %s can still write to its volumes, as this kernel cannot refuse that; freeze it",
		       session->name);
	else
		pc_say("warning: %s can still write through files and directories that it has open in its volumes; freeze it to stop that",
		       session->name);
}

int pc_intervene_begin(struct pc_instance *instance, const struct pc_session_row *session,
		       enum pc_intervention what)
{
	if (what == PC_INTERVENE_ISOLATE) {
		PC_TRY(pc_control_cut(instance, session->id));
		protect_volumes(session);
		return 0;
	}
	/* A session of another version can be killed all the same. */
	if (what == PC_INTERVENE_KILL)
		pc_control_cut(instance, session->id);
	return pc_control_freeze(instance, session->id, what != PC_INTERVENE_THAW);
}

int pc_intervene_end(struct pc_instance *instance, uint64_t session, enum pc_intervention what)
{
	int result = what == PC_INTERVENE_KILL ? pc_control_kill(instance, session) : 0;

	/* A borrowed cgroup outlasts them, and its owner will put others in it. */
	if (!result && what == PC_INTERVENE_KILL)
		pc_control_freeze(instance, session, false);
	return result == -ENOENT ? 0 : result;
}

json_t *pc_control_fields(const char *action, const char *reason)
{
	json_t *fields = pc_event_fields_new(reason);
	uint64_t uid = getuid();

	pc_text_number(getenv("SUDO_UID") ?: "", UINT32_MAX, &uid);
	json_object_update_new(fields, json_pack("{s:i,s:i,s:I,s:s,s:s*}", "pid", getpid(), "ppid",
						 getppid(), "uid", (json_int_t)uid, "comm",
						 "portcullis", "action", action));
	return fields;
}

int pc_record_next_event(const struct pc_instance *instance, struct pc_store *store,
			 uint64_t session, enum pc_event_type type, json_t *fields)
{
	__session_row struct pc_session_row row = { 0 };
	json_auto_t *owned = fields;
	struct pc_event_totals totals;
	uint64_t seq = 0;

	PC_TRY(pc_store_get_session(store, session, &row));
	if (row.ended) {
		PC_TRY(pc_store_get_totals(store, session, &totals));
		seq = totals.last_seq + 1;
	} else {
		PC_TRY(pc_control_next_seq(instance, session, &seq));
	}
	return pc_record_own_event(store, session, seq, type, json_incref(owned));
}

int pc_intervene_record(struct pc_instance *instance, struct pc_store *store, uint64_t session,
			json_t *fields)
{
	return pc_record_next_event(instance, store, session, PC_EVENT_CONTROL, fields);
}

struct trigger {
	const char *key, *action;
	char *reason;
};

/*
 * In audit mode it is recorded and not done. What cannot be done must not keep events from the
 * store.
 */
static int fire(struct pc_instance *instance, struct pc_store *store, uint64_t session,
		struct trigger trigger)
{
	enum pc_intervention what = pc_text_choice(trigger.action, pc_intervention_names);
	__session_row struct pc_session_row row = { 0 };
	__free char *reason = trigger.reason;
	json_t *fields;
	int fired = pc_store_has_trigger(store, session, trigger.key);
	bool audit;

	if (fired)
		return fired < 0 ? fired : 0;
	PC_TRY(pc_store_get_session(store, session, &row));
	audit = !strcmp(pc_json_string(row.details, "mode"), "audit");
	if (row.ended || (!audit && pc_intervene_begin(instance, &row, what)))
		return 0;
	fields = pc_control_fields(trigger.action, reason);
	json_object_set_new(fields, "trigger", json_string(trigger.key));
	if (audit)
		json_object_set_new(fields, "audit", json_true());
	else
		pc_intervene_end(instance, session, what);
	fired = pc_intervene_record(instance, store, session, fields);
	return fired == -ENOENT ? 0 : fired;
}

int pc_intervene_by_policy(struct pc_instance *instance, struct pc_store *store,
			   const json_t *respond, const struct pc_event_row *event)
{
	const json_t *on_denials = json_object_get(respond, "on_denials");
	int64_t wanted = pc_json_number(on_denials, "count"), denials = 0;

	if (pc_json_has(respond, "on_alert"))
		PC_TRY(fire(instance, store, event->session,
			    (struct trigger){
				    "on_alert", pc_json_string(respond, "on_alert"),
				    pc_strdup("the policy asks for it at the first alert") }));
	if (!wanted || !strcmp(event->verdict, "allow"))
		return 0;
	PC_TRY(pc_store_count_denials(store, event->session, wanted, &denials));
	if (denials < wanted)
		return 0;
	return fire(instance, store, event->session,
		    (struct trigger){ "on_denials", pc_json_string(on_denials, "action"),
				      pc_format("the policy asks for it after %" PRId64 " denials",
						wanted) });
}
