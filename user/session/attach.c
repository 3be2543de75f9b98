// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/attach.h"

#include <string.h>

#include "base/json.h"
#include "confine/confine.h"
#include "confine/lock_down.h"
#include "loader/link_pins.h"
#include "loader/maps.h"
#include "net/open_connections.h"
#include "policy/copy.h"
#include "session/keeper.h"
#include "session/secrecy.h"
#include "session/sweep.h"
#include "sys/cgroup.h"
#include "sys/process.h"

/* The oldest process in a cgroup is the least likely to have made namespaces of its own. */
static pid_t find_first_process(const char *cgroup)
{
	__vec pc_pids pids = { 0 };
	uint64_t earliest = UINT64_MAX;
	struct pc_process_stat stat;
	pid_t first = 0;

	pc_cgroup_collect_pids(cgroup, &pids);
	pc_vec_each(pid, &pids) {
		if (*pid == getpid() || *pid == getppid() || pc_process_stat(*pid, &stat) ||
		    stat.started >= earliest)
			continue;
		earliest = stat.started;
		first = *pid;
	}
	return first;
}

/* Whoever is attaching a session holds its lock until it is whole, or has been cleared away. */
static bool is_in_force(struct pc_keeper *k, uint64_t holder)
{
	__free char *pin_dir = pc_instance_session_dir(k->host.instance, holder);
	struct pc_session session;

	if (pc_link_pins_borrowed(pin_dir)) {
		pc_instance_lock(k->host.instance, holder, true);
		pc_instance_unlock(k->host.instance, holder);
	}
	return !pc_map_find_session(k->host.instance, holder, &session) && !session.closed &&
	       !pc_link_pins_is_detached(pin_dir);
}

/* Leaves no cgroup if another session will do. */
static int borrow(struct pc_keeper *k, const struct pc_attachment *a)
{
	uint64_t holder = 0;
	int result =
		pc_session_cgroup_borrow(k->host.instance, a->cgroup, &holder, &k->session.cgroup);

	if (result != -EEXIST || !a->may_exist)
		return result;
	if (is_in_force(k, holder)) {
		k->id = holder;
		return 0;
	}
	pc_sweep_session(&k->host, holder);
	return pc_session_cgroup_borrow(k->host.instance, a->cgroup, &holder, &k->session.cgroup);
}

static int exempt_owner(const struct pc_session_cgroup *cg, pid_t owner)
{
	struct pc_process_stat stat;

	PC_TRY(pc_process_stat(owner, &stat));
	return pc_map_put(cg->instance, "job_owners", &cg->session,
			  &(struct pc_job_owner){ stat.started, owner });
}

static int make_ready(struct pc_keeper *k, const struct pc_attachment *a)
{
	struct pc_live_session *s = &k->session;

	PC_TRY(pc_keeper_claim(k));
	if (a->locks_down)
		PC_TRY(pc_lock_down(s->cgroup));
	else if (a->moves_owner)
		pc_attach_watch_for_strays(k->host.instance);
	if (a->moves_owner)
		return exempt_owner(s->cgroup, a->owner);
	if (s->kind != PC_KIND_CONTAINER && s->view.pid)
		return pc_open_connections_grant(&s->network, a->policy, s->cgroup, s->view.pid);
	return 0;
}

static int begin(struct pc_keeper *k, const struct pc_attachment *a, struct pc_policy *policy)
{
	struct pc_live_session *s = &k->session;
	pid_t first = a->owner ?: s->view.pid;
	json_auto_t *details = first ? pc_session_process_details(first) : json_object();
	__strings pc_strings words = { 0 };
	struct pc_opening opening = {
		a->name,
		a->command,
		a->tags,
		details,
		a->moves_owner ? PC_SESSION_JOB :
		a->owner       ? PC_SESSION_RUN :
				 PC_SESSION_ATTACHED,
		.is_escapable = !a->container || policy->audit || policy->sockets.len ||
				pc_attach_check_powers(k->host.instance, a->is_privileged,
						       a->has_raw_sockets),
	};

	if (!a->command) {
		pc_process_words(first, &words);
		pc_vec_push(&words, NULL);
		opening.command = words.items;
	}
	json_object_update(details, a->details);
	if (a->pod_volumes)
		json_object_set_new(details, "pod_volumes", pc_json_text(a->pod_volumes));
	json_object_set_new(details, "kept", json_true());
	return pc_session_begin(s, policy, &opening);
}

static int move_owner(struct pc_keeper *k, pid_t owner)
{
	struct pc_live_session *s = &k->session;
	int result = pc_cgroup_move(s->cgroup->path, owner);
	__free char *cause = pc_strdup(pc_error_message());

	if (!result)
		return 0;
	pc_finish(&k->host, s->cgroup, &s->row, &(struct pc_ending){ PC_NO_STATUS, cause });
	return pc_fail(-result, "%s", cause);
}

static int attach(struct pc_keeper *k, const void *context)
{
	const struct pc_attachment *a = context;
	struct pc_live_session *s = &k->session;
	struct pc_policy *policy =
		pc_policy_copy(a->policy); /* for as long as this process lasts */
	int result;

	s->kind = a->owner	 ? PC_KIND_JOB :
		  a->pod_volumes ? PC_KIND_POD :
		  a->container	 ? PC_KIND_CONTAINER :
				   PC_KIND_CGROUP;
	s->mounts_of = a->mounts_of;
	if (!a->owner)
		s->view = (struct pc_mount_view){ a->container ?: find_first_process(a->cgroup),
						  a->root, s->kind == PC_KIND_CONTAINER,
						  a->pod_volumes };
	PC_TRY(pc_session_prepare(s, policy));
	PC_TRY(pc_host_open(&k->host, true));
	PC_TRY(a->owner ? pc_session_cgroup_create(k->host.instance, a->owner, &s->cgroup) :
			  borrow(k, a));
	if (!s->cgroup)
		return 0;
	result =
		pc_secrecy_plan_for_others(s, policy, a->owner ?: s->view.pid, &a->environment, a->command) ?:
			make_ready(k, a);
	if (result)
		return pc_session_abandon(s, result);
	PC_TRY(begin(k, a, policy));
	return a->moves_owner ? move_owner(k, a->owner) : 0;
}

int pc_attach(const struct pc_attachment *attachment, uint64_t *id)
{
	PC_TRY(pc_attach_check_pins());
	return pc_keeper_run(attach, attachment, id);
}

#define MOUNT_BPFFS "run 'mount -t bpf bpf " PC_BPFFS "' on the host"

/* Even root may be kept from seeing a process's. */
static bool has_other_mounts(pid_t pid)
{
	__free char *path = pc_format("/proc/%d/ns/mnt", pid);

	return !access(path, F_OK) && !pc_process_shares(pid, "ns/mnt");
}

int pc_attach_check_pins(void)
{
	if (geteuid() || pc_bpffs_is_mounted() || pc_process_shares(1, "ns/mnt"))
		return 0;
	if (has_other_mounts(getppid()))
		return pc_fail(
			ENOENT,
			"no BPF filesystem is mounted, and one in this command's private namespace would take the policy with it; " MOUNT_BPFFS);
	if (has_other_mounts(1))
		pc_say("warning: policies will last only as long as this private mount namespace does; " MOUNT_BPFFS);
	return 0;
}

void pc_attach_watch_for_strays(struct pc_instance *instance)
{
	if (pc_prog_group_load(instance, PC_PROGS_STRAYS, NULL))
		pc_say("warning: a container that this session starts outside its cgroup will raise no alert: %s",
		       pc_error_message());
}

bool pc_attach_check_powers(struct pc_instance *instance, bool is_privileged, bool has_raw_sockets)
{
	if (is_privileged) {
		pc_attach_watch_for_strays(instance);
		pc_say("warning: this container is privileged, and can undo its policy");
		return true;
	}
	if (has_raw_sockets && pc_prog_group_load(instance, PC_PROGS_GUARD, pc_probe_guard)) {
		pc_say("warning: this kernel cannot keep the container from packet sockets, which pass no policy; drop CAP_NET_RAW");
		return true;
	}
	return false;
}
