// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Bytes that a terminal must not be sent are spelled with printf, because Debian's sh does not know
 * $'...' and would read other words.
 */
#include "events/shell.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

/* A shell sets IFS to a space, a tab and a newline. */
#define NEWLINE "${IFS#??}"

/* Where a command's name stands, these are syntax. */
static bool is_syntax(const char *word)
{
	static const char *const reserved[] = {
		"case",	    "coproc", "do", "done",   "elif", "else", "esac",  "fi",	"for",
		"function", "if",     "in", "select", "then", "time", "until", "while", NULL,
	};

	return strchr(word, '=') || pc_text_choice(word, reserved) >= 0;
}

/* The Unicode blanks would look like the end of a word. */
static bool is_plain(const char *word)
{
	static const char *const blanks[] = { "\xc2\xa0", "\xe1\x9a\x80", "\xe2\x80", "\xe2\x81",
					      "\xe3\x80\x80" };

	for (size_t i = 0; i < PC_COUNT(blanks); i++)
		if (strstr(word, blanks[i]))
			return false;
	for (const char *at = word; *at; at++)
		if (isascii(*at) && !isalnum(*at) && !strchr("%+,-./:=@_", *at))
			return false;
	return *word && *word != '=';
}

static void put_quoted(FILE *out, const char *word)
{
	fputc('\'', out);
	for (; *word; word++) {
		if (*word == '\'')
			fputs("'\\''", out);
		else
			fputc(*word, out);
	}
	fputc('\'', out);
}

/* A leading dash would be an option, and an interactive shell may expand '!' here. */
static void put_format_byte(FILE *out, char byte, bool is_first, bool is_printable)
{
	if (byte == '\n' || byte == '\t')
		fputs(byte == '\n' ? "\\n" : "\\t", out);
	else if (!is_printable || byte == '\'' || byte == '!' || (is_first && byte == '-'))
		fprintf(out, "\\%03o", (uint8_t)byte);
	else if (byte == '%' || byte == '\\')
		fprintf(out, "%c%c", byte, byte);
	else
		fputc(byte, out);
}

/* @shown is @word as pc_text_escape gives it. $(...) drops newlines at its end, so they follow. */
static void put_printed(FILE *out, const char *word, const char *shown)
{
	size_t len = strlen(word);

	while (len && word[len - 1] == '\n')
		len--;
	fputs("\"$(printf '", out);
	for (size_t i = 0; i < len; i++) {
		bool is_printable = word[i] == *shown;

		put_format_byte(out, word[i], !i, is_printable);
		shown += is_printable ? 1 : strlen("\\xNN");
	}
	fputs("')", out);
	while (word[len++])
		fputs(NEWLINE, out);
	fputc('"', out);
}

static void put_word(FILE *out, const char *word, bool is_first)
{
	__free char *shown = pc_text_escape(word, strlen(word));

	if (strcmp(word, shown) != 0)
		put_printed(out, word, shown);
	else if (!is_plain(word) || (is_first && is_syntax(word)))
		put_quoted(out, word);
	else
		fputs(word, out);
}

void pc_shell_put_command(FILE *out, const json_t *object, const char *key)
{
	__free char *hex_key = pc_format("%s_hex", key);
	json_t *text;
	size_t i;

	json_array_foreach(json_object_get(object, key), i, text) {
		json_auto_t *item = json_pack("{s:O,s:O*}", "word", text, "word_hex",
					      json_array_get(json_object_get(object, hex_key), i));
		__free char *word = pc_text_exact(item, "word");

		fputs(i ? " " : "", out);
		put_word(out, word, !i);
	}
}
