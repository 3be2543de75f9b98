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
	__free char *all = NULL, *found = NULL;
	size_t len;
	char *out;

	PC_TRY(pc_file_read_regular(path, BUNDLE_MAX, &all, &len));
	/* Even if markers overlap, the END that a block gains is not twice as long as its BEGIN. */
	out = found = pc_alloc(3 * len + 1);
	for (const char *at = all, *end;
	     (at = strstr(at, PC_PEM_BEGIN)) && (end = strstr(at, PC_PEM_END)); at = end)
		out = stpcpy(mempcpy(out, at, end - at), PC_PEM_END "\n");
	if (out == found)
		return pc_fail(EINVAL, "%s holds no PEM certificate, which begins with %s", path,
			       PC_PEM_BEGIN);
	*text = pc_take(found);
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
