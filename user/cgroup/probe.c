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

#define TRIAL_PROXY "127.0.0.1:3128"
#define TRIAL_PROXY_PORT 3128
#define TRIAL_DENIED_PORT 8080

struct trial {
	struct pc_session settings;
	bool (*act)(const struct pc_enclosure *enclosure, int directory); /* runs in the child */
	uint64_t expected; /* bits of pc_tally.tried */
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

static bool connect_is_denied(const struct pc_enclosure *enclosure, int directory)
{
	return connect_to_self(SOCK_STREAM, TRIAL_DENIED_PORT) == -EPERM;
}

static bool question_is_dropped(const struct pc_enclosure *enclosure, int directory)
{
	static const char question[] = "\0\1\1\0\0\1\0\0\0\0\0\0\4test\0\0\1\0\1";
	int fd = connect_to_self(SOCK_DGRAM, PC_DNS_PORT);

	return fd >= 0 && send(fd, question, sizeof(question) - 1, 0) < 0 && errno == EPERM;
}

static bool nameless_request_is_sent(const struct pc_enclosure *enclosure, int directory)
{
	static const char request[] = "GET / HTTP/1.1\r\n\r\n";
	int fd = connect_to_self(SOCK_STREAM, TRIAL_PROXY_PORT);

	return fd >= 0 && send(fd, request, strlen(request), 0) > 0 &&
	       !setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			   sizeof(struct linger));
}

static bool connection_is_reset(const struct pc_enclosure *enclosure, int directory)
{
	__vec pc_cgroup_ids ids = { 0 };
	int fd = connect_to_self(SOCK_STREAM, TRIAL_PROXY_PORT);
	char byte;

	pc_cgroup_collect_ids(enclosure->cgroup_path, &ids);
	return fd >= 0 && !pc_reset_cgroups(&ids) && recv(fd, &byte, 1, MSG_DONTWAIT) < 0 &&
	       errno != EAGAIN;
}

static bool parent_is_out_of_reach(const struct pc_enclosure *enclosure, int directory)
{
	return kill(getppid(), 0) && errno == EPERM;
}

static bool change_files(const struct pc_enclosure *enclosure, int directory)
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
static int make_volume(struct pc_enclosure *enclosure, const struct trial *trial,
		       struct pc_watch *watch)
{
	__close int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
	struct pc_traced_fs fs = { .number = PC_FILESYSTEM_OF_TRIALS };
	__close int root = -1;

	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) ||
	    (root = fsmount(context, FSMOUNT_CLOEXEC, 0)) < 0)
		return pc_fail_errno("cannot make a tmpfs for a live try");
	PC_TRY(pc_roots_add_filesystem(enclosure, root, &fs));
	PC_TRY(pc_roots_add_volume(enclosure, root, &fs, 1,
				   &(struct pc_volume){ .unknown_is_foreign = true }));
	if (trial->settings.file_backend == PC_FILES_FSNOTIFY)
		PC_TRY(pc_watch_add(watch, enclosure, root));
	return pc_take_fd(&root);
}

static int add_proxy_rule(const struct pc_enclosure *enclosure)
{
	__policy struct pc_policy *policy = pc_policy_new();
	struct pc_policy_rule rule;

	PC_TRY(pc_rule_parse(TRIAL_PROXY, PC_LIST_PROXIES, &rule));
	PC_TRY(pc_policy_add_rule(policy, &rule));
	return pc_compile_rules(enclosure->instance, enclosure->id, policy, &(pc_strings){ 0 });
}

static int try_in(struct pc_enclosure *enclosure, struct trial *trial)
{
	__cleanup(pc_watch_clear) struct pc_watch watch = PC_WATCH_INIT;
	__close int directory = -1;
	struct pc_tally tally;
	int child, status = -1;
	uint64_t netns;

	trial->settings.kind = PC_SESSION_TRIAL;
	trial->settings.loopback = PC_LOOPBACK_DENY;
	if (trial->settings.file_backend) {
		directory = make_volume(enclosure, trial, &watch);
		PC_TRY(directory);
	}
	PC_TRY(add_proxy_rule(enclosure));
	PC_TRY(pc_netns_cookie(0, &netns));
	trial->settings.netns = netns;
	PC_TRY(pc_enclosure_attach(enclosure, &trial->settings));
	child = pc_cgroup_fork(enclosure->cgroup);
	PC_TRY(child);
	if (!child)
		_exit(!trial->act(enclosure, directory));
	waitpid(child, &status, 0);
	PC_TRY(pc_enclosure_tally(enclosure, &tally));
	if (status || (tally.tried & trial->expected) != trial->expected)
		return pc_fail(EIO, "in a live try, %s", trial->failure);
	return 0;
}

static int run_trial(struct pc_instance *instance, struct trial trial)
{
	__enclosure struct pc_enclosure *enclosure = NULL;
	int result;

	PC_TRY(pc_enclosure_create(instance, 0, &enclosure));
	result = try_in(enclosure, &trial);
	return pc_enclosure_destroy(enclosure) ?: result;
}

int pc_trial_connect(struct pc_instance *instance)
{
	return run_trial(instance, (struct trial){ .act = connect_is_denied,
						   .expected = PC_TRIED_TYPE(PC_EVENT_CONNECT),
						   .failure = "a connect was not denied" });
}

int pc_trial_dns(struct pc_instance *instance)
{
	return run_trial(instance, (struct trial){ .act = question_is_dropped,
						   .expected = PC_TRIED_TYPE(PC_EVENT_DNS),
						   .failure = "a DNS question was not dropped" });
}

int pc_trial_server_name(struct pc_instance *instance)
{
	return run_trial(instance, (struct trial){ .act = nameless_request_is_sent,
						   .expected = PC_TRIED_TYPE(PC_EVENT_SERVER_NAME),
						   .failure = "an HTTP request was not read" });
}

int pc_trial_reset(struct pc_instance *instance)
{
	return run_trial(instance, (struct trial){ .act = connection_is_reset,
						   .failure = "a connection could not be ended" });
}

int pc_trial_guard(struct pc_instance *instance)
{
	return run_trial(instance, (struct trial){ .settings.guarded = true,
						   .act = parent_is_out_of_reach,
						   .failure = "a signal left the session" });
}

static int try_files(struct pc_instance *instance, enum pc_file_backend backend)
{
	return run_trial(instance, (struct trial){ .settings.file_backend = backend,
						   .act = change_files,
						   .expected = (PC_TRIED_FILE_OP(PC_FILE_OPS) -
								PC_TRIED_FILE_OP(0)) |
							       PC_TRIED_TYPE(PC_EVENT_FOREIGN),
						   .failure = "some file operations went unseen" });
}

int pc_trial_file_hooks(struct pc_instance *instance)
{
	return try_files(instance, PC_FILES_HOOKS);
}

int pc_trial_file_fsnotify(struct pc_instance *instance)
{
	return try_files(instance, PC_FILES_FSNOTIFY);
}
