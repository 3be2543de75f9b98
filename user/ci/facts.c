// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "ci/facts.h"

#include <sha2.h>
#include <string.h>

#include "base/text.h"
#include "policy/policy.h"

#define FACT_MAX 1024
#define GROUP_KEPT 160 /* of one that is too long, beside its digest */

#define HEX "0123456789abcdef"
#define WORD "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz._-"

void pc_ci_facts_clear(struct pc_ci_facts *facts)
{
	char *all[] = { facts->server, facts->repository, facts->ref,	 facts->event,
			facts->name,   facts->url,	  facts->commit, facts->head_commit };

	for (size_t i = 0; i < PC_COUNT(all); i++)
		free(all[i]);
}

/* A fact may come from a file with secrets in it, so no message repeats one. */
static int check(char **fact, const char *what, const char *alphabet)
{
	__free char *raw = pc_take(*fact);

	if (!raw || !*raw)
		return pc_fail(EINVAL, "the job's %s is missing", what);
	if (strlen(raw) > FACT_MAX || (alphabet && raw[strspn(raw, alphabet)]))
		return pc_fail(EINVAL, "the job's %s is malformed", what);
	*fact = pc_text_escape(raw, strlen(raw));
	return 0;
}

int pc_ci_facts_read(const struct pc_ci_provider *provider, struct pc_ci_facts *facts)
{
	PC_TRY(provider->read(facts));
	/* git allows neither. With them, two refs could be written as one group. */
	if (facts->ref && strpbrk(facts->ref, ":\\"))
		return pc_fail(EINVAL, "the job's ref is malformed");
	PC_TRY(check(&facts->server, "server", WORD ":[]"));
	PC_TRY(check(&facts->repository, "repository", WORD "/"));
	PC_TRY(check(&facts->ref, "ref", NULL));
	PC_TRY(check(&facts->event, "event", WORD));
	PC_TRY(check(&facts->name, "name", NULL));
	PC_TRY(check(&facts->url, "address", WORD ":[]/"));
	PC_TRY(check(&facts->commit, "commit", HEX));
	return facts->head_commit ? check(&facts->head_commit, "head commit", HEX) : 0;
}

static const char *fork_word(const struct pc_ci_facts *facts)
{
	return facts->fork ? "true" : "false";
}

json_t *pc_ci_facts_json(const struct pc_ci_provider *provider, const struct pc_ci_facts *facts)
{
	return pc_must(json_pack("{s:{s:s,s:s,s:s,s:s,s:s}}", "job", "provider", provider->name,
				 "repository", facts->repository, "ref", facts->ref, "fork",
				 fork_word(facts), "event", facts->event));
}

json_t *pc_ci_facts_tags(const struct pc_ci_facts *facts)
{
	return pc_must(json_pack("{s:s,s:s,s:s*,s:s,s:s,s:s,s:s,s:s}", "run_url", facts->url,
				 "commit", facts->commit, "head_commit", facts->head_commit,
				 "repository", facts->repository, "ref", facts->ref, "fork",
				 fork_word(facts), "event", facts->event, "job", facts->name));
}

char *pc_ci_facts_group(const struct pc_ci_facts *facts)
{
	const char *suffix = facts->fork ? PC_FORK_SUFFIX : "";
	__free char *group =
		pc_format("%s/%s:%s%s", facts->server, facts->repository, facts->ref, suffix);
	char digest[SHA256_DIGEST_STRING_LENGTH];
	int kept = GROUP_KEPT;

	if (!pc_policy_check_name(group))
		return pc_take(group);
	SHA256Data((const uint8_t *)group, strlen(group), digest);
	while ((group[kept] & 0xc0) == 0x80)
		kept--;
	return pc_format("%.*s:%s%s", kept, group, digest, suffix);
}

int pc_ci_split_url(const char *url, char **origin, char **server, char **path)
{
	const char *host, *end, *login;
	int scheme;

	if (!pc_text_starts_with(url, "https://") && !pc_text_starts_with(url, "http://"))
		return pc_fail(EINVAL,
			       "the job's server is missing, or not an HTTP or HTTPS address");
	host = strstr(url, "://") + strlen("://");
	scheme = (int)(host - url);
	end = strchrnul(host, '/');
	login = memrchr(host, '@', end - host);
	host = login ? login + 1 : host;
	*server = pc_must(strndup(host, end - host));
	*origin = pc_format("%.*s%s", scheme, url, *server);
	*path = pc_strdup(end + (*end == '/'));
	return 0;
}
