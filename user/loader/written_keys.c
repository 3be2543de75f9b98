// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/written_keys.h"

#include <bpf/bpf.h>
#include <string.h>

#define WRITTEN_KEYS_MAX 4096

void pc_written_keys_add(struct pc_written_keys *written, const char *map, int fd, const void *keys,
			 size_t count)
{
	struct bpf_map_info info = { 0 };

	if (!written)
		return;
	written->are_partial |= written->list.len + count > WRITTEN_KEYS_MAX ||
				bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) });
	for (size_t i = 0, size = info.key_size; !written->are_partial && i < count; i++)
		pc_vec_push(&written->list,
			    (struct pc_written_key){
				    map,
				    memcpy(pc_alloc(size), (const char *)keys + i * size, size),
				    size });
}

void pc_written_keys_free(struct pc_written_keys *written)
{
	if (!written)
		return;
	pc_vec_each(entry, &written->list)
		free(entry->key);
	free(written->list.items);
	free(written);
}
