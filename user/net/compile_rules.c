// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "net/compile_rules.h"

#include <assert.h>
#include <string.h>

#include "base/text.h"
#include "loader/maps.h"
#include "policy/requests.h"

/*
 * The rules written for one name or prefix. Its tail is later joined to the enclosing one's chain.
 */
struct own_rules {
	uint32_t head, tail;
	uint32_t shape;
};

struct node_rules {
	struct own_rules exact, below;
	const char *name; /* belongs to node_ids */
};

struct numbered {
	const struct pc_policy_rule *rule;
	uint32_t number;
};

struct compiler {
	uint64_t session;
	PC_VEC(struct numbered) sources;
	PC_VEC(struct pc_rule_key) rule_keys;
	PC_VEC(struct pc_rule) rules;
	json_t *node_ids; /* by name */
	PC_VEC(struct pc_node_key) node_keys;
	PC_VEC(struct pc_node) nodes;
	PC_VEC(struct node_rules) node_rules;
	PC_VEC(struct pc_prefix_key) prefix_keys;
	PC_VEC(uint32_t) prefix_chains;
};

static void clear_compiler(struct compiler *c)
{
	json_decref(c->node_ids);
	free(c->sources.items);
	free(c->rule_keys.items);
	free(c->rules.items);
	free(c->node_keys.items);
	free(c->nodes.items);
	free(c->node_rules.items);
	free(c->prefix_keys.items);
	free(c->prefix_chains.items);
}

static struct pc_rule *rule_at(const struct compiler *c, uint32_t number)
{
	return &c->rules.items[number - 1];
}

static void add_rule(struct compiler *c, const struct pc_policy_rule *source, enum pc_list list)
{
	pc_vec_push(&c->rules, pc_rule_compile(source, list));
	pc_vec_push(&c->rule_keys, (struct pc_rule_key){ c->session, c->rules.len });
	pc_vec_push(&c->sources, (struct numbered){ source, c->rules.len });
}

/* Rules that differ only in their names have one shape, unless each has its own meter or end. */
static uint32_t shape_of(const struct pc_rule *rule, uint32_t number)
{
	uint64_t bits = (uint64_t)rule->low << 48 | (uint64_t)rule->high << 32 |
			(uint64_t)rule->protos << 30 | rule->action << 27 | rule->flags << 21;

	bits |= rule->flags & (PC_RULE_METERED | PC_RULE_EXPIRES) ? number : 0;
	bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15;
	return (bits ^ bits >> 29) * 0xbf58476d1ce4e5b9 >> 32;
}

static void append(struct compiler *c, struct own_rules *own, uint32_t number)
{
	if (own->tail)
		rule_at(c, own->tail)->next = number;
	else
		own->head = number;
	own->tail = number;
	own->shape += shape_of(rule_at(c, number), number);
}

/* Returns the chain of @own followed by @inherited. */
static uint32_t join(struct compiler *c, const struct own_rules *own, uint32_t inherited)
{
	if (!own->head)
		return inherited;
	rule_at(c, own->tail)->next = inherited;
	rule_at(c, own->head)->shape = own->shape + (inherited ? rule_at(c, inherited)->shape : 0);
	return own->head;
}

/* Returns the index of a name's node. Nodes are made after their parents. */
static size_t node_for(struct compiler *c, const char *name)
{
	json_t *known = json_object_get(c->node_ids, name);
	struct pc_node_key key = { .session = c->session };
	size_t len = strcspn(name, ".");

	if (known)
		return json_integer_value(known) - 1;
	if (name[len])
		key.parent = node_for(c, name + len + 1) + 1;
	if (key.parent && name[len - 1] == '*') {
		c->nodes.items[key.parent - 1].marks |= PC_NODE_HAS_PARTIALS;
		key.parent |= PC_NODE_PARTIAL;
		memcpy(key.part, name, len - 1);
	} else {
		for (size_t i = 0; i < len; i++)
			key.part[i] = name[len - 1 - i];
	}
	pc_vec_push(&c->node_keys, key);
	pc_vec_push(&c->nodes, (struct pc_node){ .id = c->node_keys.len });
	json_object_set_new_nocheck(c->node_ids, name, json_integer((json_int_t)c->nodes.len));
	pc_vec_push(&c->node_rules,
		    (struct node_rules){
			    .name = json_object_iter_key(json_object_iter_at(c->node_ids, name)) });
	return c->nodes.len - 1;
}

/* Valid until the next node is made. */
static struct pc_node *node_named(struct compiler *c, const char *name)
{
	size_t at = node_for(c, name);

	assert(c->nodes.items);
	return &c->nodes.items[at];
}

static void mark_step(struct compiler *c, const char *name, const struct numbered *goal)
{
	bool kept = rule_at(c, goal->number)->action == PC_KEEP;
	struct pc_node *node;

	if (strlen(name) > PC_NAME_MAX)
		return;
	node = node_named(c, name);
	if (kept && goal->rule->wildcard)
		node->steps_below_are_kept = true;
	else if (kept)
		node->step_is_kept = true;
	else if (goal->rule->wildcard)
		node->steps_below = goal->number;
	else
		node->step = goal->number;
}

/*
 * A client that asks for `db` reaches an allowed db.second.example only after db.first.example, and
 * maybe after plain db. (The kernel itself knows the other case, an allowed name with a search
 * domain added.) A wildcard gets no bare step: `*.dev` is not ours because `*.dev.svc.example` is.
 */
static void add_search_steps(struct compiler *c, const struct numbered *goal,
			     const pc_strings *search)
{
	const char *name = goal->rule->name;

	pc_vec_each(domain, search) {
		ssize_t len = (ssize_t)strlen(name) - (ssize_t)strlen(*domain); /* with its dot */

		if (len < 0 || strcmp(name + len, *domain) != 0 ||
		    (len ? name[len - 1] != '.' : !goal->rule->wildcard))
			continue;
		for (char **earlier = search->items; earlier < domain; earlier++) {
			__free char *step = pc_format("%.*s%s", (int)len, name, *earlier);

			mark_step(c, step, goal);
		}
		if (!goal->rule->wildcard && !goal->rule->partial) {
			__free char *bare = pc_must(strndup(name, len - 1));

			mark_step(c, bare, goal);
		}
	}
}

static void mark_own_name(struct compiler *c, const char *name, const pc_strings *search)
{
	node_named(c, name)->marks |= PC_NODE_OWN_NAME;
	pc_vec_each(domain, search) {
		__free char *longer = pc_format("%s.%s", name, *domain);

		if (strlen(longer) <= PC_NAME_MAX)
			node_named(c, longer)->marks |= PC_NODE_OWN_NAME;
	}
}

static const struct pc_node *parent_of(const struct compiler *c, size_t at)
{
	static const struct pc_node root;
	uint32_t parent = c->node_keys.items[at].parent & ~PC_NODE_PARTIAL;

	return parent ? &c->nodes.items[parent - 1] : &root;
}

/* After a name's own rules come the partial wildcards, the longest first, and then its parent's. */
static uint32_t exact_chain(struct compiler *c, size_t at)
{
	const struct node_rules *own = &c->node_rules.items[at];
	const struct pc_node *parent = parent_of(c, at);
	const char *domain = strchrnul(own->name, '.');
	int longest = (int)strcspn(own->name, ".*");
	uint32_t chain = parent->below;

	for (int len = 1; (parent->marks & PC_NODE_HAS_PARTIALS) && len <= longest; len++) {
		__free char *partial = pc_format("%.*s*%s", len, own->name, domain);
		size_t id = json_integer_value(json_object_get(c->node_ids, partial));

		if (id && id - 1 != at)
			chain = join(c, &c->node_rules.items[id - 1].exact, chain);
	}
	return join(c, &own->exact, chain);
}

static void build_names(struct compiler *c, const struct pc_network *network)
{
	const pc_strings *search = &network->search;

	pc_vec_each(source, &c->sources) {
		struct node_rules *own;
		size_t at;

		if (!source->rule->name)
			continue;
		at = node_for(c, source->rule->name);
		own = &c->node_rules.items[at];
		append(c, source->rule->wildcard ? &own->below : &own->exact, source->number);
		if (source->rule->list != PC_LIST_DENY && source->rule->list != PC_LIST_INSPECTED &&
		    !pc_rule_expires(source->rule))
			add_search_steps(c, source, search);
	}
	pc_vec_each(domain, search)
		node_named(c, *domain)->marks |= PC_NODE_SEARCH_DOMAIN;
	pc_vec_each(name, &network->own_names)
		mark_own_name(c, *name, search);
	for (size_t i = 0; i < c->nodes.len; i++) {
		c->nodes.items[i].exact = exact_chain(c, i);
		c->nodes.items[i].below =
			join(c, &c->node_rules.items[i].below, parent_of(c, i)->below);
	}
}

static int compare_prefixes(const struct pc_policy_rule *a, const struct pc_policy_rule *b)
{
	return pc_addr_is_v4(&a->addr) - pc_addr_is_v4(&b->addr)		   ?:
		       memcmp(a->addr.bytes, b->addr.bytes, sizeof(a->addr.bytes)) ?:
		       (int)a->bits - (int)b->bits;
}

static int compare_numbered(const void *left, const void *right)
{
	const struct numbered *a = left, *b = right;

	return compare_prefixes(a->rule, b->rule) ?: (int)a->number - (int)b->number;
}

/* In sorted order, the prefixes that enclose the current one form a stack. */
static void build_prefixes(struct compiler *c)
{
	__vec PC_VEC(struct numbered) sorted = { 0 };
	struct numbered enclosing[129];
	size_t depth = 0;

	pc_vec_each(source, &c->sources)
		if (!source->rule->name)
			pc_vec_push(&sorted, *source);
	if (sorted.len)
		qsort(sorted.items, sorted.len, sizeof(*sorted.items), compare_numbered);
	for (size_t i = 0; i < sorted.len;) {
		const struct pc_policy_rule *prefix = sorted.items[i].rule;
		struct pc_prefix_key key = { PC_PREFIX_FIXED_BITS + prefix->bits, c->session,
					     pc_addr_is_v4(&prefix->addr), prefix->addr };
		struct own_rules own = { 0 };
		uint32_t chain;

		for (; i < sorted.len && !compare_prefixes(prefix, sorted.items[i].rule); i++)
			append(c, &own, sorted.items[i].number);
		while (depth && !pc_rule_matches_addr(enclosing[depth - 1].rule, &prefix->addr))
			depth--;
		chain = join(c, &own, depth ? enclosing[depth - 1].number : 0);
		enclosing[depth++] = (struct numbered){ prefix, chain };
		pc_vec_push(&c->prefix_keys, key);
		pc_vec_push(&c->prefix_chains, chain);
	}
}

int pc_compile_rules(const struct pc_instance *instance, uint64_t key,
		     const struct pc_policy *policy, const struct pc_network *network)
{
	__cleanup(clear_compiler) struct compiler c = { key, .node_ids = json_object() };
	bool keeps_proxies = pc_policy_keeps_proxies(policy);
	__rules pc_policy_rules inspected = { 0 };

	for (enum pc_list list = 0; list < PC_LISTS; list++)
		pc_vec_each(rule, &policy->rules)
			if (rule->list == list)
				add_rule(&c, rule, list);
	pc_vec_each(rule, &policy->rules)
		if (keeps_proxies && rule->list == PC_LIST_PROXIES)
			add_rule(&c, rule, PC_LIST_TAINTED);
	pc_policy_inspected_hosts(policy, &inspected);
	pc_vec_each(rule, &c.rules)
		rule->flags |= inspected.len ? PC_RULE_WATCHED : 0;
	pc_vec_each(rule, &inspected)
		add_rule(&c, rule, PC_LIST_INSPECTED);
	build_names(&c, network);
	build_prefixes(&c);
	PC_TRY(pc_map_put_many(instance, "rules", c.rule_keys.items, c.rules.items, c.rules.len));
	PC_TRY(pc_map_put_many(instance, "nodes", c.node_keys.items, c.nodes.items, c.nodes.len));
	return pc_map_put_many(instance, "prefixes", c.prefix_keys.items, c.prefix_chains.items,
			       c.prefix_keys.len);
}
