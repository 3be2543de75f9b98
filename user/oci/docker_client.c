// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "oci/docker_client.h"

#include <inttypes.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/text.h"
#include "oci/dockerfile.h"

#define CALLER_TAG "portcullis.caller"
#define OWNERS_FILE "portcullis-sessions"
#define SHORTEST_ID 4
#define NOT_IT (-1)
#define BY_TAG 100

struct search {
	const struct pc_instance *instance;
	const struct pc_docker *docker;
	const struct pc_container *container;

	/* The best so far. */
	int score;
	pid_t client;
	pc_session_ids *sessions; /* of that client, and of all that fit as well */
	uint64_t innermost;
	bool is_tied;
};

/* A socket that has been accepted has its listener's name. One of a pair has none. */
static pid_t peer_of(int process, int number, bool is_pair)
{
	__close int fd = (int)syscall(SYS_pidfd_getfd, process, number, 0);
	struct sockaddr_un name = { 0 };
	struct ucred peer = { 0 };
	int listens = 1;

	if (fd < 0 || getsockname(fd, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) }) ||
	    name.sun_family != AF_UNIX || !*name.sun_path != is_pair ||
	    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){ sizeof(listens) }) ||
	    listens)
		return 0;
	getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) });
	return peer.pid;
}

static int list_peers(pid_t engine, bool of_pairs, pc_pids *clients)
{
	__close int process = (int)syscall(SYS_pidfd_open, engine, 0);
	__close int probe = (int)syscall(SYS_pidfd_getfd, process, STDERR_FILENO, 0);
	__free char *directory = pc_format("/proc/%d/fd", engine);
	__strings pc_strings numbers = { 0 };

	if (probe < 0 && errno == EPERM)
		return pc_fail_errno("cannot see who is connected to the container engine");
	pc_dir_list(AT_FDCWD, directory, DT_LNK, &numbers);
	pc_vec_each(number, &numbers) {
		__free char *link = pc_format("%s/%s", directory, *number);
		__free char *kind = pc_file_read_link(AT_FDCWD, link);
		pid_t peer = kind && pc_text_starts_with(kind, "socket:") ?
				     peer_of(process, (int)strtol(*number, NULL, 10), of_pairs) :
				     0;

		if (peer > 0 && peer != engine)
			pc_vec_push(clients, peer);
	}
	return 0;
}

static bool has_any(const pc_strings *words, const char *const *wanted)
{
	pc_vec_each(word, words)
		if (pc_text_choice(*word, wanted) >= 0)
			return true;
	return false;
}

static int count_mentions(const struct pc_container *c, const pc_strings *words)
{
	const json_t *tags = c->as_member.tags;
	int count = 0;

	pc_vec_each(word, words) {
		const char *value =
			pc_text_starts_with(*word, "--name=") ? strchr(*word, '=') + 1 : *word;

		count += *value &&
			 (pc_json_is(tags, "container_name", value) ||
			  pc_json_is(tags, "image", value) ||
			  (strlen(value) >= SHORTEST_ID && pc_text_starts_with(c->id, value)));
	}
	return count;
}

static bool ends_with_command(const struct pc_docker *d, const pc_strings *words)
{
	const json_t *command = json_object_get(json_object_get(d->config, "Config"), "Cmd");
	size_t len = json_array_size(command);

	for (size_t i = 0; i < len && len < words->len; i++)
		if (strcmp(words->items[words->len - len + i],
			   json_string_value(json_array_get(command, i)) ?: "") != 0)
			return false;
	return len && len < words->len;
}

static bool works_in_project(const struct pc_container *c, pid_t client)
{
	__free char *link = pc_format("/proc/%d/cwd", client);
	__free char *directory = pc_file_read_link(AT_FDCWD, link);

	return directory &&
	       pc_json_is(c->tags, "com.docker.compose.project.working_dir", directory);
}

/* One `docker run` starts one container, and may stay connected for long. This link names it. */
static char *credit_path(const struct pc_instance *instance, pid_t client)
{
	struct pc_process_stat stat = { 0 };

	pc_process_stat(client, &stat);
	return pc_format("%s/clients/%d-%" PRIu64, instance->pin_dir, client, stat.started);
}

static bool has_run_another(const struct search *s, pid_t client)
{
	__free char *path = credit_path(s->instance, client);
	__free char *id = pc_file_read_link(AT_FDCWD, path);

	return id && strcmp(id, s->container->id) != 0;
}

static int credit(const struct search *s)
{
	__free char *directory = pc_format("%s/clients", s->instance->pin_dir),
		    *path = credit_path(s->instance, s->client);
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_LNK, &names);
	pc_vec_each(name, &names) {
		__free char *old = pc_format("%s/%s", directory, *name);
		char *rest;
		pid_t pid = (pid_t)strtol(*name, &rest, 10);

		if (!pc_process_is_alive(pid, strtoull(rest + (*rest == '-'), NULL, 10)))
			unlink(old);
	}
	PC_TRY(pc_dir_create(directory, 0700));
	return pc_file_put_link(path, s->container->id);
}

/* Nothing is known of what other programs than `docker` do, so they are never ruled out. */
static int score_of(const struct search *s, pid_t client, bool is_in_session)
{
	static const char *const starts[] = { "run", "start", "restart", NULL };
	static const char *const builds[] = { "build", "buildx", "compose", NULL };
	__strings pc_strings words = { 0 };
	enum pc_dockerfile_fit fit;
	int mentions;

	pc_process_words(client, &words);
	if (!words.len || !strcmp(basename(words.items[0]), "libnetwork-setkey"))
		return NOT_IT;
	mentions = count_mentions(s->container, &words);
	if (s->docker->is_dockers && !strcmp(basename(words.items[0]), "docker") &&
	    !has_any(&words, builds) &&
	    (!mentions || !has_any(&words, starts) ||
	     (pc_strings_contain(&words, "run") && has_run_another(s, client))))
		return NOT_IT;
	fit = pc_dockerfile_fit(client, &words, s->container);
	/* Doubt counts for a session, and against a client outside. */
	if (s->docker->is_dockers && !s->docker->directory && has_any(&words, builds))
		return 1 +
		       (fit >= (is_in_session ? PC_DOCKERFILE_UNKNOWN : PC_DOCKERFILE_HAS_STEP));
	if (s->docker->is_dockers && !s->docker->directory)
		return 0;
	return mentions + (fit == PC_DOCKERFILE_HAS_STEP) + ends_with_command(s->docker, &words) +
	       works_in_project(s->container, client);
}

static uint64_t innermost(const pc_session_ids *ids)
{
	return ids->len ? ids->items[ids->len - 1] : 0;
}

/* The tag cannot choose a session, only one among those that are connected. */
static bool is_tagged_for(const struct search *s, const pc_session_ids *ids)
{
	__vec pc_session_ids callers = { 0 };
	uint64_t pid;

	return pc_text_number(pc_json_string(s->container->tags, CALLER_TAG), INT32_MAX, &pid) &&
	       pid && !pc_sessions_of_process(s->instance, (pid_t)pid, &callers) &&
	       innermost(&callers) == innermost(ids);
}

/* Between equals, a client in a session wins over one outside. */
static void consider(struct search *s, pid_t client)
{
	__vec pc_session_ids ids = { 0 };
	int score = pc_sessions_of_process(s->instance, client, &ids) ?
			    NOT_IT :
			    score_of(s, client, ids.len);

	if (score == NOT_IT)
		return;
	score = 2 * (score + (is_tagged_for(s, &ids) ? BY_TAG : 0)) + (ids.len > 0);
	if (score < s->score)
		return;
	if (score > s->score) {
		*s = (struct search){ s->instance, s->docker,	s->container,	score,
				      client,	   s->sessions, innermost(&ids) };
		s->sessions->len = 0;
	}
	s->is_tied |= innermost(&ids) != s->innermost;
	pc_vec_each(id, &ids)
		if (!pc_session_ids_contain(s->sessions, *id))
			pc_vec_push(s->sessions, *id);
}

/* The engine restarts a container by itself. The link goes when the container is removed. */
static bool recall_owners(const struct search *s)
{
	__free char *path = pc_format("%s/" OWNERS_FILE, s->docker->directory);
	__free char *known = pc_file_read_link(AT_FDCWD, path);
	char *rest = known, *id;

	if (!known || s->score >= 2) /* a client has named it */
		return false;
	s->sessions->len = 0;
	while ((id = strsep(&rest, " ")) && *id)
		pc_vec_push(s->sessions, strtoull(id, NULL, 16));
	return true;
}

static int note_owners(const struct search *s)
{
	__free char *path = pc_format("%s/" OWNERS_FILE, s->docker->directory),
		    *text = pc_strdup("");

	unlink(path);
	pc_vec_each(id, s->sessions) {
		__free char *earlier = text;

		text = pc_format("%s" PC_ID_FORMAT " ", earlier, *id);
	}
	return *text ? pc_file_put_link(path, text) : 0;
}

/* Podman's monitor has left its cgroup by now, but still has a socket pair that Podman made. */
static int find_podman(pc_pids *engines)
{
	struct pc_process_stat stat;

	for (pid_t pid = getppid(); pid > 1 && !pc_process_stat(pid, &stat); pid = stat.parent)
		if (!strcmp(stat.comm, "conmon"))
			return list_peers(pid, true, engines);
	return 0;
}

int pc_engine_find_callers(const struct pc_instance *instance, const struct pc_docker *docker,
			   struct pc_container *container, pc_session_ids *sessions)
{
	struct search s = { instance, docker, container, NOT_IT, .sessions = sessions };
	__vec pc_pids engines = { 0 }, clients = { 0 };

	if (docker->is_dockers)
		pc_process_find_daemons("dockerd", &engines);
	else
		PC_TRY(find_podman(&engines));
	pc_vec_each(engine, &engines) {
		if (!docker->is_dockers && !pc_sessions_of_process(instance, *engine, sessions) &&
		    sessions->len)
			return 0;
		PC_TRY(list_peers(*engine, false, &clients));
	}
	pc_vec_each(client, &clients)
		consider(&s, *client);
	if (docker->directory && recall_owners(&s))
		return 0;
	if (s.is_tied)
		container->as_member.membership = docker->is_dockers && !docker->directory ?
							  PC_MEMBER_AMBIGUOUS_STEP :
							  PC_MEMBER_AMBIGUOUS;
	else if (s.client)
		PC_TRY(credit(&s));
	return docker->directory ? note_owners(&s) : 0;
}
