// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/fanotify.h"

#include <string.h>
#include <sys/fanotify.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"

#define FILE_EVENTS (FAN_OPEN | FAN_MODIFY | FAN_ACCESS | FAN_CLOSE_WRITE)

static const struct {
	const char *link; /* in a session's pins, to the owner's descriptor in /proc */
	unsigned int flags;
	uint64_t events;
} kinds[] = {
	{ "watch", FAN_REPORT_DFID_NAME, FILE_EVENTS | FAN_ATTRIB },
	{ "watch-plain", 0, FILE_EVENTS },
};

static bool is_fanotify(int fd)
{
	__free char *path = pc_format("/proc/self/fd/%d", fd);
	__free char *kind = pc_file_read_link(AT_FDCWD, path);

	return kind && !strcmp(kind, "anon_inode:[fanotify]");
}

static int borrow_from(const struct pc_instance *instance, const char *session, const char *link)
{
	__free char *path = pc_format("sessions/%s/%s", session, link);
	__free char *holder = pc_file_read_link(instance->pins, path);
	__close int process = -1, group = -1;
	char *number = holder ? strrchr(holder, '/') : NULL;
	uint64_t id = strtoull(session, NULL, 16);

	if (!number)
		return -1;
	process = (int)syscall(SYS_pidfd_open, strtol(holder + strlen("/proc/"), NULL, 10), 0);
	group = (int)syscall(SYS_pidfd_getfd, process, strtol(number + 1, NULL, 10), 0);

	/* The holder has its lock for longer than its group, so the pid was still its own. */
	if (group < 0 || !is_fanotify(group) || access(holder, F_OK) ||
	    !(pc_instance_is_locked(instance, id) ||
	      pc_instance_is_locked(instance, PC_LOCK_KEEPER(id))))
		return -1;
	return pc_take_fd(&group);
}

static int open_group(const struct pc_session_cgroup *cg, size_t kind)
{
	__strings pc_strings sessions = { 0 };
	__free char *link = pc_format("%s/%s", cg->pin_dir, kinds[kind].link), *holder = NULL;
	__close int group = -1;

	pc_dir_list(cg->instance->pins, "sessions", DT_DIR, &sessions);
	pc_vec_each(session, &sessions)
		if (group < 0)
			group = borrow_from(cg->instance, *session, kinds[kind].link);
	if (group < 0)
		group = fanotify_init(FAN_CLASS_NOTIF | FAN_CLOEXEC | kinds[kind].flags, O_RDONLY);
	if (group < 0)
		return pc_fail_errno("cannot open a fanotify group");
	holder = pc_format("/proc/%d/fd/%d", getpid(), group);
	PC_TRY(pc_file_put_link(link, holder));
	return pc_take_fd(&group);
}

int pc_fanotify_add(struct pc_fanotify *fanotify, const struct pc_session_cgroup *cg, int fd)
{
	__free char *path = pc_format("/proc/self/fd/%d", fd);

	for (size_t kind = 0; kind < PC_COUNT(kinds); kind++) {
		if (fanotify->groups[kind] < 0)
			fanotify->groups[kind] = open_group(cg, kind);
		PC_TRY(fanotify->groups[kind]);
		if (!fanotify_mark(fanotify->groups[kind],
				   FAN_MARK_ADD | FAN_MARK_FILESYSTEM | FAN_MARK_IGNORED_MASK |
					   FAN_MARK_IGNORED_SURV_MODIFY,
				   kinds[kind].events, AT_FDCWD, path))
			return (int)kind;
	}
	return pc_fail_errno("cannot watch its filesystem with fanotify");
}

/*
 * Whoever closes a group last waits out a grace period, which takes a quarter of a short session.
 * So the group is left in a socket that only itself refers to, for the kernel to collect.
 */
static void abandon(int *group)
{
	union {
		struct cmsghdr head;
		char bytes[CMSG_SPACE(2 * sizeof(int))];
	} rights = { { CMSG_LEN(2 * sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends)) {
		pc_close_at(group);
		return;
	}
	memcpy(CMSG_DATA(&rights.head), (int[]){ *group, ends[1] }, 2 * sizeof(int));
	sendmsg(ends[0],
		&(struct msghdr){ .msg_control = &rights, .msg_controllen = sizeof(rights) },
		MSG_DONTWAIT);
	pc_close_at(group);
	close(ends[1]);
	close(ends[0]);
}

void pc_fanotify_clear(struct pc_fanotify *fanotify)
{
	for (size_t kind = 0; kind < PC_COUNT(kinds); kind++)
		if (fanotify->groups[kind] >= 0)
			abandon(&fanotify->groups[kind]);
}
