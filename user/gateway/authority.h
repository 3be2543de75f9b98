/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The session's CA, and the certificates that the gateway shows to clients. */
#pragma once

#include <openssl/ssl.h>

#include "base/memory.h"

/*
 * Prints a new CA as PEM: its certificate, and then its key. It can vouch only for @constraints,
 * each of which is DNS:NAME or IP:ADDRESS/MASK.
 */
int pc_authority_print(const char *session, char *const *constraints, FILE *out);

/* Gives @ssl a certificate for @host, a name or an address, from the oldest CA that covers it. */
int pc_authority_serve(SSL *ssl, const char *host);
