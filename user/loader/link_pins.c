// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/link_pins.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/file.h"
#include "loader/load.h"
#include "loader/maps.h"
#include "sys/cgroup.h"

/*
 * The cgroup may be busy, so the order matters. A question is let out only once its answer will be
 * read, and a connect is judged only once its packets are, and answers have been learned from.
 */
static const struct {
	const char *program;
	enum bpf_attach_type type;
	bool is_for_gateway;
} hooks[] = {
	{ "sock_release", BPF_CGROUP_INET_SOCK_RELEASE },
	{ "set_option", BPF_CGROUP_SETSOCKOPT },
	{ "ingress", BPF_CGROUP_INET_INGRESS },
	{ "sendmsg4", BPF_CGROUP_UDP4_SENDMSG },
	{ "sendmsg6", BPF_CGROUP_UDP6_SENDMSG },
	{ "egress", BPF_CGROUP_INET_EGRESS },
	{ "tcp_state", BPF_CGROUP_SOCK_OPS },
	{ "connect4", BPF_CGROUP_INET4_CONNECT },
	{ "connect6", BPF_CGROUP_INET6_CONNECT },
	{ "sock_create", BPF_CGROUP_INET_SOCK_CREATE },
	{ "block_devices", BPF_CGROUP_DEVICE },
	{ "getpeername4", BPF_CGROUP_INET4_GETPEERNAME, true },
	{ "getpeername6", BPF_CGROUP_INET6_GETPEERNAME, true },
};

static bool put_number(int directory, const char *name, uint64_t number)
{
	__free char *text = pc_format("%" PRIu64, number);

	return !number || !symlinkat(text, directory, name);
}

static uint64_t get_number(const char *pin_dir, const char *name)
{
	__free char *path = pc_format("%s/%s", pin_dir, name);
	__free char *text = pc_file_read_link(AT_FDCWD, path);

	return text ? strtoull(text, NULL, 10) : 0;
}

/* The path comes last, so a borrowed cgroup is never taken for one that a sweep may remove. */
int pc_link_pins_create(const char *pin_dir, const char *cgroup_path, uint64_t borrowed,
			int nest_slot)
{
	__close int directory =
		mkdir(pin_dir, 0700) ? -1 : open(pin_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (directory < 0 || !put_number(directory, "borrowed", borrowed) ||
	    !put_number(directory, "lane", nest_slot) ||
	    symlinkat(cgroup_path, directory, "cgroup"))
		return pc_fail_errno("cannot create %s", pin_dir);
	return 0;
}

char *pc_link_pins_cgroup_path(const char *pin_dir)
{
	__free char *link = pc_format("%s/cgroup", pin_dir);

	return pc_file_read_link(AT_FDCWD, link);
}

int pc_link_pins_open_cgroup(const char *pin_dir)
{
	__free char *link = pc_format("%s/cgroup", pin_dir);
	__close int cgroup = open(link, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint64_t borrowed = cgroup < 0 ? 0 : pc_link_pins_borrowed(pin_dir), id;

	if (borrowed && (pc_cgroup_id(cgroup, &id) || id != borrowed))
		return -1;
	return pc_take_fd(&cgroup);
}

uint64_t pc_link_pins_borrowed(const char *pin_dir)
{
	return get_number(pin_dir, "borrowed");
}

int pc_link_pins_nest_slot(const char *pin_dir)
{
	return (int)get_number(pin_dir, "lane");
}

void pc_link_pins_list_members(const char *pin_dir, pc_strings *pin_dirs)
{
	__free char *members = pc_format("%s/members", pin_dir);
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, members, DT_DIR, &names);
	pc_vec_each(name, &names)
		pc_vec_push(pin_dirs, pc_format("%s/%s", members, *name));
}

void pc_link_pins_list_all(const char *pin_dir, pc_strings *pin_dirs)
{
	pc_vec_push(pin_dirs, pc_strdup(pin_dir));
	pc_link_pins_list_members(pin_dir, pin_dirs);
}

static int open_program(const struct pc_instance *instance, int nest_slot, size_t hook)
{
	__free char *directory = pc_nest_slot_name("core", nest_slot);

	return pc_instance_get(instance, directory, hooks[hook].program);
}

static int open_link(const char *pin_dir, const char *program)
{
	__free char *path = pc_format("%s/%s", pin_dir, program);

	return bpf_obj_get(path);
}

static int attach_hook(const struct pc_instance *instance, const char *pin_dir, int nest_slot,
		       int cgroup, size_t hook)
{
	__free char *path = pc_format("%s/%s", pin_dir, hooks[hook].program);
	__close int program = open_program(instance, nest_slot, hook);
	__close int link = -1;

	PC_TRY(program);
	link = bpf_link_create(program, cgroup, hooks[hook].type, NULL);
	if (link < 0)
		return pc_fail(
			errno,
			"cannot attach the %s program to the cgroup: %m; this needs CAP_NET_ADMIN, and no exclusive program on it or above",
			hooks[hook].program);
	return bpf_obj_pin(link, path) ? pc_fail_errno("cannot pin %s", path) : 0;
}

/* The storage comes into being with the first link, whose program does nothing without it. */
int pc_link_pins_attach(struct pc_instance *instance, const char *pin_dir, int cgroup,
			uint64_t session)
{
	int nest_slot = pc_link_pins_nest_slot(pin_dir);
	__free char *storage = pc_nest_slot_name("attachments", nest_slot);
	uint64_t id;

	PC_TRY(pc_cgroup_id(cgroup, &id));
	PC_TRY(pc_nest_slot_load(instance, nest_slot));
	PC_TRY(attach_hook(instance, pin_dir, nest_slot, cgroup, 0));
	PC_TRY(pc_map_put(instance, storage, &id, &session));
	for (size_t hook = 1; hook < PC_COUNT(hooks); hook++)
		if (!hooks[hook].is_for_gateway)
			PC_TRY(attach_hook(instance, pin_dir, nest_slot, cgroup, hook));
	return 0;
}

int pc_link_pins_hide_steering(const struct pc_instance *instance, const char *pin_dir)
{
	__close int cgroup = pc_link_pins_open_cgroup(pin_dir);

	for (size_t hook = 0; cgroup >= 0 && hook < PC_COUNT(hooks); hook++) {
		__close int link = open_link(pin_dir, hooks[hook].program);

		if (hooks[hook].is_for_gateway && link < 0)
			PC_TRY(attach_hook(instance, pin_dir, pc_link_pins_nest_slot(pin_dir),
					   cgroup, hook));
	}
	return 0;
}

int pc_link_pins_update(const struct pc_instance *instance, const char *pin_dir)
{
	int nest_slot = pc_link_pins_nest_slot(pin_dir);

	for (size_t hook = 0; hook < PC_COUNT(hooks); hook++) {
		__close int link = open_link(pin_dir, hooks[hook].program);
		__close int program = link < 0 ? -1 : open_program(instance, nest_slot, hook);

		if (link < 0)
			continue;
		PC_TRY(program);
		if (bpf_link_update(link, program, NULL) && errno != ENOLINK)
			return pc_fail_errno("cannot replace %s/%s", pin_dir, hooks[hook].program);
	}
	return 0;
}

int pc_link_pins_detach(const char *pin_dir)
{
	for (size_t hook = PC_COUNT(hooks); hook--;) {
		__close int link = open_link(pin_dir, hooks[hook].program);

		if (link < 0 ? errno != ENOENT : bpf_link_detach(link) != 0)
			return pc_fail_errno("cannot detach %s/%s", pin_dir, hooks[hook].program);
	}
	pc_map_await_programs();
	return 0;
}

bool pc_link_pins_is_detached(const char *pin_dir)
{
	__close int link = open_link(pin_dir, "egress");
	struct bpf_link_info info = { 0 };
	__u32 size = sizeof(info);

	if (link < 0)
		return errno == ENOENT;
	return !bpf_obj_get_info_by_fd(link, &info, &size) && !info.cgroup.cgroup_id;
}

char *pc_link_pins_row_path(const struct pc_instance *instance, uint64_t session)
{
	__free char *directory = pc_instance_session_dir(instance, session);

	return pc_format("%s/row", directory);
}

json_t *pc_link_pins_row(const struct pc_instance *instance, uint64_t session)
{
	__free char *path = pc_link_pins_row_path(instance, session);

	return pc_pinned_json(path);
}

void pc_link_pins_sample_networks(const char *pin_dir, pc_pids *samples)
{
	__strings pc_strings pin_dirs = { 0 };

	pc_vec_push(samples, 0);
	pc_link_pins_list_all(pin_dir, &pin_dirs);
	pc_vec_each(each, &pin_dirs) {
		__free char *cgroup = pc_link_pins_cgroup_path(*each);

		if (cgroup)
			pc_netns_sample(cgroup, samples);
	}
}
