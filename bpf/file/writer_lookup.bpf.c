// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Each writer of what a session takes is judged on its own. It is foreign unless its group is the
 * session's or trusted, and even then if it was tainted when it wrote.
 */
#include "file/writer_lookup.h"
#include "file/inherit.h"
#include "file/path_rules.h"
#include "file/respond.h"
#include "file/secret.h"
#include "file/unjudged.h"

/* A file that its writer still has open may be changing through a mapping. */
static __always_inline bool wrote_tainted(const struct pc_file_work *file)
{
	struct pc_session *writer;

	if (file->who.flags & PC_LABEL_TAINTED)
		return true;
	writer = file->who.count && file->stat.type != S_IFDIR ? pc_session_of(file->who.writer) :
								 NULL;
	return writer && pc_is_tainted(writer);
}

__noinline enum pc_reason pc_writer_judge(const struct pc_work *work)
{
	const struct pc_file_work *file;
	struct pc_id_key key;

	if (!work)
		return PC_REASON_UNRECORDED;
	file = &work->file;
	key = (struct pc_id_key){ pc_policy_key(&work->session),
				  PC_TRUST_ID(file->lookup.rule, file->who.group) };
	if (file->ignored || (file->op == PC_CONSUME_LIST && file->who.ignored_by &&
			      file->who.ignored_by == file->ignores_below))
		return PC_REASON_IGNORED;
	if ((file->who.flags & PC_LABEL_DISTRUSTED) ||
	    bpf_map_lookup_elem(&label_distrusted, &(__u64){ file->who.writer }))
		return PC_REASON_DISTRUSTED;
	if (wrote_tainted(file))
		return PC_REASON_TAINTED_WRITER;
	if (file->sharing.trusts_nobody)
		return PC_REASON_TRUSTS_NOBODY;
	if (file->who.group && file->who.group == work->session.group)
		return PC_REASON_OWN_GROUP;
	if (bpf_map_lookup_elem(&file_marks, &key))
		return PC_REASON_TRUSTED;
	key.id = PC_TRUST_MATCH(file->sharing.trust_patterns, file->who.group);
	return file->sharing.trust_patterns && file->who.group &&
			       bpf_map_lookup_elem(&label_matches, &key.id) ?
		       PC_REASON_TRUSTED :
		       PC_REASON_UNTRUSTED;
}

/* Whether `exec` has a say: the file is being run, and a session has written it, or may have. */
static __always_inline bool is_run(const struct pc_file_work *file, enum pc_reason reason)
{
	return file->op == PC_CONSUME_EXEC && file->sharing.has_exec &&
	       (file->who.writer || reason == PC_REASON_UNRECORDED);
}

static __always_inline enum pc_response response_to(const struct pc_file_work *file,
						    enum pc_reason reason)
{
	enum pc_response response =
		pc_reason_is_foreign(reason) ? file->volume.foreign : PC_RESPOND_LOG;

	if (is_run(file, reason))
		response = pc_response_stronger(response, file->sharing.exec);
	return response == PC_RESPOND_MISS && file->is_taken ? PC_RESPOND_TAINT : response;
}

static __always_inline void mark_for_fleet(struct pc_work *work, enum pc_reason reason)
{
	__u32 flags = pc_is_url(&work->file) ? work->url.request.flags : 0;

	if (flags & PC_URL_LATE) {
		work->event.fleet = PC_EVENT_LATE;
		work->event.file.object = work->file.stat.object.ino;
	} else if ((flags & PC_URL_WITHOUT_FLEET) && reason == PC_REASON_UNRECORDED) {
		work->event.fleet = PC_EVENT_WITHOUT_FLEET;
	}
}

__noinline pc_void pc_writer_report(struct pc_work *work, enum pc_reason reason)
{
	enum pc_response response;
	struct pc_file_work *file;
	__u64 version;
	bool is_deep;

	if (!work)
		return 0;
	file = &work->file;
	response = response_to(file, reason);
	if (!pc_reason_is_foreign(reason) && is_run(file, reason))
		reason = PC_REASON_EXECUTED;
	is_deep = file->fs.kind == PC_FS_URL && file->op == PC_CONSUME_LIST &&
		  (work->url.request.flags & PC_URL_LISTS_DEEP);
	version = pc_mix(pc_mix(file->who.writer, file->who.version ?: file->stat.ctime),
			 file->many_writers << 24 | response << 16 | reason << 1 |
				 (is_deep || file->op == PC_CONSUME_GETXATTR));
	if (!pc_respond_is_unreported(work, version)) {
		pc_respond_again(work, response, file->volume.audit);
		return 0;
	}
	pc_file_begin_event(
		work, pc_reason_is_foreign(reason) ? PC_EVENT_FOREIGN : PC_EVENT_CONSUME, file->op);
	work->event.reason = reason;
	work->event.flags |= file->changed_outside ? PC_EVENT_CHANGED_OUTSIDE : 0;
	work->event.flags |= is_deep ? PC_EVENT_DEEP : 0;
	work->event.many_writers = file->many_writers;
	work->event.file.writer = file->who.writer;
	work->event.file.written = file->who.version;
	mark_for_fleet(work, reason);
	return pc_reason_is_foreign(reason) ? pc_respond(work, response, file->volume.audit) :
					      pc_event_submit(work);
}

struct walk {
	struct pc_work *work;
};

static long slot_step(__u32 slot, struct walk *walk)
{
	struct pc_file_work *file = &walk->work->file;
	struct pc_label *label = pc_label_at(&file->stat.object, slot);

	if (!label)
		return PC_STOP;
	pc_writer_take_slot(walk->work, label);
	return pc_stop_if(!(label->flags & PC_LABEL_MORE));
}

static long tree_writer_step(__u32 i, struct walk *walk)
{
	struct pc_label *tree_writer =
		&walk->work->file.inherited.tree_writers[pc_index(i, PC_TREE_WRITERS_MAX)];

	tree_writer->count = 0;
	pc_writer_take(walk->work, tree_writer);
	return PC_NEXT;
}

/*
 * The key of the label of the place's name, in its directory, which is left in inherited.above. It
 * matters where nobody is trusted: a session can give a dangerous name to a file that it did not
 * write, and a tool on the host keeps a planted line when it rewrites a file under the same name.
 */
__noinline __u64 pc_writer_slot_of_name(struct pc_work *work)
{
	struct pc_file_work *file;

	if (!work)
		return 0;
	file = &work->file;
	if (file->lookup.outside || (!file->place.name && file->place.dentry == file->lookup.top))
		return 0;
	file->step = file->place.name ? file->place : pc_entry_of((void *)file->place.dentry);
	if (!pc_inode_read(&file->inherited.above, &file->fs, pc_inode_at(file->step.dentry)))
		return 0;
	return PC_SLOT_OF_NAME | pc_inode_hash(work, &file->inherited.above.object, file->step.name,
					       file->step.name_len);
}

static __always_inline struct pc_label *label_of_name(struct pc_work *work)
{
	__u64 slot = work->file.sharing.trusts_nobody ? pc_writer_slot_of_name(work) : 0;

	return slot ? pc_label_at(&work->file.inherited.above.object, slot) : NULL;
}

static __always_inline bool is_all_own(const struct pc_work *work, const struct pc_label *head)
{
	return !head || (head->writer == work->session.id && !(head->flags & PC_LABEL_MORE));
}

/* Returns whether anyone else may have written the file. */
__noinline bool pc_writer_prepare(struct pc_work *work)
{
	struct pc_file_work *file;
	struct pc_label *head, *name;

	if (!work)
		return false;
	file = &work->file;
	head = pc_label_head(work);
	file->inherited.count = file->inherited.uncertain = 0;
	if (!pc_label_is_placed(head))
		pc_inherit_find(work, pc_directory_of(&file->place));
	file->uncertain = file->inherited.uncertain;
	if (head)
		file->uncertain = (file->uncertain & PC_LABEL_UNRECORDED) |
				  pc_label_compare(work, head, PC_STAMP_WHOLE) |
				  (head->flags & PC_LABEL_UNCERTAIN);
	file->changed_outside = file->uncertain & PC_LABEL_UNKNOWN;
	/*
	 * Another node's events may yet name the writer, so there it is recorded even if trusted.
	 */
	if (!file->volume.unknown_is_foreign && !file->fs.remote)
		file->uncertain &= ~PC_LABEL_UNKNOWN;
	pc_path_rules_apply(work, PC_REACH_ITSELF);
	name = label_of_name(work);
	file->namer = name ? name->writer : 0;
	if (is_all_own(work, head) && !file->inherited.count && !file->uncertain && !file->namer)
		return false;
	pc_file_describe(work);
	file->ignored = pc_volume_ignores(work);
	return true;
}

/*
 * Takes the writers in the file's own slots unless they @are_taken, and then those from elsewhere.
 */
__noinline pc_void pc_writer_take_rest(struct pc_work *work, bool are_taken)
{
	struct walk walk = { work };
	struct pc_file_work *file;
	struct pc_label *name;

	if (!work)
		return 0;
	file = &work->file;
	if (!are_taken)
		bpf_loop(PC_LABEL_SLOTS_MAX, slot_step, &walk, 0);
	bpf_loop(file->inherited.count, tree_writer_step, &walk, 0);
	name = file->namer ? label_of_name(work) : NULL;
	if (name) {
		file->inherited.tree_writers[0] = *name;
		bpf_loop(1, tree_writer_step, &walk, 0);
	}
	if (!file->uncertain || file->ignored)
		return 0;
	file->who = (struct pc_label){ 0 };
	file->changed_outside &= pc_label_head(work) != NULL;
	return pc_writer_report(work, file->uncertain & PC_LABEL_UNRECORDED ? PC_REASON_UNRECORDED :
				      file->volume.unknown_is_foreign ? PC_REASON_UNKNOWN_WRITER :
									PC_REASON_UNKNOWN_TRUSTED);
}

/*
 * Call after pc_volume_lookup. The steps lie side by side, as each needs all the frames there are.
 */
static __always_inline void look_up_writers(struct pc_work *work)
{
	if (pc_writer_prepare(work))
		pc_writer_take_rest(work, pc_writer_take_crowd(work));
}

__noinline int pc_writer_check(const struct pc_session *session, __u32 op,
			       const struct pc_place *place)
{
	struct pc_work *work __work = NULL;

	if (!session || !place)
		return 0;
	work = pc_file_claim(session, place);
	if (!work)
		return pc_unjudged_read(session, place);
	work->file.op = op & ~PC_CONSUME_DONE;
	work->file.is_taken = op & PC_CONSUME_DONE;
	if (pc_secret_find(work))
		pc_secret_read(work);
	if (!work->file.error && pc_volume_lookup(work))
		look_up_writers(work);
	return work->file.error;
}

__noinline int pc_writer_check_move(struct pc_work *work, __u32 op, const struct pc_place *to,
				    __u32 new_root)
{
	struct pc_place from;
	__u32 new_secret;

	if (!work || !to)
		return 0;
	from = work->file.place;
	work->file.op = PC_CONSUME_LINK;
	work->file.is_taken = false;
	work->file.place = *to;
	work->file.place.inode = 0;
	new_secret = pc_secret_find(work) ? work->file.secret.number : 0;
	work->file.place = from;
	if (pc_secret_find(work) && work->file.secret.number != new_secret)
		pc_secret_read(work);
	if (!work->file.error && pc_volume_lookup(work) &&
	    (op == PC_OP_LINK ||
	     (!work->file.lookup.outside && !pc_is_same_root(work->file.lookup.root, new_root))))
		look_up_writers(work);
	return work->file.error;
}

__noinline bool pc_writer_may_have_named(const struct pc_session *session, __u64 inode)
{
	struct pc_traced_fs *fs = session ? pc_traced_fs_of(session, inode) : NULL;
	struct pc_inode_stat stat = { 0 };
	struct pc_label *head;

	if (!fs || !pc_inode_read(&stat, fs, inode) || stat.type != S_IFDIR)
		return false;
	head = pc_label_at(&stat.object, 0);
	return head && (head->writer != session->id || (head->flags & PC_LABEL_MORE));
}
