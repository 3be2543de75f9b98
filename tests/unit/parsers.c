// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "unit/parsers.h"

#include <string.h>

#include "base/memory.h"

/* Returns whether the reading goes on. */
static bool note(FILE *out, const struct pc_stream *stream, int result)
{
	static const char *const endings[] = {
		[PC_STREAM_NO_NAME] = "nameless",
		[PC_STREAM_OTHER] = "other",
		[PC_STREAM_BAD] = "bad",
	};

	if (result == PC_STREAM_MORE)
		return true;
	fputs(ftell(out) ? " " : "", out);
	if (result == PC_STREAM_NAME)
		return fprintf(out, "name=%s", stream->name.text) > 0;
	if (result == PC_STREAM_TARGET)
		return fprintf(out, "target=%s:%u", stream->name.text, stream->port) > 0;
	fputs(endings[result], out);
	return false;
}

char *pc_test_read_client(const void *bytes, size_t len, size_t segment, bool proxy)
{
	struct pc_stream stream = { .proxy = proxy };
	char *text;
	size_t size;
	FILE *out = pc_must(open_memstream(&text, &size));

	for (size_t at = 0; at < len;) {
		size_t end = pc_min(len, (at / segment + 1) * segment);

		at += pc_client_skip(&stream, end - at);
		if (at < end && !note(out, &stream, pc_client_feed(&stream, ((__u8 *)bytes)[at++])))
			break;
	}
	fclose(out);
	return text;
}

struct pc_dns_message *pc_test_dns_message(const void *bytes, size_t len)
{
	static struct pc_dns_message message;

	/* What lies past the end stays from the last call, as it does in the kernel's workspace. */
	message.len = pc_min(len, sizeof(message.bytes));
	memcpy(message.bytes, bytes, message.len);
	return &message;
}

bool pc_test_literal(const char *text, struct pc_addr *addr)
{
	struct pc_name name = { .len = strnlen(text, PC_NAME_MAX) };
	struct pc_literal literal;

	memcpy(name.text, text, name.len);
	if (!pc_literal_parse(&literal, &name))
		return false;
	*addr = literal.addr;
	return true;
}
