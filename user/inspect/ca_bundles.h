/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Copies of the files in which programs look for CAs, each with a session's CAs added. A program is
 * led to a copy by a variable, or by a cover, which is a mount over the file itself.
 */
#pragma once

#include "base/memory.h"

#define PC_HOST_CA_ROOT "/run/portcullis-ca"
#define PC_CA_BUNDLE_OF_OURS "ca.pem" /* has nothing but the session's CAs */

struct pc_ca_bundles {
	const char *directory;
	const char *certificates;      /* the session's CAs, as PEM */
	const pc_strings *environment; /* of the programs that are to trust them */
	char *system;		       /* the CAs that the machine or the container trusts */

	int fd;			/* on the directory, once it has been opened */
	pc_strings assignments; /* names and values in turn */
	pc_strings covers;	/* for pc_mount_cover_files */
};

/* Borrows its arguments. */
struct pc_ca_bundles pc_ca_bundles_new(const char *directory, const char *certificates,
				       const pc_strings *environment);
void pc_ca_bundles_clear(struct pc_ca_bundles *bundles);
#define __ca_bundles __cleanup(pc_ca_bundles_clear)

/* Makes the directory unless it is there. It may be a container's, so no link is followed to it. */
int pc_ca_bundles_open(struct pc_ca_bundles *bundles);

/*
 * Makes the two files that the variables name by default, unless they are there. Each of the next
 * three needs them.
 */
int pc_ca_bundles_make_defaults(struct pc_ca_bundles *bundles);

/* For a program that is about to start with both the assignments and the covers. */
int pc_ca_bundles_make_for_both(struct pc_ca_bundles *bundles);

/* For programs that can get no cover. The assignments also go to the file `environment`. */
int pc_ca_bundles_make_for_variables(struct pc_ca_bundles *bundles);

/* For programs whose variables cannot be changed. */
int pc_ca_bundles_make_for_covers(struct pc_ca_bundles *bundles);

/* Whether any CA has been added to the directory so far. */
bool pc_ca_bundles_have_any(const struct pc_ca_bundles *bundles);

/* Adds to each copy there the CAs that it lacks. */
int pc_ca_bundles_extend(const struct pc_ca_bundles *bundles);

/* Appends NAME=value for each variable that no cover can stand in for, unless it is set. */
void pc_ca_bundles_list_variables(const char *directory, const pc_strings *environment,
				  pc_strings *added);
