// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "collector/pinned_rows.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/json.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "store/lineage.h"

#define POLICY_MAX (256 << 10) /* without it, events only lack their rules' text */

int pc_pinned_row_save_for(const struct pc_instance *instance, struct pc_store *store, uint64_t id,
			   uint16_t generation)
{
	__session_row struct pc_session_row row = { 0 };
	__free char *path = pc_link_pins_row_path(instance, id);
	json_auto_t *copy = NULL, *policy = NULL;

	PC_TRY(pc_store_get_session(store, id, &row));
	if (!json_object_size(row.details))
		return pc_fail(EBADMSG, "the store's row of the session is damaged");
	PC_TRY(pc_store_get_small_policy(store, pc_json_string(row.details, "policy_digest"),
					 POLICY_MAX, &policy));
	copy = json_pack("{s:i,s:s,s:s,s:I,s:O,s:O*}", "generation", generation, "name", row.name,
			 "node", row.node, "started", (json_int_t)row.started, "details",
			 row.details, "policy", policy);
	return pc_pin_json(path, copy);
}

int pc_pinned_row_save(const struct pc_instance *instance, struct pc_store *store, uint64_t id)
{
	struct pc_session session = { 0 }; /* one that is starting is not there yet */

	pc_map_find_session(instance, id, &session);
	return pc_pinned_row_save_for(instance, store, id, session.generation);
}

bool pc_pinned_row_exists(const struct pc_instance *instance, uint64_t id)
{
	__free char *path = pc_link_pins_row_path(instance, id);

	return !access(path, F_OK);
}

int pc_pinned_row_amend(const struct pc_instance *instance, struct pc_store *store, uint64_t id,
			json_t *details)
{
	PC_TRY(pc_store_amend_session(store, id, details));
	return pc_pinned_row_save(instance, store, id);
}

/* A session of an earlier version may have no copy, and then goes by its id. */
static struct pc_session_row row_of(uint64_t id, const json_t *copy)
{
	return (struct pc_session_row){
		.id = id,
		.name = copy ? pc_strdup(pc_json_string(copy, "name")) :
			       pc_format(PC_ID_FORMAT, id),
		.node = pc_strdup(pc_json_string(copy, "node")),
		.started = pc_json_number(copy, "started"),
		.status = PC_NO_STATUS,
		.details = json_incref(json_object_get(copy, "details")) ?: json_object(),
	};
}

static int compare_starts(const void *left, const void *right)
{
	const struct pc_session_row *a = left, *b = right;

	return (a->started > b->started) - (a->started < b->started);
}

void pc_pinned_rows_list(const struct pc_instance *instance, pc_session_rows *rows)
{
	__strings pc_strings names = { 0 };

	pc_dir_list(instance->pins, "sessions", DT_DIR, &names);
	pc_vec_each(name, &names) {
		uint64_t id = strtoull(*name, NULL, 16);
		json_auto_t *copy = pc_link_pins_row(instance, id);
		struct pc_session session;

		if (!pc_map_find_session(instance, id, &session) && !session.closed &&
		    session.kind != PC_SESSION_PROBE)
			pc_vec_push(rows, row_of(id, copy));
	}
	if (rows->len)
		qsort(rows->items, rows->len, sizeof(*rows->items), compare_starts);
}

static int add_row(struct pc_store *store, const struct pc_session_row *row, const json_t *policy)
{
	__session_row struct pc_session_row known = { 0 };
	__free char *text = policy ? pc_json_dump(policy) : NULL;
	int result = pc_store_get_session(store, row->id, &known);

	if (result != -ENOENT)
		return result;
	if (text)
		PC_TRY(pc_store_add_policy(store, pc_json_string(row->details, "policy_digest"),
					   text));
	PC_TRY(pc_store_add_volumes(store, json_object_get(row->details, "volumes")));
	json_object_set_new(row->details, "restored", json_true());
	return pc_store_add_session(store, row);
}

int pc_pinned_row_restore(const struct pc_instance *instance, struct pc_store *store, uint64_t id)
{
	json_auto_t *copy = pc_link_pins_row(instance, id);
	__session_row struct pc_session_row row = row_of(id, copy);

	if (!copy)
		return pc_fail(ENOENT, "the store does not know the session");
	return add_row(store, &row, json_object_get(copy, "policy"));
}

/* An earlier version's reload leaves the copy behind, and a killed one can leave it ahead. */
static bool differs(json_t *details, const json_t *copy, const struct pc_session *session)
{
	json_t *copied = json_object_get(copy, "details");

	json_object_del(details, "restored");
	json_object_del(copied, "restored");
	return copy && pc_json_number(copy, "generation") == session->generation &&
	       !json_equal(details, copied);
}

/* Returns 1 or 0. A session is closed in the kernel before its end is recorded. */
static int is_row_wrong(const struct pc_instance *instance, struct pc_store *store, uint64_t id)
{
	json_auto_t *copy = pc_link_pins_row(instance, id);
	__session_row struct pc_session_row row = { 0 };
	struct pc_session session;
	int result = pc_store_get_session(store, id, &row);

	if (!copy && pc_pinned_row_exists(instance, id))
		return pc_fail(EIO, "cannot read the copy of the session's row");
	if (result)
		return result == -ENOENT ? copy != NULL : result;
	result = pc_map_find_session(instance, id, &session);
	if (result)
		return result == -ENOENT ? 0 : result;
	return !session.closed && (row.ended || !json_object_size(row.details) ||
				   differs(row.details, copy, &session));
}

static int replace_if_wrong(const struct pc_instance *instance, struct pc_store *store, uint64_t id)
{
	int is_wrong = is_row_wrong(instance, store, id);

	if (is_wrong <= 0)
		return is_wrong;
	PC_TRY(pc_store_remove_session(store, id));
	return pc_pinned_row_exists(instance, id) ? pc_pinned_row_restore(instance, store, id) : 0;
}

/* They also differ during a start or a reload, so only a look within a transaction counts. */
int pc_pinned_row_verify(const struct pc_instance *instance, struct pc_store *store, uint64_t id)
{
	int is_wrong = instance->pins < 0 ? 0 : is_row_wrong(instance, store, id);

	if (is_wrong <= 0)
		return is_wrong;
	PC_TRY(pc_store_begin(store, true));
	return pc_store_end(store, replace_if_wrong(instance, store, id));
}

int pc_pinned_row_get_verified(const struct pc_instance *instance, struct pc_store *store,
			       uint64_t id, struct pc_session_row *row)
{
	PC_TRY(pc_pinned_row_verify(instance, store, id));
	return pc_store_get_session(store, id, row);
}
