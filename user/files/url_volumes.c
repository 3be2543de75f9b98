// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/url_volumes.h"

#include "base/clock.h"
#include "base/json.h"
#include "files/label_backup.h"
#include "files/labels.h"
#include "loader/load.h"
#include "loader/maps.h"
#include "store/sessions.h"

#define PRUNE_AFTER 4096		/* requests that were refused, or removed something */
#define LONGEST_WAIT (3600 * PC_SECOND) /* of a gateway for an answer */

void pc_url_roots_list(pc_url_roots *roots, const struct pc_policy *policy, uint32_t taken)
{
	pc_vec_each(volume, &policy->volumes)
		if (pc_volume_is_url(volume))
			pc_vec_push(roots, (struct pc_url_root){ volume, ++taken });
}

static int restore(struct pc_label_journal *journal, const struct pc_url *url,
		   struct pc_filesystem_row *row, bool *is_new)
{
	__free char *name = pc_format("url %s", url->host.text);

	PC_TRY(pc_label_journal_catch_up(journal));
	PC_TRY(pc_store_filesystem(journal->store, name, NULL, 0, row));
	*is_new = pc_map_get(journal->instance, "label_systems", &row->number,
			     &(struct pc_filesystem){ 0 });
	PC_TRY(pc_label_journal_restore(journal, row));
	PC_TRY(pc_store_put_volume_dir(journal->store, row->number, name, "", true));
	return pc_label_backup_save(journal->instance, journal->store);
}

struct pruner {
	struct pc_labels labels;
	int64_t before;
	bool is_full;
};

/* Only a full table is worth forgetting that something has been accepted. */
static int forget_if_idle(const struct pc_label_key *key, const struct pc_label *head,
			  void *context)
{
	struct pruner *p = context;

	if (key->slot || head->count || (head->flags & PC_LABEL_ROLES) ||
	    !(p->is_full || (head->flags & PC_LABEL_UNKNOWN)))
		return 0;
	return pc_labels_change(&p->labels, &(struct pc_relabel){ { key->object },
								  .version = p->before,
								  .op = PC_RELABEL_FORGET_IDLE });
}

/* A label that has been taken away still counts for a read that had begun, so it goes only now. */
static int prune(struct pc_label_journal *journal, uint32_t server, struct pruner *p)
{
	__session_rows pc_session_rows live = { 0 };
	int64_t now = pc_clock_now(CLOCK_REALTIME), oldest = now;

	PC_TRY(pc_store_list_sessions(journal->store, false, &live));
	pc_vec_each(row, &live)
		oldest = row->started < oldest ? row->started : oldest;
	p->before =
		(oldest > now - LONGEST_WAIT ? oldest : now - LONGEST_WAIT) + pc_clock_tai_offset();
	PC_TRY(pc_labels_open(&p->labels, journal->instance));
	PC_TRY(pc_labels_change(&p->labels, &(struct pc_relabel){ .stat.object.filesystem = server,
								  .op = PC_RELABEL_PRUNED }));
	PC_TRY(pc_label_journal_save(journal));
	return pc_store_each_label(journal->store, server, NULL, forget_if_idle, p);
}

int pc_url_server_prune(struct pc_label_journal *journal, uint32_t server, bool is_full)
{
	struct pruner p = { PC_LABELS_INIT, .is_full = is_full };
	int result = prune(journal, server, &p);

	pc_labels_close(&p.labels);
	return result;
}

int pc_url_server_open(struct pc_label_journal *journal, const char *text,
		       struct pc_traced_fs *server, bool *has_gap)
{
	__url struct pc_url url = { 0 };
	struct pc_filesystem_row row = { 0 };
	struct pc_filesystem now;
	bool is_new = false;

	PC_TRY(pc_url_parse(text, &url));
	PC_TRY(pc_prog_group_load(journal->instance, PC_PROGS_LABELS, NULL));
	PC_TRY(pc_store_begin(journal->store, true));
	PC_TRY(pc_store_end(journal->store, restore(journal, &url, &row, &is_new)));
	PC_TRY(pc_map_get(journal->instance, "label_systems", &row.number, &now));
	*server = (struct pc_traced_fs){ { row.hash_key[0], row.hash_key[1] },
					 row.number,
					 (int32_t)(pc_clock_tai_offset() / PC_SECOND),
					 .kind = PC_FS_URL };
	*has_gap = now.gap;
	return is_new || now.full || now.moves >= PRUNE_AFTER ?
		       pc_url_server_prune(journal, row.number, now.full) :
		       0;
}

void pc_url_roots_describe(const pc_url_roots *roots, json_t *described, json_t *filesystems)
{
	pc_vec_each(root, roots) {
		const pc_strings *expect = &root->volume->expect;
		json_auto_t *number = json_integer(root->server.number);

		json_array_append_new(described,
				      json_pack("{s:o,s:s,s:o,s:O,s:o*}", "volume",
						pc_json_text(pc_url_root_name(root)), "prefix", "",
						"path", pc_json_text(root->volume->path), "server",
						number, "expect",
						expect->len ? pc_json_strings(expect) : NULL));
		if (!pc_json_contains(filesystems, number))
			json_array_append(filesystems, number);
	}
}
