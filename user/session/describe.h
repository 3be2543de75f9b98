/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the store keeps of a policy that has been installed. */
#pragma once

#include "session/session.h"

char *pc_describe_digest(const struct pc_policy *policy);

/*
 * Stores the policy and its volumes. Sets what a session's row keeps of it in @details, and what an
 * event tells of it in @fields. Call in a transaction.
 */
int pc_describe_policy(const struct pc_live_session *session, const struct pc_policy *policy,
		       json_t *details, json_t *fields);
