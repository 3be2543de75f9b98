// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/instance.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sha2.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "base/file.h"
#include "loader/link_pins.h"
#include "loader/load_ahead.h"
#include "loader/maps.h"
#include "portcullis.digest.h"
#include "sys/cgroup.h"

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

#define DETACH_TIMEOUT PC_SECOND

const char *pc_instance_state_dir(void)
{
	const char *path = getenv("PORTCULLIS_STATE_DIR");

	return path && *path ? path : PC_DEFAULT_STATE_DIR;
}

bool pc_bpffs_is_mounted(void)
{
	struct statfs fs;

	return !statfs(PC_BPFFS, &fs) && fs.f_type == (typeof(fs.f_type))BPF_FS_MAGIC;
}

static int mount_bpffs(void)
{
	__close int directory = -1;

	if (pc_bpffs_is_mounted())
		return 0;
	/* A second mount would hide the pins in the first. */
	directory = open(PC_BPFFS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0 || flock(directory, LOCK_EX))
		return pc_fail(errno, "cannot open " PC_BPFFS
				      ": %m; the kernel needs BPF, and /sys must be mounted");
	if (!pc_bpffs_is_mounted() &&
	    mount("bpf", PC_BPFFS, "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=700"))
		return pc_fail(errno, "cannot mount the BPF filesystem on " PC_BPFFS
				      ": %m; run as root with CAP_SYS_ADMIN, or mount it first");
	return 0;
}

/* Ends a session that has no process left. It reads no map, so it suits any version's pins. */
static bool release_if_idle(const char *pin_dir)
{
	__free char *cgroup = pc_link_pins_cgroup_path(pin_dir);
	__close int fd = pc_link_pins_open_cgroup(pin_dir);
	int64_t deadline = pc_clock_now(CLOCK_MONOTONIC) + DETACH_TIMEOUT;

	if (fd >= 0 && pc_link_pins_borrowed(pin_dir))
		return pc_link_pins_is_detached(pin_dir);
	if (fd >= 0 && cgroup && (pc_cgroup_is_populated(fd) || pc_cgroup_remove(cgroup)))
		return false;
	while (!pc_link_pins_is_detached(pin_dir)) {
		if (pc_clock_now(CLOCK_MONOTONIC) > deadline)
			return false;
		pc_clock_sleep(5 * PC_MILLISECOND);
	}
	return true;
}

static int remove_pins(const char *pin_dir)
{
	__close int directory = open(pin_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	__strings pc_strings sessions = { 0 };

	if (directory < 0)
		return 0;
	if (flock(directory, LOCK_EX | LOCK_NB))
		return pc_fail(EAGAIN,
			       "another portcullis process is using them; let it end first");
	pc_dir_list(directory, "sessions", DT_DIR, &sessions);
	pc_vec_each(id, &sessions) {
		__free char *path = pc_format("%s/sessions/%s", pin_dir, *id);
		__strings pc_strings pin_dirs = { 0 };

		pc_link_pins_list_all(path, &pin_dirs);
		pc_vec_each(each, &pin_dirs)
			if (!release_if_idle(*each))
				return pc_fail(
					EBUSY,
					"session %s is still using them; let it end, or give 'unload' --force",
					*id);
	}
	return pc_dir_remove(AT_FDCWD, pin_dir);
}

/* Opens and locks the pin directory. It may be removed at any moment before the lock is ours. */
static int hold_pins(struct pc_instance *instance, bool create)
{
	for (;;) {
		__close int directory = -1;
		struct stat held;

		if (create)
			PC_TRY(pc_dir_create(instance->pin_dir, 0700));
		directory = open(instance->pin_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (directory < 0 && errno == ENOENT && !create)
			return 0;
		if (directory < 0 || flock(directory, LOCK_SH) || fstat(directory, &held))
			return pc_fail_errno("cannot open %s", instance->pin_dir);
		if (held.st_nlink) {
			instance->pins = pc_take_fd(&directory);
			return 0;
		}
	}
}

bool pc_instance_is_current(const struct pc_instance *instance)
{
	__free char *version = pc_file_read_link(instance->pins, "version");

	return version && !strcmp(version, PC_BPF_DIGEST);
}

int pc_instance_set_current(const struct pc_instance *instance)
{
	__free char *path = pc_format("%s/version", instance->pin_dir);

	return pc_file_put_link(path, PC_BPF_DIGEST);
}

/* Every build that has the `control` program lays its maps out as this one does. */
static bool is_usable(const struct pc_instance *instance)
{
	return pc_instance_is_current(instance) ||
	       !faccessat(instance->pins, "core/control", F_OK, 0);
}

int pc_instance_find_pins(struct pc_instance *instance)
{
	if (instance->pins >= 0 || !pc_bpffs_is_mounted())
		return 0;
	PC_TRY(hold_pins(instance, false));
	if (instance->pins >= 0 && !is_usable(instance))
		pc_close_at(&instance->pins);
	return 0;
}

/* Call with PC_LOCK_LOAD. */
static int create_pins(struct pc_instance *instance)
{
	int result;

	PC_TRY(pc_instance_find_pins(instance));
	if (instance->pins >= 0)
		return 0;
	result = remove_pins(instance->pin_dir);
	if (result)
		return pc_context(result,
				  "cannot replace the programs of another portcullis version");
	PC_TRY(hold_pins(instance, true));
	if (symlinkat(instance->state_dir, instance->pins, "state") ||
	    mkdirat(instance->pins, "sessions", 0700))
		return pc_fail_errno("cannot write to %s", instance->pin_dir);
	return pc_instance_set_current(instance);
}

static char *pin_dir_of(const char *state_dir)
{
	char digest[SHA256_DIGEST_STRING_LENGTH];

	SHA256Data((const uint8_t *)state_dir, strlen(state_dir), digest);
	return pc_format(PC_PIN_ROOT "/%.16s", digest);
}

/* Its sessions have to stay in reach when the state directory has been removed under them. */
static bool has_pins(const char *state_dir)
{
	__free char *real = pc_path_resolve(state_dir, true), *pin_dir = pin_dir_of(real);

	return !access(pin_dir, F_OK);
}

static int open_state(struct pc_instance *instance, bool create)
{
	const char *wanted = pc_instance_state_dir();
	__free char *lock_file = pc_format("%s/lock", wanted);

	create = create || (access(lock_file, F_OK) && has_pins(wanted));
	if (create)
		PC_TRY(pc_dir_create(wanted, 0700));
	instance->locks = open(lock_file, O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0600);
	instance->state_dir = instance->locks < 0 ? NULL : realpath(wanted, NULL);
	if (!instance->state_dir)
		return pc_fail_errno("cannot open %s", lock_file);
	instance->pin_dir = pin_dir_of(instance->state_dir);
	return 0;
}

int pc_instance_open(bool create, struct pc_instance **instance)
{
	__instance struct pc_instance *opened = pc_alloc(sizeof(*opened));
	int result;

	opened->locks = opened->pins = -1;
	if (geteuid())
		return pc_fail(EPERM, "this needs root, for BPF and cgroups; run it with sudo");
	result = open_state(opened, create);
	if (result == -EROFS)
		pc_error_set(
			"%s; it is read-only, or this is inside a session, which cannot start another",
			pc_error_message());
	if (result)
		return pc_context(result, "the state directory (PORTCULLIS_STATE_DIR) is unusable");
	PC_TRY(pc_instance_find_pins(opened));
	if (create && opened->pins < 0) {
		PC_TRY(mount_bpffs());
		pc_instance_lock(opened, PC_LOCK_LOAD, true);
		PC_TRY(create_pins(opened));
		pc_instance_unlock(opened, PC_LOCK_LOAD);
	}
	*instance = pc_take(opened);
	return 0;
}

void pc_instance_free(struct pc_instance *instance)
{
	if (!instance)
		return;
	pc_load_ahead_free(instance->ahead);
	pc_close_at(&instance->locks);
	pc_close_at(&instance->pins);
	free(instance->state_dir);
	free(instance->pin_dir);
	pc_written_keys_free(instance->written);
	free(instance);
}

char *pc_instance_session_dir(const struct pc_instance *instance, uint64_t session)
{
	return pc_format("%s/sessions/" PC_ID_FORMAT, instance->pin_dir, session);
}

int pc_instance_get(const struct pc_instance *instance, const char *directory, const char *name)
{
	__free char *path = pc_format("%s/%s/%s", instance->pin_dir, directory, name);
	int fd = bpf_obj_get(path);

	if (fd < 0 && errno == EPERM)
		return pc_fail(
			EPERM,
			"cannot open %s: %m; this process may not use BPF, so run it as root with CAP_BPF, outside any sandbox",
			path);
	return fd < 0 ? pc_fail_errno("cannot open %s", path) : fd;
}

int pc_instance_map(const struct pc_instance *instance, const char *name)
{
	return pc_instance_get(instance, "maps", name);
}

int pc_instance_unload(struct pc_instance *instance)
{
	int result;

	pc_close_at(&instance->pins);
	result = remove_pins(instance->pin_dir);
	return result ? pc_context(result, "cannot unload the programs") : 0;
}

void pc_instance_reap_abandoned(void)
{
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, PC_PIN_ROOT, DT_DIR, &names);
	pc_vec_each(name, &names) {
		__free char *pin_dir = pc_format(PC_PIN_ROOT "/%s", *name);
		__free char *link = pc_format("%s/state", pin_dir);
		__free char *state_dir = pc_file_read_link(AT_FDCWD, link);

		if (state_dir && access(state_dir, F_OK) && errno == ENOENT)
			remove_pins(pin_dir);
	}
}

int pc_keepers_log_open(const char *state_dir)
{
	__free char *path = pc_format("%s/keepers.log", state_dir);

	return open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}
