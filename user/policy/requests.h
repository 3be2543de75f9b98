/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Rules for the requests to an inspected host. The gateway, `policy explain` and `policy test` all
 * judge by this file.
 */
#pragma once

#include "policy/explain.h"
#include "policy/request_path.h"

#define PC_HTTP_LOG "log"
#define PC_METHOD_WEBSOCKET "WEBSOCKET" /* in rules, a GET that upgrades to one */

/* These end with NULL, and so does each list of rules. */
extern const char *const pc_http_preset_names[];
extern const char *const *const pc_http_preset_rules[];

/* Puts one method in upper case, and fails unless a rule can name it. */
int pc_request_method_parse(char *method);

/* Gives the normal form of METHODS PATH. */
int pc_request_rule_parse(const char *text, char **rule);

/* Of a rule in that form. */
static inline const char *pc_request_rule_pattern(const char *rule)
{
	return __builtin_strchr(rule, ' ') + 1;
}

/* Whether such a rule, under `deny`, would deny the request. */
bool pc_request_rule_covers(const char *rule, const char *method, const char *target);

/* Fails if @http can allow nothing. */
int pc_http_check(const struct pc_http_rules *http);

/* A host that has both a name and an address is inspected if either is. */
struct pc_request_host {
	const char *name;	    /* may be NULL */
	const struct pc_addr *addr; /* may be NULL */
	unsigned int port;
};

static inline bool pc_rule_matches_host(const struct pc_policy_rule *rule,
					const struct pc_request_host *host)
{
	return pc_rule_matches_port(rule, PC_TCP, host->port) &&
	       (rule->name ? host->name && pc_rule_matches_name(rule, host->name) :
			     host->addr && pc_rule_matches_addr(rule, host->addr));
}

/* What a policy has for one host. It borrows from the policy. */
struct pc_host_rules {
	PC_VEC(const struct pc_policy_rule *) rules; /* with `http`, the most specific first */
	bool has_volumes, has_credentials;
	bool asks_when_tainted;
};

bool pc_credential_is_for(const struct pc_policy_credential *credential,
			  const struct pc_request_host *host);

void pc_host_rules_find(const struct pc_policy *policy, const struct pc_request_host *host,
			struct pc_host_rules *found);

static inline void pc_host_rules_clear(struct pc_host_rules *found)
{
	free(found->rules.items);
	*found = (struct pc_host_rules){ 0 };
}

#define __host_rules __cleanup(pc_host_rules_clear)

static inline bool pc_host_is_inspected(const struct pc_host_rules *found)
{
	return found->rules.len || found->has_volumes || found->has_credentials ||
	       found->asks_when_tainted;
}

/* Whether anything depends on a request's method or path. */
bool pc_host_is_selective(const struct pc_host_rules *found);

struct pc_request_verdict {
	enum pc_reason reason; /* PC_REASON_REQUEST_RULE for both an allow rule and a deny rule */
	bool allowed;
	const struct pc_policy_rule *host_rule; /* NULL if none of its rules has `http` */
	const char *text;			/* the request rule, or why the path is refused */
	bool asks;				/* it is allowed only with an approval */
};

/* @target is as the request has it. @method may be PC_METHOD_WEBSOCKET. */
struct pc_request_verdict pc_request_judge(const struct pc_host_rules *found, const char *method,
					   const char *target);

/* The narrowest rule that allows it, or NULL if none can. */
char *pc_request_rule_for(const char *method, const char *target);

/* The same in words that follow "permit it with". */
char *pc_request_advice(const char *method, const char *target);

/* Whether it can have a request held. */
bool pc_policy_asks(const struct pc_policy *policy);

bool pc_policy_inspects_any(const struct pc_policy *policy);

/* Appends a rule of PC_LIST_INSPECTED for each inspected host. */
void pc_policy_inspected_hosts(const struct pc_policy *policy, pc_policy_rules *hosts);
