// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/volumes.h"

#include <event2/http.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "gateway/fleet.h"
#include "gateway/kernel.h"

#define DATE_SLACK 2 /* seconds, for rounding, and for a server that looks at its clock seldom */

/* Paths here are from the server's top, and "" for that itself. */
struct search {
	struct pc_volume_uses *uses;
	const struct pc_request_host *host;
	const struct pc_volume_request *request;
	struct pc_request_path path;
	const char *query;
	uint64_t since;
	bool is_too_deep;
};

void pc_volume_uses_clear(struct pc_volume_uses *uses)
{
	pc_vec_each(use, &uses->list) {
		free(use->effect.path);
		free(use->url);
		free(use->top);
		free(use->from);
		free(use->server);
		free(use->whole_path);
		free(use->source);
		free(use->fleet_writers);
	}
	free(uses->list.items);
}

bool pc_volume_uses_change(const struct pc_volume_uses *uses)
{
	pc_vec_each(use, &uses->list)
		if (!use->effect.is_read)
			return true;
	return false;
}

/* The rest of @path below @directory, or NULL if it is elsewhere. */
static const char *below(const char *path, const char *directory)
{
	size_t len = strlen(directory);

	if (!len || !path)
		return path;
	return pc_path_is_within(path, directory) ? path + len + !!path[len] : NULL;
}

static char *join(const char *directory, const char *path)
{
	return pc_format("%s%s%s", directory, *directory && *path ? "/" : "", path);
}

#define each_volume(volume, search)                      \
	pc_vec_each(volume, &pc_plan_current()->volumes) \
		if (pc_rule_matches_host(&(volume)->url.host, (search)->host))

/* Of volumes that lie within each other, the inner one counts. */
static const struct pc_url_volume *volume_of(const struct search *s, const char *path)
{
	const struct pc_url_volume *found = NULL;

	each_volume(volume, s)
		if (below(path, volume->top.text) &&
		    (!found || below(volume->top.text, found->top.text)))
			found = volume;
	return found;
}

static bool hash_target(struct pc_volume_use *use)
{
	struct pc_url_path *target = &use->request.target;
	bool fits = pc_url_hash(use->hash_key, use->top, target);

	use->request.top = target->depth;
	free(use->whole_path);
	use->whole_path = join(use->top, use->effect.path);
	return fits && pc_url_hash(use->hash_key, use->whole_path, target);
}

/* The result is good until the next one is added. */
static struct pc_volume_use *add_use(struct search *s, const struct pc_url_volume *volume,
				     const char *path, struct pc_effect effect)
{
	struct pc_volume_use use = {
		effect,
		{ .since = s->since,
		  .flags = effect.flags,
		  .root = volume->root,
		  .event_op = effect.op,
		  .generation = pc_plan_current()->generation },
		pc_strdup(volume->stated->path),
		pc_strdup(volume->top.text),
		.hash_key = { volume->hash_key[0], volume->hash_key[1] },
		.server = pc_strdup(volume->url.host.text),
		.number = s->since + s->uses->list.len,
	};

	use.effect.path = pc_strdup(path);
	s->is_too_deep |= !hash_target(&use);
	pc_vec_push(&s->uses->list, use);
	return &s->uses->list.items[s->uses->list.len - 1];
}

/* What reaches through a directory reaches the volumes below it, whose top begins with @start. */
static void add_to_inner(struct search *s, const char *directory, const char *start,
			 struct pc_effect effect)
{
	effect.flags |= PC_URL_DIRECTORY;
	effect.is_whole = false;
	each_volume(volume, s) {
		const char *rest = below(volume->top.text, directory);

		if (rest && *rest && pc_text_starts_with(rest, start))
			add_use(s, volume, "", effect);
	}
}

static void add_everywhere(struct search *s, const char *path, struct pc_effect effect)
{
	const struct pc_url_volume *volume = volume_of(s, path);

	if (volume)
		add_use(s, volume, below(path, volume->top.text), effect);
	add_to_inner(s, path, "", effect);
}

/* A bucket's listing has the keys that begin with a prefix, which need not end at a slash. */
static void add_bucket_listing(struct search *s)
{
	struct pc_effect listing = { .is_read = true,
				     .op = PC_CONSUME_READ,
				     .flags = PC_URL_LISTS_DEEP | PC_URL_DIRECTORY };
	__free char *prefix = pc_query_value(s->query, "prefix") ?: pc_strdup("");
	char *slash = strrchr(prefix, '/');
	__free char *directory = NULL;
	const struct pc_url_volume *volume;

	if (slash)
		*slash = 0;
	pc_vec_each(use, &s->uses->list) {
		use->has_prefix = slash;
		if (slash && (use->request.flags & PC_URL_LISTS_DEEP))
			use->request.flags ^= PC_URL_LISTS_DEEP | PC_URL_LISTS;
	}
	directory = join(s->path.text, slash ? prefix : "");
	volume = volume_of(s, directory);
	if (volume && slash)
		add_use(s, volume, below(directory, volume->top.text), listing);
	add_to_inner(s, directory, slash ? slash + 1 : prefix, listing);
}

static void add_own_effect(struct search *s, const struct pc_url_volume *volume,
			   const struct pc_effect *effect)
{
	struct pc_volume_use *use = add_use(s, volume, effect->path, *effect);

	if (!pc_effect_is_pulled(effect, s->request->method, volume->pull_through))
		return;
	use->request.flags |= PC_URL_UPSTREAM;
	add_use(s, volume, effect->path,
		(struct pc_effect){ .op = PC_OP_WRITE,
				    PC_URL_NAMES | PC_URL_IF_NEW |
					    (effect->flags & PC_URL_DIRECTORY) });
}

static bool is_bucket_listing(const struct search *s)
{
	return !strcmp(s->request->method, "GET") && pc_query_lists_bucket(s->query);
}

static void add_own_effects(struct search *s)
{
	const struct pc_url_volume *volume = volume_of(s, s->path.text);
	const char *path = volume ? below(s->path.text, volume->top.text) : s->path.text;
	struct pc_layout_request request = { s->request->method, path, s->query,
					     s->path.is_directory || !*path, s->request->head };
	__effects pc_effects effects = { 0 };

	pc_layout_effects(volume ? volume->stated->layout : PC_LAYOUT_PATH, &request, &effects);
	pc_vec_each(effect, &effects) {
		if (volume)
			add_own_effect(s, volume, effect);
		if ((effect->flags & (PC_URL_LISTS_DEEP | PC_URL_REMOVES)) && !is_bucket_listing(s))
			add_to_inner(s, s->path.text, "", *effect);
	}
	if (is_bucket_listing(s))
		add_bucket_listing(s);
}

static void carry(struct search *s, struct pc_volume_use *use, const char *source)
{
	use->request.flags |= PC_URL_CARRIES | PC_URL_WRITES_TREE;
	use->source = pc_strdup(source);
	s->is_too_deep |= !pc_url_hash(use->hash_key, source, &use->request.source);
}

/* What stays in a volume keeps its writers. To take it elsewhere is to read it. */
static void add_transfer(struct search *s, const struct pc_request_path *to)
{
	const struct pc_url_volume *source = volume_of(s, s->path.text),
				   *target = volume_of(s, to->text);
	bool moves = !strcmp(s->request->method, "MOVE"), is_within = source && source == target;
	size_t first = s->uses->list.len;

	if (moves && is_within && first)
		s->uses->list.items[0].request.flags |= PC_URL_QUIET;
	add_everywhere(s, to->text,
		       (struct pc_effect){ .op = moves ? PC_OP_RENAME : PC_OP_WRITE,
					   PC_URL_WRITES | PC_URL_NAMES |
						   (to->is_directory ? PC_URL_DIRECTORY : 0),
					   true });
	for (size_t i = first; i < s->uses->list.len; i++)
		carry(s, &s->uses->list.items[i], s->path.text);
	if (moves && is_within)
		s->uses->list.items[first].from = pc_strdup(below(s->path.text, source->top.text));
	if (!target)
		add_everywhere(s, s->path.text,
			       (struct pc_effect){ .is_read = true,
						   .op = PC_CONSUME_LINK,
						   .flags = PC_URL_LISTS_DEEP });
}

static void add_copy(struct search *s, const char *source)
{
	const struct pc_url_volume *target = volume_of(s, s->path.text);
	struct pc_effect write = { .op = PC_OP_WRITE, PC_URL_QUIET };

	if (target)
		carry(s, add_use(s, target, below(s->path.text, target->top.text), write), source);
	else
		add_everywhere(s, source,
			       (struct pc_effect){ .is_read = true, .op = PC_CONSUME_LINK });
}

/* S3 copies by a PUT that names BUCKET/KEY. If the host's name has the bucket, paths lack it. */
static int add_copy_source(struct search *s)
{
	const char *source = strcmp(s->request->method, "PUT") ?
				     NULL :
				     pc_head_get(s->request->head, "x-amz-copy-source");
	__free char *target = source ? pc_format("/%s", source + (*source == '/')) : NULL;
	__request_path struct pc_request_path from = { 0 };
	const char *problem = source ? pc_request_path_parse(target, &from) : NULL;

	if (problem)
		return pc_fail(EINVAL, "in x-amz-copy-source, %s", problem);
	if (!source)
		return 0;
	/* Its source may have had other writers, known or not. */
	pc_vec_each(use, &s->uses->list)
		use->effect.is_whole = false;
	add_copy(s, from.text);
	if (strchr(from.text, '/'))
		add_copy(s, strchr(from.text, '/') + 1);
	return 0;
}

static int explain(int result)
{
	if (result == -EPERM || result == -ENOENT)
		return pc_fail(-result,
			       "what it asks for was written by a session that is not trusted");
	if (result == -ENOSPC)
		return pc_fail(ENOSPC, "the kernel's table of labels is full");
	if (result == -ENAMETOOLONG)
		return pc_fail(ENAMETOOLONG, "its path is too long or too deep to be labelled");
	return result ? pc_fail(EIO, "its volume cannot be traced: %s", strerror(-result)) : 0;
}

/* Returns false if the session's policy no longer has the volume. */
static bool follow_reloads(struct pc_volume_use *use, const struct pc_steered *connection)
{
	struct pc_name name = connection->name;
	struct pc_gateway_verdict verdict;
	const struct pc_plan *plan;

	if (pc_kernel_judge(connection, &name, connection->peer.port, &verdict) ||
	    !(plan = pc_plan_get(verdict.generation)))
		return true;
	pc_vec_each(volume, &plan->volumes) {
		if (strcmp(volume->stated->path, use->url) != 0)
			continue;
		use->request.root = volume->root;
		use->request.generation = plan->generation;
		return true;
	}
	return false;
}

/* The kernel keeps only a session's last two policies. */
static int ask_kernel(struct pc_volume_use *use, const struct pc_steered *connection,
		      enum pc_url_op op)
{
	int result;

	use->request.op = op;
	result = pc_kernel_url(connection, &use->request, use->effect.path, use->from);
	if (result != -ESTALE || op == PC_URL_PREPARE)
		return result;
	return follow_reloads(use, connection) ?
		       pc_kernel_url(connection, &use->request, use->effect.path, use->from) :
		       0;
}

static int prepare(struct pc_volume_use *use, const struct pc_steered *connection)
{
	int result = ask_kernel(use, connection, PC_URL_PREPARE);

	use->is_prepared = !result || result == -ENOSPC;
	if (result == -EPERM)
		return pc_fail(EPERM, "the session may not write there");
	if (result || !pc_gateway_is_in_fleet())
		return result == -EEXIST ? 0 : explain(result);
	PC_TRY(pc_gateway_fleet_change(use, "begin"));
	use->is_in_fleet = true;
	return 0;
}

static void finish(struct pc_volume_use *use, const struct pc_steered *connection)
{
	ask_kernel(use, connection, PC_URL_FINISH);
	if (use->is_in_fleet || (!(use->request.flags & PC_URL_FAILED) && pc_gateway_is_in_fleet()))
		pc_gateway_fleet_change(use,
					use->request.flags & PC_URL_FAILED ? "fail" : "finish");
	use->is_in_fleet = false;
}

static bool is_moved_out(const struct pc_volume_use *use)
{
	return use->effect.is_read && use->effect.op == PC_CONSUME_LINK;
}

/* What is moved out is read before it goes, and before its labels do. */
static int read_moved_out(struct pc_volume_uses *uses, const struct pc_steered *connection)
{
	bool has_asked = false;

	pc_vec_each(use, &uses->list) {
		if (!is_moved_out(use))
			continue;
		if (!has_asked && pc_gateway_is_in_fleet())
			pc_gateway_fleet_read(uses);
		has_asked = true;
		PC_TRY(explain(ask_kernel(use, connection, PC_URL_READ)));
	}
	return 0;
}

static int begin(struct search *s, const struct pc_steered *connection)
{
	__request_path struct pc_request_path to = { 0 };

	add_own_effects(s);
	if (s->request->destination && !pc_request_path_parse(s->request->destination, &to))
		add_transfer(s, &to);
	PC_TRY(add_copy_source(s));
	if (s->is_too_deep)
		return explain(-ENAMETOOLONG);
	PC_TRY(read_moved_out(s->uses, connection));
	pc_vec_each(use, &s->uses->list)
		if (!use->effect.is_read)
			PC_TRY(prepare(use, connection));
	return 0;
}

/* Only audit mode lets an ambiguous path come this far. This is how most servers read one. */
static void guess_path(const char *target, struct pc_request_path *path)
{
	__free char *raw = pc_must(strndup(target, strcspn(target, "?#")));
	__free char *decoded = pc_must(evhttp_uridecode(raw, false, NULL));
	char *rest = decoded, *end = path->text = pc_alloc(strlen(decoded) + 1);

	for (const char *name; (name = strsep(&rest, "/"));) {
		path->is_directory = !*name;
		if (!strcmp(name, ".."))
			*(end = strrchr(path->text, '/') ?: path->text) = 0;
		else if (*name && strcmp(name, ".") != 0)
			end += sprintf(end, "%s%s", end > path->text ? "/" : "", name);
	}
}

int pc_volumes_begin(struct pc_volume_uses *uses, const struct pc_steered *connection,
		     const struct pc_request_host *host, const struct pc_volume_request *request)
{
	const char *mark = strchrnul(request->target, '?');
	struct search s = { uses, host, request, .query = mark + !!*mark,
			    .since = pc_clock_now(CLOCK_TAI) };
	int result;

	if (pc_request_path_parse_for(request->method, request->target, &s.path))
		guess_path(request->target, &s.path);
	result = begin(&s, connection);
	pc_request_path_clear(&s.path);
	if (result)
		uses->status = PC_STATUS_UNSENT;
	return result;
}

static bool read_date(const struct pc_head *head, const char *name, int64_t *seconds)
{
	struct tm parts = { 0 };

	if (!strptime(pc_head_get(head, name) ?: "", "%a, %d %b %Y %H:%M:%S GMT", &parts))
		return false;
	*seconds = timegm(&parts);
	return true;
}

/* Both dates are by the server's clock, in whole seconds. A cache on the way adds its Age. */
static uint64_t earliest_change(const struct pc_head *answer, uint64_t since)
{
	uint64_t cached = 0, seconds;
	int64_t now, modified;

	if (!read_date(answer, "last-modified", &modified) || !read_date(answer, "date", &now) ||
	    modified > now ||
	    !pc_text_number(pc_head_get(answer, "age") ?: "0", UINT32_MAX, &cached))
		return 0;
	seconds = now - modified + cached + DATE_SLACK;
	return seconds < since / PC_SECOND ? since - seconds * PC_SECOND : 0;
}

/* An error shows nothing that a session wrote, except the two that tell of what is there. */
int pc_volumes_read(struct pc_volume_uses *uses, const struct pc_steered *connection,
		    const struct pc_head *answer)
{
	if (uses->status >= 400 && uses->status != 412 && uses->status != 416)
		return 0;
	pc_vec_each(use, &uses->list) {
		bool is_s3 = pc_head_get(answer, "x-amz-request-id");

		if (!use->effect.is_read)
			continue;
		/* S3 then lists nothing here, but still sends an object, with its ETag. */
		if (is_s3 && use->has_prefix) {
			use->request.flags &= ~(PC_URL_LISTS | PC_URL_LISTS_DEEP);
			use->request.flags |= pc_head_get(answer, "etag") ? 0 : PC_URL_IF_LABELLED;
		}
		/* S3 lists all of a bucket to a plain GET. */
		if (is_s3 && (use->request.flags & PC_URL_LISTS) &&
		    (use->request.flags & PC_URL_DIRECTORY))
			use->request.flags |= PC_URL_LISTS_DEEP;
		use->request.modified = earliest_change(answer, use->request.since);
	}
	if (uses->list.len && pc_gateway_is_in_fleet())
		pc_gateway_fleet_read(uses);
	pc_vec_each(use, &uses->list)
		if (use->effect.is_read)
			PC_TRY(explain(ask_kernel(use, connection, PC_URL_READ)));
	return 0;
}

/*
 * On this node, the kernel looks at a writer's present taint for as long as its change is under
 * way.
 */
int pc_volumes_follow_taint(struct pc_volume_uses *uses, const struct pc_steered *connection)
{
	pc_vec_each(use, &uses->list) {
		if (!use->is_in_fleet)
			continue;
		if (uses->fleet_knows_taint || !pc_kernel_is_tainted(connection))
			return 0;
		PC_TRY(pc_gateway_fleet_change(use, "taint"));
		uses->fleet_knows_taint = true;
	}
	return 0;
}

/* A pull-through cache may keep a name whatever it answers. */
static unsigned int outcome_of(const struct pc_volume_use *use, unsigned int status)
{
	bool is_refused = status / 100 == 4 || status == 301 || status == 307 || status == 308;

	if (status == PC_STATUS_UNSENT || (is_refused && !(use->effect.flags & PC_URL_IF_NEW)))
		return PC_URL_FAILED;
	return use->effect.is_whole && status / 100 == 2 && status != 207 ? PC_URL_WHOLE : 0;
}

/* A registry names a manifest by its digest too, and tells that only now. */
static void label_digest(struct pc_volume_use *use, const struct pc_steered *connection,
			 const char *digest)
{
	char *tag = use->effect.path, *name = strrchr(tag, '/') + 1;

	if (!*digest || strchr(digest, '/') || !strcmp(name, digest))
		return;
	use->effect.path = pc_format("%.*s%s", (int)(name - tag), tag, digest);
	free(tag);
	if (hash_target(use) && ask_kernel(use, connection, PC_URL_PREPARE) != -EPERM)
		finish(use, connection);
}

/* Backwards, so that a MOVE carries its source's labels before it takes them away. */
void pc_volumes_settle(struct pc_volume_uses *uses, const struct pc_steered *connection,
		       const struct pc_head *answer)
{
	for (size_t i = uses->list.len; i--;) {
		struct pc_volume_use *use = &uses->list.items[i];

		if (!use->is_prepared)
			continue;
		use->is_prepared = false;
		use->request.flags |= outcome_of(use, uses->status);
		finish(use, connection);
		if (use->effect.gains_digest && answer && uses->status / 100 == 2)
			label_digest(use, connection,
				     pc_head_get(answer, "docker-content-digest") ?: "");
	}
}
