// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The locks of instance.h. */
#include <fcntl.h>

#include "base/text.h"
#include "loader/instance.h"

/* A lock is one byte of the lock file, and ends with its holder. */
static struct flock byte_lock(uint64_t lock, short type)
{
	return (struct flock){ .l_type = type, .l_start = (off_t)(lock % INT64_MAX), .l_len = 1 };
}

bool pc_instance_lock(const struct pc_instance *instance, uint64_t lock, bool wait)
{
	struct flock range = byte_lock(lock, F_WRLCK);

	return !fcntl(instance->locks, wait ? F_OFD_SETLKW : F_OFD_SETLK, &range);
}

void pc_instance_unlock(const struct pc_instance *instance, uint64_t lock)
{
	struct flock range = byte_lock(lock, F_UNLCK);

	fcntl(instance->locks, F_OFD_SETLK, &range);
}

int pc_instance_share(const struct pc_instance *instance, uint64_t lock)
{
	__free char *path = pc_format("/proc/self/fd/%d", instance->locks);
	__close int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct flock range = byte_lock(lock, F_RDLCK);

	if (fd < 0 || fcntl(fd, F_OFD_SETLK, &range))
		return pc_fail_errno("cannot lock %s/lock", instance->state_dir);
	return pc_take_fd(&fd);
}

bool pc_instance_is_locked(const struct pc_instance *instance, uint64_t lock)
{
	struct flock range = byte_lock(lock, F_WRLCK);

	return !fcntl(instance->locks, F_OFD_GETLK, &range) && range.l_type != F_UNLCK;
}

bool pc_instance_is_busy(const struct pc_instance *instance)
{
	struct flock to_the_end = { .l_type = F_WRLCK, .l_start = PC_LOCK_COLLECTOR };

	return !fcntl(instance->locks, F_OFD_GETLK, &to_the_end) && to_the_end.l_type != F_UNLCK;
}
