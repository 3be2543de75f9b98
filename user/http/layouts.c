// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Where a request can mean several things, it counts as the one that attributes the most, and as
 * the one that takes the fewest labels away.
 */
#include "http/layouts.h"

#include <event2/http.h>
#include <string.h>

#include "base/text.h"

#define ONE_OF(word, ...) (pc_text_choice(word, (const char *const[]){ __VA_ARGS__, NULL }) >= 0)
#define WRITE (PC_URL_WRITES | PC_URL_NAMES)

/* What a web server sends for a directory that has one. */
static const char *const index_pages[] = { "index.html", "index.htm" };

void pc_effects_clear(pc_effects *effects)
{
	pc_vec_each(effect, effects)
		free(effect->path);
	free(effects->items);
}

static char *decode(const char *text, size_t len)
{
	__free char *part = pc_must(strndup(text, len));

	return pc_must(evhttp_uridecode(part, true, NULL));
}

static void find_values(const char *query, const char *key, pc_strings *values)
{
	for (size_t len; *query; query += len + !!query[len]) {
		size_t name_len = strcspn(query, "=&");
		__free char *name = decode(query, name_len);
		bool has_value = query[name_len] == '=';

		len = strcspn(query, "&");
		if (!strcmp(name, key))
			pc_vec_push(values, decode(query + name_len + has_value,
						   len - name_len - has_value));
	}
}

char *pc_query_value(const char *query, const char *key)
{
	__strings pc_strings values = { 0 };

	find_values(query, key, &values);
	return values.len == 1 ? pc_strdup(values.items[0]) : NULL;
}

static bool has_key(const char *query, bool (*is_meant)(const char *key))
{
	for (size_t len; *query; query += len + !!query[len]) {
		__free char *name = decode(query, strcspn(query, "=&"));

		len = strcspn(query, "&");
		if (is_meant(name))
			return true;
	}
	return false;
}

static bool is_for_listing(const char *key)
{
	return ONE_OF(key, "list-type", "prefix", "delimiter", "marker", "max-keys", "versions",
		      "uploads");
}

bool pc_query_lists_bucket(const char *query)
{
	return has_key(query, is_for_listing);
}

/* Clients of S3 sign a URL, and name the operation in it. */
static bool alters_meaning(const char *key)
{
	return strcmp(key, "x-id") != 0 && strncasecmp(key, "x-amz-", strlen("x-amz-")) != 0;
}

static void add(pc_effects *effects, const char *path, size_t len, struct pc_effect effect)
{
	effect.path = pc_must(strndup(path, len));
	pc_vec_push(effects, effect);
}

static struct pc_effect reading(unsigned int flags)
{
	return (struct pc_effect){ .is_read = true, .op = PC_CONSUME_READ, .flags = flags };
}

static bool reads(const struct pc_layout_request *r)
{
	return ONE_OF(r->method, "GET", "HEAD", "PROPFIND", "REPORT", "SEARCH");
}

static bool does_nothing(const struct pc_layout_request *r)
{
	return ONE_OF(r->method, "OPTIONS", "TRACE", "UNLOCK", "COPY");
}

/* With no Depth, WebDAV goes to any depth. */
static unsigned int how_it_lists(const struct pc_layout_request *r)
{
	const char *depth = pc_head_get(r->head, "depth") ?: "";

	if (ONE_OF(r->method, "GET", "HEAD"))
		return pc_query_lists_bucket(r->query) ? PC_URL_LISTS_DEEP : PC_URL_LISTS;
	if (strcmp(r->method, "PROPFIND") != 0 || !ONE_OF(depth, "0", "1"))
		return PC_URL_LISTS_DEEP;
	return *depth == '1' ? PC_URL_LISTS : 0;
}

/* A query or a range can make a PUT or a DELETE concern only a part, such as an object's tags. */
static struct pc_effect change_by_path(const struct pc_layout_request *r)
{
	bool is_plain =
		!has_key(r->query, alters_meaning) && !pc_head_get(r->head, "content-range");

	if (ONE_OF(r->method, "DELETE", "MOVE"))
		return (struct pc_effect){ .op = PC_OP_UNLINK, PC_URL_REMOVES, is_plain };
	if (!strcmp(r->method, "MKCOL"))
		return (struct pc_effect){ .op = PC_OP_MKDIR,
					   PC_URL_NAMES | PC_URL_DIRECTORY,
					   true };
	if (!strcmp(r->method, "PROPPATCH"))
		return (struct pc_effect){ .op = PC_OP_ATTR, PC_URL_WRITES };
	if (!strcmp(r->method, "PUT"))
		return (struct pc_effect){ .op = PC_OP_WRITE, WRITE, is_plain };
	if (r->is_directory && ONE_OF(r->query, "delete", "delete="))
		return (struct pc_effect){ .op = PC_OP_UNLINK, PC_URL_REMOVES };
	/* What is sent to a directory, as by an S3 form, has its name in the body. */
	return (struct pc_effect){ .op = PC_OP_WRITE,
				   WRITE | (r->is_directory ? PC_URL_WRITES_TREE : 0) };
}

static void by_path(const struct pc_layout_request *r, pc_effects *effects)
{
	struct pc_effect effect = reads(r) ? reading(how_it_lists(r)) : change_by_path(r);

	effect.flags |= r->is_directory ? PC_URL_DIRECTORY : 0;
	add(effects, r->path, SIZE_MAX, effect);
	if (!r->is_directory || !ONE_OF(r->method, "GET", "HEAD"))
		return;
	for (size_t i = 0; i < PC_COUNT(index_pages); i++) {
		__free char *page =
			pc_format("%s%s%s", r->path, *r->path ? "/" : "", index_pages[i]);

		add(effects, page, SIZE_MAX, reading(PC_URL_IF_LABELLED));
	}
}

static void list_all(pc_effects *effects)
{
	add(effects, "", 0, reading(PC_URL_LISTS_DEEP | PC_URL_DIRECTORY));
}

size_t pc_npm_package_length(const char *path)
{
	size_t len = strcspn(path, "/");

	return *path == '@' && path[len] ? len + 1 + strcspn(path + len + 1, "/") : len;
}

/* One request publishes a version's tarball and adds to the package's document, so they are one. */
static void by_npm(const struct pc_layout_request *r, pc_effects *effects)
{
	const char *package = r->path;
	size_t len;

	if (pc_text_starts_with(package, "-/package/"))
		package += strlen("-/package/");
	len = pc_npm_package_length(package);
	if (!strcmp(r->method, "POST") && pc_text_starts_with(r->path, "-/npm/v1/security/"))
		return;
	if (reads(r) && (pc_path_is_within(r->path, "-/all") || !strcmp(r->path, "-/v1/search")))
		list_all(effects);
	else if (!len || pc_path_is_within(package, "-"))
		by_path(r, effects);
	else if (reads(r))
		add(effects, package, len, reading(0));
	else if (!strcmp(r->method, "DELETE"))
		add(effects, package, len,
		    (struct pc_effect){ .op = PC_OP_UNLINK,
					PC_URL_REMOVES,
					pc_text_starts_with(package + len, "/-rev/") });
	else
		add(effects, package, len, (struct pc_effect){ .op = PC_OP_WRITE, WRITE });
}

/* Where @kind is the last name but one in @path, or with @or_last the last, or else NULL. */
static const char *find_kind(const char *path, const char *kind, bool or_last)
{
	for (const char *at = path; (at = strstr(at, kind)); at++) {
		const char *rest = at + strlen(kind);

		if ((at == path || at[-1] == '/') &&
		    (*rest ? *rest == '/' && !strchr(rest + 1, '/') : or_last))
			return at;
	}
	return NULL;
}

/* Of several values, servers take the first or the last. Returns whether it names a blob. */
static bool write_blob(const struct pc_layout_request *r, const char *uploads, const char *key,
		       pc_effects *effects)
{
	__strings pc_strings digests = { 0 };
	size_t before = effects->len;

	find_values(r->query, key, &digests);
	for (size_t i = 0; i < digests.len; i += digests.len - 1 ?: 1) {
		__free char *blob = pc_format("%.*sblobs/%s", (int)(uploads - r->path), r->path,
					      digests.items[i]);

		if (!strchr(digests.items[i], '/') && !ONE_OF(digests.items[i], "", ".", ".."))
			add(effects, blob, SIZE_MAX,
			    (struct pc_effect){ .op = PC_OP_WRITE,
						WRITE,
						digests.len == 1 && !strcmp(key, "digest") });
	}
	return effects->len > before;
}

/* A blob has no name until the request that ends its upload gives the digest. */
static void upload_blob(const struct pc_layout_request *r, const char *uploads, pc_effects *effects)
{
	bool is_named;

	if (reads(r) || !strcmp(r->method, "DELETE"))
		return;
	is_named = write_blob(r, uploads, "digest", effects);
	if (!write_blob(r, uploads, "mount", effects) && !is_named)
		add(effects, r->path, SIZE_MAX,
		    (struct pc_effect){ .op = PC_OP_WRITE, PC_URL_QUIET });
}

static void by_oci(const struct pc_layout_request *r, pc_effects *effects)
{
	const char *uploads = find_kind(r->path, "blobs/uploads", true);
	const char *index =
		find_kind(r->path, "tags", false) ?: find_kind(r->path, "referrers", false);
	__free char *manifests =
		index ? pc_format("%.*smanifests", (int)(index - r->path), r->path) : NULL;
	bool is_manifest = find_kind(r->path, "manifests", false);
	struct pc_effect change = change_by_path(r);

	change.gains_digest = is_manifest && change.op == PC_OP_WRITE;
	if (uploads && !is_manifest)
		upload_blob(r, uploads, effects);
	else if (!reads(r))
		add(effects, r->path, SIZE_MAX, change);
	else if (ONE_OF(r->path, "_catalog", "v2/_catalog"))
		list_all(effects);
	else if (manifests)
		add(effects, manifests, SIZE_MAX, reading(PC_URL_LISTS | PC_URL_DIRECTORY));
	else if (!ONE_OF(r->path, "", "v2")) /* which only says that this is a registry */
		add(effects, r->path, SIZE_MAX, reading(0));
}

bool pc_effect_is_pulled(const struct pc_effect *effect, const char *method,
			 const struct pc_glob *pull_through)
{
	return pull_through && effect->is_read && *effect->path &&
	       !(effect->flags & PC_URL_IF_LABELLED) && strcmp(method, "PROPFIND") != 0 &&
	       pc_glob_covers(pull_through, effect->path);
}

void pc_layout_effects(enum pc_layout layout, const struct pc_layout_request *request,
		       pc_effects *effects)
{
	static void (*const layouts[])(const struct pc_layout_request *, pc_effects *) = {
		[PC_LAYOUT_PATH] = by_path,
		[PC_LAYOUT_NPM] = by_npm,
		[PC_LAYOUT_OCI] = by_oci,
	};

	if (!does_nothing(request))
		layouts[layout](request, effects);
}
