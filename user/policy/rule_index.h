/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One list of a policy, sorted by host, so that comparing two lists does not take their product. */
#pragma once

#include "policy/policy.h"

struct pc_rule_index {
	PC_VEC(const struct pc_policy_rule *) rules;
	bool has_bits[129];
	bool has_partials;
	bool is_crowded; /* a host has so many rules that a search leaves some out */
};

void pc_rule_index_init(struct pc_rule_index *index, const struct pc_policy *policy,
			enum pc_list list);
void pc_rule_index_clear(struct pc_rule_index *index);

typedef void pc_rule_visitor(const struct pc_policy_rule *outer, const struct pc_policy_rule *inner,
			     void *context);

/* Visits the rules whose hosts include all the hosts of @inner, on whatever ports. */
void pc_rule_index_each_outer(struct pc_rule_index *index, const struct pc_policy_rule *inner,
			      pc_rule_visitor *visit, void *context);
