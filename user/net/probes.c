// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "net/probes.h"

#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include "cgroup/probe.h"
#include "net/compile_rules.h"
#include "net/reset.h"

#define PROBE_PROXY "127.0.0.1:3128"
#define PROBE_PROXY_PORT 3128
#define PROBE_DENIED_PORT 8080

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

static bool connect_is_denied(const struct pc_session_cgroup *cg, void *context)
{
	return connect_to_self(SOCK_STREAM, PROBE_DENIED_PORT) == -EPERM;
}

static bool question_is_dropped(const struct pc_session_cgroup *cg, void *context)
{
	static const char question[] = "\0\1\1\0\0\1\0\0\0\0\0\0\4test\0\0\1\0\1";
	int fd = connect_to_self(SOCK_DGRAM, PC_DNS_PORT);

	return fd >= 0 && send(fd, question, sizeof(question) - 1, 0) < 0 && errno == EPERM;
}

static bool nameless_request_is_sent(const struct pc_session_cgroup *cg, void *context)
{
	static const char request[] = "GET / HTTP/1.1\r\n\r\n";
	int fd = connect_to_self(SOCK_STREAM, PROBE_PROXY_PORT);

	return fd >= 0 && send(fd, request, strlen(request), 0) > 0 &&
	       !setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
			   sizeof(struct linger));
}

static bool connection_is_reset(const struct pc_session_cgroup *cg, void *context)
{
	__vec pc_cgroup_ids ids = { 0 };
	int fd = connect_to_self(SOCK_STREAM, PROBE_PROXY_PORT);
	char byte;

	pc_cgroup_collect_ids(cg->path, &ids);
	return fd >= 0 && !pc_reset_cgroups(&ids) && recv(fd, &byte, 1, MSG_DONTWAIT) < 0 &&
	       errno != EAGAIN;
}

static int add_proxy_rule(const struct pc_session_cgroup *cg, void *context)
{
	__policy struct pc_policy *policy = pc_policy_new();
	struct pc_policy_rule rule;

	PC_TRY(pc_rule_parse(PROBE_PROXY, PC_LIST_PROXIES, &rule));
	PC_TRY(pc_policy_add_rule(policy, &rule));
	return pc_compile_rules(cg->instance, cg->session, policy, &(struct pc_network){ 0 });
}

int pc_probe_connect(struct pc_instance *instance)
{
	return pc_probe_run(instance,
			    (struct pc_probe){ connect_is_denied, PC_SEEN_TYPE(PC_EVENT_CONNECT),
					       "a connect was not denied" });
}

int pc_probe_dns(struct pc_instance *instance)
{
	return pc_probe_run(instance,
			    (struct pc_probe){ question_is_dropped, PC_SEEN_TYPE(PC_EVENT_DNS),
					       "a DNS question was not dropped" });
}

int pc_probe_server_name(struct pc_instance *instance)
{
	return pc_probe_run(instance,
			    (struct pc_probe){ nameless_request_is_sent,
					       PC_SEEN_TYPE(PC_EVENT_SERVER_NAME),
					       "an HTTP request was not read", add_proxy_rule });
}

int pc_probe_reset(struct pc_instance *instance)
{
	return pc_probe_run(instance,
			    (struct pc_probe){ connection_is_reset, 0,
					       "a connection could not be ended", add_proxy_rule });
}
