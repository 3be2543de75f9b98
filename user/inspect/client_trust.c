// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "inspect/client_trust.h"

#include <glob.h>
#include <inttypes.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "confine/environment.h"
#include "inspect/keystore.h"
#include "loader/instance.h"
#include "policy/certificates.h"
#include "sys/mounts.h"

#define ONLY_OURS "ca.pem"
#define BUNDLE "bundle.pem"

static const struct variable {
	const char *name;
	const char *file;	/* for where it is not set; NULL to leave it so */
	bool is_a_default;	/* for tools whose own variable is not set */
	bool is_for_containers; /* no cover of the system's bundle does its job */
} variables[] = {
	{ "SSL_CERT_FILE", BUNDLE, true, true },
	{ "CURL_CA_BUNDLE", BUNDLE, true },
	{ "REQUESTS_CA_BUNDLE", BUNDLE, true, true },
	{ "GIT_SSL_CAINFO", BUNDLE },
	{ "CARGO_HTTP_CAINFO", BUNDLE },
	{ "AWS_CA_BUNDLE", BUNDLE, false, true },
	{ "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", BUNDLE, false, true },
	{ "NODE_EXTRA_CA_CERTS", ONLY_OURS, false, true },
	{ "DENO_CERT", ONLY_OURS, false, true },
	{ "PIP_CERT" },
	{ "npm_config_cafile" },
	{ "NPM_CONFIG_CAFILE" },
	{ "NIX_SSL_CERT_FILE" },
};

/* Python's, for a container that has been given no variables. */
#define CERTIFI "/usr/{,local/}lib/python3*/*-packages/{,pip/_vendor/}certifi/cacert.pem"

struct maker {
	const char *directory, *certificates;
	const pc_strings *environment;
	pc_strings assignments; /* names and values in turn */
	pc_strings covers;
	char *system; /* what the machine or the container trusts */
	bool is_container;
	unsigned int copies;
};

static void clear_maker(struct maker *m)
{
	pc_strings_clear(&m->assignments);
	pc_strings_clear(&m->covers);
	free(m->system);
}

char *pc_client_trust_directory(uint64_t session)
{
	return pc_format(PC_HOST_CA_ROOT "/" PC_ID_FORMAT, session);
}

/* A file that covers another has to change in place. */
static int put_file(const char *directory, const char *name, int flags, const void *bytes,
		    size_t len)
{
	__free char *path = pc_format("%s/%s", directory, name);
	__close int fd = open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, 0644);

	if (fd < 0 || fchmod(fd, 0644) || write(fd, bytes, len) != (ssize_t)len)
		return pc_fail_errno("cannot write %s", path);
	return 0;
}

static int put_text(const struct maker *m, const char *name, const char *text)
{
	return put_file(m->directory, name, O_CREAT | O_EXCL, text, strlen(text));
}

static int put_bundle(const struct maker *m, const char *name, const char *before)
{
	__free char *text = pc_format("%s%s", before, m->certificates);

	return put_text(m, name, text);
}

static void push_pair(pc_strings *list, const char *first, char *second)
{
	pc_vec_push(list, pc_strdup(first));
	pc_vec_push(list, second);
}

/* Where an outer session has set it, the value is that one's bundle, which is kept like any other.
 */
static const char *value_of(const struct maker *m, const char *name)
{
	const char *value = pc_environment_get(m->environment, name);

	return value && *value && !pc_path_is_within(value, m->directory) ? value : NULL;
}

/* NULL if that file is missing, or has a cover already. */
static char *coverable(const struct maker *m, const char *path)
{
	__free char *real = realpath(path, NULL);

	return real && !pc_strings_contain(&m->covers, real) ? pc_take(real) : NULL;
}

static int make_main_bundle(struct maker *m)
{
	__free char *all = pc_strdup(m->system);

	for (const struct variable *v = variables; v < variables + PC_COUNT(variables); v++) {
		__free char *more = NULL, *so_far = NULL;

		if (!v->is_a_default || !value_of(m, v->name) ||
		    pc_certificates_read(value_of(m, v->name), &more) || strstr(all, more))
			continue;
		so_far = all;
		all = pc_format("%s%s", so_far, more);
	}
	for (const char *const *path = pc_system_bundles; *path; path++) {
		__free char *real = coverable(m, *path);

		if (real)
			push_pair(&m->covers, real, pc_format("%s/" BUNDLE, m->directory));
	}
	return put_bundle(m, BUNDLE, all) ?: put_bundle(m, ONLY_OURS, "");
}

/* With no @variable to change, the file itself is covered. One with no certificate is left alone.
 */
static int copy_bundle(struct maker *m, const char *path, const char *variable)
{
	__free char *name = pc_format("copy-%u.pem", ++m->copies), *text = NULL;
	__free char *real = variable ? NULL : coverable(m, path);

	if ((!variable && !real) || pc_certificates_read(path, &text))
		return 0;
	push_pair(variable ? &m->assignments : &m->covers, variable ?: real,
		  pc_format("%s/%s", m->directory, name));
	return put_bundle(m, name, text);
}

/* One in another format, or none, is stood in for by the system's CAs. */
static int copy_keystore(struct maker *m, const char *path, const char *name)
{
	__vec pc_bytes store = { 0 };

	if (!path || !pc_keystore_read(path, &store))
		pc_keystore_add(&store, m->system);
	pc_keystore_add(&store, m->certificates);
	return put_file(m->directory, name, O_CREAT | O_EXCL, store.items, store.len);
}

static void find_keystores(const struct maker *m, pc_strings *paths)
{
	__free char *search = pc_strdup(value_of(m, "PATH") ?: "");
	char *rest = search, *directory;

	if (value_of(m, "JAVA_HOME"))
		pc_vec_push(paths, pc_format("%s/lib/security/cacerts", value_of(m, "JAVA_HOME")));
	while ((directory = strsep(&rest, ":"))) {
		__free char *program = pc_format("%s/java", directory);
		__free char *real = *directory == '/' ? realpath(program, NULL) : NULL;

		if (!real)
			continue;
		*strrchr(real, '/') = 0;
		pc_vec_push(paths, pc_format("%s/../lib/security/cacerts", real));
		break;
	}
	pc_vec_push(paths, pc_strdup("/etc/ssl/certs/java/cacerts"));
	pc_vec_push(paths, pc_strdup("/etc/pki/java/cacerts"));
}

/* A link that the command's user has made must not have some other file covered. */
static int cover_keystores(struct maker *m)
{
	__strings pc_strings paths = { 0 };

	find_keystores(m, &paths);
	pc_vec_each(path, &paths) {
		__free char *real = coverable(m, *path),
			    *name = pc_format("copy-%u.jks", ++m->copies);

		if (!real || strcmp(basename(real), "cacerts") != 0)
			continue;
		PC_TRY(copy_keystore(m, real, name));
		push_pair(&m->covers, real, pc_format("%s/%s", m->directory, name));
	}
	return 0;
}

/* Java and apt go by no variable that names a bundle. */
static int write_environment(struct maker *m)
{
	__free char *apt = pc_format("Acquire::https::CAInfo \"%s/" BUNDLE "\";\n", m->directory);
	const char *options = value_of(m, "JAVA_TOOL_OPTIONS");
	__strings pc_strings keystores = { 0 };
	__free char *text = NULL;
	const char *keystore = NULL;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	for (size_t i = 0; i < m->assignments.len; i += 2)
		fprintf(out, "%s=%s\n", m->assignments.items[i], m->assignments.items[i + 1]);
	if (!value_of(m, "APT_CONFIG"))
		fprintf(out, "APT_CONFIG=%s/apt.conf\n", m->directory);
	fprintf(out, "JAVA_TOOL_OPTIONS=-Djavax.net.ssl.trustStore=%s/bundle.jks%s%.*s\n",
		m->directory, options ? " " : "", (int)strcspn(options ?: "", "\r\n"),
		options ?: "");
	fclose(out);
	find_keystores(m, &keystores);
	pc_vec_each(path, &keystores)
		keystore = keystore ?: access(*path, F_OK) ? NULL : *path;
	PC_TRY(copy_keystore(m, keystore, "bundle.jks"));
	return put_text(m, "apt.conf", apt) ?: put_text(m, "environment", text);
}

static int make_bundles(struct maker *m)
{
	PC_TRY(make_main_bundle(m));
	for (const struct variable *v = variables; v < variables + PC_COUNT(variables); v++) {
		if (value_of(m, v->name))
			PC_TRY(copy_bundle(m, value_of(m, v->name),
					   m->is_container ? NULL : v->name));
		else if (v->file)
			push_pair(&m->assignments, v->name,
				  pc_format("%s/%s", m->directory, v->file));
	}
	return 0;
}

static int make_directory(const char *path)
{
	if (mkdir(path, 0755) ? errno != EEXIST : chmod(path, 0755))
		return pc_fail_errno("cannot create %s", path);
	return 0;
}

int pc_client_trust_make(uint64_t session, const char *certificates, pc_strings *environment,
			 pc_strings *covers)
{
	__free char *directory = pc_client_trust_directory(session);
	__cleanup(clear_maker) struct maker m = { directory, certificates, environment,
						  .system = pc_certificates_of_system() };

	PC_TRY(make_directory(PC_HOST_CA_ROOT));
	PC_TRY(make_directory(directory));
	PC_TRY(make_bundles(&m));
	if (!covers)
		return write_environment(&m);
	PC_TRY(cover_keystores(&m));
	pc_vec_each(path, &m.covers)
		pc_vec_push(covers, pc_take(*path));
	for (size_t i = 0; i < m.assignments.len; i += 2)
		pc_environment_set(environment, m.assignments.items[i], m.assignments.items[i + 1]);
	return 0;
}

int pc_client_trust_extend(uint64_t session, const char *certificate)
{
	__free char *directory = pc_client_trust_directory(session);
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_REG, &names);
	pc_vec_each(name, &names) {
		__free char *path = pc_format("%s/%s", directory, *name);
		__vec pc_bytes store = { 0 };

		if (!strcmp(strrchr(*name, '.') ?: "", ".pem")) {
			PC_TRY(put_file(directory, *name, O_APPEND, certificate,
					strlen(certificate)));
		} else if (pc_keystore_read(path, &store)) {
			pc_keystore_add(&store, certificate);
			PC_TRY(put_file(directory, *name, 0, store.items, store.len));
		}
	}
	return 0;
}

void pc_client_trust_remove(uint64_t session)
{
	__free char *directory = pc_client_trust_directory(session);

	pc_dir_remove(AT_FDCWD, directory);
}

void pc_client_trust_container_variables(const pc_strings *environment, pc_strings *added)
{
	for (const struct variable *v = variables; v < variables + PC_COUNT(variables); v++)
		if (v->is_for_containers && !pc_environment_get(environment, v->name))
			pc_vec_push(added, pc_format("%s=" PC_CONTAINER_CA_DIRECTORY "/%s", v->name,
						     v->file));
}

static int copy_pythons_bundles(struct maker *m)
{
	glob_t found = { 0 };
	int result = 0;

	glob(CERTIFI, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; !result && i < found.gl_pathc; i++)
		result = copy_bundle(m, found.gl_pathv[i], NULL);
	globfree(&found);
	return result;
}

/* A cover must not propagate to the host. */
static int cover_in_container(int proc, const pc_strings *covers)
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

struct visit {
	struct maker maker;
	struct stat own_devices;
};

static int fill_container(struct maker *m)
{
	__free char *own = pc_certificates_of_system();

	if (*own) {
		free(m->system);
		m->system = pc_take(own);
	}
	PC_TRY(make_directory(m->directory));
	PC_TRY(make_bundles(m));
	return *m->certificates ? copy_pythons_bundles(m) ?: cover_keystores(m) : 0;
}

/* In a user namespace, only the owner of its /dev can make files there. */
static int visit_container(int proc, void *context)
{
	struct visit *v = context;
	struct stat devices;
	int result;

	if (stat("/dev", &devices) || devices.st_dev == v->own_devices.st_dev)
		return pc_fail(ENOTSUP, "it has no /dev of its own");
	if (!access(PC_CONTAINER_CA_DIRECTORY, F_OK)) /* an engine calls the hook twice */
		return 0;
	setfsgid(devices.st_gid);
	setfsuid(devices.st_uid);
	result = fill_container(&v->maker);
	setfsuid(geteuid());
	setfsgid(getegid());
	return result ?: *v->maker.certificates ? cover_in_container(proc, &v->maker.covers) : 0;
}

int pc_client_trust_give_container(const struct pc_mount_view *view, const char *certificates,
				   const pc_strings *environment)
{
	struct visit v = { { PC_CONTAINER_CA_DIRECTORY, certificates, environment,
			     .is_container = true } };
	bool is_expected = *certificates;
	int result;

	pc_vec_each(entry, environment)
		is_expected |= !!strstr(*entry, "=" PC_CONTAINER_CA_DIRECTORY "/");
	if (!is_expected)
		return 0;
	stat("/dev", &v.own_devices);
	v.maker.system = pc_certificates_of_system(); /* for an image that has no CAs yet */
	result = pc_mount_view_visit(view, visit_container, &v);
	clear_maker(&v.maker);
	return result ? pc_context(result, "cannot give the container its session's CA") : 0;
}
