/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A plan is what a session's gateways need to know of one of its policies, with the session's CAs.
 * They are lines of JSON in one file, in which a gateway looks whenever the kernel names a
 * generation that is new to it.
 *
 *     STATE/gateways/SESSION/plans
 *     STATE/gateways/SESSION/NAMESPACE     a FIFO for each gateway; see inspect/gateways.h
 *     STATE/gateways/SESSION/NAMESPACE.socket   and its socket; see gateway/decisions.h
 *     STATE/gateways/SESSION/NAMESPACE.fleet    see gateway/fleet.h
 *     STATE/gateways/SESSION/asks          is there once a policy can have requests held
 */
#pragma once

#include <sys/un.h>

#include "files/url_volumes.h"
#include "net/network.h"

#define PC_PLANS "plans"
#define PC_PLAN_DECISIONS ".socket"
#define PC_PLAN_FLEET ".fleet"
#define PC_PLAN_ASKS "asks"

/* That directory, or with a @session of 0 the one above it. */
char *pc_plan_directory(const char *state_dir, uint64_t session);

/* The address of a socket in that directory, which @fd is open on, however long its path is. */
struct sockaddr_un pc_plan_socket_address(int fd, const char *name);

/* Whether the session has had an inspected host, or with 0, whether any live one has. */
bool pc_plan_exists(const char *state_dir, uint64_t session);

struct pc_plan_news {
	bool is_first;
	bool has_first_volumes; /* gateways that run already cannot label */
	char *certificate;	/* of a CA that has been added for new hosts, or NULL */
};

struct pc_plan_draft {
	struct pc_plan_news news;
	json_t *plan, *constraints;
	pid_t maker; /* of a new CA */
	int reader;  /* of its output; begin with -1 */
};

/*
 * These add one for the cgroup's generation. Between the two, another process makes its CA, and the
 * session's first gateway can be started.
 */
int pc_plan_begin(struct pc_plan_draft *draft, const struct pc_session_cgroup *cg,
		  const struct pc_policy *policy, const struct pc_network *network,
		  const pc_url_roots *volumes);
int pc_plan_finish(struct pc_plan_draft *draft, const struct pc_session_cgroup *cg);
void pc_plan_draft_clear(struct pc_plan_draft *draft);
#define __plan_draft __cleanup(pc_plan_draft_clear)

/* The certificates of the CAs of all of @sessions, as PEM. It is "" if they have none. */
char *pc_plan_certificates(const char *state_dir, const pc_session_ids *sessions);

/* Has the gateway's program confine itself and make a CA, which is then thrown away. */
int pc_plan_try_authority(void);
