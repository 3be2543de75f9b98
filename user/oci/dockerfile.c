// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "oci/dockerfile.h"

#include <ctype.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define SIZE_LIMIT (1 << 20)

/* What is left is the same in the file and in the step, however lines were joined or quoted. */
static void keep_words(char *text)
{
	char *to = text;

	for (bool is_comment = false, is_new = true; *text; text++) {
		is_comment = *text != '\n' && (is_comment || (is_new && *text == '#'));
		is_new = *text == '\n' || (is_new && isblank((unsigned char)*text));
		if (!is_comment && isalnum((unsigned char)*text))
			*to++ = *text;
	}
	*to = 0;
}

static char *read_as(pid_t client, const char *path, const char *name)
{
	__free char *whole =
		pc_format("/proc/%d/%s/%s%s", client, *path == '/' ? "root" : "cwd", path, name);
	char *text;

	return pc_file_read_regular(whole, SIZE_LIMIT, &text, NULL) ? NULL : text;
}

/* Without the option, only a context that comes last is sure to be no option's value. */
static char *read_dockerfile(pid_t client, const pc_strings *words)
{
	for (size_t i = words->len - 1; i; i--) {
		const char *word = words->items[i], *before = words->items[i - 1];

		if (!strcmp(before, "-f") || !strcmp(before, "--file"))
			return read_as(client, word, "");
		if (pc_text_starts_with(word, "--file=") || pc_text_starts_with(word, "-f="))
			return read_as(client, strchr(word, '=') + 1, "");
	}
	return read_as(client, words->items[words->len - 1], "/Dockerfile");
}

enum pc_dockerfile_fit pc_dockerfile_fit(pid_t client, const pc_strings *words,
					 const struct pc_container *step)
{
	bool is_plain = pc_strings_contain(words, "build") && !pc_strings_contain(words, "compose");
	__free char *text = is_plain ? read_dockerfile(client, words) : NULL, *command = NULL;

	if (!text || step->command.len < 2)
		return PC_DOCKERFILE_UNKNOWN;
	command = pc_strdup(step->command.items[step->command.len - 2]);
	keep_words(text);
	keep_words(command);
	return strstr(text, command) ? PC_DOCKERFILE_HAS_STEP : PC_DOCKERFILE_LACKS_STEP;
}
