// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * portcullis-gate: an OCI hook for every container of a node. NRI lets pods start while their
 * plugin is away, and this does not. It is linked statically, since it runs on the node and not in
 * our image.
 *
 * With no arguments it is that hook. Its commands are:
 *
 *     install DIRECTORY PATTERN...    copies itself there, with the exempt namespaces
 *     add-to-spec GATE [--from-ctr]   adds the hook to the base spec on standard input
 *     pause ID CGROUP NETWORK HOSTNAME RESOLV_CONF HOSTS    is for the agent
 */
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/json.h"
#include "gate/gate.h"
#include "loader/admitted_pods.h"
#include "loader/instance.h"
#include "policy/pattern.h"
#include "sys/cgroup.h"

#define SELF "/proc/self/exe"
#define EXEMPT "exempt"

/* The annotations that tell of a container's pod. */
struct keys {
	const char *namespace, *pod, *uid, *container;
};

/* A runtime may pass a pod's own annotations on, so its author can write any of the other's. */
static const struct keys *keys_for(const json_t *state)
{
	static const struct keys containerd = { "io.kubernetes.cri.sandbox-namespace",
						"io.kubernetes.cri.sandbox-name",
						"io.kubernetes.cri.sandbox-uid",
						"io.kubernetes.cri.container-name" };
	static const struct keys crio = { "io.kubernetes.pod.namespace", "io.kubernetes.pod.name",
					  "io.kubernetes.pod.uid", "io.kubernetes.container.name" };

	/* CRI-O keeps its bundles in a directory such as overlay-containers. */
	return strstr(pc_json_string(state, "bundle"), "-containers/") ? &crio : &containerd;
}

static int put_file(const char *directory, const char *name, const char *bytes, size_t len,
		    mode_t mode)
{
	__free char *path = pc_format("%s/%s", directory, name), *draft = pc_format("%s.new", path);
	int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
	bool is_written = fd >= 0 && write(fd, bytes, len) == (ssize_t)len && !fsync(fd);

	pc_close_at(&fd);
	return is_written && !rename(draft, path) ? 0 : pc_fail_errno("cannot write %s", path);
}

/* The list comes first, so that the gate is never there without it. */
static int install(const char *directory, char **patterns)
{
	__free char *program = NULL, *list = pc_strdup("");
	size_t len;

	for (; *patterns; patterns++) {
		__free char *earlier = list;

		list = pc_format("%s%s\n", earlier, *patterns);
	}
	PC_TRY(pc_file_read(AT_FDCWD, SELF, SIZE_MAX, &program, &len));
	PC_TRY(pc_dir_create(directory, 0700));
	PC_TRY(put_file(directory, EXEMPT, list, strlen(list), 0600));
	return put_file(directory, "portcullis-gate", program, len, 0700);
}

static bool is_exempt(const char *namespace)
{
	__free char *self = pc_file_read_link(AT_FDCWD, SELF), *list = NULL;
	__free char *path = pc_format("%s/" EXEMPT, self ? dirname(self) : "");
	char *rest = pc_file_read(AT_FDCWD, path, SIZE_MAX, &list, NULL) ? NULL : list, *pattern;

	while ((pattern = strsep(&rest, "\n")))
		if (*pattern && pc_pattern_matches(pattern, namespace))
			return true;
	return false;
}

static char *find_pass_at(const char *cgroup_path)
{
	__strings pc_strings instances = { 0 };
	struct stat cgroup;

	if (!stat(cgroup_path, &cgroup))
		pc_dir_list(AT_FDCWD, PC_PIN_ROOT, DT_DIR, &instances);
	pc_vec_each(name, &instances) {
		__free char *pins = pc_format(PC_PIN_ROOT "/%s", *name);
		__free char *admission = pc_admitted_pod_path(pins, cgroup.st_ino);

		if (pc_admitted_pod_sandbox(admission) >= 0)
			return pc_take(admission);
	}
	return NULL;
}

static int check(const json_t *state)
{
	const json_t *annotations = json_object_get(state, "annotations");
	const struct keys *keys = keys_for(state);
	const char *namespace = pc_json_string(annotations, keys->namespace);
	pid_t pid = (pid_t)pc_json_number(state, "pid");
	__free char *cgroup = NULL, *admission = NULL;
	char *slash;

	if (pid <= 0)
		return pc_fail(EINVAL, "standard input is not a container's state");
	if (is_exempt(namespace) ||
	    pc_unwatched_pod_is_admitted(getenv("PORTCULLIS_STATE_DIR") ?: PC_DEFAULT_STATE_DIR,
					 pc_json_string(annotations, keys->uid)))
		return 0;
	PC_TRY(pc_cgroup_of(pid, &cgroup));
	while (!admission && (slash = strrchr(cgroup, '/')) && slash != cgroup) {
		*slash = 0;
		admission = find_pass_at(cgroup);
	}
	if (!admission)
		return pc_fail(
			EAGAIN,
			"this node's agent has not admitted the pod %s/%s; it will start once the agent runs and has its policy",
			namespace, pc_json_string(annotations, keys->pod));
	if (pc_admitted_pod_add_container(admission, pid,
					  pc_json_string(annotations, keys->container)) < 0)
		pc_say("warning: %s", pc_error_message());
	return pc_admitted_pod_mount(admission, pc_admitted_pod_sandbox(admission), pid, false);
}

int main(int argc, char **argv)
{
	json_auto_t *state =
		argc > 1 ? NULL : json_loadf(stdin, JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, NULL);
	int result;

	if (argc > 2 && !strcmp(argv[1], "install"))
		result = install(argv[2], argv + 3);
	else if (argc > 2 && !strcmp(argv[1], "add-to-spec"))
		result = pc_gate_add_to_spec(argv[2], argc > 3 && !strcmp(argv[3], "--from-ctr"));
	else if (argc == 8 && !strcmp(argv[1], "pause"))
		result = pc_gate_pause(argv[3], argv[4], argv[5], argv[6], argv[7]);
	else if (argc > 1)
		result = pc_fail(
			EINVAL,
			"usage: portcullis-gate [install DIRECTORY PATTERN... | add-to-spec GATE [--from-ctr]]");
	else
		result = check(state);
	if (result)
		pc_say("%s", pc_error_message());
	return result ? PC_EXIT_FAILURE : 0;
}
