// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/host.h"

#include <string.h>

#include "base/text.h"
#include "gateway/kernel.h"

bool pc_named_host_parse(const char *authority, size_t len, struct pc_named_host *host)
{
	__free char *text = pc_must(strndup(authority, len));
	char *name = text + (*text == '['), *end = strchrnul(name, name > text ? ']' : ':');
	char *port = end + (*end == ']');
	uint64_t number = 0;
	struct pc_addr addr;

	if ((name > text && !*end) || (*port && *port != ':') ||
	    (*port && port[1] && (!pc_text_number(port + 1, UINT16_MAX, &number) || !number)))
		return false;
	*end = 0;
	host->port = number;
	if (pc_addr_parse(name, &addr))
		return pc_name_set(&host->name, pc_addr_format(&addr).text);
	return name == text && !pc_host_name_normalize(name) && pc_name_set(&host->name, name);
}

/*
 * Many servers answer to any name. So a name counts only where it has led, or else one host's
 * rules, or the lack of any, would apply to another host.
 */
static void locate(struct pc_judged_host *j, const struct pc_steered *connection,
		   const struct pc_named_host *tunnel)
{
	bool is_address = pc_addr_parse(j->asked.name.text, &j->addr);

	if (is_address)
		j->name = (struct pc_name){ 0 };
	if (connection->is_proxy)
		j->is_here = !tunnel || pc_named_host_has_name(tunnel, &j->asked);
	else if (is_address)
		j->is_here = pc_addr_equal(&j->addr, &connection->peer.addr);
	else
		j->is_here |= j->verdict.has_led || !strcmp(j->name.text, connection->name.text);
	if (!connection->is_proxy)
		j->addr = connection->peer.addr;
	j->key = (struct pc_request_host){
		!is_address && (j->is_here || connection->is_proxy) ? j->name.text : NULL,
		is_address || !connection->is_proxy ? &j->addr : NULL, j->asked.port
	};
}

int pc_named_host_judge(struct pc_judged_host *j, const struct pc_steered *connection,
			const struct pc_named_host *tunnel, const struct pc_named_host *asked)
{
	bool is_same = j->is_known && pc_named_host_has_name(&j->asked, asked) &&
		       j->asked.port == asked->port;
	uint16_t generation = j->verdict.generation;
	const struct pc_plan *plan;
	struct pc_name name = asked->name;

	j->is_known = false;
	if (pc_kernel_judge(connection, &name, asked->port, &j->verdict))
		return pc_fail(ESRCH, "the session has ended");
	plan = pc_plan_get(j->verdict.generation);
	if (!plan)
		return pc_fail(ENOENT, "it has not been given the session's policy");
	j->is_known = true;
	if (is_same && generation == plan->generation)
		return 0;
	j->asked = *asked;
	j->name = name;
	j->is_here &= is_same;
	locate(j, connection, tunnel);
	pc_host_rules_clear(&j->rules);
	pc_host_rules_find(plan->policy, &j->key, &j->rules);
	return 0;
}
