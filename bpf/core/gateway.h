/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which session a gateway may act for. */
#pragma once

#include "core/session.h"

/* NULL if the token is wrong, or the session is over. */
static __always_inline struct pc_session *pc_gateway_session(const struct pc_gateway_id *id)
{
	struct pc_gateway_key key = id->key;
	struct pc_gateway *gateway = bpf_map_lookup_elem(&gateways, &key);
	struct pc_session *session = pc_session_of(key.session);

	return gateway && gateway->token == id->token && session && !session->closed ? session :
										       NULL;
}
