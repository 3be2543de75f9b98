// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/tls.h"

#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "gateway/plan.h"
#include "gateway/server_trust.h"

#define ALPN_HTTP2 "\x02h2"
#define ALPN_HTTP1 "\x08http/1.1"
#define ORIGINS_KEPT 64

/* A server's last ticket. Resuming skips the check of its certificate, so a reload ends that. */
struct origin {
	char *key;
	SSL_SESSION *session;
};

static struct origin origins[ORIGINS_KEPT];
static int key_index;

void pc_tls_init(void)
{
	OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
				 OPENSSL_INIT_NO_ADD_ALL_CIPHERS,
			 NULL);
	/*
	 * For the default, OpenSSL would set up all its ciphers, of which making a CA needs none.
	 */
	RAND_set_DRBG_type(NULL, "HASH-DRBG", NULL, NULL, "SHA256");
}

const char *pc_tls_error(void)
{
	return ERR_reason_error_string(ERR_peek_last_error()) ?: "the connection was closed";
}

static SSL_CTX *new_context(const SSL_METHOD *method)
{
	SSL_CTX *context = pc_must(SSL_CTX_new(method));

	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	SSL_CTX_set_security_level(context, 2);
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
	return context;
}

static unsigned int protocols_in(const uint8_t *list, size_t len)
{
	unsigned int found = 0;

	for (size_t at = 0; at < len && at + list[at] < len; at += 1 + list[at]) {
		if (list[at] == *ALPN_HTTP2 && !memcmp(list + at, ALPN_HTTP2, strlen(ALPN_HTTP2)))
			found |= PC_ALPN_HTTP2;
		if (list[at] == *ALPN_HTTP1 && !memcmp(list + at, ALPN_HTTP1, strlen(ALPN_HTTP1)))
			found |= PC_ALPN_HTTP1;
	}
	return found;
}

static const char *list_of(unsigned int protocols)
{
	static const char *const lists[] = { "", ALPN_HTTP2, ALPN_HTTP1, ALPN_HTTP2 ALPN_HTTP1 };

	return lists[protocols];
}

static int on_hello(SSL *ssl, int *alert, void *unused)
{
	struct pc_tls_choice *choice = SSL_get_app_data(ssl);
	const uint8_t *extension;
	size_t len;

	if (SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_application_layer_protocol_negotiation,
				      &extension, &len) &&
	    len > 2)
		choice->offered = protocols_in(extension + 2, len - 2);
	return choice->is_made ? SSL_CLIENT_HELLO_SUCCESS : SSL_CLIENT_HELLO_RETRY;
}

static int choose_protocol(SSL *ssl, const uint8_t **name, uint8_t *len, const uint8_t *offer,
			   unsigned int offer_len, void *unused)
{
	const struct pc_tls_choice *choice = SSL_get_app_data(ssl);
	const char *list = list_of(choice->chosen & choice->offered);

	*len = *list;
	*name = (const uint8_t *)list + 1;
	return *len ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

SSL *pc_tls_towards_client(struct pc_tls_choice *choice)
{
	static SSL_CTX *context;
	SSL *ssl;

	if (!context) {
		context = new_context(TLS_server_method());
		SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
		SSL_CTX_set_ciphersuites(
			context,
			"TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
		SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
		SSL_CTX_set_num_tickets(context, 0);
		SSL_CTX_set_client_hello_cb(context, on_hello, NULL);
		SSL_CTX_set_alpn_select_cb(context, choose_protocol, NULL);
	}
	ssl = pc_must(SSL_new(context));
	SSL_set_app_data(ssl, choice);
	SSL_set_accept_state(ssl);
	return ssl;
}

static struct origin *origin_of(const char *key)
{
	return &origins[OPENSSL_LH_strhash(key) % ORIGINS_KEPT];
}

/* The copy stays good for resuming however the connection ends. */
static int keep_session(SSL *ssl, SSL_SESSION *session)
{
	const char *key = SSL_get_ex_data(ssl, key_index);
	struct origin *origin = origin_of(key);

	free(origin->key);
	SSL_SESSION_free(origin->session);
	*origin = (struct origin){ pc_strdup(key), SSL_SESSION_dup(session) };
	return 0;
}

static void free_key(void *ssl, void *key, CRYPTO_EX_DATA *all, int index, long number,
		     void *unused)
{
	free(key);
}

static SSL_CTX *context_for_servers(void)
{
	static SSL_CTX *context;

	if (context)
		return context;
	context = new_context(TLS_client_method());
	key_index = SSL_get_ex_new_index(0, NULL, NULL, NULL, free_key);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_set_cert_verify_callback(context, pc_server_trust_verify, NULL);
	SSL_CTX_set_session_cache_mode(context,
				       SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL_STORE);
	SSL_CTX_sess_set_new_cb(context, keep_session);
	return context;
}

SSL *pc_tls_towards_server(const char *host, unsigned int port, unsigned int offered)
{
	SSL *ssl = pc_must(SSL_new(context_for_servers()));
	char *key = pc_format("%s %u %u", host, port, pc_plan_current()->generation);
	const struct origin *origin = origin_of(key);
	X509_VERIFY_PARAM *checks = SSL_get0_param(ssl);

	if (!SSL_set_ex_data(ssl, key_index, key))
		pc_must(NULL);
	if (origin->key && !strcmp(origin->key, key))
		SSL_set_session(ssl, origin->session);
	/* A CA in upstream_ca need not be a root. */
	X509_VERIFY_PARAM_set_flags(checks, X509_V_FLAG_PARTIAL_CHAIN);
	X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	if (!X509_VERIFY_PARAM_set1_ip_asc(checks, host) &&
	    !(X509_VERIFY_PARAM_set1_host(checks, host, 0) && SSL_set_tlsext_host_name(ssl, host)))
		pc_must(NULL);
	if (offered)
		SSL_set_alpn_protos(ssl, (const uint8_t *)list_of(offered),
				    strlen(list_of(offered)));
	SSL_set_connect_state(ssl);
	return ssl;
}

unsigned int pc_tls_protocol(const SSL *ssl)
{
	const uint8_t *name;
	unsigned int len;

	SSL_get0_alpn_selected(ssl, &name, &len);
	if (!len)
		return 0;
	return len == strlen("h2") && !memcmp(name, "h2", len) ? PC_ALPN_HTTP2 : PC_ALPN_HTTP1;
}
