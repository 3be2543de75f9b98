/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Text files that are built into the program. The Makefile names them as prerequisites. */
#pragma once

/* The path is from the top of the tree, where the compiler runs. */
#define PC_EMBEDDED_FILE(path) ".incbin \"" path "\"\n"

/* Any other would be reached through the GOT, which on arm64 has no place for a local label. */
#define PC_EMBEDDED_LABEL(name) extern const char name[] __attribute__((visibility("hidden")))

/* Defines the string @name, which is those files in a row. */
#define PC_EMBED(name, files)    \
	PC_EMBEDDED_LABEL(name); \
	__asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection")
