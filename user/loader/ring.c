// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/ring.h"

#include <bpf/bpf.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "sys/process.h"

/* Mapping all of a ring would take longer than a short session, and count as memory of ours. */
#define WINDOW (256 << 10)

struct pc_ring {
	int fd;
	char *name;
	size_t size, page;
	_Atomic uint64_t *consumer;
	_Atomic uint64_t *producer;
	char *window;
	size_t window_at, window_size;
};

/* After the two pages of positions comes the data, twice over, so no record wraps. */
static char *map_window(const struct pc_ring *ring, size_t at)
{
	return mmap(ring->window, ring->window_size, PROT_READ,
		    MAP_SHARED | (ring->window ? MAP_FIXED : 0), ring->fd,
		    (off_t)(2 * ring->page + at));
}

int pc_ring_open(const struct pc_instance *instance, const char *map, struct pc_ring **ring)
{
	__close int fd = pc_instance_map(instance, map);
	struct bpf_map_info info = { 0 };
	struct pc_ring *r;
	int result;

	PC_TRY(fd);
	if (bpf_obj_get_info_by_fd(fd, &info, &(__u32){ sizeof(info) }))
		return pc_fail_errno("cannot read the ring buffer");
	r = pc_alloc(sizeof(*r));
	*r = (struct pc_ring){ pc_take_fd(&fd), pc_format("%s/%u", pc_boot_id(), info.id),
			       info.max_entries, getpagesize() };
	r->consumer = mmap(NULL, r->page, PROT_READ | PROT_WRITE, MAP_SHARED, r->fd, 0);
	r->producer = mmap(NULL, r->page, PROT_READ, MAP_SHARED, r->fd, (off_t)r->page);
	r->window_size = r->size < WINDOW ? 2 * r->size : WINDOW;
	r->window = map_window(r, 0);
	if (r->consumer == MAP_FAILED || r->producer == MAP_FAILED || r->window == MAP_FAILED) {
		result = pc_fail_errno("cannot map the ring buffer");
		pc_ring_free(r);
		return result;
	}
	*ring = r;
	return 0;
}

void pc_ring_free(struct pc_ring *ring)
{
	if (!ring)
		return;
	if (ring->consumer != MAP_FAILED)
		munmap(ring->consumer, ring->page);
	if (ring->producer != MAP_FAILED)
		munmap(ring->producer, ring->page);
	if (ring->window != MAP_FAILED)
		munmap(ring->window, ring->window_size);
	close(ring->fd);
	free(ring->name);
	free(ring);
}

int pc_ring_fd(const struct pc_ring *ring)
{
	return ring->fd;
}

const char *pc_ring_name(const struct pc_ring *ring)
{
	return ring->name;
}

size_t pc_ring_size(const struct pc_ring *ring)
{
	return ring->size;
}

uint64_t pc_ring_start(const struct pc_ring *ring)
{
	return *ring->consumer;
}

uint64_t pc_ring_end(const struct pc_ring *ring)
{
	return *ring->producer;
}

static char *look_at(struct pc_ring *ring, uint64_t position)
{
	size_t at = position & (ring->size - 1);

	if (ring->size >= WINDOW &&
	    (at < ring->window_at || at + PC_RING_RECORD_MAX > ring->window_at + WINDOW)) {
		ring->window_at = at & ~(ring->page - 1);
		if (map_window(ring, ring->window_at) == MAP_FAILED)
			pc_must(NULL);
	}
	return ring->window + (at - ring->window_at);
}

bool pc_ring_next(struct pc_ring *ring, uint64_t *position, const void **record, size_t *len)
{
	char *at = look_at(ring, *position);
	uint32_t header = atomic_load_explicit((_Atomic uint32_t *)at, memory_order_acquire);
	uint32_t size = header & ~BPF_RINGBUF_DISCARD_BIT;

	if (header & BPF_RINGBUF_BUSY_BIT)
		return false;
	*record = at + BPF_RINGBUF_HDR_SZ;
	*len = header & BPF_RINGBUF_DISCARD_BIT ? 0 : size;
	*position += (BPF_RINGBUF_HDR_SZ + size + 7) & ~7U;
	return true;
}

void pc_ring_release(struct pc_ring *ring, uint64_t position)
{
	uint64_t old = *ring->consumer;

	/* Another process may have stored a later batch and released it first. */
	while (old < position && !atomic_compare_exchange_weak(ring->consumer, &old, position))
		;
}
