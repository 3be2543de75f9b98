// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/certificates.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"

#define BUNDLE_MAX (4 << 20)

const char *const pc_system_bundles[] = {
	"/etc/ssl/certs/ca-certificates.crt",
	"/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/ssl/ca-bundle.pem",
	"/etc/ssl/cert.pem",
	NULL,
};

int pc_certificates_read(const char *path, char **text)
{
	__free char *all = NULL;
	struct stat file;
	char *out, *end;

	if (!stat(path, &file) && !S_ISREG(file.st_mode))
		return pc_fail(EINVAL, "%s is not a regular file; name one with PEM certificates",
			       path);
	PC_TRY(pc_file_read(AT_FDCWD, path, BUNDLE_MAX, &all, NULL));
	out = all;
	for (char *at = all; (at = strstr(at, PC_PEM_BEGIN)) && (end = strstr(at, PC_PEM_END));) {
		size_t len = end + strlen(PC_PEM_END) - at;

		memmove(out, at, len);
		out += len;
		at += len;
		if (*at) { /* only the last can lack the room */
			*out++ = '\n';
			at++;
		}
	}
	if (out == all)
		return pc_fail(EINVAL, "%s holds no PEM certificate, which begins with %s", path,
			       PC_PEM_BEGIN);
	*text = pc_format("%.*s%s", (int)(out - all), all, out[-1] == '\n' ? "" : "\n");
	return 0;
}

char *pc_certificates_of_system(void)
{
	char *text;

	for (const char *const *path = pc_system_bundles; *path; path++)
		if (!pc_certificates_read(*path, &text))
			return text;
	return pc_strdup("");
}
