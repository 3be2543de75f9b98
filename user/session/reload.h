/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Giving a live session another policy. The new one is written beside the old, under the next
 * generation, and one word then switches over.
 */
#pragma once

#include "policy/config.h"
#include "store/sessions.h"

/*
 * @config is the path of the one that has chosen @policy, or NULL. Call it with no store open. On
 * failure the session has the policy that it had.
 */
int pc_reload(uint64_t session, const struct pc_policy *policy, const char *config);

/* The same with the policy that it has, plus the allow rules and the volumes of @more. */
int pc_reload_add(uint64_t session, const struct pc_policy *more);

/*
 * The same with one grant more or less. @rule is in its normal form. @until is as `granted` in a
 * rule, or 0 to take the grant back.
 */
int pc_reload_grant(uint64_t session, const char *rule, int64_t until);

/*
 * Asks @config again what it has chosen for the session. Sets @policy to NULL if that is what the
 * session has.
 */
int pc_reload_choose(const struct pc_session_row *row, const struct pc_config *config,
		     struct pc_policy **policy);
