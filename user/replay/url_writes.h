/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Whether a request, known only by its method and target, would run into a volume's `write: deny`.
 */
#pragma once

#include "policy/requests.h"

struct pc_refused_write {
	const struct pc_policy_volume *volume; /* NULL if none refuses it */
	bool if_new; /* it is a read that writes only a name with no label */
};

int pc_url_write_refused(const struct pc_policy *policy, const struct pc_request_host *host,
			 const char *method, const char *target, struct pc_refused_write *refused);
