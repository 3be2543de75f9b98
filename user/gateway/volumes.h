/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A request's use of the volumes behind a URL. The kernel keeps the labels; see bpf/file/url.h. */
#pragma once

#include "gateway/plan.h"
#include "http/layouts.h"

#define PC_STATUS_UNSENT 1

struct pc_volume_request {
	const char *method, *target;
	const char *destination; /* of a MOVE or a COPY, or NULL */
	const struct pc_head *head;
};

/* It borrows nothing, as a reload may replace the plan before the answer comes. */
struct pc_volume_use {
	struct pc_effect effect;
	struct pc_url_request request;
	char *url, *top, *from; /* the first two are the volume's */
	__u64 hash_key[2];
	bool is_prepared;
	bool has_prefix; /* S3 lists only what is below that; another server ignores it */

	/* For the fleet. The paths are from the server's top. */
	char *server, *whole_path, *source;
	uint64_t number;
	bool is_in_fleet; /* its change has begun there */
	struct pc_label *fleet_writers;
};

struct pc_volume_uses {
	PC_VEC(struct pc_volume_use) list;
	unsigned int status; /* the server's; 0 if it is not known */
	bool fleet_knows_taint;
};

void pc_volume_uses_clear(struct pc_volume_uses *uses);
bool pc_volume_uses_change(const struct pc_volume_uses *uses);

/*
 * These two fail with -EPERM for a denial, -ENOENT for a miss, and -EINVAL if it is ambiguous. The
 * first labels what the request may change. The second judges what the answer holds.
 */
int pc_volumes_begin(struct pc_volume_uses *uses, const struct pc_steered *connection,
		     const struct pc_request_host *host, const struct pc_volume_request *request);
int pc_volumes_read(struct pc_volume_uses *uses, const struct pc_steered *connection,
		    const struct pc_head *answer);

/*
 * Call before each part of the request's body goes on. It fails if the fleet cannot be told of a
 * new taint.
 */
int pc_volumes_follow_taint(struct pc_volume_uses *uses, const struct pc_steered *connection);

/* Settles those labels by the status, unless that has been done. @answer may be NULL. */
void pc_volumes_settle(struct pc_volume_uses *uses, const struct pc_steered *connection,
		       const struct pc_head *answer);
