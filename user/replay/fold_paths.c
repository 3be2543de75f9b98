// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A directory with more than a few names in use is taken to be open-ended, and gets one pattern.
 * The paths are sorted, so that each directory is a run of them. If that leaves too many patterns,
 * fewer names count as many.
 */
#include "replay/fold_paths.h"

#include <string.h>

#define NAMES_MAX 8	/* in a directory that keeps its names */
#define PATTERNS_MAX 16 /* beyond which it folds further */

struct fold {
	pc_strings paths;
	json_t **values;
	size_t names_max, patterns;
	pc_fold_visitor *visit; /* NULL while it only counts */
	void *context;
};

/* The paths from `first` to before `end`, which have their first `shared` bytes in common. */
struct run {
	size_t first, end, shared;
};

static int rank_of(char byte)
{
	return byte == '/' ? 1 : byte ? (uint8_t)byte + 1 : 0;
}

/* All that is below a name comes right after it. */
static int compare_paths(const void *left, const void *right)
{
	const char *a = *(char *const *)left, *b = *(char *const *)right;

	for (; *a && *a == *b; a++)
		b++;
	return rank_of(*a) - rank_of(*b);
}

/* Of the slash at @at and the name after it; 0 at the end. */
static size_t step_at(const char *at)
{
	return *at ? 1 + strcspn(at + 1, "/") : 0;
}

static bool is_same_step(const char *a, const char *b)
{
	return step_at(a) == step_at(b) && !memcmp(a, b, step_at(a));
}

/* The paths of @run, from @first on, that go on with the same name. */
static struct run next_name(const struct fold *f, struct run run, size_t first)
{
	const char *name = f->paths.items[first] + run.shared;
	struct run inner = { first, first + 1, run.shared + step_at(name) };

	while (inner.end < run.end && is_same_step(name, f->paths.items[inner.end] + run.shared))
		inner.end++;
	return inner;
}

static size_t depth_of(const char *rest)
{
	size_t depth = 0;

	for (; *rest; rest += step_at(rest), depth++)
		if (is_same_step(rest, "/**"))
			return SIZE_MAX;
	return depth;
}

static bool is_level(const struct fold *f, struct run run)
{
	size_t depth = depth_of(f->paths.items[run.first] + run.shared);

	for (size_t i = run.first; i < run.end; i++)
		if (depth_of(f->paths.items[i] + run.shared) != depth)
			return false;
	return depth != SIZE_MAX;
}

/* Paths of one depth keep each name that they all have in the same place. */
static void put_names(FILE *out, const struct fold *f, struct run run)
{
	size_t count = run.end - run.first;
	__free const char **at = pc_alloc(count * sizeof(*at));

	for (size_t i = 0; i < count; i++)
		at[i] = f->paths.items[run.first + i] + run.shared;
	while (*at[0]) {
		const char *name = at[0];
		bool is_common = true;

		for (size_t i = 0; i < count; at[i] += step_at(at[i]), i++)
			is_common &= is_same_step(name, at[i]);
		fprintf(out, "%.*s", is_common ? (int)step_at(name) : 2, is_common ? name : "/*");
	}
}

static void emit(struct fold *f, struct run run)
{
	__free char *pattern = NULL;
	size_t len;
	FILE *out;

	f->patterns++;
	if (!f->visit)
		return;
	out = pc_must(open_memstream(&pattern, &len));
	fprintf(out, "%.*s", (int)run.shared, f->paths.items[run.first]);
	if (run.end - run.first == 1)
		fputs(f->paths.items[run.first] + run.shared, out);
	else if (is_level(f, run))
		put_names(out, f, run);
	else
		fputs("/**", out);
	if (fclose(out))
		pc_must(NULL);
	f->visit(pattern, f->values + run.first, run.end - run.first, f->context);
}

/* Caches spread their digests over directories that are named by one or two of the digits. */
static bool is_fan_out(const struct fold *f, struct run run)
{
	for (size_t i = run.first; i < run.end; i++) {
		const char *at = f->paths.items[i] + run.shared, *start = at;

		while (step_at(at) > 1 && step_at(at) <= strlen("/ff") &&
		       strspn(at + 1, "0123456789abcdef") + 1 == step_at(at))
			at += step_at(at);
		if (at == start || strcmp(at, "/*") != 0)
			return false;
	}
	return true;
}

/* It recurses only where paths part, and a path's length bounds that. */
static void fold_run(struct fold *f, struct run run)
{
	size_t names = 0;

	while (run.end - run.first > 1 && next_name(f, run, run.first).end == run.end)
		run = next_name(f, run, run.first);
	for (size_t at = run.first; at < run.end; at = next_name(f, run, at).end)
		names++;
	if (names == 1 || names > f->names_max || is_fan_out(f, run)) {
		emit(f, run);
		return;
	}
	for (size_t at = run.first; at < run.end; at = next_name(f, run, at).end)
		fold_run(f, next_name(f, run, at));
}

static size_t fold_all(struct fold *f)
{
	f->patterns = 0;
	if (f->paths.len)
		fold_run(f, (struct run){ 0, f->paths.len, 0 });
	return f->patterns;
}

void pc_fold_paths(json_t *paths, pc_fold_visitor *visit, void *context)
{
	__free json_t **values = pc_alloc((json_object_size(paths) + 1) * sizeof(json_t *));
	struct fold f = { .values = values, .names_max = NAMES_MAX, .context = context };
	const char *path;
	json_t *value;

	json_object_foreach(paths, path, value)
		pc_vec_push(&f.paths, pc_strdup(path));
	if (f.paths.len)
		qsort(f.paths.items, f.paths.len, sizeof(*f.paths.items), compare_paths);
	for (size_t i = 0; i < f.paths.len; i++)
		values[i] = json_object_get(paths, f.paths.items[i]);
	while (fold_all(&f) > PATTERNS_MAX)
		f.names_max /= 2;
	f.visit = visit;
	fold_all(&f);
	pc_strings_clear(&f.paths);
}
