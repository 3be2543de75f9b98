/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading a file in which gzip streams and plain lines follow each other in any order. */
#pragma once

#include <stdio.h>

/*
 * Returns a stream of the plain text, which leaves @file open when it is closed. Reading fails with
 * EBADMSG where a gzip stream is damaged or cut off.
 */
FILE *pc_unpack_open(FILE *file);
