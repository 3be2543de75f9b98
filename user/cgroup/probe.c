// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "cgroup/probe.h"

#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "files/fanotify.h"
#include "files/root_maps.h"
#include "net/compile_rules.h"
#include "net/reset.h"
#include "sys/netns.h"

#define PROBE_PROXY "127.0.0.1:3128"
#define PROBE_PROXY_PORT 3128
#define PROBE_DENIED_PORT 8080

struct probe {
	struct pc_session settings;
	bool (*act)(const struct pc_session_cgroup *cg, int directory); /* runs in the child */
	uint64_t expected; /* bits of pc_counters.seen */
	const char *failure;
};

static bool enter_own_network(void)
{
	struct ifreq loopback = { .ifr_name = "lo", .ifr_flags = IFF_UP };
	__close int fd = unshare(CLONE_NEWNET) ? -1 : socket(AF_UNIX, SOCK_DGRAM, 0);

	return fd >= 0 && !ioctl(fd, SIOCSIFFLAGS, &loopback);
}

/* Returns a socket connected to a listener of the caller's own, or -errno. */
static int connect_to_self(int type, unsigned int port)
{
	struct pc_endpoint self = { pc_addr_from_v4(htonl(INADDR_LOOPBACK)), port };
	union pc_sockaddr address;
	socklen_t size = pc_endpoint_to_sockaddr(&self, &address);
	int server, client;

	if (!enter_own_network())
		return -ENOTSUP;
	server = socket(AF_INET, type, 0);
	client = socket(AF_INET, type, 0);
	if (bind(server, &address.any, size) || (type == SOCK_STREAM && listen(server, 1)))
		return -ENOTSUP;
	return connect(client, &address.any, size) ? -errno : client;
}

static bool connect_is_denied(const struct pc_session_cgroup *cg, int directory)
{
	return connect_to_self(SOCK_STREAM, PROBE_DENIED_PORT) == -EPERM;
}

static bool question_is_dropped(const struct pc_session_cgroup *cg, int directory)
{
	static const char question[] = "\0\1\1\0\0\1\0\0\0\0\0\0\4test\0\0\1\0\1";
	int fd = connect_to_self(SOCK_DGRAM, PC_DNS_PORT);

	return fd >= 0 && send(fd, question, sizeof(question) - 1, 0) < 0 && errno == EPERM;
}

static bool nameless_request_is_sent(const struct pc_session_cgroup *cg, int directory)
{
	static const char request[] = "GET / HTTP/1.1\r\n\r\n";
	int fd = connect_to_self(SOCK_STREAM, PROBE_PROXY_PORT);

	return fd >= 0 && send(fd, request, strlen(request), 0) > 0 &&
	       !setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			   sizeof(struct linger));
}

static bool connection_is_reset(const struct pc_session_cgroup *cg, int directory)
{
	__vec pc_cgroup_ids ids = { 0 };
	int fd = connect_to_self(SOCK_STREAM, PROBE_PROXY_PORT);
	char byte;

	pc_cgroup_collect_ids(cg->path, &ids);
	return fd >= 0 && !pc_reset_cgroups(&ids) && recv(fd, &byte, 1, MSG_DONTWAIT) < 0 &&
	       errno != EAGAIN;
}

static bool parent_is_out_of_reach(const struct pc_session_cgroup *cg, int directory)
{
	return kill(getppid(), 0) && errno == EPERM;
}

static bool change_files(const struct pc_session_cgroup *cg, int directory)
{
	__close int fd = openat(directory, "a", O_WRONLY | O_CREAT, 0600);
	__strings pc_strings names = { 0 };

	pc_dir_list(directory, ".", DT_UNKNOWN, &names);
	return write(fd, "x", 1) == 1 && !ftruncate(fd, 0) && !fchmod(fd, 0400) &&
	       !mkdirat(directory, "d", 0700) && !renameat(directory, "a", directory, "b") &&
	       !linkat(directory, "b", directory, "c", 0) && !symlinkat("b", directory, "s") &&
	       !unlinkat(directory, "b", 0) && !unlinkat(directory, "d", AT_REMOVEDIR);
}

/* Returns the root of a tmpfs that is mounted nowhere. */
static int make_volume(struct pc_session_cgroup *cg, const struct probe *probe,
		       struct pc_fanotify *fanotify)
{
	__close int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
	struct pc_traced_fs fs = { .number = PC_FILESYSTEM_OF_PROBES };
	__close int root = -1;

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) ||
	    (root = fsmount(context, FSMOUNT_CLOEXEC, 0)) < 0)
		return pc_fail_errno("cannot make a tmpfs for a live try");
	PC_TRY(pc_roots_add_filesystem(cg, root, &fs));
	PC_TRY(pc_roots_add_volume(cg, root, &fs, 1,
				   &(struct pc_volume){ .unknown_is_foreign = true }));
	if (probe->settings.file_backend == PC_FILES_FSNOTIFY)
		PC_TRY(pc_fanotify_add(fanotify, cg, root));
	return pc_take_fd(&root);
}

static int add_proxy_rule(const struct pc_session_cgroup *cg)
{
	__policy struct pc_policy *policy = pc_policy_new();
	struct pc_policy_rule rule;

	PC_TRY(pc_rule_parse(PROBE_PROXY, PC_LIST_PROXIES, &rule));
	PC_TRY(pc_policy_add_rule(policy, &rule));
	return pc_compile_rules(cg->instance, cg->session, policy, &(pc_strings){ 0 });
}

static int try_in(struct pc_session_cgroup *cg, struct probe *probe)
{
	__cleanup(pc_fanotify_clear) struct pc_fanotify fanotify = PC_FANOTIFY_INIT;
	__close int directory = -1;
	struct pc_counters counters;
	int child, status = -1;
	uint64_t netns;

	probe->settings.kind = PC_SESSION_PROBE;
	probe->settings.loopback = PC_LOOPBACK_DENY;
	if (probe->settings.file_backend) {
		directory = make_volume(cg, probe, &fanotify);
		PC_TRY(directory);
	}
	PC_TRY(add_proxy_rule(cg));
	PC_TRY(pc_netns_cookie(0, &netns));
	probe->settings.netns = netns;
	PC_TRY(pc_session_cgroup_attach(cg, &probe->settings));
	child = pc_cgroup_fork(cg->fd);
	PC_TRY(child);
	if (!child)
		_exit(!probe->act(cg, directory));
	waitpid(child, &status, 0);
	PC_TRY(pc_session_cgroup_counters(cg, &counters));
	if (status || (counters.seen & probe->expected) != probe->expected)
		return pc_fail(EIO, "in a live try, %s", probe->failure);
	return 0;
}

static int run_probe(struct pc_instance *instance, struct probe probe)
{
	__session_cgroup struct pc_session_cgroup *cg = NULL;
	int result;

	PC_TRY(pc_session_cgroup_create(instance, 0, &cg));
	result = try_in(cg, &probe);
	return pc_session_cgroup_destroy(cg) ?: result;
}

int pc_probe_connect(struct pc_instance *instance)
{
	return run_probe(instance, (struct probe){ .act = connect_is_denied,
						   .expected = PC_SEEN_TYPE(PC_EVENT_CONNECT),
						   .failure = "a connect was not denied" });
}

int pc_probe_dns(struct pc_instance *instance)
{
	return run_probe(instance, (struct probe){ .act = question_is_dropped,
						   .expected = PC_SEEN_TYPE(PC_EVENT_DNS),
						   .failure = "a DNS question was not dropped" });
}

int pc_probe_server_name(struct pc_instance *instance)
{
	return run_probe(instance, (struct probe){ .act = nameless_request_is_sent,
						   .expected = PC_SEEN_TYPE(PC_EVENT_SERVER_NAME),
						   .failure = "an HTTP request was not read" });
}

int pc_probe_reset(struct pc_instance *instance)
{
	return run_probe(instance, (struct probe){ .act = connection_is_reset,
						   .failure = "a connection could not be ended" });
}

int pc_probe_guard(struct pc_instance *instance)
{
	return run_probe(instance, (struct probe){ .settings.guarded = true,
						   .act = parent_is_out_of_reach,
						   .failure = "a signal left the session" });
}

static int try_files(struct pc_instance *instance, enum pc_file_backend backend)
{
	return run_probe(instance, (struct probe){ .settings.file_backend = backend,
						   .act = change_files,
						   .expected = (PC_SEEN_FILE_OP(PC_FILE_OPS) -
								PC_SEEN_FILE_OP(0)) |
							       PC_SEEN_TYPE(PC_EVENT_FOREIGN),
						   .failure = "some file operations went unseen" });
}

int pc_probe_file_hooks(struct pc_instance *instance)
{
	return try_files(instance, PC_FILES_HOOKS);
}

int pc_probe_file_fsnotify(struct pc_instance *instance)
{
	return try_files(instance, PC_FILES_FSNOTIFY);
}
