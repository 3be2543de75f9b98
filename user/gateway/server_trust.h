/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The CAs that a server's certificate may come from: the machine's own, and the plan's. */
#pragma once

#include <openssl/x509_vfy.h>

/* For SSL_CTX_set_cert_verify_callback. It goes by the plan of that moment. */
int pc_server_trust_verify(X509_STORE_CTX *check, void *unused);
