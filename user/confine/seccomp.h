/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The system call filter of a session. */
#pragma once

#include <stdbool.h>

/* Needs CAP_SYS_ADMIN, as it leaves set-user-ID programs working. */
int pc_seccomp_install(bool has_volumes, bool has_filesystem);
