/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Text files that are built into the program. The Makefile names them as prerequisites. */
#pragma once

/* The path is from the top of the tree, where the compiler runs. */
#define PC_EMBEDDED_FILE(path) ".incbin \"" path "\"\n"

/* Defines the string @name, which is those files in a row. */
#define PC_EMBED(name, files)     \
	extern const char name[]; \
	__asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection")
