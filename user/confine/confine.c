// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "confine/confine.h"

#include <linux/landlock.h>
#include <linux/major.h>
#include <signal.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/text.h"
#include "cgroup/probe.h"
#include "confine/filesystem.h"
#include "confine/listings.h"
#include "confine/mount_ns.h"
#include "confine/seccomp.h"
#include "loader/load.h"
#include "sys/mounts.h"
#include "sys/volume_mounts.h"

/* From Linux 6.12's landlock.h. */
#define LANDLOCK_ABI_WITH_SCOPES 6
#define SCOPE_ABSTRACT_UNIX_SOCKET 1
#define SCOPE_SIGNAL 2

struct scoped_ruleset {
	uint64_t handled_access_fs, handled_access_net, scoped;
};

bool pc_landlock_has_scopes(void)
{
	return syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) >=
	       LANDLOCK_ABI_WITH_SCOPES;
}

static int check_not_hidden(const struct pc_confinement *c, const char *what, const char *path)
{
	__free char *real = realpath(path, NULL);

	pc_vec_each(hidden, &c->hidden)
		if (real && pc_path_is_within(real, *hidden))
			return pc_fail(
				EINVAL,
				"%s %s lies in the state directory, which a session cannot see; use another, or another PORTCULLIS_STATE_DIR",
				what, real);
	return 0;
}

int pc_confinement_guard(struct pc_confinement *c, const struct pc_session_cgroup *cg)
{
	c->has_hooks = !pc_prog_group_load(cg->instance, PC_PROGS_GUARD, pc_probe_guard);
	return pc_unix_sockets_leave_open(&c->open_sockets, cg);
}

int pc_confinement_plan(struct pc_confinement *c, const struct pc_policy *policy,
			const struct pc_instance *instance)
{
	bool guarded = c->has_hooks || pc_landlock_has_scopes();

	if (!guarded)
		pc_say("warning: this kernel has neither Landlock scopes nor usable security hooks, so the session can signal and trace its user's other processes%s",
		       policy->credentials.len ? ", and read the credentials in them" : "");
	c->active = true;
	c->is_complete = guarded && !policy->sockets.len;
	if (strcmp(instance->state_dir, PC_DEFAULT_STATE_DIR) != 0 &&
	    !pc_path_is_within(instance->state_dir, PC_DEFAULT_STATE_DIR) &&
	    !access(PC_DEFAULT_STATE_DIR, F_OK))
		pc_vec_push(&c->hidden, pc_strdup(PC_DEFAULT_STATE_DIR));
	pc_vec_push(&c->hidden, pc_strdup(instance->state_dir));
	PC_TRY(check_not_hidden(c, "the working directory", "."));
	pc_vec_each(volume, &policy->volumes) {
		c->has_volumes |= !pc_volume_is_url(volume);
		PC_TRY(check_not_hidden(c, "the volume", volume->path));
	}
	return pc_unix_sockets_list_others(&c->open_sockets, &c->closed_sockets);
}

void pc_confinement_clear(struct pc_confinement *c)
{
	pc_unix_sockets_clear(&c->open_sockets);
	pc_strings_clear(&c->closed_sockets);
	pc_strings_clear(&c->hidden);
	pc_strings_clear(&c->bundles);
	pc_covers_clear(&c->covers);
	pc_places_clear(&c->places);
}

void pc_confinement_tell_closed(const struct pc_confinement *c, char *const *words, size_t count)
{
	for (size_t i = 0; c->closed_sockets.len && i < count; i++) {
		const char *sign = strchr(words[i], '='), *path = sign ? sign + 1 : words[i];
		__free char *name =
			sign ? pc_format(" (%.*s)", (int)(sign - words[i]), words[i]) : NULL;
		__free char *real = NULL;

		if (pc_text_starts_with(path, "unix:/"))
			path += strlen("unix:");
		real = realpath(path, NULL);
		if (real && pc_strings_contain(&c->closed_sockets, real))
			pc_say("the socket %s%s is closed to the session; permit it with its path in network.sockets",
			       real, name ?: "");
	}
}

static bool is_network_socket(int fd)
{
	int family;

	return !getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){ sizeof(family) }) &&
	       family != AF_UNIX;
}

/*
 * A socket made outside the cgroup passes none of its programs, and a directory leads around the
 * mounts that we cover. Files, terminals, /dev/null and pipes, such as make's job server, stay.
 */
static int close_inherited(void)
{
	__strings pc_strings numbers = { 0 };

	pc_dir_list(AT_FDCWD, "/proc/self/fd", DT_UNKNOWN, &numbers);
	pc_vec_each(number, &numbers) {
		int fd = (int)strtol(*number, NULL, 10);
		struct stat file;

		if (fstat(fd, &file))
			continue;
		if (fd <= STDERR_FILENO && (is_network_socket(fd) || S_ISDIR(file.st_mode)))
			return pc_fail(
				EBADF,
				"descriptor %d is a network socket or a directory, which would lead around the policy; put a pipe in between, as with cat",
				fd);
		if (fd > STDERR_FILENO && !S_ISREG(file.st_mode) && !S_ISFIFO(file.st_mode) &&
		    !isatty(fd) && !(S_ISCHR(file.st_mode) && major(file.st_rdev) == MEM_MAJOR))
			fcntl(fd, F_SETFD, FD_CLOEXEC);
	}
	return 0;
}

/* Any Landlock domain also keeps ptrace and /proc/PID/root within itself. */
static int scope_processes(void)
{
	struct scoped_ruleset rules = { .scoped = SCOPE_ABSTRACT_UNIX_SOCKET | SCOPE_SIGNAL };
	__close int ruleset = -1;

	if (!pc_landlock_has_scopes())
		return 0;
	ruleset = (int)syscall(SYS_landlock_create_ruleset, &rules, sizeof(rules), 0);
	if (ruleset < 0 || syscall(SYS_landlock_restrict_self, ruleset, 0))
		return pc_fail_errno("cannot enter a Landlock domain");
	return 0;
}

/* What installing packages and changing users takes. Set-user-ID programs can gain no more. */
static int limit_capabilities(void)
{
	static const cap_value_t kept[] = {
		CAP_AUDIT_WRITE,      CAP_CHOWN,      CAP_DAC_OVERRIDE, CAP_FOWNER,
		CAP_FSETID,	      CAP_IPC_LOCK,   CAP_KILL,		CAP_MKNOD,
		CAP_NET_BIND_SERVICE, CAP_SETFCAP,    CAP_SETGID,	CAP_SETPCAP,
		CAP_SETUID,	      CAP_SYS_CHROOT, CAP_SYS_RESOURCE,
	};
	cap_t sets = pc_must(cap_get_proc());
	uint64_t mask = 0;
	int failed = cap_clear_flag(sets, CAP_INHERITABLE) || cap_set_proc(sets);

	cap_free(sets);
	for (size_t i = 0; i < PC_COUNT(kept); i++)
		mask |= 1ULL << kept[i];
	for (cap_value_t cap = 0; !failed && cap < cap_max_bits(); cap++)
		failed = !(mask >> cap & 1) && cap_drop_bound(cap);
	return failed ? pc_fail_errno("cannot drop capabilities") : 0;
}

/* Whoever could move such a path away could put something else there for the next session. */
static int make_covers(const struct pc_confinement *c)
{
	__strings pc_strings fixed = { 0 };

	pc_vec_each(cover, &c->covers)
		PC_TRY(c->active ? pc_mount_ns_fix_links(cover->path, &fixed) : 0);
	PC_TRY(pc_covers_make(&c->covers, &(struct pc_mount_view){ 0 }, &fixed));
	pc_vec_each(place, &c->places.list)
		if (place->kind == PC_PLACE_READ_ONLY && !access(place->path, F_OK))
			pc_vec_push(&fixed, pc_strdup(place->path));
	return c->active ? pc_mount_ns_fix_in_place(&fixed, c->hidden.items[c->hidden.len - 1]) : 0;
}

static int change_mounts(const struct pc_confinement *c)
{
	__free char *directory = getcwd(NULL, 0);

	PC_TRY(pc_mount_ns_enter());
	PC_TRY(pc_mount_cover_files(&c->bundles));
	PC_TRY(pc_volume_mounts_make(c->volume_mounts, &(struct pc_mount_target){ 0 }));
	if (c->places.is_on)
		PC_TRY(pc_filesystem_make_read_only(&c->places));
	if (c->active)
		PC_TRY(pc_mount_ns_protect(&c->hidden, &c->closed_sockets, c->has_spare_proc));
	PC_TRY(make_covers(c));
	if (c->places.is_on) {
		PC_TRY(pc_listings_freeze(&c->covers, &c->places));
		PC_TRY(pc_filesystem_make_private(&c->places));
	}

	/* The working directory may be in something that has just been covered. */
	if (directory && chdir(directory) && errno != EACCES)
		return pc_fail(errno,
			       "a session cannot see the working directory %s; start from another",
			       directory);
	return 0;
}

int pc_confinement_enter(const struct pc_confinement *c)
{
	if (!c->active)
		return c->volume_mounts || c->bundles.len || c->covers.len ? change_mounts(c) : 0;
	PC_TRY(close_inherited());
	PC_TRY(change_mounts(c));
	PC_TRY(scope_processes());
	PC_TRY(pc_seccomp_install(c->has_volumes, c->places.is_on));
	return limit_capabilities();
}

static bool parent_is_out_of_reach(const struct pc_session_cgroup *cg, void *context)
{
	return kill(getppid(), 0) && errno == EPERM;
}

int pc_probe_guard(struct pc_instance *instance)
{
	return pc_probe_run(instance, (struct pc_probe){ parent_is_out_of_reach,
							 .failure = "a signal left the session",
							 .settings.guarded = true });
}
