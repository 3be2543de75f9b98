// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "actions/triggers.h"

#include "base/text.h"
#include "cgroup/control.h"
#include "loader/load.h"
#include "loader/maps.h"

static struct pc_trigger trigger_for(const char *action, uint32_t after)
{
	int choice = pc_text_choice(action ?: "", pc_intervention_names);

	return choice < 0 ? (struct pc_trigger){ 0 } :
			    (struct pc_trigger){ .after = after, .action = choice };
}

static int set(const struct pc_session_cgroup *cg, enum pc_trigger_kind kind,
	       struct pc_trigger wanted)
{
	struct pc_id_key key = { cg->session, kind };
	struct pc_trigger old = { 0 };
	bool had_one = cg->generation && !pc_map_get(cg->instance, "triggers", &key, &old);

	wanted.count = old.count;
	wanted.fired = old.fired;
	return had_one || wanted.after ? pc_map_put(cg->instance, "triggers", &key, &wanted) : 0;
}

int pc_triggers_set(const struct pc_session_cgroup *cg, const struct pc_policy *policy)
{
	PC_TRY(set(cg, PC_TRIGGER_ON_ALERT, trigger_for(policy->on_alert, 1)));
	return set(cg, PC_TRIGGER_ON_DENIALS, trigger_for(policy->on_denials, policy->denials));
}

struct pc_trigger pc_trigger_from_json(const json_t *respond, enum pc_trigger_kind kind)
{
	const json_t *on_denials = json_object_get(respond, "on_denials");

	if (kind == PC_TRIGGER_ON_ALERT)
		return trigger_for(pc_json_string(respond, "on_alert"), 1);
	return trigger_for(pc_json_string(on_denials, "action"),
			   pc_json_number(on_denials, "count"));
}

int pc_trigger_fire(struct pc_instance *instance, struct pc_id_key key,
		    const struct pc_trigger *trigger)
{
	struct pc_session session;

	if (pc_map_find_session(instance, key.session, &session) || session.closed)
		return 0;
	PC_TRY(pc_prog_group_load(instance, PC_PROGS_CORE, NULL));
	PC_TRY(pc_map_add(instance, "triggers", &key, trigger));
	return pc_control_fire(instance, key);
}
