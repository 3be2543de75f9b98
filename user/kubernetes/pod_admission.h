/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The pods of a node: each is under its policy, or known to need none, before the runtime may go
 * on.
 */
#pragma once

#include "policy/config.h"
#include "session/host.h"
#include "sys/command_queue.h"

struct pc_pod_settings {
	const char *nri, *kubelet_dir;
	pc_strings exempt; /* patterns of namespaces, whatever the config says */
	/* Where the kernel cannot enforce, pods start without their policy. */
	bool allows_unwatched;
};

bool pc_pod_is_exempt(const struct pc_pod_settings *settings, const json_t *pod);

struct pc_pod_counts {
	bool is_connected;
	uint64_t unattached; /* now */
	uint64_t refusals, ungated;
};

struct pc_pod_admission;

/* Borrows all. */
struct pc_pod_admission *pc_pod_admission_new(struct event_base *loop,
					      const struct pc_pod_settings *settings,
					      struct pc_host *host,
					      struct pc_command_queue *commands);
void pc_pod_admission_free(struct pc_pod_admission *watch);

/* Borrows @config until the next call. Running pods that it selects are attached. */
void pc_pod_admission_use(struct pc_pod_admission *watch, const struct pc_config *config);

/* Tries again what has failed, and clears up after pods that are gone. */
void pc_pod_admission_retry(struct pc_pod_admission *watch);

struct pc_pod_counts pc_pod_admission_count(const struct pc_pod_admission *watch);
