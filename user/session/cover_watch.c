// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/cover_watch.h"

#include <limits.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "session/own_events.h"
#include "sys/process.h"

struct pc_cover_watch {
	struct pc_live_session *session;
	const pid_t *command;
	int inotify;
	struct event *event;
	pc_strings names; /* of what lies on the way to a cover */
};

/* Any directory on the way may be the one that is made or replaced. */
static int watch_way(struct pc_cover_watch *w, const char *path)
{
	__free char *above = pc_strdup(path);

	for (char *slash; (slash = strrchr(above, '/'));) {
		if (!pc_strings_contain(&w->names, slash + 1))
			pc_vec_push(&w->names, pc_strdup(slash + 1));
		*slash = 0;
		if (inotify_add_watch(w->inotify, *above ? above : "/", IN_CREATE | IN_MOVED_TO) <
			    0 &&
		    errno != ENOENT && errno != ENOTDIR && errno != ELOOP)
			return pc_fail_errno("cannot watch the way to %s", path);
	}
	return 0;
}

static int watch_all(struct pc_cover_watch *w)
{
	int result = 0;

	pc_vec_each(cover, &w->session->confinement.covers) {
		__free char *real = pc_path_resolve(cover->path, true);

		result = watch_way(w, cover->path) ?: watch_way(w, real) ?: result;
	}
	return result;
}

static bool was_open_to(pid_t command, const char *path)
{
	struct stat file;
	uid_t user = 0;

	pc_process_user(command, &user);
	return !user || stat(path, &file) || file.st_uid == user ||
	       (file.st_mode & (S_IRGRP | S_IROTH));
}

/* @path may be NULL. */
static void alert(const struct pc_live_session *s, const char *path, const char *reason)
{
	json_t *fields = pc_event_fields_of_caller("cover", reason);

	if (path)
		pc_text_set(fields, "path", path, strlen(path));
	if (pc_record_event_now(s->host->instance, s->host->store, s->row.id, PC_EVENT_CONTROL,
				fields))
		pc_say("warning: %s%s%s", path ?: "", path ? ": " : "", reason);
}

static bool has_news(const struct pc_cover_watch *w)
{
	_Alignas(struct inotify_event) char bytes[sizeof(struct inotify_event) + NAME_MAX + 1];
	const struct inotify_event *event;
	bool any = false;

	for (ssize_t len; (len = read(w->inotify, bytes, sizeof(bytes))) > 0;) {
		for (char *at = bytes; at < bytes + len; at += sizeof(*event) + event->len) {
			event = (const struct inotify_event *)at;
			any |= !event->len || pc_strings_contain(&w->names, event->name);
		}
	}
	return any;
}

static void on_change(evutil_socket_t fd, short what, void *context)
{
	struct pc_cover_watch *w = context;
	struct pc_mount_view view = { *w->command };
	__strings pc_strings covered = { 0 };
	int result;

	if (!has_news(w) || pc_process_stat(view.pid, &(struct pc_process_stat){ 0 }))
		return;
	result = watch_all(w);
	if (pc_covers_make(&w->session->confinement.covers, &view, &covered) || result) {
		__free char *reason = pc_format("a file may stay within the session's reach: %s",
						pc_error_message());

		alert(w->session, NULL, reason);
	}
	pc_vec_each(path, &covered)
		if (was_open_to(view.pid, *path))
			alert(w->session, *path,
			      "it has been made or replaced, so the session may have read or changed it");
}

int pc_cover_watch_new(struct pc_live_session *s, const pid_t *command, struct event_base *loop,
		       struct pc_cover_watch **watch)
{
	struct pc_cover_watch *w;

	if (!s->confinement.covers.len)
		return 0;
	*watch = w = pc_alloc(sizeof(*w));
	*w = (struct pc_cover_watch){ s, command, inotify_init1(IN_NONBLOCK | IN_CLOEXEC) };
	if (w->inotify < 0)
		return pc_fail(
			errno,
			"cannot watch the hidden files: %m; see fs.inotify.max_user_instances");
	w->event = pc_must(event_new(loop, w->inotify, EV_READ | EV_PERSIST, on_change, w));
	event_add(w->event, NULL);
	return watch_all(w);
}

void pc_cover_watch_free(struct pc_cover_watch *w)
{
	if (!w)
		return;
	if (w->event)
		event_free(w->event);
	pc_close_at(&w->inotify);
	pc_strings_clear(&w->names);
	free(w);
}
