// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/cgroups.h"

#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/pattern.h"
#include "sys/cgroup.h"

struct claim {
	uint64_t id;
	bool has_failed, is_seen;
};

struct pc_cgroup_watch {
	struct pc_command_queue *commands;
	const struct pc_config *config;
	char *top; /* the hierarchy's directory */
	int inotify;
	struct event *changed;
	PC_VEC(struct claim) claims;
	bool is_retrying;
};

static struct claim *find_claim(const struct pc_cgroup_watch *w, uint64_t id)
{
	pc_vec_each(claim, &w->claims)
		if (claim->id == id)
			return claim;
	return NULL;
}

static void on_attached(uint64_t id, const char *failure, void *watch)
{
	struct claim *claim = find_claim(watch, id);

	if (claim)
		claim->has_failed = failure;
}

static void consider(struct pc_cgroup_watch *w, const char *name, const char *path)
{
	struct stat directory;
	struct claim *claim;

	if (stat(path, &directory) || !pc_config_claims_cgroup(w->config, name) ||
	    pc_cgroup_is_ours(name))
		return;
	claim = find_claim(w, directory.st_ino);
	if (claim)
		claim->is_seen = true;
	else
		pc_vec_push(&w->claims, (struct claim){ directory.st_ino, .is_seen = true });
	if (!claim || (claim->has_failed && w->is_retrying))
		pc_command_queue_add(w->commands,
				     (const char *[]){ "attach", "--cgroup", path, "--config",
						       pc_config_path(w->config), NULL },
				     on_attached, directory.st_ino, w);
}

/* The cgroup @name matches the beginning of a pattern, of which @rest is left. */
static void descend(struct pc_cgroup_watch *w, const char *name, const char *rest)
{
	__free char *path = pc_format("%s%s", w->top, name), *step = NULL;
	__strings pc_strings children = { 0 };

	if (!*rest) {
		consider(w, name, path);
		return;
	}
	step = pc_must(strndup(rest + 1, strcspn(rest + 1, "/")));
	/* Without a watch, as past the limit on them, the next retry finds what is new. */
	inotify_add_watch(w->inotify, path, IN_CREATE | IN_DELETE | IN_ONLYDIR);
	pc_dir_list(AT_FDCWD, path, DT_DIR, &children);
	pc_vec_each(child, &children) {
		__free char *below = pc_format("%s/%s", name, *child);

		if (pc_pattern_matches(step, *child))
			descend(w, below, rest + 1 + strlen(step));
	}
}

static void scan(struct pc_cgroup_watch *w)
{
	__strings pc_strings patterns = { 0 };
	size_t kept = 0;

	pc_vec_each(claim, &w->claims)
		claim->is_seen = false;
	pc_config_cgroup_patterns(w->config, &patterns);
	pc_vec_each(pattern, &patterns)
		descend(w, "", *pattern);
	pc_vec_each(claim, &w->claims)
		if (claim->is_seen)
			w->claims.items[kept++] = *claim;
	w->claims.len = kept;
}

static void on_changed(evutil_socket_t fd, short what, void *watch)
{
	char events[4096];

	while (read(fd, events, sizeof(events)) > 0)
		;
	scan(watch);
}

int pc_cgroup_watch_new(struct event_base *loop, struct pc_command_queue *commands,
			struct pc_cgroup_watch **watch)
{
	__close int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	struct pc_cgroup_watch *w;
	char *top;

	if (inotify < 0)
		return pc_fail_errno("cannot watch for new cgroups");
	PC_TRY(pc_cgroup_path("/", &top));
	w = pc_alloc(sizeof(*w));
	*w = (struct pc_cgroup_watch){ commands, .top = top, .inotify = pc_take_fd(&inotify) };
	w->changed = pc_must(event_new(loop, w->inotify, EV_READ | EV_PERSIST, on_changed, w));
	event_add(w->changed, NULL);
	*watch = w;
	return 0;
}

void pc_cgroup_watch_free(struct pc_cgroup_watch *w)
{
	if (!w)
		return;
	event_free(w->changed);
	close(w->inotify);
	free(w->claims.items);
	free(w->top);
	free(w);
}

void pc_cgroup_watch_use(struct pc_cgroup_watch *w, const struct pc_config *config)
{
	w->config = config;
	w->claims.len = 0;
	scan(w);
}

void pc_cgroup_watch_retry(struct pc_cgroup_watch *w)
{
	w->is_retrying = pc_command_queue_are_done(w->commands);
	scan(w);
	w->is_retrying = false;
}

size_t pc_cgroup_watch_failures(const struct pc_cgroup_watch *w)
{
	size_t count = 0;

	pc_vec_each(claim, &w->claims)
		count += claim->has_failed;
	return count;
}
