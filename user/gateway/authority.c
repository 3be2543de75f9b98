// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/authority.h"

#include <openssl/rand.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "gateway/plan.h"
#include "gateway/sandbox.h"
#include "gateway/tls.h"

#define LIFE_IN_DAYS 825 /* the longest that every client accepts */
#define LEAVES_KEPT 256

struct extension {
	int id;
	const char *value;
};

struct leaf {
	char *host;
	X509 *certificate;
};

static EVP_PKEY *leaf_key;
static PC_VEC(struct leaf) leaves;

static void free_key_at(EVP_PKEY **key)
{
	EVP_PKEY_free(*key);
}

#define __key __cleanup(free_key_at)

static EVP_PKEY *new_key(void)
{
	return pc_must(EVP_EC_gen("P-256"));
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *list)
{
	X509V3_CTX context = { 0 };
	bool ok = true;

	X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
	for (; ok && list->value; list++) {
		X509_EXTENSION *made = X509V3_EXT_nconf_nid(NULL, &context, list->id, list->value);

		ok = made && X509_add_ext(certificate, made, -1);
		X509_EXTENSION_free(made);
	}
	return ok;
}

/* With no @issuer it is its own. The subject has no CN, which could be taken for a host's name. */
static X509 *issue(const char *subject, EVP_PKEY *key, X509 *issuer, EVP_PKEY *issuer_key,
		   const struct extension *extensions)
{
	__certificate X509 *made = pc_must(X509_new());
	uint64_t serial;

	issuer = issuer ?: made;
	if (RAND_bytes((uint8_t *)&serial, sizeof(serial)) == 1 &&
	    X509_set_version(made, X509_VERSION_3) &&
	    ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) &&
	    X509_gmtime_adj(X509_getm_notBefore(made), -PC_SECONDS_A_DAY) &&
	    X509_gmtime_adj(X509_getm_notAfter(made), (LIFE_IN_DAYS - 1) * PC_SECONDS_A_DAY) &&
	    X509_NAME_add_entry_by_txt(X509_get_subject_name(made), "O", MBSTRING_UTF8,
				       (const uint8_t *)subject, -1, -1, 0) &&
	    X509_set_issuer_name(made, X509_get_subject_name(issuer)) &&
	    X509_set_pubkey(made, key) && add_extensions(made, issuer, extensions) &&
	    X509_sign(made, issuer_key, EVP_sha256()))
		return pc_take(made);
	return NULL;
}

/* A kind of name that no constraint mentions would be allowed wholly. */
static char *name_constraints(char *const *constraints)
{
	bool has_names = false, has_addresses = false;
	char *text = NULL;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	for (fputs("critical", out); *constraints; constraints++) {
		*(pc_text_starts_with(*constraints, "IP:") ? &has_addresses : &has_names) = true;
		fprintf(out, ",permitted;%s", *constraints);
	}
	fputs(has_names ? "" : ",permitted;DNS:invalid", out);
	fputs(has_addresses ? "" : ",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::", out);
	fclose(out);
	return text;
}

static int print_authority(const char *session, char *const *constraints, FILE *out)
{
	__free char *subject = pc_format("portcullis session %s", session);
	__free char *limits = name_constraints(constraints);
	__key EVP_PKEY *key = new_key();
	__certificate X509 *certificate = issue(
		subject, key, NULL, key,
		(const struct extension[]){ { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
					    { NID_key_usage, "critical,keyCertSign,cRLSign" },
					    { NID_subject_key_identifier, "hash" },
					    { NID_name_constraints, limits },
					    { 0 } });

	if (!certificate || !PEM_write_X509(out, certificate) ||
	    !PEM_write_PrivateKey(out, key, NULL, NULL, 0, NULL, NULL) || fflush(out))
		return pc_fail(EIO, "cannot make a CA: %s", pc_tls_error());
	return 0;
}

/*
 * portcullis waits for this, so a session does not start where its gateway could not confine
 * itself.
 */
int pc_authority_print(const char *session, char *const *constraints, FILE *out)
{
	return pc_sandbox_enter() ?: print_authority(session, constraints, out);
}

/* NULL if that CA does not cover @host. */
static X509 *issue_leaf(const char *pem, const char *host)
{
	BIO *in = pc_must(BIO_new_mem_buf(pem, -1));
	__certificate X509 *authority = PEM_read_bio_X509(in, NULL, NULL, NULL), *leaf = NULL;
	__key EVP_PKEY *key = PEM_read_bio_PrivateKey(in, NULL, NULL, NULL);
	__free char *name = pc_format(
		"%s:%s", pc_addr_parse(host, &(struct pc_addr){ 0 }) ? "IP" : "DNS", host);
	NAME_CONSTRAINTS *limits;
	bool is_covered;

	BIO_free(in);
	if (!authority || !key)
		return NULL;
	leaf = issue("portcullis gateway", leaf_key, authority, key,
		     (const struct extension[]){ { NID_basic_constraints, "critical,CA:FALSE" },
						 { NID_key_usage, "critical,digitalSignature" },
						 { NID_ext_key_usage, "serverAuth" },
						 { NID_subject_key_identifier, "hash" },
						 { NID_authority_key_identifier, "keyid" },
						 { NID_subject_alt_name, name },
						 { 0 } });
	limits = X509_get_ext_d2i(authority, NID_name_constraints, NULL, NULL);
	/* The first call has the certificate's names read, which the second counts on. */
	is_covered = leaf && limits && X509_check_purpose(leaf, -1, 0) == 1 &&
		     NAME_CONSTRAINTS_check(leaf, limits) == X509_V_OK;
	NAME_CONSTRAINTS_free(limits);
	return is_covered ? pc_take(leaf) : NULL;
}

static X509 *leaf_for(const char *host)
{
	const json_t *authorities = json_object_get(pc_plan_current()->document, "authorities");
	X509 *made = NULL;

	pc_vec_each(leaf, &leaves)
		if (!strcmp(leaf->host, host))
			return leaf->certificate;
	leaf_key = leaf_key ?: new_key();
	for (size_t i = 0; !made && i < json_array_size(authorities); i++)
		made = issue_leaf(pc_json_string(json_array_get(authorities, i), "pem"), host);
	if (!made)
		return NULL;
	if (leaves.len == LEAVES_KEPT) {
		free(leaves.items[--leaves.len].host);
		X509_free(leaves.items[leaves.len].certificate);
	}
	pc_vec_push(&leaves, (struct leaf){ pc_strdup(host), made });
	return made;
}

int pc_authority_serve(SSL *ssl, const char *host)
{
	X509 *leaf = leaf_for(host);

	if (!leaf || !SSL_use_cert_and_key(ssl, leaf, leaf_key, NULL, 1))
		return pc_fail(EPERM, "the session's CA cannot vouch for this name");
	return 0;
}
