// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* zlib's gzread is of no use here, as it drops whatever follows a gzip stream without a word. */
#include "forensics/unpack.h"

#include <string.h>
#include <zlib.h>

#include "base/memory.h"

#define GZIP_FIRST_BYTE 0x1f /* which JSON never has */
#define GZIP_ONLY (16 + MAX_WBITS)

struct unpacker {
	FILE *file;
	z_stream z;
	bool packed, damaged;
	bool in_line; /* a plain one, where no gzip stream can begin */
	unsigned char input[1 << 16];
};

static void copy_plain(struct unpacker *u)
{
	do {
		u->in_line = *u->z.next_in && *u->z.next_in != '\n';
		*u->z.next_out++ = *u->z.next_in++;
		u->z.avail_in--;
		u->z.avail_out--;
	} while (u->in_line && u->z.avail_in && u->z.avail_out);
}

/* Returns false at the end of what can be read. */
static bool advance(struct unpacker *u)
{
	if (!u->z.avail_in) {
		u->z.next_in = u->input;
		u->z.avail_in = fread(u->input, 1, sizeof(u->input), u->file);
	}
	if (u->packed) {
		int status = inflate(&u->z, Z_NO_FLUSH);

		u->packed = status != Z_STREAM_END;
		u->damaged = u->packed && status != Z_OK;
	} else if (!u->z.avail_in) {
		return false;
	} else if (!u->in_line && *u->z.next_in == GZIP_FIRST_BYTE) {
		u->packed = true;
		inflateReset(&u->z);
	} else {
		copy_plain(u);
	}
	return true;
}

static ssize_t read_text(void *unpacker, char *text, size_t size)
{
	struct unpacker *u = unpacker;

	u->z.next_out = (unsigned char *)text;
	u->z.avail_out = size;
	while (u->z.avail_out && !u->damaged && advance(u))
		continue;
	if (u->z.avail_out < size)
		return (ssize_t)(size - u->z.avail_out);
	if (ferror(u->file))
		return -1;
	errno = EBADMSG;
	return u->damaged ? -1 : 0;
}

static int close_text(void *unpacker)
{
	inflateEnd(&((struct unpacker *)unpacker)->z);
	free(unpacker);
	return 0;
}

FILE *pc_unpack_open(FILE *file)
{
	struct unpacker *u = pc_alloc(sizeof(*u));

	u->file = file;
	if (inflateInit2(&u->z, GZIP_ONLY) != Z_OK)
		pc_must(NULL);
	return pc_must(fopencookie(
		u, "r", (cookie_io_functions_t){ .read = read_text, .close = close_text }));
}
