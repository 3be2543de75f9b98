// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <fcntl.h>

#include "base/file.h"
#include "unit/unit.h"

void pc_test_register(const char *suite, const char *name, CU_TestFunc function)
{
	if (!CU_registry_initialized())
		CU_initialize_registry();
	CU_add_test(CU_get_suite(suite) ?: CU_add_suite(suite, NULL, NULL), name, function);
}

void pc_test_text(const char *got, const char *wanted, bool whole, const char *file, int line)
{
	__free char *message = pc_format("got \"%s\", wanted \"%s\"", got ?: "(null)", wanted);

	CU_assertImplementation(got && (whole ? !strcmp(got, wanted) : !!strstr(got, wanted)), line,
				message, file, "", CU_FALSE);
}

void pc_test_write(const char *path, const void *bytes, size_t len)
{
	__close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

	CU_ASSERT_EQUAL(write(fd, bytes, len), (ssize_t)len);
}

int main(void)
{
	char scratch[] = "/tmp/portcullis-unit-XXXXXX";
	bool failed;

	if (!mkdtemp(scratch) || chdir(scratch))
		return 1;
	failed = CU_basic_run_tests() || CU_get_number_of_failures();
	CU_cleanup_registry();
	return pc_dir_remove(AT_FDCWD, scratch) || failed;
}
