/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Recorded sessions, read one at a time and whole, since a call depends on the lookups before it.
 */
#pragma once

#include <string.h>

#include "base/progress.h"
#include "base/text.h"
#include "store/events.h"
#include "store/sessions.h"

/* Fields left at zero match everything. The times are those of a session's start. */
struct pc_job_filter {
	const pc_strings *sessions;
	struct pc_session_filter set;
	int64_t since, until;
};

struct pc_jobs {
	struct pc_store *store;
	pc_session_rows rows; /* oldest first */
	struct pc_progress progress;
	uint64_t events;
};

/* Fails if there are none. Clear @jobs after a failure too. */
int pc_jobs_select(struct pc_jobs *jobs, struct pc_store *store,
		   const struct pc_job_filter *filter);
void pc_jobs_clear(struct pc_jobs *jobs);

/* What is missing from the files that were read, in words. */
int pc_jobs_gaps(const struct pc_jobs *jobs, json_t *gaps);

struct pc_job {
	const struct pc_session_row *row;
	char *name;	/* escaped */
	json_t *start;	/* the fields of `session_start`, or NULL */
	json_t *policy; /* the one that it ran under, or NULL; untrusted, so never loaded */
	json_t *gaps;	/* why its record is incomplete, in words */
};

int pc_job_open(struct pc_job *job, const struct pc_jobs *jobs, const struct pc_session_row *row);
void pc_job_clear(struct pc_job *job);

#define __jobs __cleanup(pc_jobs_clear)

/* The value of a key under `network` in the policy that it ran under. */
const json_t *pc_job_setting(const struct pc_job *job, const char *key);

typedef int pc_job_visitor(const struct pc_event_row *event, const json_t *fields, void *context);

/* Visits the events that a policy has a say in, in their order. */
int pc_job_read(struct pc_jobs *jobs, const struct pc_job *job, pc_job_visitor *visit,
		void *context);

/* Adds the program that acted in an event to the set @programs, which keeps the first few. */
void pc_programs_add(json_t *programs, const json_t *fields);
void pc_programs_merge(json_t *programs, json_t *more);

/* As in "curl, git". */
char *pc_programs_format(json_t *programs);

/* Whether the array @list has the string @text. */
bool pc_json_lists(const json_t *list, const char *text);
