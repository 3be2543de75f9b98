/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Adding our hooks to a bundle's config.json. */
#pragma once

#include "oci/hook.h"

/* Everything else in the file stays as it is. Doing it twice changes nothing more. */
int pc_spec_add_hooks(const char *id, const char *bundle, const struct pc_hook_options *options);

/* Gives the process of `exec --process` its container's stand-ins, and the way to its CA. */
int pc_spec_add_variables(const char *process_file, const char *bundle);
