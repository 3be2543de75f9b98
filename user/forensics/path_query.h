/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What a path that a person gave means in events. */
#pragma once

#include "store/store.h"

/*
 * @argument is a path on the host, a URL, or VOLUME:PATH. Appends {volume, path, top} for each
 * volume that has it, with `url` if it is behind one. `top` is the volume's directory or URL, or ""
 * for any of that name.
 */
int pc_path_query_resolve(struct pc_store *store, const char *argument, json_t *places);
