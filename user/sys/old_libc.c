// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* What glibc has only since 2.36. With these, the build of `make dist` also runs on 2.34. */
#ifdef PC_OLD_LIBC
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/pidfd.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsopen(const char *type, unsigned int flags)
{
	return (int)syscall(SYS_fsopen, type, flags);
}

int fsconfig(int fd, unsigned int command, const char *key, const void *value, int number)
{
	return (int)syscall(SYS_fsconfig, fd, command, key, value, number);
}

int fsmount(int fd, unsigned int flags, unsigned int attributes)
{
	return (int)syscall(SYS_fsmount, fd, flags, attributes);
}

int open_tree(int dir, const char *path, unsigned int flags)
{
	return (int)syscall(SYS_open_tree, dir, path, flags);
}

int move_mount(int from_dir, const char *from, int to_dir, const char *to, unsigned int flags)
{
	return (int)syscall(SYS_move_mount, from_dir, from, to_dir, to, flags);
}

int mount_setattr(int dir, const char *path, unsigned int flags, struct mount_attr *settings,
		  size_t size)
{
	return (int)syscall(SYS_mount_setattr, dir, path, flags, settings, size);
}

int pidfd_send_signal(int process, int number, siginfo_t *info, unsigned int flags)
{
	return (int)syscall(SYS_pidfd_send_signal, process, number, info, flags);
}

/* libevent calls these two as well. Nobody asks for more than a few bytes at a time. */
void arc4random_buf(void *bytes, size_t len)
{
	if (getentropy(bytes, len))
		abort();
}

uint32_t arc4random(void)
{
	uint32_t number;

	arc4random_buf(&number, sizeof(number));
	return number;
}
#endif
