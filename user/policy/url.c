// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/url.h"

#include <limits.h>
#include <sha2.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"

#define HTTP_PORT 80
#define HTTPS_PORT 443

bool pc_is_url(const char *text)
{
	return !strncasecmp(text, "http://", strlen("http://")) ||
	       !strncasecmp(text, "https://", strlen("https://"));
}

static int parse(const char *text, struct pc_url *url)
{
	const char *authority = strstr(text, "://") + strlen("://");
	const char *rest = authority + strcspn(authority, "/?#");
	__free char *start = pc_must(strndup(text, rest - text)), *host = NULL;
	bool is_secure = authority - text == strlen("https://");
	struct pc_policy_rule *rule = &url->host;

	if (strchr(start, '@'))
		return pc_fail(EINVAL, "a URL here takes no user or password; leave them out");
	PC_TRY(pc_rule_parse(start, PC_LIST_ALLOW, rule));
	if (rule->wildcard || rule->partial || rule->low != rule->high)
		return pc_fail(EINVAL, "a URL names one host and one port");
	url->port = rule->low;
	host = pc_strdup(rule->text);
	if (url->port == (is_secure ? HTTPS_PORT : HTTP_PORT))
		*strrchr(host, ':') = 0;
	if (url->port == HTTP_PORT || url->port == HTTPS_PORT) {
		*strrchr(rule->text, ':') = 0;
		rule->web_ports = true;
		rule->low = HTTP_PORT;
		rule->high = HTTPS_PORT;
	}
	url->origin = pc_format("%s://%s", is_secure ? "https" : "http", host);
	url->target = pc_format("%s%s", *rest == '/' ? "" : "/", rest);
	return 0;
}

int pc_url_parse(const char *text, struct pc_url *url)
{
	__url struct pc_url parsed = { 0 };

	if (!pc_is_url(text))
		return pc_fail(EINVAL, "'%.300s' is not a URL; begin it with https:// or http://",
			       text);
	PC_TRY(parse(text, &parsed));
	*url = parsed;
	parsed = (struct pc_url){ 0 };
	return 0;
}

void pc_url_clear(struct pc_url *url)
{
	pc_rule_clear(&url->host);
	free(url->origin);
	free(url->target);
}

int pc_url_parse_place(const char *text, struct pc_url *url, struct pc_request_path *path)
{
	const char *problem;

	PC_TRY(pc_url_parse(text, url));
	if (strpbrk(url->target, "?#"))
		return pc_fail(EINVAL, "'%.300s' has a query or a fragment; leave it out", text);
	problem = pc_request_path_parse(url->target, path);
	return problem ? pc_fail(EINVAL, "'%.300s' is not a usable URL: %s", text, problem) : 0;
}

char *pc_url_place(const char *text)
{
	__request_path struct pc_request_path path = { 0 };
	__url struct pc_url url = { 0 };

	if (!pc_is_url(text) || pc_url_parse_place(text, &url, &path))
		return NULL;
	return pc_format("%s%s%s", url.host.text, *path.text ? "/" : "", path.text);
}

/* A long name is hashed in pieces, and the generation tells those from names of their own. */
static uint64_t hash_below(const __u64 key[2], uint64_t hash, const char *name, size_t len)
{
	for (size_t at = 0, piece; at < len; at += piece) {
		struct pc_hashed_name hashed = { { hash, .generation = at } };

		piece = len - at < NAME_MAX ? len - at : NAME_MAX;
		memcpy(hashed.words, name + at, piece);
		hash = pc_hash_name(key, &hashed, piece);
	}
	return hash;
}

static void add_digest(pc_buffer *digests, const char *name, size_t len)
{
	char sum[SHA256_DIGEST_STRING_LENGTH];

	pc_buffer_add(digests, SHA256Data((const uint8_t *)name, len, sum), 32);
}

char *pc_url_digests(const char *server, const char *path)
{
	pc_buffer digests = { 0 };

	add_digest(&digests, server, strlen(server));
	for (size_t len; *path; path += len + !!path[len])
		add_digest(&digests, path, len = strcspn(path, "/"));
	pc_buffer_text(&digests);
	return digests.items;
}

bool pc_url_hash(const __u64 key[2], const char *path, struct pc_url_path *hashed)
{
	hashed->depth = hashed->hashes[0] = 0;
	for (size_t len; *path; path += len + !!path[len]) {
		uint64_t above = hashed->hashes[hashed->depth];

		if (hashed->depth == PC_URL_LEVELS - 1)
			return false;
		len = strcspn(path, "/");
		hashed->hashes[++hashed->depth] = hash_below(key, above, path, len);
	}
	return true;
}

const char *pc_target_path(const char *target)
{
	const char *host = pc_is_url(target) ? strstr(target, "://") + strlen("://") : NULL;

	if (!host)
		return target;
	host += strcspn(host, "/?#");
	return *host ? host : "/";
}
