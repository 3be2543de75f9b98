/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Telling concurrent builds apart, by the files that their clients were given. */
#pragma once

#include "oci/container.h"

enum pc_dockerfile_fit {
	PC_DOCKERFILE_LACKS_STEP,
	PC_DOCKERFILE_UNKNOWN,
	PC_DOCKERFILE_HAS_STEP,
};

/* @words are the command line of @client. */
enum pc_dockerfile_fit pc_dockerfile_fit(pid_t client, const pc_strings *words,
					 const struct pc_container *step);
