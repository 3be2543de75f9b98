/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* TLS towards clients, and towards servers, whose certificates are always verified. */
#pragma once

#include <openssl/ssl.h>

#include "base/memory.h"

static inline void pc_certificate_free_at(X509 **certificate)
{
	X509_free(*certificate);
}

#define __certificate __cleanup(pc_certificate_free_at)

void pc_tls_init(void);

/* Why OpenSSL's last call failed. */
const char *pc_tls_error(void);

enum pc_alpn {
	PC_ALPN_HTTP2 = 1,
	PC_ALPN_HTTP1 = 2,
};

/* What a client offers, and what it is to get. Both are sets of pc_alpn. */
struct pc_tls_choice {
	unsigned int offered, chosen;
	bool is_made; /* until then, the handshake pauses after the client's hello */
};

/* Borrows @choice. */
SSL *pc_tls_towards_client(struct pc_tls_choice *choice);

/* @host is a name or an address. */
SSL *pc_tls_towards_server(const char *host, unsigned int port, unsigned int offered);

/* A pc_alpn, or 0. */
unsigned int pc_tls_protocol(const SSL *ssl);
