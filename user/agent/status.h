/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The agent's parts, and the pages that tell how they are doing. */
#pragma once

#include <sys/stat.h>

#include "agent/cgroups.h"
#include "agent/fleet.h"
#include "agent/http.h"
#include "agent/metrics.h"
#include "agent/output.h"
#include "collector/follower.h"
#include "kubernetes/pod_admission.h"

struct pc_agent {
	const char *given_path;
	const struct pc_pod_settings *node; /* of Kubernetes, if it has `nri` */
	struct stat config_file;	    /* as it was when it was last read */
	struct pc_config *config;
	struct pc_host host;
	struct pc_follower *follower;
	struct pc_output *output;
	struct pc_http *http;
	struct pc_command_queue *commands;
	struct pc_cgroup_watch *cgroups;
	struct pc_pod_admission *pods; /* may be NULL */
	struct pc_agent_fleet *fleet;
	char *fleet_uri; /* from the environment, where it overrides the config's; or NULL */
	struct pc_metrics metrics;
	PC_VEC(struct event *) events;
	bool has_proof;	  /* the last probe was denied */
	bool is_settling; /* systemd waits to hear that a start or a reload is done */
	bool has_started;
	int64_t next_sweep;
};

/* Their context is the pc_agent. */
extern const struct pc_http_page pc_status_pages[];
