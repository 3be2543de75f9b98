/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Java's own kind of CA bundle, in the JKS format, which every JDK reads. */
#pragma once

#include "base/memory.h"

#define PC_KEYSTORE_PASSWORD "changeit" /* the JDK's default */

typedef PC_VEC(uint8_t) pc_bytes;

/* Takes JKS, and PKCS #12 that is not encrypted. For any other file, @store stays empty. */
bool pc_keystore_read(const char *path, pc_bytes *store);

/* Adds the certificates of @pem to @store, which may be empty. */
void pc_keystore_add(pc_bytes *store, const char *pem);
