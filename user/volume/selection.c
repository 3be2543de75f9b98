// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "volume/selection.h"

#include <string.h>

static bool chooses_all(const struct pc_selection *selection)
{
	return !selection->writers.len && !selection->tainted && !selection->unknown;
}

static bool is_true(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static bool wrote_name(const json_t *writer)
{
	return !strcmp(pc_json_string(writer, "part"), "name");
}

static bool chooses_writer(const struct pc_selection *selection, const json_t *writer)
{
	bool chosen =
		selection->tainted && (is_true(writer, "tainted") || is_true(writer, "distrusted"));

	pc_vec_each(id, &selection->writers)
		chosen |= *id == pc_json_id(writer, "session_id");
	return chosen;
}

bool pc_selection_takes_part(const struct pc_selection *selection, const json_t *description,
			     bool name)
{
	bool chosen = chooses_all(selection);
	json_t *writer;
	size_t i;

	json_array_foreach(json_object_get(description, "writers"), i, writer)
		chosen |= name == wrote_name(writer) && chooses_writer(selection, writer);
	return chosen || (!name && ((selection->tainted && is_true(description, "unrecorded")) ||
				    (selection->unknown && is_true(description, "unknown"))));
}

bool pc_selection_takes_wholly(const struct pc_selection *selection, const json_t *description)
{
	bool wholly = (selection->tainted || !is_true(description, "unrecorded")) &&
		      (selection->unknown || !is_true(description, "unknown"));
	json_t *writer;
	size_t i;

	json_array_foreach(json_object_get(description, "writers"), i, writer)
		wholly &= wrote_name(writer) || chooses_writer(selection, writer);
	return wholly || chooses_all(selection);
}

bool pc_selection_takes(const struct pc_selection *selection, const json_t *description)
{
	return pc_selection_takes_part(selection, description, true) ||
	       pc_selection_takes_part(selection, description, false);
}
