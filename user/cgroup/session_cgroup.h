/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A session as the kernel has it: a cgroup, pinned links on it, and map entries. */
#pragma once

#include "cgroup/nesting.h"
#include "pc/tables.h"

struct pc_session_cgroup {
	struct pc_instance *instance;
	uint64_t session;
	char *pin_dir;
	char *path;	     /* NULL if it is not known */
	int fd;		     /* -1 if it is gone */
	bool is_borrowed;    /* someone else made the cgroup, and it stays theirs */
	bool is_own;	     /* this process made the cgroup */
	uint16_t generation; /* of the policy that is being written */
	struct pc_nest nest; /* as it was when this was made */
};

static inline uint64_t pc_session_cgroup_key(const struct pc_session_cgroup *cg)
{
	return PC_POLICY_KEY(cg->session, cg->generation);
}

/*
 * Makes the cgroup below that of process @beside, or with 0 the caller's, under a new id whose lock
 * the caller then holds.
 */
int pc_session_cgroup_create(struct pc_instance *instance, pid_t beside,
			     struct pc_session_cgroup **made);

/*
 * The same for a cgroup that exists. If a session has it, this fails with -EEXIST and sets @holder.
 */
int pc_session_cgroup_borrow(struct pc_instance *instance, const char *cgroup_path,
			     uint64_t *holder, struct pc_session_cgroup **made);

/* What is left of an earlier one. @cgroup_path stands in if its pins are gone; it may be NULL. */
struct pc_session_cgroup *pc_session_cgroup_find(struct pc_instance *instance, uint64_t id,
						 const char *cgroup_path);

/* Frees the handle and gives up its lock. The kernel's side stays. */
void pc_session_cgroup_free(struct pc_session_cgroup *cg);

static inline void pc_session_cgroup_free_at(struct pc_session_cgroup **cg)
{
	pc_session_cgroup_free(*cg);
}

#define __session_cgroup __cleanup(pc_session_cgroup_free_at)

/* Puts the cgroup under @settings, whose `id`, `cgroup` and `secret` are filled in here. */
int pc_session_cgroup_attach(struct pc_session_cgroup *cg, struct pc_session *settings);

/* Call before writing entries for a session that another process made. */
int pc_session_cgroup_amend(const struct pc_session_cgroup *cg);

int pc_session_cgroup_counters(const struct pc_session_cgroup *cg, struct pc_counters *counters);

/* How many of its TCP sockets can still send. */
int64_t pc_session_cgroup_connections(const struct pc_session_cgroup *cg);

/* Ends the processes of its members, and unless its cgroup is borrowed, its own. */
int pc_session_cgroup_kill(const struct pc_session_cgroup *cg);

/* Takes the programs off its cgroups. Whatever their sockets have queued can then leave. */
int pc_session_cgroup_release(const struct pc_session_cgroup *cg);

/* From here on, no packet passes and no event is made. */
int pc_session_cgroup_close(struct pc_session_cgroup *cg);

/*
 * Kills what is left and removes it all, but only releases a borrowed cgroup that is still there.
 * The links stay, denying everything, for as long as a socket could still send what it has queued;
 * a later call finishes the job.
 */
int pc_session_cgroup_destroy(struct pc_session_cgroup *cg);

/* Refuses a cgroup that lies deeper than the tracing programs look. */
int pc_session_cgroup_check_level(const char *cgroup_path);
