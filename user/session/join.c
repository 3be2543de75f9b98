// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/join.h"

#include <string.h>

#include "actions/intervene.h"
#include "cgroup/members.h"
#include "events/decode.h"
#include "loader/maps.h"
#include "session/attach.h"
#include "session/session.h"
#include "sys/netns.h"

struct joining {
	struct pc_host *host;
	const struct pc_newcomer *newcomer;
	struct pc_enclosure *enclosure;
	struct pc_session_row row;
	struct pc_session settings;
	uint64_t member; /* 0 if the session is the container's own */
};

static void clear_joining(struct joining *j)
{
	pc_instance_unlock(j->host->instance, PC_LOCK_CHANGE(j->enclosure->id));
	pc_enclosure_free(j->enclosure);
	pc_session_row_clear(&j->row);
}

/* Containers share their resolvers, so those stay. */
static int add_resolvers(const struct joining *j)
{
	__cleanup(pc_network_clear) struct pc_network network = { 0 };
	json_auto_t *policy = NULL;

	PC_TRY(pc_store_get_policy(j->host->store, pc_json_string(j->row.details, "policy_digest"),
				   &policy));
	if (json_array_size(json_object_get(json_object_get(policy, "network"), "resolvers")))
		return 0;
	PC_TRY(pc_network_read(&network, &j->newcomer->sight));
	pc_vec_each(addr, &network.resolvers)
		PC_TRY(pc_member_add(j->enclosure, 0, PC_MEMBER_RESOLVER, addr, 0));
	return 0;
}

/* On the host's network, its addresses are the host's, and not the session's to reach. */
static int add_network(const struct joining *j)
{
	const struct pc_newcomer *n = j->newcomer;
	const struct pc_enclosure *e = j->enclosure;
	__vec pc_addrs addresses = { 0 };
	uint64_t cookie, hosts;

	PC_TRY(pc_netns_cookie(n->sight.pid, &cookie));
	PC_TRY(pc_netns_cookie(0, &hosts));
	PC_TRY(pc_member_add(e, j->member, PC_MEMBER_NETWORK, NULL, cookie));
	if (cookie == hosts || (j->member && cookie == j->settings.netns))
		return 0;
	PC_TRY(pc_netns_addresses(n->sight.pid, &addresses));
	pc_vec_each(addr, &addresses)
		if (!pc_addr_is_special(addr))
			PC_TRY(pc_member_add(e, j->member, PC_MEMBER_ADDRESS, addr, 0));
	pc_vec_each(name, &n->names)
		PC_TRY(pc_member_add_name(e, j->member, *name));
	pc_vec_each(port, &n->ports)
		if (j->member)
			PC_TRY(pc_member_add(e, j->member,
					     port->is_udp ? PC_MEMBER_UDP_PORT : PC_MEMBER_TCP_PORT,
					     &port->addr, port->port));
	return 0;
}

static int record(const struct joining *j, bool is_escapable)
{
	json_auto_t *mark = json_pack("{s:b}", "escapable", true);
	json_t *fields = pc_event_fields_new("");

	json_object_update(fields, j->newcomer->labels);
	json_object_update_new(fields,
			       json_pack("{s:o,s:b}", "cgroup", pc_json_text(j->newcomer->cgroup),
					 "escapable", is_escapable));
	PC_TRY(pc_record_next_event(j->host->instance, j->host->store, j->row.id, "container",
				    fields));
	return is_escapable ? pc_store_amend_session(j->host->store, j->row.id, mark) : 0;
}

int pc_join(struct pc_host *host, uint64_t session, const struct pc_newcomer *newcomer)
{
	__cleanup(clear_joining) struct joining j = {
		host, newcomer, pc_enclosure_find(host->instance, session, NULL)
	};
	bool is_escapable;
	int is_new = 0;

	pc_instance_lock(host->instance, PC_LOCK_CHANGE(session), true);
	if (j.enclosure->cgroup < 0 || pc_map_find_session(host->instance, session, &j.settings) ||
	    j.settings.closed)
		return pc_fail(ESRCH, "it has ended");
	PC_TRY(pc_store_get_session(host->store, session, &j.row));
	PC_TRY(pc_enclosure_amend(j.enclosure));
	if (strcmp(j.enclosure->cgroup_path, newcomer->cgroup) != 0 ||
	    pc_session_row_kind(&j.row) != PC_KIND_CONTAINER)
		is_new = pc_member_join(j.enclosure, newcomer->cgroup, &j.member);
	else if (pc_json_number(j.row.details, "pid") != newcomer->sight.pid)
		return pc_fail(EBUSY, "that is of another container in the same cgroup");
	PC_TRY(is_new);
	PC_TRY(add_network(&j));
	PC_TRY(add_resolvers(&j));
	if (!is_new)
		return 0;
	is_escapable =
		j.settings.audit || pc_attach_check_powers(host->instance, newcomer->is_privileged,
							   newcomer->has_raw_sockets);
	PC_TRY(pc_store_begin(host->store, true));
	return pc_store_end(host->store, record(&j, is_escapable));
}

int pc_join_sandbox(struct pc_host *host, uint64_t session, pid_t sandbox)
{
	__cleanup(clear_joining) struct joining j = {
		host, .enclosure = pc_enclosure_find(host->instance, session, NULL)
	};
	json_auto_t *details = pc_session_process_details(sandbox);

	pc_instance_lock(host->instance, PC_LOCK_CHANGE(session), true);
	PC_TRY(pc_store_get_session(host->store, session, &j.row));
	if (pc_session_row_kind(&j.row) != PC_KIND_POD)
		return pc_fail(EBUSY, "its cgroup already belongs to session %s", j.row.name);
	if (pc_json_number(j.row.details, "pid") == sandbox)
		return 0;
	PC_TRY(pc_network_settle(sandbox, j.enclosure, &j.settings));
	PC_TRY(pc_member_add(j.enclosure, 0, PC_MEMBER_NETWORK, NULL, j.settings.netns));
	PC_TRY(pc_store_begin(host->store, true));
	return pc_store_end(host->store, pc_store_amend_session(host->store, session, details));
}

void pc_newcomer_clear(struct pc_newcomer *newcomer)
{
	free(newcomer->cgroup);
	json_decref(newcomer->labels);
	pc_strings_clear(&newcomer->names);
	free(newcomer->ports.items);
}
