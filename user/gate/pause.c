// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The process that stands in for a pod's sandbox; see kubernetes/pause.h. */
#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/memory.h"
#include "gate/gate.h"
#include "sys/cgroup.h"

#define LOOK_EVERY 5 /* seconds */

static int enter(const char *path, int kind)
{
	__close int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 || setns(fd, kind) ? pc_fail_errno("cannot enter the namespace %s", path) : 0;
}

/* CRI-O gives the pod's own UTS namespace its name only with the first container. */
static int take_name(const char *file)
{
	__free char *name = NULL;

	PC_TRY(pc_file_read(AT_FDCWD, file, SIZE_MAX, &name, NULL));
	if (unshare(CLONE_NEWUTS) || sethostname(name, strcspn(name, "\n")))
		return pc_fail_errno("cannot take the pod's name");
	return 0;
}

static int show_file(const char *source, const char *name)
{
	if (*source && (mknod(name, S_IFREG, 0) || mount(source, name, NULL, MS_BIND, NULL)))
		return pc_fail_errno("cannot mount %s", source);
	return 0;
}

/* It keeps none of the node's mounts, which would keep the kubelet from unmounting volumes. */
static int make_root(const char *resolv_conf, const char *hosts)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("pause", "/sys", "tmpfs", 0, "size=64k") || chdir("/sys") || mkdir("etc", 0700) ||
	    mkdir("dev", 0700) || mount("pause", "dev", "tmpfs", 0, "size=64k"))
		return pc_fail_errno("cannot make a root for it");
	PC_TRY(show_file(resolv_conf, "etc/resolv.conf") ?: show_file(hosts, "etc/hosts"));
	if (syscall(SYS_pivot_root, ".", ".") || umount2(".", MNT_DETACH) || chdir("/"))
		return pc_fail_errno("cannot leave the node's root");
	return 0;
}

/* A pod that shares the node's network has no path for it. */
int pc_gate_pause(const char *cgroup, const char *network, const char *hostname,
		  const char *resolv_conf, const char *hosts)
{
	int pod = open(cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC);
	pid_t child;

	if (pod < 0)
		return pc_fail_errno("cannot open %s", cgroup);
	PC_TRY(pc_cgroup_leave_unit(cgroup));
	if (getenv("PORTCULLIS_HOST_CGROUPS"))
		PC_TRY(enter("/proc/1/ns/uts", CLONE_NEWUTS) ?:
							       enter("/proc/1/ns/mnt", CLONE_NEWNS));
	PC_TRY(*network ? enter(network, CLONE_NEWNET) : 0);
	PC_TRY(*network && *hostname ? take_name(hostname) : 0);
	PC_TRY(make_root(resolv_conf, hosts));
	child = fork();
	if (child)
		return child < 0 ? pc_fail_errno("cannot fork") : printf("%d\n", child) < 0;
	setsid();
	close_range(0, pod - 1, 0);
	while (!faccessat(pod, "cgroup.events", F_OK, 0))
		sleep(LOOK_EVERY);
	_exit(0);
}
