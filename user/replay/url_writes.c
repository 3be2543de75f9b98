// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "replay/url_writes.h"

#include <string.h>

#include "base/text.h"
#include "http/layouts.h"
#include "policy/path_rules.h"
#include "policy/url.h"

struct question {
	const char *method, *query;
	struct pc_request_path path;
	const struct pc_policy_volume *volume; /* the innermost that has the path */
	const char *rest;		       /* of the path, below that */
	const struct pc_policy_volume *closed; /* one below the path that has `write: deny` */
};

/* A change to all that is below @path meets each rule that could match there. */
static int find_denial(const struct pc_policy_volume *volume, const char *path, bool reaches_below,
		       bool *is_denied)
{
	__cleanup(pc_path_matcher_clear) pc_path_matcher paths = { 0 };
	size_t own;

	PC_TRY(pc_path_matcher_init(&paths, volume));
	own = pc_path_matcher_find(&paths, path);
	*is_denied = pc_volume_access(volume, own).write == PC_WRITE_DENY;
	for (size_t i = 0; reaches_below && i < (own ?: paths.len); i++)
		*is_denied |= pc_volume_access(volume, i + 1).write == PC_WRITE_DENY &&
			      (!*path || pc_glob_leads_through(paths.items[i], path));
	return 0;
}

static int consider(struct question *q, const struct pc_policy_volume *volume,
		    const struct pc_request_host *host)
{
	__request_path struct pc_request_path top = { 0 };
	__url struct pc_url url = { 0 };
	const char *rest = q->path.text;
	bool is_closed = false;

	PC_TRY(pc_url_parse_place(volume->path, &url, &top));
	if (!pc_rule_matches_host(&url.host, host))
		return 0;
	if (*top.text && !pc_path_is_within(rest, top.text)) {
		if (!*rest || pc_path_is_within(top.text, rest))
			PC_TRY(find_denial(volume, "", true, &is_closed));
		q->closed = is_closed ? volume : q->closed;
		return 0;
	}
	rest += strlen(top.text);
	rest += *rest == '/';
	if (!q->volume || rest > q->rest) {
		q->volume = volume;
		q->rest = rest;
	}
	return 0;
}

static int judge_effect(const struct question *q, const struct pc_effect *effect,
			struct pc_refused_write *refused)
{
	__free struct pc_glob *pulled = NULL;
	bool is_denied;

	if (q->closed && (effect->flags & PC_URL_REMOVES))
		*refused = (struct pc_refused_write){ q->closed };
	if (!q->volume)
		return 0;
	if (effect->is_read) {
		PC_TRY(pc_glob_compile(&q->volume->pull_through, "", &pulled));
		if (!pc_effect_is_pulled(effect, q->method, pulled))
			return 0;
	}
	PC_TRY(find_denial(q->volume, effect->path,
			   effect->flags & (PC_URL_WRITES_TREE | PC_URL_REMOVES), &is_denied));
	if (is_denied)
		*refused = (struct pc_refused_write){ q->volume, effect->is_read };
	return 0;
}

static int judge(struct question *q, const struct pc_policy *policy,
		 const struct pc_request_host *host, struct pc_refused_write *refused)
{
	__effects pc_effects effects = { 0 };

	pc_vec_each(volume, &policy->volumes)
		if (pc_volume_is_url(volume))
			PC_TRY(consider(q, volume, host));
	pc_layout_effects(q->volume ? q->volume->layout : PC_LAYOUT_PATH,
			  &(struct pc_layout_request){ q->method, q->rest, q->query,
						       q->path.is_directory || !*q->rest,
						       &(struct pc_head){ 0 } },
			  &effects);
	pc_vec_each(effect, &effects)
		PC_TRY(judge_effect(q, effect, refused));
	return 0;
}

int pc_url_write_refused(const struct pc_policy *policy, const struct pc_request_host *host,
			 const char *method, const char *target, struct pc_refused_write *refused)
{
	const char *mark = strchrnul(target, '?');
	struct question q = { strcmp(method, PC_METHOD_WEBSOCKET) ? method : "GET",
			      mark + !!*mark };
	int result = 0;

	*refused = (struct pc_refused_write){ 0 };
	if (!pc_request_path_parse_for(method, target, &q.path)) {
		q.rest = q.path.text;
		result = judge(&q, policy, host, refused);
	}
	pc_request_path_clear(&q.path);
	return result;
}
