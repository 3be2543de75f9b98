/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* doctor's checks of container engines, CI runners and Kubernetes, where the host has them. */
#pragma once

#include "session/host.h"

struct pc_doctor_check {
	const char *name;
	int (*try)(struct pc_host *host);
	bool essential; /* without it, no session can run */
	const char *proof;
	const char *remedy;    /* NULL where the failure's own message has one */
	bool (*applies)(void); /* NULL: always */
};

/* Ends with one that has no name. */
extern const struct pc_doctor_check pc_doctor_integrations[];

/* The advice for what `try` has returned, with the paths of this installation, or NULL. */
char *pc_doctor_remedy(const struct pc_doctor_check *check, int failure);
