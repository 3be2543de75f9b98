// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A request is forwarded as it came, so it must not be judged as one path and served as another.
 * Nothing is put right here: what some server would change is refused.
 */
#include "policy/request_path.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/text.h"

static int escaped_byte(const char *at)
{
	if (*at != '%' || !isxdigit((uint8_t)at[1]) || !isxdigit((uint8_t)at[2]))
		return -1;
	return (int)strtol((char[]){ at[1], at[2], 0 }, NULL, 16);
}

/* npm writes a scoped package as @scope%2Fname, and every registry takes that for a slash. */
static bool ends_scope(const char *start, const char *out)
{
	const char *name = out;

	while (name > start && name[-1] != '/' && name[-1] != PC_ENCODED_SLASH)
		name--;
	return name < out && *name == '@' && (name == start || name[-1] == '/');
}

static const char *decode(const char *at, const char *end, bool splits_scope, char *start)
{
	for (char *out = start; at < end; at += *at == '%' ? 3 : 1) {
		int byte = *at == '%' ? escaped_byte(at) : (uint8_t)*at;

		if (byte < 0)
			return "a % in its path begins no escape";
		if (iscntrl(byte) || byte == 0xc0 || byte == 0xc1)
			return "its path has a control character or overlong UTF-8";
		if (byte == '\\' || *at == ';' || *at == '#')
			return "its path has a backslash, a ; or a #";
		if (*at == '%' && byte == '/' && !(splits_scope && ends_scope(start, out)))
			byte = PC_ENCODED_SLASH;
		*out++ = (char)byte;
	}
	return NULL;
}

static const char *check_names(const char *text)
{
	for (const char *at = text; (at = strchr(at, '%')); at++)
		if (escaped_byte(at) > 0 && strchr("./\\%;", escaped_byte(at)))
			return "its path is encoded twice";
	for (size_t len; *text; text += len + !!text[len]) {
		size_t dots = strspn(text, ".");

		len = strcspn(text, "/");
		if (!len)
			return "its path has two slashes in a row";
		if (dots && dots <= 2 && (dots == len || text[dots] == ';' || text[dots] == ' '))
			return "its path has a . or .. in it";
	}
	return NULL;
}

static void drop_final_slash(char *text)
{
	char *slash = text ? strrchr(text, '/') : NULL;

	if (slash && !slash[1])
		*slash = 0;
}

const char *pc_request_path_parse(const char *target, struct pc_request_path *path)
{
	const char *end = strchrnul(target, '?'), *problem;
	__free char *text = pc_alloc(end - target + 1), *unsplit = NULL, *scoped = NULL;

	*path = (struct pc_request_path){ 0 };
	problem = *target == '/' ? decode(target + 1, end, true, text) : "its target is no path";
	if (problem)
		return problem;
	if (strchr(text, PC_ENCODED_SLASH))
		unsplit = pc_strdup(text);
	if (strchr(text, '@'))
		decode(target + 1, end, false, scoped = pc_alloc(end - target + 1));
	for (char *at = text; (at = strchr(at, PC_ENCODED_SLASH));)
		*at = '/';
	problem = check_names(text);
	if (problem)
		return problem;
	path->is_directory = !*text || text[strlen(text) - 1] == '/';
	drop_final_slash(text);
	drop_final_slash(unsplit);
	drop_final_slash(scoped);
	path->scoped = scoped && strchr(scoped, PC_ENCODED_SLASH) ? pc_take(scoped) : NULL;
	path->text = pc_take(text);
	path->unsplit = pc_take(unsplit);
	return NULL;
}

const char *pc_request_path_parse_for(const char *method, const char *target,
				      struct pc_request_path *path)
{
	const char *dot = memmem(target, strcspn(target, "?"), "/./", strlen("/./"));
	__request_path struct pc_request_path above = { 0 }, whole = { 0 };
	__free char *start = dot ? pc_must(strndup(target, dot + 1 - target)) : NULL;
	__free char *plain = dot ? pc_format("%s%s", start, dot + strlen("/./")) : NULL;
	const char *rest;

	if (!dot || (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) ||
	    pc_request_path_parse(start, &above) || pc_request_path_parse(plain, &whole) ||
	    whole.unsplit)
		return pc_request_path_parse(target, path);
	rest = whole.text + strlen(above.text);
	rest += *rest == '/';
	whole.unsplit = pc_format("%s%s%c%s%s", above.text, *above.text ? "/" : "",
				  PC_ENCODED_SLASH, *rest ? "/" : "", rest);
	*path = whole;
	whole = (struct pc_request_path){ 0 };
	return NULL;
}

void pc_request_path_clear(struct pc_request_path *path)
{
	free(pc_take(path->text));
	free(pc_take(path->unsplit));
	free(pc_take(path->scoped));
}

static const char *next_name(const char *at)
{
	at = strchrnul(at, '/');
	return at + strspn(at, "/");
}

static bool is_deep(const char *pattern)
{
	return pc_text_starts_with(pattern, "**") && (!pattern[2] || pattern[2] == '/');
}

static bool name_matches(const char *pattern, const char *path)
{
	__free char *wanted = pc_must(strndup(pattern, strcspn(pattern, "/")));
	__free char *name = pc_must(strndup(path, strcspn(path, "/")));

	return !fnmatch(wanted, name, 0);
}

/* Only the last `**` so far ever has to take more, so the time is at most quadratic. */
bool pc_request_path_matches(const char *pattern, const char *path)
{
	const char *after_deep = NULL, *resume = NULL;

	for (pattern += strspn(pattern, "/"); *path || is_deep(pattern);) {
		if (is_deep(pattern)) {
			after_deep = pattern = next_name(pattern);
			resume = path;
			if (!*pattern)
				return true;
		} else if (*pattern && name_matches(pattern, path)) {
			pattern = next_name(pattern);
			path = next_name(path);
		} else if (after_deep) {
			pattern = after_deep;
			path = resume = next_name(resume);
		} else {
			return false;
		}
	}
	return !*pattern;
}

char *pc_request_path_quote(const char *path)
{
	char *pattern = pc_alloc(3 * strlen(path) + 2), *out = pattern;

	for (*out++ = '/'; *path; path++) {
		/* A rule would take the one for an escape, and lose the other. */
		bool is_bracketed = *path == '%' || (*path == ' ' && !path[1]);

		if (is_bracketed || strchr("*?[", *path))
			*out++ = is_bracketed ? '[' : '\\';
		*out++ = *path;
		if (is_bracketed)
			*out++ = ']';
	}
	return pattern;
}
