// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "files/url_volumes.h"

#include "base/clock.h"
#include "base/json.h"
#include "files/label_backup.h"
#include "loader/load.h"
#include "loader/maps.h"

void pc_url_roots_list(pc_url_roots *roots, const struct pc_policy *policy, uint32_t taken)
{
	pc_vec_each(volume, &policy->volumes)
		if (pc_volume_is_url(volume))
			pc_vec_push(roots, (struct pc_url_root){ volume, ++taken });
}

static int restore(struct pc_label_journal *journal, const struct pc_url *url,
		   struct pc_filesystem_row *row)
{
	__free char *name = pc_format("url %s", url->host.text);

	PC_TRY(pc_label_journal_catch_up(journal));
	PC_TRY(pc_store_filesystem(journal->store, name, NULL, 0, row));
	PC_TRY(pc_label_journal_restore(journal, row));
	PC_TRY(pc_store_put_volume_dir(journal->store, row->number, name, "", true));
	return pc_label_backup_save(journal->instance, journal->store);
}

int pc_url_server_open(struct pc_label_journal *journal, const char *text,
		       struct pc_traced_fs *server, bool *has_gap)
{
	__url struct pc_url url = { 0 };
	struct pc_filesystem_row row = { 0 };
	struct pc_filesystem now;

	PC_TRY(pc_url_parse(text, &url));
	PC_TRY(pc_prog_group_load(journal->instance, PC_PROGS_LABELS, NULL));
	PC_TRY(pc_store_begin(journal->store, true));
	PC_TRY(pc_store_end(journal->store, restore(journal, &url, &row)));
	PC_TRY(pc_map_get(journal->instance, "label_systems", &row.number, &now));
	*server = (struct pc_traced_fs){ { row.hash_key[0], row.hash_key[1] },
					 row.number,
					 (int32_t)(pc_clock_tai_offset() / PC_SECOND),
					 .kind = PC_FS_URL };
	*has_gap = now.gap;
	return 0;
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
