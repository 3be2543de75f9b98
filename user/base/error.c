// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/output.h"
#include "base/text.h"

#define MESSAGE_MAX 4096

static __thread char message[MESSAGE_MAX];

void pc_error_set(const char *format, ...)
{
	char text[MESSAGE_MAX]; /* the old message may be among the arguments */
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	memcpy(message, text, sizeof(message));
}

void pc_error_prefix(const char *format, ...)
{
	char context[MESSAGE_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(context, sizeof(context), format, args);
	va_end(args);
	pc_error_set("%s: %s", context, message);
}

const char *pc_error_message(void)
{
	return message;
}

static void say(const char *prefix, const char *text)
{
	__free char *safe = pc_text_escape(text, strlen(text));
	struct termios terminal;
	/* The command may have put the terminal in raw mode. */
	bool raw = !tcgetattr(STDERR_FILENO, &terminal) && !(terminal.c_oflag & OPOST);
	__free char *line = pc_format("%s%s%s", prefix, safe, raw ? "\r\n" : "\n");

	pc_output_write(STDERR_FILENO, line, strlen(line));
}

void pc_say(const char *format, ...)
{
	char text[MESSAGE_MAX];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	say("portcullis: ", text);
}

void pc_say_plain(const char *text)
{
	say("", text);
}
