/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Small files and directories. Paths are relative to @dir, which may be AT_FDCWD. */
#pragma once

#include <fcntl.h>

#include "base/memory.h"

/* Reads a whole file, adding a NUL. Fails with -EFBIG past @max bytes. @len may be NULL. */
int pc_file_read(int dir, const char *path, size_t max, char **text, size_t *len);

/* The same for a path at which another may put a FIFO, which would keep us waiting. */
int pc_file_read_regular(const char *path, size_t max, char **text, size_t *len);

int pc_file_write(int dir, const char *path, const char *text);

/* The target of a symbolic link, or NULL. */
char *pc_file_read_link(int dir, const char *path);

/* Makes a symbolic link, in place of any that is there. No moment has neither. */
int pc_file_put_link(const char *path, const char *target);

/* Like realpath, but what does not exist is kept as written. The last name only if @follow. */
char *pc_path_resolve(const char *path, bool follow);

/* Creates a directory and its parents. */
int pc_dir_create(const char *path, mode_t mode);

/* Lists the entries of one d_type, or of all with DT_UNKNOWN. A missing directory has none. */
void pc_dir_list(int dir, const char *path, unsigned char type, pc_strings *names);

/* Removes a directory of bpffs with all in it. A missing one is no error. */
int pc_dir_remove(int dir, const char *path);

/* The handle that leads to the file @fd wherever it is moved, as text; "" if there is none. */
char *pc_file_handle(int fd);

/*
 * Opens such a directory with O_PATH. @near is a directory on its filesystem. -ESTALE: it is gone.
 */
int pc_dir_open_handle(int near, const char *text);
