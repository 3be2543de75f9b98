/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Files of CA certificates, as text. Only the gateway understands what is in a certificate. */
#pragma once

#include "base/memory.h"

#define PC_PEM_BEGIN "-----BEGIN CERTIFICATE-----"
#define PC_PEM_END "-----END CERTIFICATE-----"

/*
 * Gives the certificates of a PEM file, and leaves out all else, such as keys. Fails if it has
 * none.
 */
int pc_certificates_read(const char *path, char **text);

/* Where distributions keep the CAs that the machine trusts. It ends with NULL. */
extern const char *const pc_system_bundles[];

/* The certificates of the first of those that has any, or else "". */
char *pc_certificates_of_system(void);
