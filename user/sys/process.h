/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Facts about processes, from /proc. */
#pragma once

#include "base/memory.h"

struct pc_process_stat {
	char comm[64];
	pid_t parent;
	uint64_t started; /* with the pid and the boot's id, this names a process for good */
};

/* Fails if there is no such process, or only its zombie. */
int pc_process_stat(pid_t pid, struct pc_process_stat *stat);

/* Whether the process that had this id at the time @started still runs. */
bool pc_process_is_alive(pid_t pid, uint64_t started);

/* Its real user id. */
int pc_process_user(pid_t pid, uid_t *uid);

/* Whether its bounding set has any of these @capabilities, each a bit. */
bool pc_process_may_gain(pid_t pid, uint64_t capabilities);

/* Appends the words of its command line, if it still runs. */
void pc_process_words(pid_t pid, pc_strings *words);

/* Whether the caller has the same @link in /proc as @pid has, such as "ns/net" or "root". */
bool pc_process_shares(pid_t pid, const char *link);

/* The same for two, of which 0 is the caller. */
bool pc_processes_share(pid_t one, pid_t other, const char *link);

typedef PC_VEC(pid_t) pc_pids;

/* Appends the ids of all processes. */
void pc_process_list(pc_pids *pids);

/* Only those of this @name in our pid namespace, and only root's, as anyone can choose a name. */
void pc_process_find_daemons(const char *name, pc_pids *pids);

const char *pc_boot_id(void);

bool pc_process_has_open(pid_t pid, const char *path);
