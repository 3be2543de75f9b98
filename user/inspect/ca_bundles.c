// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "inspect/ca_bundles.h"

#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "confine/environment.h"
#include "inspect/keystore.h"
#include "policy/certificates.h"

#define BUNDLE "bundle.pem"
#define OURS_MAX (1 << 20)
#define TRUST_STORE "-Djavax.net.ssl.trustStore"

/* Python's, for programs that have been given no variables. */
#define CERTIFI "/usr/{,local/}lib/python3*/*-packages/{,pip/_vendor/}certifi/cacert.pem"

/* A variable overrides a tool's own settings, so none is set where a cover will do. */
static const struct variable {
	const char *name;
	const char *file;  /* for where it is not set; NULL to leave it so */
	bool is_a_default; /* for tools whose own variable is not set */
	bool is_essential; /* no cover of the system's bundle does its job */
} variables[] = {
	{ "SSL_CERT_FILE", BUNDLE, true, true },
	{ "CURL_CA_BUNDLE", BUNDLE, true },
	{ "REQUESTS_CA_BUNDLE", BUNDLE, true, true },
	{ "GIT_SSL_CAINFO", BUNDLE },
	{ "CARGO_HTTP_CAINFO", BUNDLE },
	{ "AWS_CA_BUNDLE", BUNDLE, false, true },
	{ "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", BUNDLE, false, true },
	{ "NODE_EXTRA_CA_CERTS", PC_CA_BUNDLE_OF_OURS, false, true },
	{ "DENO_CERT", PC_CA_BUNDLE_OF_OURS, false, true },
	{ "PIP_CERT" },
	{ "npm_config_cafile" },
	{ "NPM_CONFIG_CAFILE" },
	{ "NIX_SSL_CERT_FILE" },
};

struct pc_ca_bundles pc_ca_bundles_new(const char *directory, const char *certificates,
				       const pc_strings *environment)
{
	return (struct pc_ca_bundles){ directory, certificates, environment,
				       pc_certificates_of_system(), -1 };
}

void pc_ca_bundles_clear(struct pc_ca_bundles *b)
{
	pc_strings_clear(&b->assignments);
	pc_strings_clear(&b->covers);
	pc_close_at(&b->fd);
	free(b->system);
}

int pc_ca_bundles_open(struct pc_ca_bundles *b)
{
	bool is_new = !mkdir(b->directory, 0755);

	if (is_new || errno == EEXIST)
		b->fd = open(b->directory, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (b->fd < 0 || (is_new && fchmod(b->fd, 0755)))
		return pc_fail_errno("cannot create %s", b->directory);
	return 0;
}

/* A file that covers another has to change in place. With O_EXCL, one that is there will do. */
static int put_file(const struct pc_ca_bundles *b, const char *name, int flags, const void *bytes,
		    size_t len)
{
	__close int fd =
		openat(b->fd, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC | flags, 0644);

	if (fd < 0 && errno == EEXIST)
		return 0;
	if (fd < 0 || ((flags & O_CREAT) && fchmod(fd, 0644)) ||
	    write(fd, bytes, len) != (ssize_t)len)
		return pc_fail_errno("cannot write %s/%s", b->directory, name);
	return 0;
}

static int put_text(const struct pc_ca_bundles *b, const char *name, const char *text)
{
	return put_file(b, name, O_CREAT | O_EXCL, text, strlen(text));
}

static int put_bundle(const struct pc_ca_bundles *b, const char *name, const char *before)
{
	if (!faccessat(b->fd, name, F_OK, AT_SYMLINK_NOFOLLOW))
		return 0;
	return put_text(b, name, before) ?:
		       put_file(b, name, O_APPEND, b->certificates, strlen(b->certificates));
}

/* Notes that @what, a variable or a file, is to lead to the copy @name. */
static void lead(const struct pc_ca_bundles *b, pc_strings *list, const char *what,
		 const char *name)
{
	pc_vec_push(list, pc_strdup(what));
	pc_vec_push(list, pc_format("%s/%s", b->directory, name));
}

/* An outer session's bundle is kept like any other, for as long as that session lasts. */
static const char *value_of(const struct pc_ca_bundles *b, const char *name)
{
	const char *value = pc_environment_get(b->environment, name);

	if (!value || !*value || pc_path_is_within(value, b->directory))
		return NULL;
	return pc_path_is_within(value, PC_HOST_CA_ROOT) && access(value, F_OK) ? NULL : value;
}

static void merge_file(char **all, const char *path)
{
	__free char *more = NULL;

	if (!pc_certificates_read(path, &more) && !strstr(*all, more))
		pc_text_append(all, "", more);
}

/* curl looks there only while CURL_CA_BUNDLE is not set. */
static void merge_directory(char **all, const char *directory)
{
	__strings pc_strings names = { 0 };

	if (directory && strcmp(directory, "/etc/ssl/certs") != 0)
		pc_dir_list(AT_FDCWD, directory, DT_UNKNOWN, &names);
	pc_vec_each(name, &names) {
		__free char *path = pc_format("%s/%s", directory, *name);

		if (!strcmp(strrchr(*name, '.') ?: "", ".0"))
			merge_file(all, path);
	}
}

int pc_ca_bundles_make_defaults(struct pc_ca_bundles *b)
{
	__free char *all = pc_strdup(b->system);

	for (const struct variable *v = variables; v < variables + PC_COUNT(variables); v++)
		if (v->is_a_default && value_of(b, v->name))
			merge_file(&all, value_of(b, v->name));
	merge_directory(&all, value_of(b, "SSL_CERT_DIR"));
	return put_bundle(b, BUNDLE, all) ?: put_bundle(b, PC_CA_BUNDLE_OF_OURS, "");
}

/* A file that holds no certificate is left alone. */
static int copy_bundle(struct pc_ca_bundles *b, const char *path, const char *stem,
		       pc_strings *list, const char *what)
{
	__free char *name = pc_format("%s.pem", stem), *text = NULL;

	if (pc_certificates_read(path, &text))
		return 0;
	lead(b, list, what, name);
	return put_bundle(b, name, text);
}

static int assign_bundles(struct pc_ca_bundles *b, bool has_covers)
{
	for (const struct variable *v = variables; v < variables + PC_COUNT(variables); v++) {
		const char *value = value_of(b, v->name);

		if (value)
			PC_TRY(copy_bundle(b, value, v->name, &b->assignments, v->name));
		else if (v->file && (v->is_essential || !has_covers))
			lead(b, &b->assignments, v->name, v->file);
	}
	return 0;
}

/* One that cannot be read is stood in for by the system's CAs. */
static int copy_keystore(const struct pc_ca_bundles *b, const char *path, const char *name)
{
	__vec pc_buffer store = { 0 };

	if (!path || !pc_keystore_read(path, &store))
		pc_keystore_add(&store, b->system);
	pc_keystore_add(&store, b->certificates);
	return put_file(b, name, O_CREAT | O_EXCL, store.items, store.len);
}

/* Appends those that exist, the likeliest first. */
static void find_keystores(const struct pc_ca_bundles *b, pc_strings *paths)
{
	__free char *search = pc_strdup(value_of(b, "PATH") ?: "");
	__strings pc_strings guesses = { 0 };
	char *rest = search, *directory;

	if (value_of(b, "JAVA_HOME"))
		pc_vec_push(&guesses,
			    pc_format("%s/lib/security/cacerts", value_of(b, "JAVA_HOME")));
	while ((directory = strsep(&rest, ":"))) {
		__free char *program = pc_format("%s/java", directory);
		__free char *real = *directory == '/' ? realpath(program, NULL) : NULL;

		if (!real)
			continue;
		*strrchr(real, '/') = 0;
		pc_vec_push(&guesses, pc_format("%s/../lib/security/cacerts", real));
		break;
	}
	pc_vec_push(&guesses, pc_strdup("/etc/ssl/certs/java/cacerts"));
	pc_vec_push(&guesses, pc_strdup("/etc/pki/java/cacerts"));
	pc_vec_each(guess, &guesses)
		if (!access(*guess, F_OK))
			pc_vec_push(paths, pc_take(*guess));
}

/* The keystore that Java's options name, or NULL. The last one counts. */
static char *named_keystore(const char *options)
{
	const char *found = NULL;

	while (options && (options = strstr(options, TRUST_STORE "=")))
		found = options += strlen(TRUST_STORE "=");
	return found ? pc_format("%.*s", (int)strcspn(found, " \t\r\n"), found) : NULL;
}

/* Java says so whenever its variable is set, so with covers that is done only where it must be. */
static int assign_keystore(struct pc_ca_bundles *b, bool has_covers)
{
	const char *options = pc_environment_get(b->environment, "JAVA_TOOL_OPTIONS") ?: "";
	__free char *named = named_keystore(options);
	__strings pc_strings paths = { 0 };
	__vec pc_buffer store = { 0 };

	if (!named && has_covers)
		return 0;
	if (named && !access(named, F_OK) && !pc_keystore_read(named, &store)) {
		pc_say("warning: Java will refuse inspected hosts, because the keystore in JAVA_TOOL_OPTIONS is encrypted or not for all to read");
		return 0;
	}
	if (store.len)
		pc_vec_push(&paths, pc_take(named));
	find_keystores(b, &paths);
	pc_vec_push(&b->assignments, pc_strdup("JAVA_TOOL_OPTIONS"));
	pc_vec_push(&b->assignments,
		    pc_format("%.*s%s" TRUST_STORE "=%s/bundle.jks%s",
			      (int)strcspn(options, "\r\n"), options, *options ? " " : "",
			      b->directory,
			      store.len ? " " TRUST_STORE "Password=" PC_KEYSTORE_PASSWORD : ""));
	return copy_keystore(b, paths.len ? paths.items[0] : NULL, "bundle.jks");
}

/* In apt's config the last word counts. That is the user's, but not an outer session's. */
static int assign_apt_config(struct pc_ca_bundles *b, bool has_covers)
{
	const char *other = value_of(b, "APT_CONFIG");
	bool is_outer = other && pc_path_is_within(other, PC_HOST_CA_ROOT);
	__free char *include = other && !access(other, F_OK) ?
				       pc_format("#include \"%s\";\n", other) :
				       pc_strdup("");
	__free char *text =
		pc_format("%sAcquire::https::CAInfo \"%s/" BUNDLE "\";\n%s",
			  is_outer ? include : "", b->directory, is_outer ? "" : include);

	if (has_covers && !is_outer)
		return 0;
	lead(b, &b->assignments, "APT_CONFIG", "apt.conf");
	return put_text(b, "apt.conf", text);
}

static int assign_all(struct pc_ca_bundles *b, bool has_covers)
{
	PC_TRY(assign_bundles(b, has_covers && *b->system));
	return assign_keystore(b, has_covers) ?: assign_apt_config(b, has_covers);
}

/* NULL if that file is missing, or has a cover already. */
static char *coverable(const struct pc_ca_bundles *b, const char *path)
{
	__free char *real = realpath(path, NULL);

	return real && !pc_strings_contain(&b->covers, real) ? pc_take(real) : NULL;
}

/* A link that the command's user has made must not have some other file covered by a keystore. */
static int cover_system(struct pc_ca_bundles *b)
{
	__strings pc_strings keystores = { 0 };

	for (const char *const *path = pc_system_bundles; *path; path++) {
		__free char *real = coverable(b, *path);

		if (real)
			lead(b, &b->covers, real, BUNDLE);
	}
	find_keystores(b, &keystores);
	pc_vec_each(path, &keystores) {
		__free char *real = coverable(b, *path);
		__free char *name = pc_format("cover-%zu.jks", b->covers.len / 2);

		if (!real || strcmp(basename(real), "cacerts") != 0)
			continue;
		PC_TRY(copy_keystore(b, real, name));
		lead(b, &b->covers, real, name);
	}
	return 0;
}

static int cover_bundle(struct pc_ca_bundles *b, const char *path)
{
	__free char *real = path ? coverable(b, path) : NULL;
	__free char *stem = pc_format("cover-%zu", b->covers.len / 2);

	return real ? copy_bundle(b, real, stem, &b->covers, real) : 0;
}

int pc_ca_bundles_make_for_both(struct pc_ca_bundles *b)
{
	return assign_all(b, true) ?: cover_system(b);
}

/* Java's options can hold a password. With those, the file is for our caller alone. */
static bool set_readers(const struct pc_ca_bundles *b, int fd)
{
	uint64_t caller;

	if (!value_of(b, "JAVA_TOOL_OPTIONS"))
		return !fchmod(fd, 0644);
	return !pc_text_number(getenv("SUDO_UID") ?: "", UINT32_MAX, &caller) ||
	       !fchown(fd, caller, -1);
}

int pc_ca_bundles_make_for_variables(struct pc_ca_bundles *b)
{
	__close int fd = -1;
	bool ok;

	PC_TRY(assign_all(b, false));
	fd = openat(b->fd, "environment", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	ok = fd >= 0 && set_readers(b, fd);
	for (size_t i = 0; ok && i < b->assignments.len; i += 2)
		ok = dprintf(fd, "%s=%s\n", b->assignments.items[i], b->assignments.items[i + 1]) >
		     0;
	return ok ? 0 : pc_fail_errno("cannot write %s/environment", b->directory);
}

int pc_ca_bundles_make_for_covers(struct pc_ca_bundles *b)
{
	glob_t found = { 0 };
	int result = 0;

	PC_TRY(cover_system(b));
	for (const struct variable *v = variables; v < variables + PC_COUNT(variables); v++)
		PC_TRY(cover_bundle(b, value_of(b, v->name)));
	glob(CERTIFI, GLOB_BRACE, NULL, &found);
	for (size_t i = 0; !result && i < found.gl_pathc; i++)
		result = cover_bundle(b, found.gl_pathv[i]);
	globfree(&found);
	return result;
}

static char *read_ours(const struct pc_ca_bundles *b)
{
	struct stat file;
	char *text;

	if (fstatat(b->fd, PC_CA_BUNDLE_OF_OURS, &file, AT_SYMLINK_NOFOLLOW) ||
	    !S_ISREG(file.st_mode) ||
	    pc_file_read(b->fd, PC_CA_BUNDLE_OF_OURS, OURS_MAX, &text, NULL))
		return pc_strdup("");
	return text;
}

bool pc_ca_bundles_have_any(const struct pc_ca_bundles *b)
{
	__free char *ours = read_ours(b);

	return *ours;
}

static int add_to_copy(const struct pc_ca_bundles *b, const char *name, const char *certificate)
{
	const char *suffix = strrchr(name, '.') ?: "";
	__free char *path = pc_format("%s/%s", b->directory, name);
	__vec pc_buffer store = { 0 };

	if (!strcmp(suffix, ".pem"))
		return put_file(b, name, O_APPEND, certificate, strlen(certificate));
	if (strcmp(suffix, ".jks") != 0 || !pc_keystore_read(path, &store))
		return 0;
	pc_keystore_add(&store, certificate);
	return put_file(b, name, 0, store.items, store.len);
}

int pc_ca_bundles_extend(const struct pc_ca_bundles *b)
{
	__free char *ours = read_ours(b);
	__strings pc_strings names = { 0 };
	const char *at = b->certificates;

	pc_dir_list(b->fd, ".", DT_REG, &names);
	for (const char *end; (end = strstr(at, PC_PEM_END "\n")); at = end) {
		__free char *certificate = NULL;

		end += strlen(PC_PEM_END "\n");
		certificate = pc_must(strndup(at, end - at));
		if (strstr(ours, certificate))
			continue;
		pc_vec_each(name, &names)
			PC_TRY(add_to_copy(b, *name, certificate));
	}
	return 0;
}

void pc_ca_bundles_list_variables(const char *directory, const pc_strings *environment,
				  pc_strings *added)
{
	for (const struct variable *v = variables; v < variables + PC_COUNT(variables); v++)
		if (v->is_essential && !pc_environment_get(environment, v->name))
			pc_vec_push(added, pc_format("%s=%s/%s", v->name, directory, v->file));
}
