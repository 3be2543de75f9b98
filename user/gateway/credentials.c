// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/credentials.h"

#include <string.h>

#include "base/text.h"
#include "gateway/credential_files.h"

#define BASIC "Basic "
#define VALUES_KEPT 4

/* A server may still echo those that a credential had before. The newest comes first. */
static char *values_seen[PC_CREDENTIALS_MAX][VALUES_KEPT];

static const char *const grpc_types[] = { "application/grpc", "application/grpc+proto", NULL };

struct credential {
	size_t index;
	const char *name, *stand_in;
	const struct pc_policy_credential *stated; /* NULL unless it is for this host */
};

void pc_credential_use_clear(struct pc_credential_use *use)
{
	free(use->wanted);
	free(use->given);
	pc_swapper_clear(&use->strays);
	pc_scrubber_clear(&use->scrubber);
	*use = (struct pc_credential_use){ 0 };
}

/* A reload may have dropped it from the policy. Then it is for no host. */
static bool find(const struct pc_connection *c, size_t index, struct credential *found)
{
	const json_t *source = json_array_get(pc_credential_sources(), index);

	if (!source)
		return false;
	*found = (struct credential){ index, pc_json_string(source, "env"),
				      pc_json_string(source, "stand_in") };
	pc_vec_each(stated, &pc_plan_current()->policy->credentials)
		if (!strcmp(stated->env, found->name) && pc_credential_is_for(stated, &c->host.key))
			found->stated = stated;
	return true;
}

#define each_credential(credential, c) \
	for (struct credential credential = { -1 }; find(c, (credential).index + 1, &(credential));)

static char *decode_basic(const char *value)
{
	return strncasecmp(value, BASIC, strlen(BASIC)) ?
		       NULL :
		       pc_text_from_base64(value + strlen(BASIC));
}

static bool carries(const char *value, const char *stand_in)
{
	__free char *plain = decode_basic(value);

	return strstr(value, stand_in) || (plain && strstr(plain, stand_in));
}

static bool is_its_header(const struct credential *credential, const char *name)
{
	pc_vec_each(header, &credential->stated->headers)
		if (!strcasecmp(*header, name))
			return true;
	return false;
}

static bool is_wanted(const struct credential *credential, const struct pc_head *head)
{
	pc_head_each(field, head)
		if (is_its_header(credential, field.name) &&
		    carries(field.value, credential->stand_in))
			return true;
	return false;
}

static bool is_anywhere(const char *stand_in, const struct pc_head *head)
{
	pc_head_each(field, head) {
		__free char *decoded = pc_text_percent_decode(field.value);

		if (carries(field.value, stand_in) || strstr(decoded, stand_in) ||
		    strstr(field.name, stand_in))
			return true;
	}
	return false;
}

/*
 * An agent tells its model all that it sees, its own variables too. So bodies are searched only on
 * the way to hosts that are trusted with no credential at all.
 */
const char *pc_credentials_search_head(struct pc_credential_use *use, const struct pc_connection *c,
				       const struct pc_head *head)
{
	free(pc_take(use->wanted));
	each_credential(credential, c) {
		if (credential.stated && is_wanted(&credential, head))
			pc_text_append(&use->wanted, ",", credential.name);
		if (!credential.stated && is_anywhere(credential.stand_in, head))
			return credential.name;
		if (!c->host.rules.has_credentials)
			pc_swapper_add(&use->strays, credential.stand_in, credential.stand_in);
	}
	return NULL;
}

const char *pc_credentials_search_body(struct pc_credential_use *use, const char *bytes, size_t len)
{
	const json_t *sources = pc_credential_sources();

	if (use->strays.swaps.len)
		pc_swapper_feed(&use->strays, bytes, len, NULL, NULL);
	for (size_t i = 0; use->strays.found && i < json_array_size(sources); i++)
		if (pc_json_is(json_array_get(sources, i), "stand_in", use->strays.found->from))
			return pc_json_string(json_array_get(sources, i), "env");
	return NULL;
}

/* Leaves it first in values_seen. */
static int refresh(size_t index)
{
	char **values = values_seen[index], *value = NULL;
	size_t at = 0;

	PC_TRY(pc_credential_files_read(index, &value));
	while (at < VALUES_KEPT - 1 && values[at] && strcmp(values[at], value) != 0)
		at++;
	free(values[at]);
	memmove(values + 1, values, at * sizeof(*values));
	values[0] = value;
	return 0;
}

/*
 * The certificate has been verified for the host of the connection's TLS, and so that very host has
 * to be the credential's. It is not enough that a name has led to a credential's address.
 */
static bool is_verified_for(const struct credential *credential, const struct pc_connection *c)
{
	struct pc_request_host host = c->host.key;

	host.addr = c->host.name.len ? NULL : host.addr;
	return c->secured.port && c->host.is_here &&
	       pc_named_host_has_name(&c->secured, &c->host.asked) &&
	       pc_credential_is_for(credential->stated, &host);
}

/* For Basic, appends the new code to @codes, and then the old. */
static char *with_value(pc_strings *codes, const char *field, const char *stand_in,
			const char *value)
{
	__free char *plain = decode_basic(field), *real = NULL, *code = NULL;

	if (!plain || !strstr(plain, stand_in))
		return pc_text_replace(field, stand_in, value);
	real = pc_text_replace(plain, stand_in, value);
	code = pc_text_to_base64(real);
	pc_vec_push(codes, pc_strdup(code));
	pc_vec_push(codes, pc_strdup(field + strlen(BASIC)));
	return pc_format(BASIC "%s", code);
}

static int put_in(struct pc_credential_use *use, const struct credential *credential,
		  struct pc_head *head, pc_strings *codes)
{
	__head struct pc_head changed = { 0 };

	PC_TRY(refresh(credential->index));
	pc_head_each(field, head) {
		__free char *real = is_its_header(credential, field.name) ?
					    with_value(codes, field.value, credential->stand_in,
						       values_seen[credential->index][0]) :
					    NULL;

		if (!pc_head_add(&changed, field.name, real ?: field.value))
			return pc_fail(E2BIG, "the head would be too large with it");
	}
	pc_head_exchange(head, &changed);
	pc_text_append(&use->given, ",", credential->name);
	use->is_revocable |= !credential->stated->outlasts_taint;
	return 0;
}

/* No server is to choose a compression that we cannot look into. */
static bool limit_codings(struct pc_head *head)
{
	const char *coding = pc_head_lists(head, "accept-encoding", "gzip") ? "gzip" : "identity";

	return pc_head_replace(head, "accept-encoding", coding) &&
	       pc_head_replace(head, "grpc-accept-encoding", "identity") &&
	       pc_head_replace(head, "sec-websocket-extensions", NULL);
}

/* A server can keep a value, and give it back to a request that has none. */
static int prepare_scrubber(struct pc_credential_use *use, const struct credential *credential,
			    bool is_fresh)
{
	char *const *values = values_seen[credential->index];

	if (!is_fresh && refresh(credential->index) && !values[0])
		return -ENOKEY;
	for (size_t i = 0; i < VALUES_KEPT && values[i]; i++)
		pc_swapper_add_all_forms(&use->scrubber.swapper, values[i], credential->stand_in);
	return 0;
}

/* Its user would otherwise see only that the server does not know the token. */
static char *why_misplaced(const struct credential *credential, const struct pc_head *head)
{
	pc_head_each(field, head)
		if (*field.name != ':' && carries(field.value, credential->stand_in))
			return pc_format("%.64s is not among the 'headers' of %s", field.name,
					 credential->name);
	return NULL;
}

static char *why_withheld(const struct pc_credential_use *use, const struct credential *credential,
			  const struct pc_connection *c, bool are_revoked)
{
	if (use->names_other_host || !is_verified_for(credential, c))
		return pc_format("%s is put in only over TLS that has been verified for its host",
				 credential->name);
	if (are_revoked && !credential->stated->outlasts_taint)
		return pc_format("the taint has revoked %s", credential->name);
	return NULL;
}

int pc_credentials_put_in(struct pc_credential_use *use, const struct pc_connection *c,
			  struct pc_head *head, bool are_revoked)
{
	__strings pc_strings codes = { 0 };
	__free char *withheld = NULL;

	if (!limit_codings(head))
		return pc_fail(E2BIG, "the head would be too large with it");
	each_credential(credential, c) {
		__free char *why = NULL;
		bool wanted;

		if (!credential.stated)
			continue;
		wanted = is_wanted(&credential, head);
		why = wanted ? why_withheld(use, &credential, c, are_revoked) :
			       why_misplaced(&credential, head);
		if ((wanted && !why && put_in(use, &credential, head, &codes)) ||
		    prepare_scrubber(use, &credential, wanted && !why))
			return pc_context(-ENOKEY, "%s", credential.name);
		withheld = withheld ?: pc_take(why);
	}
	for (size_t i = 0; i < codes.len; i += 2)
		pc_swapper_add_code(&use->scrubber.swapper, codes.items[i], codes.items[i + 1]);
	return withheld ? pc_fail(EPERM, "%s", withheld) : 0;
}

void pc_credentials_take_out(struct pc_credential_use *use, struct pc_head *head)
{
	pc_swapper_apply(&use->scrubber.swapper, head->text, head->len);
}

int pc_credentials_expect_body(struct pc_credential_use *use, struct pc_head *head)
{
	if (!pc_scrubber_is_on(&use->scrubber))
		return 0;
	if (pc_head_count(head, "content-encoding") > 1 ||
	    strcmp(pc_head_get(head, "grpc-encoding") ?: "identity", "identity") != 0 ||
	    !pc_scrubber_set_coding(&use->scrubber, pc_head_get(head, "content-encoding") ?: ""))
		return pc_fail(ENOTSUP,
			       "its answer is compressed in a way that could hide a credential");
	if (pc_text_choice(pc_head_get(head, "content-type") ?: "", grpc_types) >= 0)
		use->scrubber.messages.kind = PC_GRPC_MESSAGES;
	if (use->scrubber.recoder)
		pc_head_replace(head, "content-length", NULL);
	return 0;
}
