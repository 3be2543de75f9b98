// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/plan.h"

#include <string.h>

#include "base/text.h"
#include "pc/gateway_start.h"
#include "policy/reader.h"

#define READ_SIZE (64 << 10)

static struct pc_plan current;

char *pc_read_given_file(int fd, off_t from)
{
	char *text = NULL;
	size_t len = 0;

	for (ssize_t got = 1; got > 0; len += got > 0 ? got : 0) {
		text = pc_must(realloc(text, len + READ_SIZE + 1));
		got = pread(fd, text + len, READ_SIZE, from + (off_t)len);
	}
	text[len] = 0;
	return text;
}

static void clear_plan(struct pc_plan *plan)
{
	pc_vec_each(volume, &plan->volumes) {
		pc_url_clear(&volume->url);
		pc_request_path_clear(&volume->top);
		free(volume->pull_through);
	}
	free(plan->volumes.items);
	pc_policy_free(plan->policy);
	json_decref(plan->document);
}

/* A reload that failed leaves a plan too, and the next has the same generation. */
static json_t *find_last(struct pc_plan *plan, off_t from)
{
	__free char *text = pc_read_given_file(PC_GATEWAY_FD_PLANS, from);
	__free char *start = pc_format("\n{\"generation\":%u,", plan->generation);
	const char *last = NULL;

	for (const char *at = text; (at = strstr(at, start)); at++)
		last = at;
	if (!last)
		return NULL;
	plan->offset = from + (last - text);
	return json_loads(last, JSON_DISABLE_EOF_CHECK, NULL);
}

static int add_volume(struct pc_plan *plan, const struct pc_policy_volume *stated,
		      const json_t *numbers)
{
	struct pc_url_volume *volume;

	pc_vec_push(&plan->volumes,
		    (struct pc_url_volume){ stated, .root = pc_json_number(numbers, "root"),
					    .hash_key = { pc_json_number(numbers, "key0"),
							  pc_json_number(numbers, "key1") } });
	volume = &plan->volumes.items[plan->volumes.len - 1];
	PC_TRY(pc_url_parse_place(stated->path, &volume->url, &volume->top));
	return stated->pull_through.len ?
		       pc_glob_compile(&stated->pull_through, "", &volume->pull_through) :
		       0;
}

static int read_plan(struct pc_plan *plan)
{
	__free char *text = NULL;

	plan->document = find_last(plan, current.offset) ?: find_last(plan, 0);
	if (!plan->document)
		return pc_fail(ENOENT, "there is none");
	text = pc_must(json_dumps(json_object_get(plan->document, "policy"), JSON_COMPACT));
	PC_TRY(pc_policy_parse("its policy", text, strlen(text), &plan->policy));
	pc_vec_each(stated, &plan->policy->volumes)
		PC_TRY(add_volume(plan, stated,
				  json_array_get(json_object_get(plan->document, "volumes"),
						 plan->volumes.len)));
	return 0;
}

const struct pc_plan *pc_plan_get(uint16_t generation)
{
	struct pc_plan next = { generation };

	if (current.policy && current.generation == generation)
		return &current;
	if (read_plan(&next)) {
		pc_say("a gateway cannot read its plan: %s", pc_error_message());
		clear_plan(&next);
		return NULL;
	}
	clear_plan(&current);
	current = next;
	return &current;
}

const struct pc_plan *pc_plan_current(void)
{
	return &current;
}
