/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Java's own kind of CA bundle, in the JKS format, which every JDK reads. */
#pragma once

#include "base/buffer.h"

#define PC_KEYSTORE_PASSWORD "changeit" /* the JDK's default */

/* Takes JKS, and PKCS #12 that is not encrypted. For any other file, @store stays empty. */
bool pc_keystore_read(const char *path, pc_buffer *store);

/* Adds the certificates of @pem to @store, which may be empty. */
void pc_keystore_add(pc_buffer *store, const char *pem);
