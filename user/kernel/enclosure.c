// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kernel/enclosure.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/file.h"
#include "kernel/cgroup.h"
#include "kernel/maps.h"
#include "kernel/netns.h"

#define CGROUP_PREFIX "/portcullis-"

static const struct {
	const char *program;
	enum bpf_attach_type type;
} hooks[] = {
	{ "egress", BPF_CGROUP_INET_EGRESS },
	{ "ingress", BPF_CGROUP_INET_INGRESS },
	{ "sock_create", BPF_CGROUP_INET_SOCK_CREATE },
	{ "sock_release", BPF_CGROUP_INET_SOCK_RELEASE },
	{ "set_option", BPF_CGROUP_SETSOCKOPT },
	{ "connect4", BPF_CGROUP_INET4_CONNECT },
	{ "connect6", BPF_CGROUP_INET6_CONNECT },
	{ "sendmsg4", BPF_CGROUP_UDP4_SENDMSG },
	{ "sendmsg6", BPF_CGROUP_UDP6_SENDMSG },
	{ "tcp_state", BPF_CGROUP_SOCK_OPS },
	{ "block_devices", BPF_CGROUP_DEVICE },
};

static int random_number(uint64_t *number)
{
	if (getrandom(number, sizeof(*number), 0) != sizeof(*number))
		return pc_fail_errno("cannot get random bytes");
	return 0;
}

static struct pc_enclosure *new_handle(struct pc_instance *instance, uint64_t id)
{
	struct pc_enclosure *enclosure = pc_alloc(sizeof(*enclosure));

	enclosure->instance = instance;
	enclosure->id = id;
	enclosure->pin_dir = pc_format("%s/sessions/" PC_ID_FORMAT, instance->pin_dir, id);
	enclosure->cgroup = -1;
	return enclosure;
}

/* A socket has one record in an instance, so it cannot belong to two of its sessions. */
static int refuse_nesting(const struct pc_instance *instance, const char *parent)
{
	for (const char *at = parent; (at = strstr(at, CGROUP_PREFIX));) {
		__free char *pins = pc_format("sessions/%.16s", at += strlen(CGROUP_PREFIX));

		if (!faccessat(instance->pins, pins, F_OK, 0))
			return pc_fail(
				EBUSY,
				"this is already inside session %.16s; to nest one, give it another PORTCULLIS_STATE_DIR",
				at);
	}
	return 0;
}

int pc_enclosure_create(struct pc_instance *instance, struct pc_enclosure **enclosure)
{
	__enclosure struct pc_enclosure *e = NULL;
	__free char *parent = NULL, *link = NULL;
	uint64_t id;
	int result = 0;

	PC_TRY(pc_cgroup_own(&parent));
	PC_TRY(refuse_nesting(instance, parent));
	PC_TRY(random_number(&id));
	if (!pc_instance_lock(instance, id, false))
		return pc_fail_errno("cannot lock the session");
	e = new_handle(instance, id);
	e->cgroup_path = pc_format("%s" CGROUP_PREFIX PC_ID_FORMAT, parent, id);

	/* The pins name the cgroup before it exists, so a sweep finds it whenever we die. */
	link = pc_format("%s/cgroup", e->pin_dir);
	if (mkdir(e->pin_dir, 0700) || symlink(e->cgroup_path, link))
		result = pc_fail_errno("cannot create %s", e->pin_dir);
	else if (mkdir(e->cgroup_path, 0755) ||
		 (e->cgroup = open(e->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
		result = pc_fail(
			errno,
			"cannot create a cgroup in %s: %m; it must be writable, and below its limits on depth and descendants",
			parent);
	if (result) {
		pc_dir_remove(AT_FDCWD, e->pin_dir);
		return result;
	}
	*enclosure = pc_take(e);
	return 0;
}

struct pc_enclosure *pc_enclosure_find(struct pc_instance *instance, uint64_t id,
				       const char *cgroup_path)
{
	struct pc_enclosure *e = new_handle(instance, id);
	__free char *link = pc_format("%s/cgroup", e->pin_dir);

	e->cgroup_path = cgroup_path ? pc_strdup(cgroup_path) : pc_file_read_link(AT_FDCWD, link);
	if (e->cgroup_path)
		e->cgroup = open(e->cgroup_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return e;
}

void pc_enclosure_free(struct pc_enclosure *enclosure)
{
	if (!enclosure)
		return;
	pc_instance_unlock(enclosure->instance, enclosure->id);
	pc_close_at(&enclosure->cgroup);
	free(enclosure->cgroup_path);
	free(enclosure->pin_dir);
	free(enclosure);
}

static int attach_hook(const struct pc_enclosure *e, const char *name, enum bpf_attach_type type)
{
	__free char *path = pc_format("%s/%s", e->pin_dir, name);
	__close int program = pc_instance_get(e->instance, "core", name);
	__close int link = -1;

	PC_TRY(program);
	link = bpf_link_create(program, e->cgroup, type, NULL);
	if (link < 0)
		return pc_fail(
			errno,
			"cannot attach the %s program to the cgroup: %m; this needs CAP_NET_ADMIN, and no exclusive program on a cgroup above",
			name);
	return bpf_obj_pin(link, path) ? pc_fail_errno("cannot pin %s", path) : 0;
}

static int check_level(const char *cgroup_path)
{
	int level = 0;

	for (; *cgroup_path; cgroup_path++)
		level += *cgroup_path == '/';
	if (level > PC_SESSION_LEVEL_MAX)
		return pc_fail(ELOOP, "this cgroup is nested too deeply; start from a higher one");
	return 0;
}

int pc_enclosure_attach(struct pc_enclosure *e, struct pc_session *settings)
{
	struct pc_tally tally = { .seq = 1 }; /* the first event is session_start */
	uint64_t cgroup, netns, secret;

	PC_TRY(check_level(e->cgroup_path));
	PC_TRY(pc_cgroup_id(e->cgroup, &cgroup));
	PC_TRY(pc_netns_cookie(&netns));
	PC_TRY(random_number(&secret));
	settings->id = e->id;
	settings->cgroup = tally.cgroup = cgroup;
	settings->netns = netns;
	settings->secret = secret;
	PC_TRY(pc_map_put(e->instance, "tallies", &e->id, &tally));
	PC_TRY(pc_map_put(e->instance, "sessions", &cgroup, settings));
	for (size_t i = 0; i < PC_COUNT(hooks); i++)
		PC_TRY(attach_hook(e, hooks[i].program, hooks[i].type));
	return pc_map_put(e->instance, "attachments", &cgroup, &cgroup);
}

static bool is_pinned(const struct pc_enclosure *e)
{
	return e->instance->pins >= 0 && !access(e->pin_dir, F_OK);
}

int pc_enclosure_tally(const struct pc_enclosure *e, struct pc_tally *tally)
{
	if (!is_pinned(e))
		return pc_fail(ENOENT, "the session's pins are gone");
	return pc_map_get(e->instance, "tallies", &e->id, tally);
}

int pc_enclosure_close(struct pc_enclosure *e)
{
	struct pc_session settings;
	int result = is_pinned(e) ? pc_map_find_session(e->instance, e->id, &settings) : -ENOENT;

	if (result)
		return result == -ENOENT ? 0 : result;
	settings.closed = true;
	return pc_map_put(e->instance, "sessions", &settings.cgroup, &settings);
}

int pc_enclosure_destroy(struct pc_enclosure *e)
{
	struct pc_tally tally = { 0 };
	bool quiet = false;

	if (e->cgroup >= 0) {
		PC_TRY(pc_cgroup_kill(e->cgroup));
		PC_TRY(pc_enclosure_close(e));
		PC_TRY(pc_cgroup_remove(e->cgroup_path));
		pc_close_at(&e->cgroup);
		quiet = pc_enclosure_tally(e, &tally) == -ENOENT || !tally.connections;
	}
	/*
	 * An orphaned TCP socket keeps sending after its process and its cgroup are gone. With none
	 * left the links can go now; otherwise only once the kernel has detached them itself.
	 */
	if (!is_pinned(e) || (!quiet && !pc_pins_are_detached(e->pin_dir)))
		return 0;
	PC_TRY(pc_map_purge(e->instance, e->id));
	return pc_dir_remove(AT_FDCWD, e->pin_dir);
}
