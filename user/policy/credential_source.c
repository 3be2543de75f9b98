// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/credential_source.h"

#include <ctype.h>
#include <regex.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define FILE_MAX (1 << 20)
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define HEX DIGITS "abcdef"
#define PREFIX_MAX 16
#define WORD_MAX 8
#define PLAIN_PREFIX ((size_t)4) /* as in AKIA, where nothing sets it apart */

/* Follows only the links of root and of @owner. It moves @at from a directory to the file. */
static int walk(const char *path, uid_t owner, int *at, struct stat *file)
{
	__free char *way = pc_strdup(path);
	char *rest = way;

	for (int links = 0; rest;) {
		const char *name = rest == way && *way == '/' ? (rest++, "/") : strsep(&rest, "/");
		__close int next = openat(*at, *name ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC);
		__free char *target = NULL, *old = NULL;

		if (next < 0 || fstat(next, file))
			return pc_fail_errno("cannot open %s", path);
		if (!S_ISLNK(file->st_mode)) {
			pc_close_at(at);
			*at = pc_take_fd(&next);
			continue;
		}
		if (file->st_uid && file->st_uid != owner)
			return pc_fail(EPERM,
				       "%s is reached by a link of user %u, whose file it is not",
				       path, file->st_uid);
		if (++links > MAXSYMLINKS || !(target = pc_file_read_link(next, "")))
			return pc_fail(ELOOP, "cannot follow the links of %s", path);
		old = way;
		rest = way = pc_format("%s%s%s", target, rest ? "/" : "", rest ?: "");
	}
	return 0;
}

/* Whoever can put a link in the file's place must not get at one of root's through us. */
static int read_file(const json_t *source, char **text)
{
	__free char *path = pc_text_exact(source, "path"), *again = NULL;
	__close int fd = open(".", O_PATH | O_CLOEXEC);
	struct stat file = { 0 };

	PC_TRY(walk(path, pc_json_number(source, "owner"), &fd, &file));
	if (!S_ISREG(file.st_mode))
		return pc_fail(EINVAL, "%s is not a regular file", path);
	if (file.st_uid != pc_json_number(source, "owner"))
		return pc_fail(EPERM, "%s has another owner than it had when the session began",
			       path);
	again = pc_format("/proc/self/fd/%d", fd);
	if (pc_file_read(AT_FDCWD, again, FILE_MAX, text, NULL))
		return pc_fail(EIO, "cannot read %s, or it is larger than 1 MiB", path);
	return 0;
}

/* The password in a URL has escapes, which its client takes out. */
static char *find_match(const char *text, const char *expression)
{
	__free char *found = NULL;
	regmatch_t groups[2];
	regex_t compiled;

	if (regcomp(&compiled, expression, REG_EXTENDED | REG_NEWLINE))
		return NULL;
	if (!regexec(&compiled, text, PC_COUNT(groups), groups, 0) && groups[1].rm_so >= 0)
		found = pc_must(strndup(text + groups[1].rm_so, groups[1].rm_eo - groups[1].rm_so));
	regfree(&compiled);
	return found && text[groups[1].rm_eo] == '@' ? pc_text_percent_decode(found) :
						       pc_take(found);
}

static int check_value(const char *value, const char *where)
{
	if (!*value)
		return pc_fail(ENODATA, "%s is empty", where);
	for (const char *c = value; *c; c++)
		if (*c < ' ' || *c > '~')
			return pc_fail(EINVAL,
				       "%s is not one line of plain ASCII, which a header needs",
				       where);
	if (strlen(value) < PC_CREDENTIAL_MIN || strlen(value) > PC_CREDENTIAL_MAX)
		return pc_fail(EINVAL, "%s has fewer than %d characters, or more than %d", where,
			       PC_CREDENTIAL_MIN, PC_CREDENTIAL_MAX);
	return 0;
}

int pc_credential_read(const json_t *source, char **value)
{
	__free char *text = NULL, *whole = NULL, *where = NULL;
	const char *trimmed;

	if (pc_json_has(source, "path")) {
		where = pc_format("the value in %s", pc_json_string(source, "path"));
		PC_TRY(read_file(source, &text));
	} else {
		where = pc_strdup("its variable");
		text = pc_strdup(pc_json_string(source, "value"));
	}
	if (pc_json_has(source, "match") && text && *text) {
		whole = text;
		text = find_match(whole, pc_json_string(source, "match"));
	}
	if (!text)
		return pc_fail(ENODATA, "'match' finds nothing in %s",
			       json_string_value(json_object_get(source, "path")) ?: where);
	trimmed = pc_text_trim(text);
	PC_TRY(check_value(trimmed, where));
	*value = pc_strdup(trimmed);
	return 0;
}

json_t *pc_credential_source_find(const json_t *sources, const char *name)
{
	for (size_t i = 0; i < json_array_size(sources); i++)
		if (pc_json_is(json_array_get(sources, i), "env", name))
			return json_array_get(sources, i);
	return NULL;
}

/* Of a word such as `ghp_` or `api03-` at the start of @text, or 0. */
static size_t word_length(const char *text)
{
	size_t letters = strspn(text, islower((uint8_t)*text) ? LOWER : UPPER);
	size_t len = letters + strspn(text + letters, DIGITS);

	if (!letters || letters > WORD_MAX || len > letters + 2 || !text[len] ||
	    !strchr("-_", text[len]))
		return 0;
	return len + 1;
}

/* Clients tell kinds of token by it. It is the only part of the value that the session learns. */
static size_t prefix_length(const char *value)
{
	size_t total = strlen(value), most = total - PC_CREDENTIAL_MIN, len = 0;

	for (size_t word; (word = word_length(value + len)); len += word)
		if (len + word > most ||
		    (len && (len + word > PREFIX_MAX || 3 * (len + word) > total)))
			break;
	return len < PLAIN_PREFIX && total >= 4 * PLAIN_PREFIX ? PLAIN_PREFIX : len;
}

/* Some clients check that a key is hexadecimal, or a UUID. */
char *pc_stand_in_make(const char *value)
{
	char *stand_in = pc_strdup(value), *rest = stand_in + prefix_length(value);
	bool is_hex = !rest[strspn(rest, HEX "-")] && strlen(rest) >= 3 * (size_t)PC_CREDENTIAL_MIN;
	const char *alphabet = is_hex ? HEX : LOWER UPPER DIGITS;

	for (uint16_t number; *rest; rest++) {
		arc4random_buf(&number, sizeof(number));
		if (!is_hex || *rest != '-')
			*rest = alphabet[number % strlen(alphabet)];
	}
	return stand_in;
}
