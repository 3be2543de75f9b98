// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "loader/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/capability.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/text.h"
#include "pc/tables.h"
#include "portcullis.skel.h"

#define SPARE_WORKSPACES 128
#define LABELS_MAX (1 << 27)
#define JOURNAL_MIN (1 << 16)
#define JOURNAL_BYTES_PER_LABEL 4

static const struct {
	const char *name;
	const char *prefix; /* of its programs' names; the core has all the rest */
} groups[] = {
	[PC_PROGS_CORE] = { "core" },
	[PC_PROGS_GUARD] = { "guard", "guard_" },
	[PC_PROGS_GATEWAY] = { "gateway", "gateway_" },
	[PC_PROGS_STRAYS] = { "strays", "stray_" },
	[PC_PROGS_LOCK_DOWN] = { "lock-down", "lock_" },
	[PC_PROGS_LABELS] = { "labels", "labels_" },
	[PC_PROGS_URL_VOLUMES] = { "url-volumes", "url_" },
	[PC_PROGS_FILE_HOOKS] = { "files-hooks", "hook_" },
	[PC_PROGS_FILE_FSNOTIFY] = { "files-fsnotify", "fsnotify_" },
};

/* libbpf's print callback takes no context. */
static __thread FILE *libbpf_log;

static int keep_message(enum libbpf_print_level level, const char *format, va_list args)
	__attribute__((format(printf, 2, 0)));

static int keep_message(enum libbpf_print_level level, const char *format, va_list args)
{
	return libbpf_log && level == LIBBPF_WARN ? vfprintf(libbpf_log, format, args) : 0;
}

static enum pc_prog_group group_of(const struct bpf_program *program)
{
	for (size_t i = 0; i < PC_COUNT(groups); i++)
		if (groups[i].prefix &&
		    pc_text_starts_with(bpf_program__name(program), groups[i].prefix))
			return i;
	return PC_PROGS_CORE;
}

static bool is_dentry_pointer(const struct btf *btf, __u32 id)
{
	const struct btf_type *type = btf__type_by_id(btf, id);

	return btf_is_ptr(type) &&
	       !strcmp(btf__name_by_offset(btf, btf__type_by_id(btf, type->type)->name_off),
		       "dentry");
}

/*
 * The new or removed name is a function's last dentry argument, or since 6.15 vfs_mkdir's result.
 */
static int find_dentry_arg(const struct btf *btf, const char *function)
{
	int id = btf__find_by_name_kind(btf, function, BTF_KIND_FUNC);
	const struct btf_type *signature;

	if (id > 0) {
		signature = btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
		if (is_dentry_pointer(btf, signature->type))
			return PC_VFS_RETURNS_DENTRY;
		for (int i = btf_vlen(signature) - 1; i >= 0; i--)
			if (is_dentry_pointer(btf, btf_params(signature)[i].type))
				return i;
	}
	return pc_fail(ENOTSUP, "this kernel's %s is not one that portcullis knows", function);
}

static void free_btf_at(struct btf **btf)
{
	btf__free(*btf);
}

static int fit_file_hooks(struct pc_bpf *bpf)
{
	static const char *const functions[PC_VFS_CALLS] = {
		[PC_VFS_CREATE] = "vfs_create", [PC_VFS_MKNOD] = "vfs_mknod",
		[PC_VFS_MKDIR] = "vfs_mkdir",	[PC_VFS_SYMLINK] = "vfs_symlink",
		[PC_VFS_LINK] = "vfs_link",	[PC_VFS_UNLINK] = "vfs_unlink",
		[PC_VFS_RMDIR] = "vfs_rmdir",
	};
	__cleanup(free_btf_at) struct btf *btf = btf__load_vmlinux_btf();
	struct bpf_program *const optional[] = {
		bpf->progs.hook_may_set_acl,	  bpf->progs.hook_set_acl,
		bpf->progs.hook_may_remove_acl,	  bpf->progs.hook_remove_acl,
		bpf->progs.hook_may_ioctl_compat, bpf->progs.hook_inotify,
		bpf->progs.hook_fanotify
	};

	if (!btf)
		return pc_fail_errno("cannot read the kernel's BTF");
	for (size_t i = 0; i < PC_COUNT(functions); i++) {
		int arg = find_dentry_arg(btf, functions[i]);

		PC_TRY(arg);
		bpf->rodata->vfs_dentry_arg[i] = arg;
	}
	for (size_t i = 0; i < PC_COUNT(optional); i++) {
		const char *function = strchr(bpf_program__section_name(optional[i]), '/') + 1;

		bpf_program__set_autoload(optional[i],
					  btf__find_by_name_kind(btf, function, BTF_KIND_FUNC) > 0);
	}
	return 0;
}

static int size_labels(const struct pc_instance *instance, struct pc_bpf *bpf)
{
	const char *wanted = getenv("PORTCULLIS_MAX_LABELS") ?: "";
	uint64_t size = PC_LABELS_DEFAULT, journal = JOURNAL_MIN;

	if (*wanted && faccessat(instance->pins, "maps/labels", F_OK, 0) &&
	    (!pc_text_number(wanted, LABELS_MAX, &size) || !size))
		return pc_fail(EINVAL,
			       "PORTCULLIS_MAX_LABELS is '%.80s'; set it to a number from 1 to %d",
			       wanted, LABELS_MAX);
	while (journal < size * JOURNAL_BYTES_PER_LABEL)
		journal *= 2;
	bpf_map__set_max_entries(bpf->maps.label_journal, journal);
	return bpf_map__set_max_entries(bpf->maps.labels, size);
}

/* A map keeps the kind and the size that it was made with, by whichever build. */
static void share_map(struct bpf_map *map, const char *path)
{
	__close int pinned = bpf_obj_get(path);
	struct bpf_map_info info = { 0 };

	bpf_map__set_pin_path(map, path);
	if (pinned < 0 || bpf_obj_get_info_by_fd(pinned, &info, &(__u32){ sizeof(info) }))
		return;
	bpf_map__set_type(map, info.type);
	bpf_map__set_map_flags(map, info.map_flags);
	bpf_map__set_max_entries(map, info.max_entries);
}

static bool is_for_files(const struct bpf_map *map)
{
	return pc_text_starts_with(bpf_map__name(map), "file_") ||
	       pc_text_starts_with(bpf_map__name(map), "label");
}

static char *pin_path(const struct pc_instance *instance, const struct bpf_map *map, int nest_slot)
{
	bool is_per_slot = bpf_map__type(map) == BPF_MAP_TYPE_SK_STORAGE ||
			   bpf_map__type(map) == BPF_MAP_TYPE_CGROUP_STORAGE;
	__free char *name = pc_nest_slot_name(bpf_map__name(map), is_per_slot ? nest_slot : 0);

	return pc_format("%s/maps/%s", instance->pin_dir, name);
}

static bool is_in_every_slot(const struct bpf_program *program)
{
	return bpf_program__type(program) != BPF_PROG_TYPE_TRACING &&
	       bpf_program__type(program) != BPF_PROG_TYPE_SYSCALL;
}

static int prepare(const struct pc_instance *instance, struct pc_bpf *bpf, enum pc_prog_group group,
		   int nest_slot)
{
	int cpus = libbpf_num_possible_cpus();
	struct bpf_program *program;
	struct bpf_map *map;

	if (cpus < 0)
		return pc_fail(-cpus, "cannot count the CPUs; /sys must be mounted");
	bpf_map__set_max_entries(bpf->maps.workspaces,
				 cpus * PC_WORKSPACES_PER_CPU + SPARE_WORKSPACES);
	if (group >= PC_PROGS_LABELS)
		PC_TRY(size_labels(instance, bpf));
	bpf_object__for_each_map(map, bpf->obj) {
		__free char *path = pin_path(instance, map, nest_slot);

		if (is_for_files(map) && group < PC_PROGS_LABELS)
			bpf_map__set_autocreate(map, false);
		else if (!bpf_map__is_internal(map))
			share_map(map, path);
	}
	bpf_object__for_each_program(program, bpf->obj)
		bpf_program__set_autoload(program,
					  group_of(program) == group &&
						  (!nest_slot || is_in_every_slot(program)));
	return group == PC_PROGS_FILE_HOOKS ? fit_file_hooks(bpf) : 0;
}

bool pc_has_capability(int capability)
{
	cap_t own = pc_must(cap_get_proc());
	cap_flag_value_t has = CAP_CLEAR;

	cap_get_flag(own, capability, CAP_EFFECTIVE, &has);
	cap_free(own);
	return has == CAP_SET;
}

static int explain_refusal(const struct pc_instance *instance, enum pc_prog_group group, int error,
			   const char *log)
{
	__free char *path = pc_format("%s/%s.log", instance->state_dir, groups[group].name);
	__fclose FILE *file = NULL;
	struct utsname system;

	/* Those count maps as locked memory, and their EPERM says nothing of our rights. */
	if (!uname(&system) && strverscmp(system.release, "5.11") < 0)
		return pc_fail(ENOTSUP, "this is Linux %s, and portcullis needs 6.1 or later",
			       system.release);
	if (access("/sys/kernel/btf/vmlinux", R_OK))
		return pc_fail(error,
			       "this kernel has no BTF; use one built with CONFIG_DEBUG_INFO_BTF");
	if ((error == EPERM && group == PC_PROGS_CORE) ||
	    !(pc_has_capability(CAP_PERFMON) || pc_has_capability(CAP_SYS_ADMIN)))
		return pc_fail(
			error,
			"no right to load BPF programs; run as root with CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN, outside any sandbox or user namespace");
	if (error == EPERM)
		return pc_fail(error, "this kernel does not permit such programs");
	if (error == ESRCH)
		return pc_fail(error, "this kernel lacks the place that they attach to");
	file = fopen(path, "we");
	if (file)
		fputs(log, file);
	if (strstr(log, "PROG LOAD LOG"))
		return pc_fail(
			error,
			"the kernel's verifier refused a program (%s); portcullis needs Linux 6.1 or later, not in lockdown=confidentiality; if this is one, please report %s",
			strerror(error), path);
	return pc_fail(
		error,
		"the kernel refused the BPF programs (%s); portcullis needs Linux 6.1 or later; see %s",
		strerror(error), path);
}

char *pc_nest_slot_name(const char *name, int nest_slot)
{
	return nest_slot ? pc_format("%s-%d", name, nest_slot) : pc_strdup(name);
}

const char *pc_prog_group_name(enum pc_prog_group group)
{
	return groups[group].name;
}

void pc_programs_free(struct pc_programs *set)
{
	pc_bpf__destroy(set->bpf);
}

/* Runs @step with libbpf's warnings kept for the message. */
static int logged(const struct pc_instance *instance, const struct pc_programs *set,
		  int (*step)(const struct pc_programs *, const char *), const char *directory)
{
	__free char *log = NULL;
	size_t log_len;
	int result;

	libbpf_log = pc_must(open_memstream(&log, &log_len));
	result = step(set, directory);
	fclose(pc_take(libbpf_log));
	return result ? explain_refusal(instance, set->group, -result, log) : 0;
}

static int load_all(const struct pc_programs *set, const char *unused)
{
	return bpf_object__load(set->bpf->obj);
}

int pc_programs_load(const struct pc_instance *instance, struct pc_programs *set)
{
	libbpf_set_print(keep_message);
	set->bpf = pc_bpf__open();
	if (!set->bpf)
		return pc_fail_errno("cannot open the BPF object");
	PC_TRY(prepare(instance, set->bpf, set->group, set->nest_slot));
	return logged(instance, set, load_all, NULL);
}

/* Tracing programs are attached now, and their links pinned. The others are pinned for sessions. */
static int pin_program(struct bpf_program *program, const char *path)
{
	struct bpf_link *link;
	int result;

	if (bpf_program__type(program) != BPF_PROG_TYPE_TRACING)
		return bpf_program__pin(program, path);
	link = bpf_program__attach(program);
	if (!link)
		return -errno;
	result = bpf_link__pin(link, path);
	bpf_link__destroy(link);
	return result;
}

static int pin_all(const struct pc_programs *set, const char *directory)
{
	__free char *draft = pc_format("%s/next", directory);
	__strings pc_strings earlier = { 0 };
	struct bpf_program *program;

	unlink(draft);
	pc_dir_list(AT_FDCWD, directory, DT_REG, &earlier);
	bpf_object__for_each_program(program, set->bpf->obj) {
		__free char *path = pc_format("%s/%s", directory, bpf_program__name(program));

		if (!bpf_program__autoload(program))
			continue;
		PC_TRY(pin_program(program, draft));
		if (rename(draft, path))
			return -errno;
	}
	pc_vec_each(name, &earlier) {
		__free char *path = pc_format("%s/%s", directory, *name);

		program = bpf_object__find_program_by_name(set->bpf->obj, *name);
		if (!program || !bpf_program__autoload(program))
			unlink(path);
	}
	return 0;
}

int pc_programs_pin(const struct pc_instance *instance, const struct pc_programs *set,
		    const char *directory)
{
	PC_TRY(pc_dir_create(directory, 0700));
	return logged(instance, set, pin_all, directory);
}
