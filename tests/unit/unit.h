/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
#pragma once

#include <CUnit/Basic.h>
#include <string.h>

#include "base/memory.h"

void pc_test_register(const char *suite, const char *name, CU_TestFunc function);

#define TEST(name)                                                \
	static void name(void);                                   \
	__attribute__((constructor)) static void add_##name(void) \
	{                                                         \
		pc_test_register(__FILE__, #name, name);          \
	}                                                         \
	static void name(void)

/* These show both strings on failure, which tells the rows of a table apart. */
void pc_test_text(const char *got, const char *wanted, bool whole, const char *file, int line);

#define ASSERT_TEXT(got, wanted) pc_test_text(got, wanted, true, __FILE__, __LINE__)
#define ASSERT_HOLDS(got, wanted) pc_test_text(got, wanted, false, __FILE__, __LINE__)

/* Writes a file in the working directory, which is a scratch one. */
void pc_test_write(const char *path, const void *bytes, size_t len);

#define WRITE(path, literal) pc_test_write(path, literal, sizeof(literal) - 1)
