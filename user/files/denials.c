// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/denials.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/file.h"
#include "base/text.h"
#include "files/backend.h"
#include "files/mount_plan.h"
#include "policy/document.h"

#define ONLY_AFTERWARDS \
	"this kernel's fsnotify back end sees a call only once it is done, so it cannot"

static int check_response(const struct pc_origin *origin, const char *key,
			  enum pc_response response)
{
	if (response == PC_RESPOND_MISS)
		return pc_fail_at(
			origin,
			ONLY_AFTERWARDS
			" make a file miss; use '%s: taint', and 'write: private' for jobs that are not trusted",
			key);
	if (response != PC_RESPOND_DENY)
		return 0;
	return pc_fail_at(origin, ONLY_AFTERWARDS " deny a read; use '%s: kill' or 'taint'", key);
}

int pc_denials_check_volume(const struct pc_policy *policy, const struct pc_policy_volume *volume)
{
	if (pc_policy_audits(policy, volume))
		return 0;
	for (size_t number = 0; number <= volume->paths.len; number++) {
		struct pc_access access = pc_volume_access(volume, number);

		PC_TRY(check_response(&volume->origin, "foreign", access.foreign));
		PC_TRY(check_response(&volume->origin, "exec", access.exec));
	}
	return pc_mount_plan_check(volume);
}

int pc_denials_check_secret(const struct pc_policy *policy, const struct pc_policy_secret *secret)
{
	return policy->audit ? 0 : check_response(&secret->origin, "read", secret->read);
}

/*
 * Loads an empty program to learn if we may load any, then one for a hook. Neither is attached.
 * Returns 1 if the kernel refuses hooks, 0 if not, and -EPERM if we cannot tell.
 */
static int kernel_refuses_hooks(void)
{
	static const struct bpf_insn return_zero[] = { { BPF_ALU64 | BPF_MOV | BPF_K },
						       { BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_MODIFY_RETURN);
	__close int any = -1, hook = -1;
	int id;

	any = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "GPL", return_zero,
			    PC_COUNT(return_zero), NULL);
	if (any < 0)
		return -EPERM;
	id = libbpf_find_vmlinux_btf_id("security_file_open", BPF_MODIFY_RETURN);
	if (id < 0)
		return 1;
	options.attach_btf_id = id;
	hook = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "GPL", return_zero, PC_COUNT(return_zero),
			     &options);
	return hook < 0;
}

static int lacks_hooks(void)
{
	const struct pc_backend *wanted = pc_backend_named(getenv("PORTCULLIS_FILE_BACKEND") ?: "");

	return wanted && wanted->id != PC_FILES_HOOKS ? 1 : kernel_refuses_hooks();
}

void pc_denials_warn(const struct pc_policy *policy, pc_strings *warnings)
{
	__strings pc_strings refusals = { 0 };
	int lacks;

	pc_vec_each(volume, &policy->volumes)
		if (!pc_volume_is_url(volume) && pc_denials_check_volume(policy, volume))
			pc_vec_push(&refusals, pc_strdup(pc_error_message()));
	pc_vec_each(secret, &policy->secrets)
		if (pc_denials_check_secret(policy, secret))
			pc_vec_push(&refusals, pc_strdup(pc_error_message()));
	lacks = refusals.len ? lacks_hooks() : 0;
	if (lacks < 0)
		pc_vec_push(
			warnings,
			pc_format(
				"%s: warning: not every kernel can deny a read or a write; check as root to learn if this one can",
				policy->files.items[0]));
	if (lacks <= 0)
		return;
	pc_vec_each(refusal, &refusals)
		pc_vec_push(warnings,
			    pc_format("warning: 'run' refuses this policy here: %s", *refusal));
}
