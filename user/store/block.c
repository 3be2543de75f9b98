// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The format: one Zstandard frame with a checksum. In it, each event is a `struct head`, its type
 * and its verdict with a NUL after each, and its packed fields.
 */
#include "store/block.h"

#include <zstd.h>

#define LEVEL 1
#define PLAIN_MAX (1 << 30)
#define LATER_TYPE 31

_Static_assert(PC_EVENT_TYPES <= LATER_TYPE, "pc_kinds has no room for another type");

/* Numbers and times are kept as differences from those of the event before, which compress well. */
struct head {
	uint8_t place; /* the lower bits of its id */
	uint8_t kind;  /* the number of its bit in pc_kinds */
	uint32_t len;  /* of all that follows the head */
	uint64_t session, seq, time;
} __attribute__((packed));

pc_kinds pc_kinds_named(const char *type)
{
	const struct pc_event_type_info *info = pc_event_type_named(type);

	return PC_KINDS_OF(info ? info - pc_event_types : LATER_TYPE);
}

pc_kinds pc_kinds_with(enum pc_event_trait trait)
{
	pc_kinds kinds = 0;

	for (int type = 0; type < PC_EVENT_TYPES; type++)
		kinds |= pc_event_types[type].traits & trait ? PC_KINDS_OF(type) : 0;
	return kinds;
}

pc_kinds pc_kind_of(const char *type, bool alert)
{
	return pc_kinds_named(type) & (alert ? PC_KINDS_ALERTS : PC_KINDS_QUIET);
}

#define IS_KEY(member, word) \
	((member).key_len == sizeof(word) - 1 && !memcmp((member).key, word, sizeof(word) - 1))

struct pc_event_keys pc_event_keys_of(struct pc_packed fields)
{
	const char *name = NULL, *path = NULL, *addr = NULL;
	struct pc_event_keys keys = { 0 };
	struct pc_value member;

	while (pc_packed_next(&fields, &member)) {
		if (IS_KEY(member, "name"))
			name = pc_value_string(&member);
		else if (IS_KEY(member, "path"))
			path = pc_value_string(&member);
		else if (IS_KEY(member, "addr"))
			addr = pc_value_string(&member);
		else if (IS_KEY(member, "object"))
			keys.object = pc_value_id(&member);
		else if (IS_KEY(member, "writer_id"))
			keys.writer = pc_value_id(&member);
	}
	keys.subject = name ?: path ?: addr;
	return keys;
}

void pc_block_find_keys(struct pc_block *block)
{
	for (; block->keyed < block->count; block->keyed++)
		block->events[block->keyed].keys =
			pc_event_keys_of(block->events[block->keyed].row.fields);
}

struct pc_block *pc_block_new(int64_t number)
{
	struct pc_block *block = pc_alloc(sizeof(*block));

	block->number = number;
	return pc_block_hold(block);
}

struct pc_block *pc_block_hold(struct pc_block *block)
{
	block->references++;
	return block;
}

void pc_block_release(struct pc_block *block)
{
	if (!block || --block->references)
		return;
	free(block->plain.items);
	free(block->compressed.items);
	free(block);
}

static const struct pc_event_row *last_row(const struct pc_block *block)
{
	static const struct pc_event_row none;

	return block->count ? &block->events[block->count - 1].row : &none;
}

/* Takes the first event off @rest. Returns whether there is a sound one. */
static bool read_event(struct pc_block *block, struct pc_packed *rest)
{
	const struct pc_event_row *last = last_row(block);
	const char *type = rest->bytes + sizeof(struct head), *verdict, *fields;
	struct head head;

	if (rest->len < sizeof(head))
		return false;
	memcpy(&head, rest->bytes, sizeof(head));
	if (head.len > rest->len - sizeof(head) || head.place >= PC_BLOCK_EVENTS ||
	    head.kind >= 64 || (block->count && head.place <= last->position % PC_BLOCK_EVENTS))
		return false;
	verdict = memchr(type, 0, head.len);
	fields = verdict ? memchr(verdict + 1, 0, type + head.len - verdict - 1) : NULL;
	if (!fields++)
		return false;
	block->events[block->count] = (struct pc_block_event){
		{ head.session,
		  last->seq + head.seq,
		  (int64_t)(last->time + head.time),
		  type,
		  verdict + 1,
		  head.kind >= PC_KIND_FIRST_ALERT,
		  { fields, type + head.len - fields },
		  .position = block->number << PC_BLOCK_BITS | head.place },
		(pc_kinds)1 << head.kind,
	};
	block->places[head.place] = ++block->count;
	*rest = (struct pc_packed){ type + head.len, rest->len - sizeof(head) - head.len };
	return true;
}

/* Returns whether all of `plain` from @at on is sound. */
static bool read_events(struct pc_block *block, size_t at)
{
	struct pc_packed rest = { block->plain.items + at, block->plain.len - at };

	if (!at)
		block->count = block->keyed = 0;
	while (read_event(block, &rest))
		continue;
	return !rest.len;
}

void pc_block_add(struct pc_block *block, int64_t id, const struct pc_event_row *event)
{
	size_t type_size = strlen(event->type) + 1, verdict_size = strlen(event->verdict) + 1;
	size_t at = block->plain.len, cap = block->plain.cap;
	struct head head = {
		.place = id % PC_BLOCK_EVENTS,
		.kind = __builtin_ctzll(pc_kind_of(event->type, event->alert)),
		.len = type_size + verdict_size + event->fields.len,
		.session = event->session,
		.seq = event->seq - last_row(block)->seq,
		.time = (uint64_t)event->time - last_row(block)->time,
	};

	if (!cap) /* most blocks fill up with events of much the same size */
		pc_buffer_extend(&block->plain,
				 PC_BLOCK_EVENTS * (head.len < 512 ? head.len + 64 : 0));
	block->plain.len = at;
	pc_buffer_add(&block->plain, &head, sizeof(head));
	pc_buffer_add(&block->plain, event->type, type_size);
	pc_buffer_add(&block->plain, event->verdict, verdict_size);
	pc_buffer_add(&block->plain, event->fields.bytes, event->fields.len);
	read_events(block, block->plain.cap == cap ? at : 0); /* the others may have moved */
}

const struct pc_block_event *pc_block_event(const struct pc_block *block, int64_t id)
{
	size_t place = block->places[id % PC_BLOCK_EVENTS];

	return place ? &block->events[place - 1] : NULL;
}

void pc_block_compress(struct pc_block *block)
{
	static ZSTD_CCtx *compressor;
	size_t room = ZSTD_compressBound(block->plain.len), len;

	if (!compressor) {
		compressor = pc_must(ZSTD_createCCtx());
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_compressionLevel, LEVEL);
		ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, true);
	}
	block->compressed.len = 0;
	len = ZSTD_compress2(compressor, pc_buffer_extend(&block->compressed, room), room,
			     block->plain.items, block->plain.len);
	if (ZSTD_isError(len)) /* with that much room, only for want of memory */
		pc_must(NULL);
	block->compressed.len = len;
}

struct pc_block *pc_block_decompress(int64_t number, const void *data, size_t len)
{
	static ZSTD_DCtx *decompressor;
	unsigned long long size = ZSTD_getFrameContentSize(data, len);
	__block struct pc_block *block = pc_block_new(number);

	decompressor = decompressor ?: pc_must(ZSTD_createDCtx());
	if (!size || size > PLAIN_MAX || number < 0 || number > INT64_MAX >> PC_BLOCK_BITS ||
	    ZSTD_decompressDCtx(decompressor, pc_buffer_extend(&block->plain, size), size, data,
				len) != size ||
	    !read_events(block, 0))
		return NULL;
	pc_buffer_add(&block->compressed, data, len);
	return pc_take(block);
}
