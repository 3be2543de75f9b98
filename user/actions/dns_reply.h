/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Replies, in the resolver's name, to questions that the kernel has dropped. */
#pragma once

#include "events/decode.h"

/* @record has PC_EVENT_REPLY. */
void pc_dns_reply(const struct pc_record *record);
