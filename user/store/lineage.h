/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Who took what from whom. Functions with @rows append JSON objects to that array. An event is
 * given as its fields, with `session_id`, `type`, `verdict` and `at`, its time in nanoseconds.
 */
#pragma once

#include "store/store.h"

/* @volumes is an array of {name, path}. */
int pc_store_add_volumes(struct pc_store *store, const json_t *volumes);
int pc_store_volumes(struct pc_store *store, json_t *rows);

/* Returns whether a policy has given the volume of that name `layout: npm`. */
int pc_store_is_npm_volume(struct pc_store *store, const char *name);

/* The event that tainted the session, other than in audit mode, or NULL. */
int pc_store_taint_of(struct pc_store *store, uint64_t session, json_t **event);

/* Its last `foreign` event, or NULL. */
int pc_store_last_foreign(struct pc_store *store, uint64_t session, json_t **event);

/* The last event that gives the file a path in a volume, or NULL. */
int pc_store_last_place(struct pc_store *store, uint64_t object, json_t **event);

/*
 * Returns whether @writer had taken work from @reader before @written, and no exchange
 * between the two has been reported yet.
 */
int pc_store_is_new_exchange(struct pc_store *store, uint64_t reader, uint64_t writer,
			     int64_t written);

/*
 * {writer, writer_id, foreign, consumed} for the session's chief writers, the most foreign first.
 */
int pc_store_sources(struct pc_store *store, uint64_t session, json_t *rows);

/*
 * {id, count, at} for those that it took from up to @time, or that took what it wrote from @time
 * on. No such write is later than `at`, and no such taking earlier.
 */
int pc_store_writers_of(struct pc_store *store, uint64_t session, int64_t time, json_t *rows);
int pc_store_readers_of(struct pc_store *store, uint64_t session, int64_t time, json_t *rows);

/* Of what @reader took from @writer: the newest write taken by @time; the first written since. */
int pc_store_taken_before(struct pc_store *store, uint64_t reader, uint64_t writer, int64_t time,
			  json_t **event);
int pc_store_taken_after(struct pc_store *store, uint64_t reader, uint64_t writer, int64_t time,
			 json_t **event);

/*
 * The four above leave out reads of ignored paths. This gives one such event, with `id` and
 * `count`, for each session that it took from up to @time, or that took what it wrote from @time
 * on.
 */
int pc_store_ignored_takings(struct pc_store *store, uint64_t session, int64_t time, bool later,
			     json_t *rows);

/* What passed from one session to another: written from one time on, and taken up to another. */
struct pc_passage {
	uint64_t writer, reader;
	int64_t written_since, taken_until;
	bool ignored; /* the reads of ignored paths, in place of the others */
};

/* {number, object_id, op, volume, path, directory, path_truncated} for its first @limit reads. */
int pc_store_passed(struct pc_store *store, const struct pc_passage *passage, int64_t limit,
		    json_t *rows);
int pc_store_event_numbered(struct pc_store *store, int64_t number, json_t **event);

/*
 * Returns whether the reader took the file of such a row from another writer too, or with
 * @or_itself, wrote to it as well.
 */
int pc_store_has_other_writer(struct pc_store *store, const struct pc_passage *passage,
			      const json_t *row, bool or_itself);

/* {volume, path} for each `unexpected_name` that it made from @time on. */
int pc_store_unexpected_names(struct pc_store *store, uint64_t session, int64_t time, json_t *rows);

/* {path, writer_id} for each file and writer that has been missed. Paths are the host's. */
int pc_store_misses(struct pc_store *store, json_t *rows);

/* {id, version}: the newest label of each of the JSON array @writers that has any. */
int pc_store_newest_labels(struct pc_store *store, const char *writers, json_t *rows);

/*
 * {id, host, at} for the sessions that called a `shared` host before this one last did up to @time,
 * or after this one did from @time on.
 */
int pc_store_sharers(struct pc_store *store, uint64_t session, int64_t time, bool later,
		     int64_t limit, json_t *rows);

/* The newest @limit `file` events with this path, and those of this file. */
int pc_store_changes_at(struct pc_store *store, const char *path, int64_t limit, json_t *rows);
int pc_store_changes_of(struct pc_store *store, uint64_t object, int64_t limit, json_t *rows);

/* The oldest @limit `file` events that wrote something below @path. */
int pc_store_first_writes_below(struct pc_store *store, const char *volume, const char *path,
				int64_t limit, json_t *rows);

/* {path, path_hex} for each path in @volume that an event has. */
int pc_store_paths_in(struct pc_store *store, const char *volume, json_t *rows);

/* The first consumption by each pair of sessions, with its `count`. */
int pc_store_takings_at(struct pc_store *store, const char *volume, const char *path, json_t *rows);
int pc_store_takings_of(struct pc_store *store, uint64_t object, json_t *rows);
int pc_store_listings(struct pc_store *store, const char *volume, const char *directory,
		      uint64_t writer, int64_t since, int64_t until, bool only_deep, json_t *rows);

/* Sets @time if the entry was moved to quarantine, and has not been brought back. */
int pc_store_quarantined_since(struct pc_store *store, const char *volume, const char *path,
			       int64_t *time);

/*
 * What a session did from @time on: its first @limit alerts, hosts ({host}), and changes to files.
 */
int pc_store_alerts_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			  json_t *rows);
int pc_store_hosts_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			 json_t *rows);
int pc_store_changes_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			   json_t *rows);

/* The same for its `exec` events, {host, first, sent}, and {volume, path, path_hex, directory}. */
int pc_store_commands_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			    json_t *rows);
int pc_store_uploads_since(struct pc_store *store, uint64_t session, int64_t time, int64_t limit,
			   json_t *rows);
int pc_store_paths_written_since(struct pc_store *store, uint64_t session, int64_t time,
				 int64_t limit, json_t *rows);

/* Whether it changed files under a version that kept no labels. */
int pc_store_predates_labels(struct pc_store *store, uint64_t session);

/* Its `lost` events, by reason. */
int pc_store_losses(struct pc_store *store, uint64_t session, json_t *rows);

/* {id} for the sessions that lost events from @time on, and have one of the JSON array @volumes. */
int pc_store_losers(struct pc_store *store, const char *volumes, int64_t time, int64_t limit,
		    json_t *rows);
