// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "inspect/gateways.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "fleet/node_state.h"
#include "inspect/credentials.h"
#include "inspect/plan.h"
#include "inspect/program.h"
#include "loader/link_pins.h"
#include "loader/load.h"
#include "loader/maps.h"
#include "policy/certificates.h"
#include "sys/cgroup.h"
#include "sys/netns.h"

#define PORT_TRIES 16
#define STOP_TIMEOUT_MS 5000
#define RESTART_PAUSE (PC_SECOND / 2) /* from one start to the next */

struct start {
	const struct pc_session_cgroup *cg;
	struct pc_gateway_id id;
	struct pc_gateway gateway;
	int fds[PC_GATEWAY_FDS];
};

struct outcome {
	struct pc_gateway gateway;
	int result;
	char message[512];
};

static void clear_start(struct start *s)
{
	for (int i = 0; i < PC_GATEWAY_FDS; i++)
		pc_close_at(&s->fds[i]);
}

static char *path_in(const struct pc_instance *instance, uint64_t session, const char *name)
{
	__free char *directory = pc_plan_directory(instance->state_dir, session);

	return pc_format("%s/%s", directory, name);
}

static char *fifo_of(const struct pc_instance *instance, const struct pc_gateway_key *key)
{
	__free char *name = pc_format("%" PRIu64, (uint64_t)key->netns);

	return path_in(instance, key->session, name);
}

/* Negative unless the gateway lives. */
static int open_control(const struct pc_instance *instance, const struct pc_gateway_key *key)
{
	__free char *path = fifo_of(instance, key);

	return open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
}

/* A container's loopback interface may not be up yet. */
static int listen_at(int family, __u64 *port, __u64 *cookie)
{
	__close int fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct pc_endpoint at = { .port = *port };
	union pc_sockaddr address;
	socklen_t len;

	pc_addr_parse(family == AF_INET ? "127.0.0.1" : "::1", &at.addr);
	len = pc_endpoint_to_sockaddr(&at, &address);
	if (fd < 0 || setsockopt(fd, IPPROTO_IP, IP_FREEBIND, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, &address.any, len) || listen(fd, PC_GATEWAY_BACKLOG) ||
	    getsockname(fd, &address.any, &len) ||
	    getsockopt(fd, SOL_SOCKET, SO_COOKIE, cookie, &(socklen_t){ sizeof(*cookie) }))
		return pc_fail_errno("cannot listen on loopback");
	*port = ntohs(address.v4.sin_port);
	return pc_take_fd(&fd);
}

static int listen_and_spawn(void *context)
{
	struct start *s = context;
	int *v4 = &s->fds[PC_GATEWAY_FD_LISTENER4], *v6 = &s->fds[PC_GATEWAY_FD_LISTENER6];
	__free char *session = pc_format(PC_ID_FORMAT, s->cg->session);
	int tries = PORT_TRIES;

	do {
		pc_close_at(v4);
		s->gateway.port = 0;
		*v4 = listen_at(AF_INET, &s->gateway.port, &s->gateway.listener4);
		PC_TRY(*v4);
		*v6 = listen_at(AF_INET6, &s->gateway.port, &s->gateway.listener6);
	} while (*v6 == -EADDRINUSE && --tries);
	if (*v6 != -EAFNOSUPPORT)
		PC_TRY(*v6);
	return pc_gateway_program_spawn((char *[]){ PC_GATEWAY_PROGRAM, "serve", session, NULL },
					s->fds, &(pid_t){ 0 });
}

/* What the gateway sends has to pass the sessions around its own, so it has to be in them. */
static int take_place(const struct pc_session_cgroup *cg)
{
	__session_cgroup struct pc_session_cgroup *outer = NULL;
	__free char *own = NULL, *place = NULL;
	__nest struct pc_nest nest = { 0 };
	uint64_t innermost = 0;

	pc_nest_find(cg->instance, cg->path, &nest);
	pc_vec_each(id, &nest.outer)
		innermost = *id == cg->session ? innermost : *id;
	if (!innermost)
		return cg->is_own && cg->instance->written ? 0 : pc_cgroup_leave_unit(cg->path);
	outer = pc_session_cgroup_find(cg->instance, innermost, NULL);
	PC_TRY(pc_cgroup_of(0, &own));
	if (!outer->path ||
	    (pc_path_is_within(own, outer->path) && !pc_path_is_within(own, cg->path)))
		return 0;
	place = pc_format("%s" PC_CGROUP_KEEPERS, outer->path);
	return pc_dir_create(place, 0755) ?: pc_cgroup_move(place, getpid());
}

/* The process in between moves, starts the gateway, leaves its ports in shared memory and ends. */
static int spawn(struct start *s, pid_t pid)
{
	struct outcome *told = mmap(NULL, sizeof(*told), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pid_t child;
	int result;

	if (told == MAP_FAILED)
		return pc_fail_errno("cannot share memory");
	*told = (struct outcome){ .result = -ECHILD, .message = "it has been killed" };
	child = fork();
	if (!child) {
		result = take_place(s->cg) ?: pc_netns_visit(pid, listen_and_spawn, s);
		snprintf(told->message, sizeof(told->message), "%s", pc_error_message());
		told->gateway = s->gateway;
		told->result = result;
		_exit(0);
	}
	while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
		continue;
	if (child < 0)
		result = pc_fail_errno("cannot start a process");
	else
		result = told->result ? pc_fail(-told->result, "%s", told->message) : 0;
	s->gateway = told->gateway;
	munmap(told, sizeof(*told));
	return result;
}

static int open_id(struct start *s)
{
	int ends[2];
	bool failed;

	arc4random_buf(&s->id.token, sizeof(s->id.token));
	if (pipe2(ends, O_CLOEXEC))
		return pc_fail_errno("cannot make a token");
	s->gateway.token = s->id.token;
	s->fds[PC_GATEWAY_FD_ID] = ends[0];
	failed = write(ends[1], &s->id, sizeof(s->id)) < 0;
	close(ends[1]);
	return failed ? pc_fail_errno("cannot pass a token on") : 0;
}

static char *socket_name(const struct pc_gateway_key *key, const char *ending)
{
	return pc_format("%" PRIu64 "%s", (uint64_t)key->netns, ending);
}

static int open_socket(struct start *s, enum pc_gateway_fd place, const char *ending, int flags)
{
	__free char *path = pc_plan_directory(s->cg->instance->state_dir, s->cg->session);
	__free char *name = socket_name(&s->id.key, ending);
	__close int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct sockaddr_un address = pc_plan_socket_address(directory, name);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);

	s->fds[place] = fd;
	unlinkat(directory, name, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    listen(fd, PC_GATEWAY_BACKLOG))
		return pc_fail_errno("cannot make %s/%s", path, name);
	return 0;
}

static void remove_socket(const struct pc_instance *instance, const struct pc_gateway_key *key,
			  const char *ending)
{
	__free char *name = socket_name(key, ending), *path = path_in(instance, key->session, name);

	unlink(path);
}

/* The node may join a fleet while the session runs. */
static int open_for_volumes(struct start *s)
{
	const struct pc_instance *instance = s->cg->instance;

	s->fds[PC_GATEWAY_FD_URL_CALL] =
		pc_instance_get(instance, pc_prog_group_name(PC_PROGS_URL_VOLUMES), "url_call");
	PC_TRY(s->fds[PC_GATEWAY_FD_MEMBERSHIP] =
		       pc_node_state_open_member(instance->state_dir, O_RDONLY));
	PC_TRY(s->fds[PC_GATEWAY_FD_WAKEUP] = pc_node_state_open_wakeup(instance->state_dir));
	return open_socket(s, PC_GATEWAY_FD_FLEET, PC_PLAN_FLEET, 0);
}

static int open_credentials(struct start *s)
{
	json_auto_t *sources = pc_credentials_of(s->cg->instance, s->cg->session);
	int *fd = &s->fds[PC_GATEWAY_FD_CREDENTIALS];

	if (!sources)
		return 0;
	*fd = memfd_create("credentials", MFD_CLOEXEC);
	return *fd < 0 || json_dumpfd(sources, *fd, JSON_COMPACT) ?
		       pc_fail_errno("cannot pass the credentials on") :
		       0;
}

static int open_files(struct start *s)
{
	const struct pc_instance *instance = s->cg->instance;
	__free char *plans = path_in(instance, s->cg->session, PC_PLANS);
	__free char *fifo = fifo_of(instance, &s->id.key);
	int *fds = s->fds;

	unlink(fifo);
	fds[PC_GATEWAY_FD_PLANS] = open(plans, O_RDONLY | O_CLOEXEC);
	if (fds[PC_GATEWAY_FD_PLANS] < 0 || mkfifo(fifo, 0600) ||
	    (fds[PC_GATEWAY_FD_CONTROL] = open(fifo, O_RDWR | O_NONBLOCK | O_CLOEXEC)) < 0)
		return pc_fail_errno("cannot make %s", fifo);
	fds[STDERR_FILENO] = pc_keepers_log_open(instance->state_dir);
	for (const char *const *path = pc_system_bundles;
	     *path && fds[PC_GATEWAY_FD_SYSTEM_CAS] < 0; path++)
		fds[PC_GATEWAY_FD_SYSTEM_CAS] = open(*path, O_RDONLY | O_CLOEXEC);
	if (pc_prog_group_is_loaded(instance, PC_PROGS_URL_VOLUMES))
		PC_TRY(open_for_volumes(s));
	fds[PC_GATEWAY_FD_CALL] =
		pc_instance_get(instance, pc_prog_group_name(PC_PROGS_GATEWAY), "gateway_call");
	PC_TRY(fds[PC_GATEWAY_FD_CALL]);
	return open_socket(s, PC_GATEWAY_FD_DECISIONS, PC_PLAN_DECISIONS, SOCK_NONBLOCK) ?:
		       open_credentials(s)						 ?:
											   open_id(s);
}

static void unregister(const struct pc_instance *instance, const struct pc_gateway_key *key)
{
	struct pc_gateway old;

	if (instance->pins < 0 || pc_map_get(instance, "gateways", key, &old))
		return;
	pc_map_put(instance, "gateway_ports", &(struct pc_gateway_port){ key->netns, old.port },
		   NULL);
	pc_map_put(instance, "gateways", key, NULL);
}

static int start(struct start *s, pid_t pid)
{
	const struct pc_instance *instance = s->cg->instance;
	const struct pc_gateway_key *key = &s->id.key;

	unregister(instance, key);
	PC_TRY(open_files(s));
	PC_TRY(spawn(s, pid));
	PC_TRY(pc_map_put(instance, "gateway_ports",
			  &(struct pc_gateway_port){ key->netns, s->gateway.port }, &key->session));
	return pc_map_put(instance, "gateways", key, &s->gateway);
}

int pc_gateway_start(const struct pc_session_cgroup *cg, pid_t pid)
{
	__cleanup(clear_start) struct start s = { cg, .id.key.session = cg->session };
	__close int control = -1;
	uint64_t netns;
	int result;

	memset(s.fds, -1, sizeof(s.fds));
	if (!pc_plan_exists(cg->instance->state_dir, cg->session))
		return 0;
	PC_TRY(pc_netns_cookie(pid, &netns));
	s.id.key.netns = netns;
	control = open_control(cg->instance, &s.id.key);
	result = control < 0 ? start(&s, pid) : 0;
	return result ? pc_context(result, "cannot start the gateway") : 0;
}

/* A gateway cannot wait for that cgroup to go: crun removes it only once the gateway has left. */
static bool member_runs(const struct pc_instance *instance, uint64_t session, uint64_t member)
{
	__free char *own = pc_instance_session_dir(instance, session);
	__free char *pin_dir = pc_format("%s/members/%" PRIu64, own, member);
	__close int cgroup = pc_link_pins_open_cgroup(pin_dir);

	return cgroup >= 0 && pc_cgroup_is_populated(cgroup);
}

static bool has_namespace(const struct pc_instance *instance, const struct pc_gateway_key *key)
{
	struct pc_member_key network = { key->session, .number = key->netns,
					 .role = PC_MEMBER_NETWORK };
	struct pc_session session;
	uint64_t member;

	if (pc_map_find_session(instance, key->session, &session) || session.netns == key->netns)
		return true;
	return !pc_map_get(instance, "members", &network, &member) &&
	       (!member || member_runs(instance, key->session, member));
}

int pc_gateways_start_all(const struct pc_session_cgroup *cg)
{
	__vec pc_pids samples = { 0 };

	pc_link_pins_sample_networks(cg->pin_dir, &samples);
	pc_vec_each(pid, &samples) {
		uint64_t netns;

		if (!pc_netns_cookie(*pid, &netns) &&
		    has_namespace(cg->instance, &(struct pc_gateway_key){ cg->session, netns }))
			PC_TRY(pc_gateway_start(cg, *pid));
	}
	return 0;
}

typedef PC_VEC(struct pc_gateway_key) gateway_keys;

static void list_gateways(const struct pc_instance *instance, uint64_t session, gateway_keys *keys)
{
	__free char *directory = pc_plan_directory(instance->state_dir, session);
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_FIFO, &names);
	pc_vec_each(name, &names)
		pc_vec_push(keys, (struct pc_gateway_key){ session, strtoull(*name, NULL, 10) });
}

/* Returns whether it has ended of its own accord. It does so a second after it is unregistered. */
static bool stop(const struct pc_instance *instance, const struct pc_gateway_key *key)
{
	__free char *fifo = fifo_of(instance, key);
	__close int control = open_control(instance, key);
	/* With a reader of our own, the write cannot raise SIGPIPE. */
	int both = control < 0 ? -1 : open(fifo, O_RDWR | O_CLOEXEC);
	bool has_ended = both >= 0 && write(both, "", 1) == 1;

	pc_close_at(&both);
	has_ended = has_ended && poll(&(struct pollfd){ control }, 1, STOP_TIMEOUT_MS) == 1;
	unregister(instance, key);
	remove_socket(instance, key, PC_PLAN_DECISIONS);
	remove_socket(instance, key, PC_PLAN_FLEET);
	unlink(fifo);
	return has_ended;
}

static bool is_young(const char *fifo)
{
	struct stat file;

	return !stat(fifo, &file) &&
	       llabs(pc_clock_now(CLOCK_REALTIME) - file.st_ctim.tv_sec * PC_SECOND -
		     file.st_ctim.tv_nsec) < RESTART_PAUSE;
}

int pc_gateways_look(const struct pc_instance *instance, uint64_t session, bool *lacks_any)
{
	__vec gateway_keys keys = { 0 };
	int deaths = 0;

	list_gateways(instance, session, &keys);
	*lacks_any = !keys.len;
	pc_vec_each(key, &keys) {
		__free char *fifo = fifo_of(instance, key);
		__close int control = open_control(instance, key);

		if (control < 0 ? !is_young(fifo) : !has_namespace(instance, key))
			deaths += !stop(instance, key);
	}
	*lacks_any |= deaths;
	return deaths;
}

int pc_gateways_stop(const struct pc_instance *instance, uint64_t session)
{
	__vec gateway_keys keys = { 0 };
	int deaths = 0;

	list_gateways(instance, session, &keys);
	pc_vec_each(key, &keys)
		deaths += !stop(instance, key);
	return deaths;
}
