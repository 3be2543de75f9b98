// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Parsing all of a machine's CAs takes OpenSSL longer than a whole session needs to start. So they
 * are kept as bytes, and one is parsed when a server's chain first has its name. RFC 5280 has a CA
 * write its name with the same bytes wherever it does.
 */
#include "gateway/server_trust.h"

#include <string.h>

#include "gateway/plan.h"
#include "gateway/tls.h"
#include "pc/gateway_start.h"

struct unparsed {
	uint8_t *der; /* NULL once it has been parsed */
	long len;
};

static struct {
	STACK_OF(X509) * parsed;
	uint16_t generation;
	PC_VEC(struct unparsed) waiting;
} trust;

static void add_all(const char *pem)
{
	BIO *in = pc_must(BIO_new_mem_buf(pem, -1));
	struct unparsed found;

	while (PEM_bytes_read_bio(&found.der, &found.len, NULL, PEM_STRING_X509, in, NULL, NULL))
		pc_vec_push(&trust.waiting, found);
	BIO_free(in);
}

static void follow_plan(void)
{
	const struct pc_plan *plan = pc_plan_current();
	__free char *system = NULL;

	if (trust.parsed && trust.generation == plan->generation)
		return;
	while (trust.waiting.len)
		OPENSSL_free(trust.waiting.items[--trust.waiting.len].der);
	sk_X509_pop_free(trust.parsed, X509_free);
	trust.parsed = pc_must(sk_X509_new_null());
	trust.generation = plan->generation;
	system = pc_read_given_file(PC_GATEWAY_FD_SYSTEM_CAS, 0);
	add_all(system);
	add_all(pc_json_string(plan->document, "trusted"));
}

static void parse_those_with(const X509_NAME *name)
{
	const uint8_t *wanted;
	size_t len;

	if (!X509_NAME_get0_der(name, &wanted, &len))
		return;
	pc_vec_each(each, &trust.waiting) {
		X509 *parsed;

		if (!each->der || !memmem(each->der, each->len, wanted, len))
			continue;
		parsed = d2i_X509(NULL, &(const uint8_t *){ each->der }, each->len);
		if (parsed && !sk_X509_push(trust.parsed, parsed))
			pc_must(NULL);
		OPENSSL_free(pc_take(each->der));
	}
}

int pc_server_trust_verify(X509_STORE_CTX *check, void *unused)
{
	STACK_OF(X509) *chain = X509_STORE_CTX_get0_untrusted(check);

	follow_plan();
	for (int i = 0; i < sk_X509_num(chain); i++)
		parse_those_with(X509_get_issuer_name(sk_X509_value(chain, i)));
	X509_STORE_CTX_set0_trusted_stack(check, trust.parsed);
	return X509_verify_cert(check);
}
