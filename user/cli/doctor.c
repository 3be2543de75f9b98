// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <stddef.h>
#include <string.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/doctor_integrations.h"
#include "confine/confine.h"
#include "confine/own_proc.h"
#include "files/backend.h"
#include "inspect/plan.h"
#include "net/probes.h"
#include "session/host.h"
#include "sys/cgroup.h"
#include "sys/mounts.h"

struct options {
	bool json;
};

static int try_cgroups(struct pc_host *host)
{
	__free char *path = NULL;

	return pc_cgroup_of(0, &path);
}

static int try_programs(struct pc_host *host)
{
	return pc_host_open(host, true);
}

static int try_connect(struct pc_host *host)
{
	return pc_probe_connect(host->instance);
}

static int try_dns(struct pc_host *host)
{
	return pc_probe_dns(host->instance);
}

static int try_server_names(struct pc_host *host)
{
	return pc_probe_server_name(host->instance);
}

static int try_reset(struct pc_host *host)
{
	return pc_probe_reset(host->instance);
}

/* A group is tried when it is loaded; one that already was is tried again. */
static int try_group(struct pc_host *host, enum pc_prog_group group, pc_prog_group_probe *probe)
{
	if (group > PC_PROGS_LABELS)
		PC_TRY(pc_prog_group_load(host->instance, PC_PROGS_LABELS, NULL));
	if (pc_prog_group_is_loaded(host->instance, group))
		return probe(host->instance);
	return pc_prog_group_load(host->instance, group, probe);
}

static int try_file_hooks(struct pc_host *host)
{
	return try_group(host, PC_PROGS_FILE_HOOKS, pc_probe_file_hooks);
}

static int try_file_fsnotify(struct pc_host *host)
{
	return try_group(host, PC_PROGS_FILE_FSNOTIFY, pc_probe_file_fsnotify);
}

static int try_guard(struct pc_host *host)
{
	return try_group(host, PC_PROGS_GUARD, pc_probe_guard);
}

static int try_gateway(struct pc_host *host)
{
	return pc_prog_group_load(host->instance, PC_PROGS_GATEWAY, NULL) ?:
									    pc_plan_try_authority();
}

static int try_skips(struct pc_host *host)
{
	uint64_t skips = 0;

	for (enum pc_prog_group group = PC_PROGS_GUARD; group <= PC_PROGS_FILE_FSNOTIFY; group++)
		skips += pc_prog_group_misses(host->instance, group);
	return skips ? pc_fail(EAGAIN, "the kernel has skipped a hook %llu times",
			       (unsigned long long)skips) :
		       0;
}

static int try_landlock(struct pc_host *host)
{
	return pc_landlock_has_scopes() ? 0 : pc_fail(ENOTSUP, "Landlock is off, or has no scopes");
}

static int try_nsdelegate(struct pc_host *host)
{
	__mounts struct pc_mounts mounts = { 0 };

	PC_TRY(pc_mounts_read(&mounts));
	pc_vec_each(mount, &mounts.list)
		if (!strcmp(mount->type, "cgroup2") && strstr(mount->options, "nsdelegate"))
			return 0;
	return pc_fail(ENOTSUP, "root in a session can pull other processes into it");
}

static int try_own_proc(struct pc_host *host)
{
	return pc_own_proc_is_safe(pc_prog_group_is_loaded(host->instance, PC_PROGS_GUARD)) ?
		       0 :
		       pc_fail(ENOTSUP,
			       "nothing could keep root from sysrq-trigger in a new /proc");
}

#define REPORT "please report this, with the kernel's version"

static const struct pc_doctor_check checks[] = {
	{ "cgroup2", try_cgroups, true, "mounted" },
	{ "programs", try_programs, true, "loaded and pinned" },
	{ "connect", try_connect, true, "a connect was denied", REPORT },
	{ "dns", try_dns, true, "a question was dropped", REPORT },
	{ "server-names", try_server_names, true, "a request was read and refused", REPORT },
	{ "reset", try_reset, false, "a connection was ended from outside",
	  "refused clients wait for their own timeout; use a kernel with CONFIG_INET_DIAG_DESTROY" },
	{ "gateway", try_gateway, false, "it ran confined and made a CA, so hosts can be inspected",
	  "a session with an inspected host will not start; the gateway needs seccomp, OpenSSL 3 and nghttp2" },
	{ "files-hooks", try_file_hooks, false, "every file operation was seen",
	  "volumes need this or files-fsnotify; stock distribution kernels from 6.1 (arm64: 6.4) have it" },
	{ "files-fsnotify", try_file_fsnotify, false, "every file operation was seen",
	  "only needed without files-hooks; Linux 7.3 has the tracepoint" },
	{ "guard-hooks", try_guard, false, "a signal was kept within a session",
	  "unix sockets that appear after a session starts stay open to it; use a kernel that allows fmod_ret programs" },
	{ "no-skips", try_skips, false, "no hook has been skipped so far",
	  "a skipped call gets no verdict and no label; boot with preempt=voluntary, where the kernel has it" },
	{ "landlock", try_landlock, false, "has scopes for signals and abstract sockets",
	  "only needed without guard-hooks; use Linux 6.12 or later with landlock in lsm=" },
	{ "nsdelegate", try_nsdelegate, false, "cgroup namespaces are boundaries",
	  "mount cgroup2 with the nsdelegate option, as systemd does" },
	{ "own-proc", try_own_proc, false, "a sandbox in a session may mount its own /proc",
	  "bubblewrap's --proc fails in a session, unless you start it with 'sudo setpriv --no-new-privs portcullis run'" },
};

/* The back end that `run` would choose. */
static const struct pc_backend *file_backend(struct pc_host *host)
{
	const struct pc_backend *backend;

	return pc_backend_choose(host->instance, &backend) ? NULL : backend;
}

static json_t *run_check(const struct pc_doctor_check *check, struct pc_host *host, bool json)
{
	int failure = check->try(host);
	bool ok = !failure;
	const char *detail = ok ? check->proof : pc_error_message();
	__free char *shown = pc_text_escape(detail, strlen(detail));
	__free char *remedy = pc_doctor_remedy(check, failure);

	if (!json)
		printf("%-4s  %-15s %s\n",
		       ok		? "ok" :
		       check->essential ? "FAIL" :
					  "no",
		       check->name, shown);
	if (!json && remedy)
		printf("%-21s %s\n", "", remedy);
	return json_pack("{s:s,s:b,s:b,s:s,s:s?}", "name", check->name, "ok", ok, "essential",
			 check->essential, "detail", shown, "remedy", remedy);
}

static int doctor(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__host struct pc_host host = { 0 };
	json_auto_t *results = json_array();
	const struct pc_backend *backend;
	struct utsname system;
	__free char *unwell = NULL;
	bool usable = true;

	uname(&system);
	if (!options->json)
		printf("portcullis " PC_VERSION " on Linux %s %s\n\n", system.release,
		       system.machine);
	for (size_t i = 0; usable && i < PC_COUNT(checks); i++) {
		json_t *result = run_check(&checks[i], &host, options->json);

		usable = !checks[i].essential || pc_json_flag(result, "ok");
		json_array_append_new(results, result);
	}
	for (const struct pc_doctor_check *check = pc_doctor_integrations; usable && check->name;
	     check++) {
		json_t *result = check->applies() ? run_check(check, &host, options->json) : NULL;

		if (result && !pc_json_flag(result, "ok"))
			pc_text_append(&unwell, ", ", check->name);
		if (result)
			json_array_append_new(results, result);
	}
	backend = usable ? file_backend(&host) : NULL;
	if (options->json)
		pc_cli_print_json(json_pack("{s:s,s:s,s:b,s:s?,s:s?,s:O}", "version", PC_VERSION,
					    "kernel", system.release, "ok", usable, "file_backend",
					    backend ? backend->name : NULL, "file_limits",
					    backend ? backend->limits : NULL, "checks", results));
	else if (!usable)
		puts("\nNo session can run here.");
	else if (backend)
		printf("\nEgress can be enforced. Volumes are traced with the %s back end.\n%s\n",
		       backend->name, backend->limits);
	else
		puts("\nEgress can be enforced. Volumes cannot be traced, so 'run' refuses them.");
	if (unwell && !options->json)
		printf("\nThis host's set-up needs attention; see %s above.\n", unwell);
	return !usable;
}

const struct pc_cli_command pc_cli_doctor = {
	.name = "doctor",
	.summary = "Find out by live tries what this kernel can enforce",
	.details =
		"It also starts something through each container engine and CI runner that it finds.\n"
		"The exit status is 0 if egress can be enforced, and 1 if not.\n",
	.options =
		(const struct pc_option[]){
			{ "json", 0, NULL, PC_OPTION_FLAG, offsetof(struct options, json),
			  "print a JSON object" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.run = doctor,
};
