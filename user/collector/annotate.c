// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "collector/annotate.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "events/render.h"
#include "events/vocabulary.h"
#include "fleet/node_state.h"
#include "policy/glob.h"
#include "store/lineage.h"

#define SOON (60 * PC_SECOND)
#define CHAIN_MAX 16

struct note {
	struct pc_store *store;
	struct pc_session_cache *cache;
	const struct pc_event *event;
	struct pc_event_row *row;
	pc_buffer *fields;
};

static void add_finding(struct note *n, enum pc_finding finding)
{
	const char *reason =
		n->event->reason == PC_REASON_REDIRECTS_PATH ? NULL : pc_findings[finding].text;

	n->row->alert = true;
	pc_pack_update(n->fields, json_pack("{s:s,s:s*}", "finding", pc_findings[finding].code,
					    "reason", reason));
}

/* The fields that say what was taken. */
static json_t *taking_of(const json_t *fields)
{
	static const char *const keys[] = { "op",	 "volume",	"path",
					    "path_hex",	 "outside",	"writer",
					    "writer_id", "writer_node", "reason_code" };
	json_t *taking = json_object();

	for (size_t i = 0; i < PC_COUNT(keys); i++)
		json_object_set(taking, keys[i], json_object_get(fields, keys[i]));
	return taking;
}

static int restore_path(struct note *n)
{
	json_auto_t *last = NULL;

	PC_TRY(pc_store_last_place(n->store, n->event->file.object, &last));
	pc_pack_update(n->fields, json_pack("{s:O*,s:O*}", "path", json_object_get(last, "path"),
					    "path_hex", json_object_get(last, "path_hex")));
	return 0;
}

/* The chain goes on through the writer's own taint, if that is why its work is foreign. */
static int explain_taint(struct note *n)
{
	json_auto_t *fields = pc_packed_to_json(pc_packed_in(n->fields));
	json_auto_t *earlier = NULL, *chain = json_pack("[o]", taking_of(fields));
	const json_t *links;
	__free char *cause = NULL;

	if (n->event->reason == PC_REASON_TAINTED_WRITER)
		PC_TRY(pc_store_taint_of(n->store, n->event->file.writer, &earlier));
	if (n->event->reason == PC_REASON_TAINTED_WRITER && !earlier)
		earlier = pc_node_state_get_writer(n->cache->instance->state_dir,
						   n->event->file.writer);
	links = json_object_get(earlier, "chain");
	for (size_t i = 0; i < json_array_size(links) && i < CHAIN_MAX - 1; i++)
		json_array_append(chain, json_array_get(links, i));
	cause = pc_render_cause(chain);
	pc_pack_text(n->fields, "cause", cause);
	pc_pack_value(n->fields, "chain", chain);
	return 0;
}

static void explain_trigger(struct note *n)
{
	__free char *reason = n->event->control.trigger == PC_TRIGGER_ON_ALERT ?
				      pc_strdup("the policy asks for it at the first alert") :
				      pc_format("the policy asks for it after %u denials",
						n->event->control.after);

	pc_pack_update(n->fields, pc_event_fields_of_caller(NULL, reason));
}

static int look_for_exchange(struct note *n)
{
	int64_t written = n->row->time - (int64_t)(n->event->time - n->event->file.written);
	int found =
		pc_store_is_new_exchange(n->store, n->row->session, n->event->file.writer, written);

	if (found > 0)
		add_finding(n, PC_FINDING_EXCHANGE);
	return found;
}

static int look_before_denial(struct note *n)
{
	json_auto_t *last = NULL;

	PC_TRY(pc_store_last_foreign(n->store, n->row->session, &last));
	if (last && n->row->time - pc_json_number(last, "at") <= SOON) {
		add_finding(n, PC_FINDING_AFTER_FOREIGN);
		pc_pack_update(n->fields, json_pack("{s:o}", "after_foreign", taking_of(last)));
	}
	return 0;
}

static int check_name(struct note *n)
{
	const struct pc_glob *expected;
	const char *path;
	int op = n->event->file.op;

	if (op != PC_OP_CREATE && op != PC_OP_MKDIR && op != PC_OP_RENAME && op != PC_OP_LINK &&
	    op != PC_OP_SYMLINK && !(n->event->flags & PC_EVENT_MAY_CREATE))
		return 0;
	PC_TRY(pc_session_cache_expected(n->cache, n->store, n->event, &expected));
	if (!expected || n->event->verdict == PC_VERDICT_DENY)
		return 0;
	path = pc_packed_string(pc_packed_in(n->fields), "path") ?: "";
	if ((n->event->flags & PC_EVENT_SUBJECT_CUT) ||
	    !(pc_glob_covers(expected, path) ||
	      (op == PC_OP_MKDIR && pc_glob_leads_through(expected, path))))
		add_finding(n, PC_FINDING_UNEXPECTED_NAME);
	return 0;
}

int pc_annotate(struct pc_store *store, struct pc_session_cache *cache,
		const struct pc_event *event, struct pc_event_row *row, pc_buffer *fields)
{
	struct note n = { store, cache, event, row, fields };

	if (event->flags & PC_EVENT_OUTSIDE)
		PC_TRY(restore_path(&n));
	if (event->fleet == PC_EVENT_WITHOUT_FLEET)
		pc_pack_update(fields, json_pack("{s:s}", "reason", PC_WITHOUT_FLEET));
	switch (event->type) {
	case PC_EVENT_FILE:
		return check_name(&n);
	case PC_EVENT_CONTROL:
		if (!pc_event_is_decision(event))
			explain_trigger(&n);
		return 0;
	case PC_EVENT_TAINT:
		return explain_taint(&n);
	case PC_EVENT_FOREIGN:
		row->fields = pc_packed_in(fields);
		return event->file.writer && !pc_event_has_missed(row) ? look_for_exchange(&n) : 0;
	default:
		return row->alert && (pc_event_types[event->type].traits & PC_HAS_HOST) ?
			       look_before_denial(&n) :
			       0;
	}
}
