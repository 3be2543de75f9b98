// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/rule_index.h"

#include <string.h>

#include "base/text.h"

#define RULES_PER_HOST 64

typedef const struct pc_policy_rule *rule_pointer;

struct search {
	struct pc_rule_index *index;
	rule_pointer inner;
	pc_rule_visitor *visit;
	void *context;
};

static int compare_hosts(rule_pointer a, rule_pointer b)
{
	if (a->name && b->name)
		return strcmp(a->name, b->name) ?: a->wildcard - b->wildcard;
	if (a->name || b->name)
		return a->name ? 1 : -1;
	return (int)a->bits - (int)b->bits ?:
		       memcmp(a->addr.bytes, b->addr.bytes, sizeof(a->addr.bytes));
}

static int compare_pointers(const void *left, const void *right)
{
	return compare_hosts(*(const rule_pointer *)left, *(const rule_pointer *)right);
}

void pc_rule_index_init(struct pc_rule_index *index, const struct pc_policy *policy,
			enum pc_list list)
{
	*index = (struct pc_rule_index){ 0 };
	pc_vec_each(rule, &policy->rules) {
		if (rule->list != list)
			continue;
		pc_vec_push(&index->rules, rule);
		index->has_bits[rule->bits] |= !rule->name;
		index->has_partials |= rule->partial;
	}
	if (index->rules.len)
		qsort(index->rules.items, index->rules.len, sizeof(rule_pointer), compare_pointers);
}

void pc_rule_index_clear(struct pc_rule_index *index)
{
	free(index->rules.items);
}

static void visit_host(const struct search *search, rule_pointer host)
{
	const rule_pointer *rules = search->index->rules.items;
	size_t count = search->index->rules.len, low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (compare_hosts(rules[middle], host) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	for (size_t i = low; i < count && !compare_hosts(rules[i], host); i++) {
		if (i - low == RULES_PER_HOST) {
			search->index->is_crowded = true;
			return;
		}
		search->visit(rules[i], search->inner, search->context);
	}
}

static void visit_prefixes(const struct search *search)
{
	const struct pc_addr *addr = &search->inner->addr;

	for (unsigned int bits = pc_addr_is_v4(addr) ? 96 : 0; bits <= search->inner->bits; bits++)
		if (search->index->has_bits[bits])
			visit_host(search,
				   &(struct pc_policy_rule){ .addr = pc_addr_mask(addr, bits),
							     .bits = bits });
}

static void visit_names(const struct search *search)
{
	char *name = search->inner->name, *domain = strchrnul(name, '.');
	bool has_partials = search->index->has_partials && !search->inner->wildcard;

	visit_host(search, search->inner);
	for (int len = 1; has_partials && len <= (int)strcspn(name, ".*"); len++) {
		__free char *partial = pc_format("%.*s*%s", len, name, domain);

		visit_host(search, &(struct pc_policy_rule){ .name = partial });
	}
	for (char *dot = domain; *dot; dot = strchrnul(dot + 1, '.'))
		visit_host(search, &(struct pc_policy_rule){ .name = dot + 1, .wildcard = true });
}

void pc_rule_index_each_outer(struct pc_rule_index *index, const struct pc_policy_rule *inner,
			      pc_rule_visitor *visit, void *context)
{
	if (index->rules.len)
		(inner->name ? visit_names :
			       visit_prefixes)(&(struct search){ index, inner, visit, context });
}
