// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "volume/selection.h"

#include <string.h>

#include "base/clock.h"
#include "store/lineage.h"

int pc_selection_read_misses(struct pc_store *store, json_t **misses)
{
	json_auto_t *rows = json_array();
	json_t *row;
	size_t i;

	PC_TRY(pc_store_misses(store, rows));
	*misses = json_object();
	json_array_foreach(rows, i, row) {
		__free char *key = pc_format("%s %s", pc_json_string(row, "writer_id"),
					     pc_json_string(row, "path"));

		json_object_set_new(*misses, key, json_true());
	}
	return 0;
}

/* @writer is an id, or "" for one that is not known. */
static bool was_missed(const struct pc_selection *selection, const json_t *description,
		       const char *writer)
{
	__free char *key = selection->misses ? pc_format("%s %s/%s", writer, selection->top,
							 pc_json_string(description, "path")) :
					       NULL;

	return key && json_object_get(selection->misses, key);
}

bool pc_selection_takes_all(const struct pc_selection *selection)
{
	return !selection->writers && !selection->misses && !selection->tainted &&
	       !selection->unknown && !selection->unrecorded;
}

static bool wrote_name(const json_t *writer)
{
	return !strcmp(pc_json_string(writer, "part"), "name");
}

static bool is_marked(const json_t *writer)
{
	return pc_json_flag(writer, "tainted") || pc_json_flag(writer, "distrusted");
}

/* A write whose time cannot be read counts as a late one. */
static bool wrote_since(const json_t *writer, const json_t *since)
{
	int64_t written;

	return since && (!json_integer_value(since) ||
			 pc_time_parse(pc_json_string(writer, "written"), &written) ||
			 written >= json_integer_value(since));
}

static bool chooses_writer(const struct pc_selection *selection, const json_t *description,
			   const json_t *writer)
{
	const char *id = pc_json_string(writer, "session_id");

	return (selection->tainted && is_marked(writer)) ||
	       wrote_since(writer, json_object_get(selection->writers, id)) ||
	       was_missed(selection, description, id);
}

bool pc_selection_suspects(const struct pc_selection *selection, const json_t *description,
			   const json_t *writer)
{
	return is_marked(writer) || chooses_writer(selection, description, writer);
}

bool pc_selection_takes_part(const struct pc_selection *selection, const json_t *description,
			     bool name)
{
	bool chosen = pc_selection_takes_all(selection),
	     missed = was_missed(selection, description, "");
	json_t *writer;
	size_t i;

	json_array_foreach(json_object_get(description, "writers"), i, writer)
		chosen |= name == wrote_name(writer) &&
			  chooses_writer(selection, description, writer);
	return chosen ||
	       (!name &&
		(((selection->tainted || selection->unrecorded || missed) &&
		  pc_json_flag(description, "unrecorded")) ||
		 ((selection->unknown || missed) && pc_json_flag(description, "unknown"))));
}

bool pc_selection_takes_wholly(const struct pc_selection *selection, const json_t *description)
{
	bool wholly = was_missed(selection, description, "") ||
		      (selection->unrecorded && pc_json_flag(description, "unrecorded")) ||
		      ((selection->tainted || !pc_json_flag(description, "unrecorded")) &&
		       (selection->unknown || !pc_json_flag(description, "unknown")));
	json_t *writer;
	size_t i;

	json_array_foreach(json_object_get(description, "writers"), i, writer)
		wholly &= wrote_name(writer) || chooses_writer(selection, description, writer);
	return wholly || pc_selection_takes_all(selection);
}

bool pc_selection_takes(const struct pc_selection *selection, const json_t *description)
{
	return pc_selection_takes_part(selection, description, true) ||
	       pc_selection_takes_part(selection, description, false);
}
