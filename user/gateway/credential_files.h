/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The values of the session's credentials. The gateway can open no file, so a child of its own
 * keeps the right to. That one reads the files of the credentials, as it is asked, and nothing
 * else.
 */
#pragma once

#include "policy/credential_source.h"

/* Call before the gateway gives up its privileges. */
int pc_credential_files_open(void);

/* An array of the session's sources, or NULL if it has none. */
const json_t *pc_credential_sources(void);

/* Whether that child has gone. The gateway should then end too, and be started again. */
bool pc_credential_files_are_lost(void);

/* @index is in the array. */
int pc_credential_files_read(size_t index, char **value);
