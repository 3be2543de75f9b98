// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/written_keys.h"

#include <bpf/bpf.h>
#include <string.h>

#define RECEIPTS_MAX 4096

void pc_receipts_add(struct pc_receipts *receipts, const char *map, int fd, const void *keys,
		     size_t count)
{
	struct bpf_map_info info = { 0 };

	if (!receipts)
		return;
	receipts->are_partial |= receipts->list.len + count > RECEIPTS_MAX ||
				 bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) });
	for (size_t i = 0, size = info.key_size; !receipts->are_partial && i < count; i++)
		pc_vec_push(&receipts->list,
			    (struct pc_receipt){
				    map,
				    memcpy(pc_alloc(size), (const char *)keys + i * size, size),
				    size });
}

void pc_receipts_free(struct pc_receipts *receipts)
{
	if (!receipts)
		return;
	pc_vec_each(receipt, &receipts->list)
		free(receipt->key);
	free(receipts->list.items);
	free(receipts);
}
