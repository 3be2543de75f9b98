/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* One network rule, and its text. */
#pragma once

#include "base/address.h"
#include "pc/tables.h"

#define PC_DEFAULT_MAX_NAMES 20000
#define PC_GRANTED_FOR_GOOD INT64_MAX

enum pc_list {
	PC_LIST_ALLOW,
	PC_LIST_DENY,
	PC_LIST_PROXIES,
	PC_LIST_TAINTED,
	PC_LISTS,
	PC_LIST_INSPECTED = PC_LISTS, /* no policy has these; see pc_policy_inspected_hosts */
};

/* Where something was written. The file's name belongs to the policy; it is NULL for an option. */
struct pc_origin {
	const char *file;
	unsigned int line, column;
};

/* A request rule is kept as its text, in the normal form. See policy/requests.h. */
struct pc_http_rules {
	bool logs; /* it allows every request, and has no rules */
	const char *preset;
	pc_strings allow, ask, deny;
};

struct pc_policy_rule {
	char *text; /* in its normal form */
	char *name; /* NULL for an address rule; without the "*." of a wildcard */
	bool wildcard;
	bool partial; /* the name's first label ends in a `*`, which stays in it */
	struct pc_addr addr;
	unsigned int bits; /* of 128 */

	enum pc_list list;
	unsigned int protos; /* of pc_proto */
	bool web_ports;	     /* 80 and 443, because no port was written */
	uint16_t low, high;

	bool metered;
	uint64_t max_upload;
	uint32_t max_names; /* 0: no limit */
	bool unchecked;	    /* server names are not checked */
	bool shared;
	struct pc_http_rules *http; /* NULL unless the host is inspected */
	bool asks;		    /* in PC_LIST_TAINTED: it is of `tainted.ask` */
	int64_t granted;	    /* until this time; 0 unless `grant` has added it */
	struct pc_origin origin;
};

typedef PC_VEC(struct pc_policy_rule) pc_policy_rules;

static inline bool pc_rule_expires(const struct pc_policy_rule *rule)
{
	return rule->granted && rule->granted != PC_GRANTED_FOR_GOOD;
}

int pc_rule_parse(const char *text, enum pc_list list, struct pc_policy_rule *rule);
void pc_rule_clear(struct pc_policy_rule *rule);

static inline void pc_policy_rules_clear(pc_policy_rules *rules)
{
	pc_vec_each(rule, rules)
		pc_rule_clear(rule);
	free(rules->items);
}

#define __rules __cleanup(pc_policy_rules_clear)

/* Brings a host name into its normal form in place, or says what is wrong with it. */
int pc_host_name_normalize(char *name);

/* Whether it is `localhost` or below it. */
bool pc_host_name_is_localhost(const char *name);

bool pc_rule_matches_name(const struct pc_policy_rule *rule, const char *name);
bool pc_rule_matches_addr(const struct pc_policy_rule *rule, const struct pc_addr *addr);
bool pc_rule_matches_port(const struct pc_policy_rule *rule, unsigned int proto, unsigned int port);

/*
 * Of two rules that match one host, the higher comes first. Any for a name is above any address's.
 */
unsigned int pc_rule_specificity(const struct pc_policy_rule *rule);

/* For qsort on pointers into one policy: that order, and then the policy's own. */
int pc_rules_compare(const void *left, const void *right);

/* The kernel's form of a rule, as a member of @list. */
struct pc_rule pc_rule_compile(const struct pc_policy_rule *source, enum pc_list list);
