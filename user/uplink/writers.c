// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "uplink/writers.h"

#include "base/clock.h"
#include "files/label_backup.h"
#include "files/trust.h"
#include "fleet/node_state.h"

/* A writer's file is written anew after one of these, and removed after two. */
#define PERIOD (12LL * 3600 * PC_SECOND)

static int add_group(struct pc_uplink *link, const char *name, uint32_t *number)
{
	PC_TRY(pc_label_journal_catch_up(link->host.journal));
	PC_TRY(pc_trust_add_group(link->host.journal, name, number));
	return pc_label_backup_save(link->host.instance, link->host.store);
}

static int find_group(struct pc_uplink *link, const char *name, uint32_t *number)
{
	struct pc_store *store = link->host.store;

	if (link->store_generation != pc_store_generation(store))
		json_object_clear(link->groups);
	link->store_generation = pc_store_generation(store);
	*number = pc_json_number(link->groups, name);
	if (*number ||
	    (uint8_t)*name < ' ') /* which is no group, or would pass for a list of patterns */
		return 0;
	PC_TRY(pc_store_begin(store, true));
	PC_TRY(pc_store_end(store, add_group(link, name, number)));
	return json_object_set_new(link->groups, name, json_integer(*number));
}

static int keep_name(struct pc_uplink *link, uint64_t id, const json_t *described)
{
	const char *state_dir = link->host.instance->state_dir;
	int64_t now = pc_clock_now(CLOCK_REALTIME);
	const json_t *has_chain;
	json_auto_t *writer = NULL;

	if (now - link->writers_since > PERIOD) {
		link->writers_since = now;
		json_object_clear(link->writers);
		pc_node_state_forget_writers(state_dir, now - 2 * PERIOD);
	}
	has_chain = json_object_get(link->writers, pc_id_format(id).text);
	if (json_is_true(has_chain) || (has_chain && !pc_json_has(described, "chain")))
		return 0;
	writer = json_pack("{s:s,s:s,s:o*}", "name", pc_json_string(described, "name"), "node",
			   pc_json_string(described, "node"), "chain",
			   json_loads(pc_json_string(described, "chain"), JSON_ALLOW_NUL, NULL));
	PC_TRY(pc_node_state_put_writer(state_dir, id, writer));
	return json_object_set_new(link->writers, pc_id_format(id).text,
				   json_boolean(pc_json_has(described, "chain")));
}

/* A full disk costs the writer's name in an event, but no verdict. */
int pc_uplink_adopt_writer(struct pc_uplink *link, const json_t *described, struct pc_label *label)
{
	*label = (struct pc_label){
		.writer = pc_json_number(described, "id"),
		.version = (uint64_t)pc_json_number(described, "written") + pc_clock_tai_offset(),
		.flags = PC_LABEL_CONTENT |
			 (pc_json_flag(described, "tainted") ? PC_LABEL_TAINTED : 0) |
			 (pc_json_flag(described, "distrusted") ? PC_LABEL_DISTRUSTED : 0),
		.ignored_by = pc_json_number(described, "ignored_by"),
	};
	keep_name(link, label->writer, described);
	return find_group(link, pc_json_string(described, "group"), &label->group);
}
