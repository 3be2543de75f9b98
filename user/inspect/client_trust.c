// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "inspect/client_trust.h"

#include <inttypes.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "confine/environment.h"
#include "loader/instance.h"
#include "policy/certificates.h"
#include "sys/mounts.h"

char *pc_client_trust_directory(uint64_t session)
{
	return pc_format(PC_HOST_CA_ROOT "/" PC_ID_FORMAT, session);
}

static int begin_on_host(struct pc_ca_bundles *b)
{
	if (mkdir(PC_HOST_CA_ROOT, 0755) ? errno != EEXIST : chmod(PC_HOST_CA_ROOT, 0755))
		return pc_fail_errno("cannot create " PC_HOST_CA_ROOT);
	return pc_ca_bundles_open(b) ?: pc_ca_bundles_make_defaults(b);
}

int pc_client_trust_give_command(uint64_t session, const char *certificates,
				 pc_strings *environment, pc_strings *covers)
{
	__free char *directory = pc_client_trust_directory(session);
	__ca_bundles struct pc_ca_bundles b =
		pc_ca_bundles_new(directory, certificates, environment);

	PC_TRY(begin_on_host(&b));
	PC_TRY(pc_ca_bundles_make_for_both(&b));
	pc_vec_each(path, &b.covers)
		pc_vec_push(covers, pc_take(*path));
	for (size_t i = 0; i < b.assignments.len; i += 2)
		pc_environment_set(environment, b.assignments.items[i], b.assignments.items[i + 1]);
	return 0;
}

/* In the mounts that we are visiting. A cover must not propagate to the host. */
static int cover(int proc, const pc_strings *covers)
{
	__mounts struct pc_mounts mounts = { 0 };

	PC_TRY(pc_mounts_read_at(proc, "self/mountinfo", &mounts));
	for (size_t i = 0; i < covers->len; i += 2) {
		const struct pc_mount *below = pc_mounts_find(&mounts, covers->items[i]);

		if (!below || mount(NULL, below->point, NULL, MS_SLAVE, NULL))
			return pc_fail_errno("cannot cover %s", covers->items[i]);
	}
	return pc_mount_cover_files(covers);
}

static int visit_command(int proc, void *bundles)
{
	struct pc_ca_bundles *b = bundles;

	return pc_ca_bundles_make_for_covers(b) ?: cover(proc, &b->covers);
}

int pc_client_trust_offer(uint64_t session, const char *certificates, const pc_strings *environment,
			  pid_t command)
{
	__free char *directory = pc_client_trust_directory(session);
	__ca_bundles struct pc_ca_bundles b =
		pc_ca_bundles_new(directory, certificates, environment);

	PC_TRY(begin_on_host(&b));
	PC_TRY(pc_ca_bundles_make_for_variables(&b));
	if (command && pc_mount_view_visit(&(struct pc_mount_view){ command }, visit_command, &b))
		pc_say("warning: cannot give the command its session's CA: %s", pc_error_message());
	return 0;
}

int pc_client_trust_offer_more(uint64_t session, const pc_strings *variables)
{
	__free char *directory = pc_client_trust_directory(session);
	__free char *path = pc_format("%s/environment", directory);
	__close int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);

	pc_vec_each(variable, variables)
		if (dprintf(fd, "%s\n", *variable) < 0)
			return pc_fail_errno("cannot write %s", path);
	return 0;
}

int pc_client_trust_extend(uint64_t session, const char *certificates)
{
	__free char *directory = pc_client_trust_directory(session);
	__ca_bundles struct pc_ca_bundles b = pc_ca_bundles_new(directory, certificates, NULL);

	return pc_ca_bundles_open(&b) ?: pc_ca_bundles_extend(&b);
}

int pc_client_trust_link(uint64_t session, const char *unit)
{
	__free char *directory = pc_client_trust_directory(session);
	__free char *link = pc_format(PC_HOST_CA_ROOT "/%s", unit);

	return access(directory, F_OK) ? 0 : pc_file_put_link(link, directory);
}

/* The directory above stays, as the host agent's unit has it mounted. */
void pc_client_trust_remove(uint64_t session)
{
	__free char *directory = pc_client_trust_directory(session);
	__strings pc_strings units = { 0 };

	if (access(directory, F_OK))
		return;
	pc_dir_list(AT_FDCWD, PC_HOST_CA_ROOT, DT_LNK, &units);
	pc_vec_each(unit, &units) {
		__free char *link = pc_format(PC_HOST_CA_ROOT "/%s", *unit);
		__free char *target = pc_file_read_link(AT_FDCWD, link);

		if (target && !strcmp(target, directory))
			unlink(link);
	}
	pc_dir_remove(AT_FDCWD, directory);
}

void pc_client_trust_container_variables(const pc_strings *environment, pc_strings *added)
{
	pc_ca_bundles_list_variables(PC_CONTAINER_CA_DIRECTORY, environment, added);
}

bool pc_client_trust_is_expected(const pc_strings *environment)
{
	pc_vec_each(entry, environment)
		if (strstr(*entry, "=" PC_CONTAINER_CA_DIRECTORY "/"))
			return true;
	return false;
}

struct visit {
	struct pc_ca_bundles *bundles;
	struct stat own_devices, host_devices; /* the host agent has a /dev of its own */
};

/* An image that has no CAs yet gets the host's. */
static int fill_container(struct pc_ca_bundles *b)
{
	__free char *own = pc_certificates_of_system();
	bool has_covers;

	if (*own) {
		free(b->system);
		b->system = pc_take(own);
	}
	PC_TRY(pc_ca_bundles_open(b));
	has_covers = pc_ca_bundles_have_any(b);
	PC_TRY(pc_ca_bundles_extend(b));
	if (has_covers)
		return 0;
	PC_TRY(pc_ca_bundles_make_defaults(b));
	return *b->certificates ? pc_ca_bundles_make_for_covers(b) : 0;
}

/* In a user namespace, only the owner of its /dev can make files there. */
static int visit_container(int proc, void *context)
{
	struct visit *v = context;
	struct stat devices;
	int result;

	if (lstat("/dev", &devices) || !S_ISDIR(devices.st_mode) ||
	    devices.st_dev == v->own_devices.st_dev || devices.st_dev == v->host_devices.st_dev)
		return pc_fail(ENOTSUP, "it has no /dev of its own");
	setfsgid(devices.st_gid);
	setfsuid(devices.st_uid);
	result = fill_container(v->bundles);
	setfsuid(geteuid());
	setfsgid(getegid());
	return result ?: cover(proc, &v->bundles->covers);
}

static int give_container(const struct pc_mount_view *view, const char *certificates,
			  const pc_strings *environment)
{
	__ca_bundles struct pc_ca_bundles b =
		pc_ca_bundles_new(PC_CONTAINER_CA_DIRECTORY, certificates, environment);
	struct visit v = { &b };

	stat("/dev", &v.own_devices);
	stat("/proc/1/root/dev", &v.host_devices);
	return pc_mount_view_visit(view, visit_container, &v);
}

int pc_client_trust_give_container(const struct pc_mount_view *view, const char *certificates,
				   const pc_strings *environment)
{
	int result = *certificates || pc_client_trust_is_expected(environment) ?
			     give_container(view, certificates, environment) :
			     0;

	return result ? pc_context(result, "cannot give the container its session's CA") : 0;
}
