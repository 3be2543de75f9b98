// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/install.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "files/denials.h"
#include "files/label_backup.h"
#include "files/label_repair.h"
#include "files/mount_plan.h"
#include "files/root_maps.h"
#include "files/trust.h"
#include "loader/load.h"
#include "policy/document.h"
#include "policy/glob.h"
#include "store/co_writers.h"

static enum pc_response response_of(const struct pc_root *root)
{
	struct pc_access strictest;

	if (!root->volume)
		return root->secret->read;
	strictest = pc_volume_strictest(root->volume);
	return pc_response_stronger(strictest.foreign, strictest.exec);
}

static bool audits(const struct pc_policy *policy, const struct pc_root *root)
{
	return root->volume ? pc_policy_audits(policy, root->volume) : policy->audit;
}

static bool enforces(const struct pc_policy *policy, const struct pc_root *root)
{
	return response_of(root) >= PC_RESPOND_TAINT && !audits(policy, root);
}

static bool has_sharing(const struct pc_policy *policy, const struct pc_policy_volume *volume)
{
	const struct pc_access *access = &volume->access;
	bool has_patterns = false;

	pc_vec_each(entry, &access->trust)
		has_patterns |= pc_trust_is_pattern(*entry);
	return has_patterns || volume->paths.len || access->has_exec || access->trusts_nobody ||
	       pc_volume_needs_mounts(policy, volume, PC_FILES_FSNOTIFY);
}

int pc_files_open(struct pc_files *files, const struct pc_policy *policy,
		  const struct pc_mount_view *view)
{
	PC_TRY(pc_roots_open(&files->roots, policy, view));
	pc_url_roots_list(&files->url_roots, policy, files->roots.list.len);
	pc_vec_each(root, &files->roots.list) {
		struct pc_used_filesystem *fs = pc_root_filesystem(&files->roots, root);

		fs->traced.has_sharing |= root->volume && has_sharing(policy, root->volume);
		if (root->volume && fs->traced.remote && enforces(policy, root) &&
		    !root->volume->has_unknown)
			return pc_fail_at(
				&root->volume->origin,
				"%s is on %s, where other machines write unseen; say what 'foreign: %s' makes of their files, with 'unknown: foreign' or 'unknown: trust'",
				root->path, fs->mount->type, pc_response_names[response_of(root)]);
	}
	return 0;
}

void pc_files_clear(struct pc_files *files)
{
	pc_roots_clear(&files->roots);
	free(files->url_roots.items);
	pc_fanotify_clear(&files->fanotify);
	json_decref(files->mount_plan);
}

bool pc_files_need_holding(const struct pc_files *files)
{
	pc_vec_each(fs, &files->roots.filesystems.used)
		if (files->backend->id == PC_FILES_FSNOTIFY || fs->traced.kind == PC_FS_OVERLAY)
			return true;
	return false;
}

void pc_files_release(struct pc_files *files)
{
	pc_vec_each(root, &files->roots.list) {
		if (pc_root_filesystem(&files->roots, root)->traced.kind == PC_FS_OVERLAY)
			continue;
		pc_close_at(&root->fd);
		pc_close_at(&root->directory);
	}
}

static int watch_filesystems(struct pc_files *files, const struct pc_policy *policy,
			     const struct pc_session_cgroup *cg)
{
	bool counts_on_it = false;

	pc_vec_each(root, &files->roots.list) {
		PC_TRY(root->volume ? pc_denials_check_volume(policy, root->volume) :
				      pc_denials_check_secret(policy, root->secret));
		counts_on_it |= enforces(policy, root);
	}
	pc_vec_each(fs, &files->roots.filesystems.used) {
		int result = pc_fanotify_add(&files->fanotify, cg, fs->fd);

		if (result < 0)
			return pc_context(result, "cannot trace %s", fs->path);
		if (result && fs->has_volumes)
			pc_say("warning: on the filesystem of %s, this kernel does not report changes of a file's attributes",
			       fs->path);
	}
	return counts_on_it ? pc_roots_depend_on_caller(cg, true) : 0;
}

static uint32_t digest_of_patterns(const pc_strings *patterns)
{
	uint32_t digest = 0;

	pc_vec_each(pattern, patterns)
		digest += pc_text_digest(*pattern);
	return patterns->len ? digest | 1 : 0;
}

struct installer {
	struct pc_files *files;
	const struct pc_policy *policy;
	struct pc_label_journal *journal;
	const struct pc_session_cgroup *cgroup;
	struct pc_volume strictest;
	struct pc_sharing strictest_sharing;
};

static void make_stricter(struct installer *in, const struct pc_volume *volume,
			  const struct pc_sharing *sharing)
{
	if (volume->audit)
		return;
	in->strictest.audit = false;
	in->strictest.write_denied |= volume->write_denied;
	in->strictest.unknown_is_foreign |= volume->unknown_is_foreign;
	in->strictest.foreign = pc_response_stronger(in->strictest.foreign, volume->foreign);
	in->strictest_sharing.exec =
		pc_response_stronger(in->strictest_sharing.exec, sharing->exec);
	in->strictest_sharing.has_exec |= sharing->has_exec;
	in->strictest_sharing.trusts_nobody |= sharing->trusts_nobody;
}

/*
 * Whoever put a symlink in a volume's place has chosen its files, and may have written them unseen.
 */
static int distrust_if_redirected(const struct installer *in, const struct pc_root *root,
				  struct pc_volume *volume)
{
	const struct pc_root *base = &in->files->roots.list.items[root->base];

	pc_vec_each(inside, &base->unfollowed) {
		int64_t count = 0;

		PC_TRY(pc_store_count_volume_dirs(in->journal->store, *inside, &count));
		if (!count || !strcmp(*inside, base->inside) || volume->unknown_is_foreign)
			continue;
		volume->unknown_is_foreign = true;
		if (root == base)
			pc_say("warning: a symlink has taken the place of the volume %s, so files with an unknown writer count as foreign; if you moved it, name %s instead",
			       root->volume->path, root->path);
	}
	return 0;
}

/*
 * Completes @volume. A private volume's own files must not change, whatever becomes of its mount.
 */
static int install_access(struct installer *in, const struct pc_root *root, uint32_t number,
			  struct pc_access access, struct pc_volume *volume)
{
	struct pc_sharing sharing = {
		.path_rules = root->volume->paths.len,
		.exec = access.exec,
		.has_exec = access.has_exec,
		.trusts_nobody = access.trusts_nobody,
		.is_mounted = in->files->backend && pc_volume_needs_mounts(in->policy, root->volume,
									   in->files->backend->id),
	};
	uint32_t group;

	volume->foreign = access.foreign;
	volume->write_denied = access.write == PC_WRITE_DENY || (access.write && !volume->audit);
	if (!pc_volume_is_url(root->volume))
		make_stricter(in, volume, &sharing);
	pc_vec_each(name, &access.trust) {
		PC_TRY(pc_store_group(in->journal->store, *name, &group));
		PC_TRY(pc_roots_add_trust(in->cgroup, number, group));
	}
	if (!has_sharing(in->policy, root->volume))
		return 0;
	PC_TRY(pc_trust_add_patterns(in->journal, &access.trust, &sharing.trust_patterns));
	return pc_roots_add_sharing(in->cgroup, number, &sharing);
}

static int install_patterns(const struct installer *in, const struct pc_root *root, uint32_t number,
			    const pc_strings *patterns)
{
	__free struct pc_glob *glob = NULL;

	if (!patterns->len)
		return 0;
	PC_TRY(pc_glob_compile(patterns, root->prefix, &glob));
	return pc_roots_add_patterns(in->cgroup, number, glob);
}

/* A file is judged by its real path. */
static void warn_of_symlinks(const struct pc_root *root, const pc_strings *patterns)
{
	__strings pc_strings paths = { 0 };

	pc_vec_each(pattern, patterns)
		if (!*root->prefix && root->fd >= 0)
			pc_glob_literal(*pattern, &paths);
	pc_vec_each(path, &paths) {
		__close int fd = pc_mount_open_point(root->fd, *path);

		if (fd < 0 && errno == ELOOP)
			pc_say("warning: %s/%s is reached by a symlink, so its rule in 'paths' does not cover the files there; name their real path too",
			       root->path, *path);
	}
}

static int install_path_rules(struct installer *in, const struct pc_root *root, uint32_t number,
			      struct pc_volume volume)
{
	const struct pc_policy_volume *stated = root->volume;

	for (uint32_t n = 1; stated->paths.len && n <= stated->paths.len + 1; n++) {
		bool is_stated = n <= stated->paths.len;
		uint32_t rule = PC_PATH_RULE(number, n);

		PC_TRY(install_access(in, root, rule,
				      is_stated ? pc_volume_access(stated, n) :
						  pc_volume_strictest(stated),
				      &volume));
		PC_TRY(pc_roots_add_volume(in->cgroup, -1, NULL, rule, &volume));
		if (!is_stated)
			break;
		PC_TRY(install_patterns(in, root, rule, &stated->paths.items[n - 1].match));
		warn_of_symlinks(root, &stated->paths.items[n - 1].match);
	}
	return 0;
}

static int install_volume(struct installer *in, const struct pc_root *root, uint32_t number)
{
	const struct pc_used_filesystem *used = pc_root_filesystem(&in->files->roots, root);
	const struct pc_traced_fs *fs = &used->traced;
	const struct pc_policy_volume *stated = root->volume;
	struct pc_volume volume = {
		.volume_id = pc_filesystem_volume_id(used, root->inside),
		.ignore = digest_of_patterns(&stated->ignore),
		.audit = audits(in->policy, root),
		.unknown_is_foreign = stated->unknown_is_foreign,
	};
	__free char *handle = pc_file_handle(root->fd);

	PC_TRY(distrust_if_redirected(in, root, &volume));
	PC_TRY(install_access(in, root, number, stated->access, &volume));
	PC_TRY(pc_roots_add_volume(in->cgroup, root->fd, fs, number, &volume));
	PC_TRY(pc_roots_add_path(in->cgroup, fs, root->inside, number));
	PC_TRY(pc_store_put_volume_dir(in->journal->store, fs->number, root->inside, handle, true));
	PC_TRY(install_patterns(in, root, number, &stated->ignore));
	PC_TRY(install_path_rules(in, root, number, volume));
	return pc_label_prune_root(in->journal, root->fd, fs, volume.volume_id);
}

static int install_url_volume(struct installer *in, struct pc_url_root *url)
{
	const struct pc_policy_volume *stated = url->volume;
	const struct pc_root root = { .fd = -1, .prefix = "", .volume = stated };
	struct pc_volume volume = {
		.ignore = digest_of_patterns(&stated->ignore),
		.audit = audits(in->policy, &root),
		.unknown_is_foreign = stated->unknown_is_foreign,
	};
	bool has_gap;

	PC_TRY(pc_url_server_open(in->journal, stated->path, &url->server, &has_gap));
	if (has_gap)
		pc_say("warning: labels have been lost on the server of %s, so what is there counts as foreign until it is written anew, or you run 'portcullis volume accept --unrecorded' on it",
		       stated->path);
	url->server.has_sharing = has_sharing(in->policy, stated);
	PC_TRY(pc_prog_group_load(in->cgroup->instance, PC_PROGS_URL_VOLUMES, NULL));
	PC_TRY(pc_roots_add_server(in->cgroup, url->number, &url->server));
	PC_TRY(install_access(in, &root, url->number, stated->access, &volume));
	PC_TRY(pc_roots_add_volume(in->cgroup, -1, NULL, url->number, &volume));
	PC_TRY(install_patterns(in, &root, url->number, &stated->ignore));
	return install_path_rules(in, &root, url->number, volume);
}

static int install_secret(struct installer *in, const struct pc_root *root, uint32_t number)
{
	const struct pc_traced_fs *fs = &pc_root_filesystem(&in->files->roots, root)->traced;
	struct pc_secret secret = { number, root->secret->read, audits(in->policy, root) };

	if (root->fd >= 0)
		PC_TRY(pc_roots_add_secret(in->cgroup, root->fd, fs, NULL, &secret));
	if (root->directory >= 0)
		PC_TRY(pc_roots_add_secret(in->cgroup, root->directory, fs,
					   strrchr(root->path, '/') + 1, &secret));
	return pc_roots_add_secret(in->cgroup, -1, fs, NULL, &secret);
}

static int install_roots(struct installer *in)
{
	struct pc_files *files = in->files;

	PC_TRY(pc_backend_choose(in->journal->instance, &files->backend));
	if (files->backend->id == PC_FILES_FSNOTIFY)
		PC_TRY(watch_filesystems(files, in->policy, in->cgroup));
	PC_TRY(pc_mount_plan_make(&files->roots, in->policy, files->backend->id,
				  &files->mount_plan));
	PC_TRY(pc_filesystems_restore(&files->roots.filesystems, in->journal));
	pc_vec_each(fs, &files->roots.filesystems.used) {
		if (fs->has_volumes && pc_label_repair(in->journal, &files->roots.filesystems, fs))
			pc_say("warning: labels have been lost on the filesystem of %s, so files that have none may count as foreign: %s",
			       fs->path, pc_error_message());
		PC_TRY(pc_roots_add_filesystem(in->cgroup, fs->fd, &fs->traced));
	}
	pc_vec_each(root, &files->roots.list) {
		uint32_t number = root - files->roots.list.items + 1;
		int result = root->volume ? install_volume(in, root, number) :
					    install_secret(in, root, number);

		if (result)
			return pc_context(result, "cannot trace %s", root->path);
	}
	return 0;
}

/* Only if the store can name the writers that such an event leaves out. */
static int sum_up_writers(const struct installer *in)
{
	int can = pc_store_knows_co_writers(in->journal->store);

	return can > 0 ? pc_roots_sum_up_writers(in->cgroup) : can;
}

int pc_files_install(struct pc_files *files, const struct pc_policy *policy,
		     struct pc_label_journal *journal, const struct pc_session_cgroup *cg,
		     struct pc_session *settings)
{
	struct installer in = { files, policy, journal, cg, { .audit = true } };

	if (!files->roots.list.len && !files->url_roots.len)
		return 0;
	if (files->roots.list.len) {
		PC_TRY(install_roots(&in));
		settings->file_backend = files->backend->id;
	}
	pc_vec_each(url, &files->url_roots) {
		int result = install_url_volume(&in, url);

		if (result)
			return pc_context(result, "cannot trace %s", url->volume->path);
	}
	if (policy->group)
		PC_TRY(pc_trust_add_group(journal, policy->group, &settings->group));
	PC_TRY(pc_roots_add_volume(cg, -1, NULL, PC_ROOT_UNKNOWN, &in.strictest));
	if (in.strictest_sharing.has_exec || in.strictest_sharing.trusts_nobody)
		PC_TRY(pc_roots_add_sharing(cg, PC_ROOT_UNKNOWN, &in.strictest_sharing));
	PC_TRY(pc_store_begin(journal->store, true));
	return pc_store_end(journal->store,
			    pc_label_journal_catch_up(journal)				    ?:
				    pc_label_backup_save(journal->instance, journal->store) ?:
				    sum_up_writers(&in));
}
