/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The error contract: a function returns 0 or -errno, and on failure leaves one message. Callers
 * add context to it on the way up, and the command prints it once.
 */
#pragma once

#include <errno.h>

#define PC_PRINTF(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

void pc_error_set(const char *format, ...) PC_PRINTF(1);
void pc_error_prefix(const char *format, ...) PC_PRINTF(1);
const char *pc_error_message(void);

/* Sets the message and gives -@error. */
#define pc_fail(error, ...)                  \
	({                                   \
		int error_ = (error);        \
		pc_error_set(__VA_ARGS__);   \
		error_ > 0 ? -error_ : -EIO; \
	})

/* The same for errno, whose text ends the message. */
#define pc_fail_errno(format, ...) pc_fail(errno, format ": %m", ##__VA_ARGS__)

/* Puts "context: " in front of the message and gives @result. */
#define pc_context(result, ...) (pc_error_prefix(__VA_ARGS__), (result))

/* Returns from the calling function if @call fails. */
#define PC_TRY(call)                    \
	do {                            \
		int result_ = (call);   \
		if (result_ < 0)        \
			return result_; \
	} while (0)

/*
 * Writes one line of our own to standard error, with anything that a terminal would obey escaped.
 */
void pc_say(const char *format, ...) PC_PRINTF(1);

/* The same without the program's name, for lines that begin with a file's. */
void pc_say_plain(const char *text);
