// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/join.h"

#include <inttypes.h>
#include <string.h>

#include "cgroup/members.h"
#include "collector/pinned_rows.h"
#include "events/decode.h"
#include "inspect/gateways.h"
#include "inspect/plan.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "session/attach.h"
#include "session/own_events.h"
#include "session/session.h"
#include "session/volume_mounts.h"
#include "sys/netns.h"

struct joining {
	struct pc_host *host;
	const struct pc_joining_container *container;
	struct pc_session_cgroup *cgroup;
	struct pc_session_row row;
	struct pc_session settings;
	uint64_t member; /* 0 if the session is the container's own */
};

static void clear_joining(struct joining *j)
{
	pc_instance_unlock(j->host->instance, PC_LOCK_CHANGE(j->cgroup->session));
	pc_session_cgroup_free(j->cgroup);
	pc_session_row_clear(&j->row);
}

/* Containers share their resolvers, so those stay. */
static int add_resolvers(const struct joining *j)
{
	__cleanup(pc_network_clear) struct pc_network network = { 0 };
	json_auto_t *policy = NULL;

	PC_TRY(pc_store_get_policy(j->host->store, pc_json_string(j->row.details, "policy_digest"),
				   &policy));
	if (!policy)
		return pc_fail(
			ENOENT,
			"the store has lost its policy; give a whole one with 'reload --policy'");
	if (json_array_size(json_object_get(json_object_get(policy, "network"), "resolvers")))
		return 0;
	PC_TRY(pc_network_read(&network, &j->container->view));
	pc_vec_each(addr, &network.resolvers)
		PC_TRY(pc_member_add(j->cgroup, 0, PC_MEMBER_RESOLVER, addr, 0));
	return 0;
}

/* On the host's network, its addresses are the host's, and not the session's to reach. */
static int add_network(const struct joining *j)
{
	const struct pc_joining_container *n = j->container;
	const struct pc_session_cgroup *cg = j->cgroup;
	__vec pc_addrs addresses = { 0 };
	uint64_t cookie, hosts;

	PC_TRY(pc_netns_cookie(n->view.pid, &cookie));
	PC_TRY(pc_netns_cookie(0, &hosts));
	PC_TRY(pc_member_add(cg, j->member, PC_MEMBER_NETWORK, NULL, cookie));
	if (cookie == hosts || (j->member && cookie == j->settings.netns))
		return 0;
	PC_TRY(pc_netns_addresses(n->view.pid, &addresses));
	pc_vec_each(addr, &addresses)
		if (!pc_addr_is_special(addr))
			PC_TRY(pc_member_add(cg, j->member, PC_MEMBER_ADDRESS, addr, 0));
	pc_vec_each(name, &n->names)
		PC_TRY(pc_member_add_name(cg, j->member, *name));
	pc_vec_each(port, &n->ports)
		if (j->member)
			PC_TRY(pc_member_add(cg, j->member,
					     port->is_udp ? PC_MEMBER_UDP_PORT : PC_MEMBER_TCP_PORT,
					     &port->addr, port->port));
	return 0;
}

static int add_gateway(const struct joining *j)
{
	const struct pc_session_cgroup *cg = j->cgroup;
	__free char *pin_dir = pc_format("%s/members/%" PRIu64, cg->pin_dir, j->member);

	if (!pc_plan_exists(cg->instance->state_dir, cg->session))
		return 0;
	if (j->member && !pc_link_pins_is_detached(pin_dir))
		PC_TRY(pc_link_pins_hide_steering(cg->instance, pin_dir));
	return pc_gateway_start(cg, j->container->view.pid);
}

static int record(const struct joining *j, bool is_escapable)
{
	json_auto_t *mark = json_pack("{s:b}", "escapable", true);
	json_t *fields = pc_event_fields_new("");

	json_object_update(fields, j->container->tags);
	json_object_update_new(fields,
			       json_pack("{s:o,s:b}", "cgroup", pc_json_text(j->container->cgroup),
					 "escapable", is_escapable));
	if (j->container->membership != PC_MEMBER_OWN)
		json_object_set_new(fields, "ambiguous", json_true());
	PC_TRY(pc_record_next_event(j->host->instance, j->host->store, j->row.id,
				    PC_EVENT_CONTAINER, fields));
	return is_escapable ?
		       pc_pinned_row_amend(j->host->instance, j->host->store, j->row.id, mark) :
		       0;
}

int pc_join(struct pc_host *host, uint64_t session, const struct pc_joining_container *container)
{
	__cleanup(clear_joining) struct joining j = {
		host, container, pc_session_cgroup_find(host->instance, session, NULL)
	};
	bool is_escapable;
	int is_new = 0;

	pc_instance_lock(host->instance, PC_LOCK_CHANGE(session), true);
	if (j.cgroup->fd < 0 || pc_map_find_session(host->instance, session, &j.settings) ||
	    j.settings.closed)
		return pc_fail(ESRCH, "it has ended");
	PC_TRY(pc_pinned_row_get_verified(host->instance, host->store, session, &j.row));
	PC_TRY(pc_session_cgroup_amend(j.cgroup));
	if (strcmp(j.cgroup->path, container->cgroup) != 0 ||
	    pc_session_row_kind(&j.row) != PC_KIND_CONTAINER)
		is_new = pc_member_join(j.cgroup, container->cgroup, container->membership,
					&j.member);
	else if (pc_json_number(j.row.details, "pid") != container->view.pid)
		return pc_fail(EBUSY, "that is of another container in the same cgroup");
	PC_TRY(is_new);
	PC_TRY(pc_session_mount_volumes_of_member(&j.row, &container->view));
	PC_TRY(add_network(&j));
	PC_TRY(add_resolvers(&j));
	PC_TRY(add_gateway(&j));
	if (!is_new)
		return 0;
	is_escapable =
		j.settings.audit || pc_attach_check_powers(host->instance, container->is_privileged,
							   container->has_raw_sockets);
	PC_TRY(pc_store_begin(host->store, true));
	return pc_store_end(host->store, record(&j, is_escapable));
}

int pc_join_sandbox(struct pc_host *host, uint64_t session, pid_t sandbox)
{
	__cleanup(clear_joining) struct joining j = {
		host, .cgroup = pc_session_cgroup_find(host->instance, session, NULL)
	};
	json_auto_t *details = pc_session_process_details(sandbox);

	pc_instance_lock(host->instance, PC_LOCK_CHANGE(session), true);
	PC_TRY(pc_pinned_row_get_verified(host->instance, host->store, session, &j.row));
	if (pc_session_row_kind(&j.row) != PC_KIND_POD)
		return pc_fail(EBUSY, "its cgroup already belongs to session %s", j.row.name);
	if (pc_json_number(j.row.details, "pid") == sandbox)
		return 0;
	PC_TRY(pc_network_set_netns(sandbox, j.cgroup, &j.settings));
	PC_TRY(pc_member_add(j.cgroup, 0, PC_MEMBER_NETWORK, NULL, j.settings.netns));
	PC_TRY(pc_gateway_start(j.cgroup, sandbox));
	PC_TRY(pc_store_begin(host->store, true));
	return pc_store_end(host->store,
			    pc_pinned_row_amend(host->instance, host->store, session, details));
}

int pc_join_privileged(struct pc_host *host, uint64_t session, const char *name, const char *cgroup)
{
	__cleanup(pc_joining_container_clear) struct pc_joining_container container = {
		.cgroup = pc_strdup(cgroup),
		.tags = json_pack("{s:o}", "container_name", pc_json_text(name))
	};
	struct joining j = { host, &container, .row.id = session };

	pc_attach_watch_for_strays(host->instance);
	PC_TRY(pc_pinned_row_verify(host->instance, host->store, session));
	PC_TRY(pc_store_begin(host->store, true));
	return pc_store_end(host->store, record(&j, true));
}

void pc_joining_container_clear(struct pc_joining_container *container)
{
	free(container->cgroup);
	json_decref(container->tags);
	pc_strings_clear(&container->names);
	free(container->ports.items);
}
