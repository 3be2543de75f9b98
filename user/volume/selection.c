// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "volume/selection.h"

#include <string.h>

static bool chooses_all(const struct pc_choice *choice)
{
	return !choice->writers.len && !choice->tainted && !choice->unknown;
}

static bool is_true(const json_t *object, const char *key)
{
	return json_is_true(json_object_get(object, key));
}

static bool wrote_name(const json_t *writer)
{
	return !strcmp(pc_json_string(writer, "part"), "name");
}

static bool chooses_writer(const struct pc_choice *choice, const json_t *writer)
{
	bool chosen =
		choice->tainted && (is_true(writer, "tainted") || is_true(writer, "distrusted"));

	pc_vec_each(id, &choice->writers)
		chosen |= *id == pc_json_id(writer, "session_id");
	return chosen;
}

bool pc_choice_takes_part(const struct pc_choice *choice, const json_t *description, bool name)
{
	bool chosen = chooses_all(choice);
	json_t *writer;
	size_t i;

	json_array_foreach(json_object_get(description, "writers"), i, writer)
		chosen |= name == wrote_name(writer) && chooses_writer(choice, writer);
	return chosen || (!name && ((choice->tainted && is_true(description, "unrecorded")) ||
				    (choice->unknown && is_true(description, "unknown"))));
}

bool pc_choice_takes_wholly(const struct pc_choice *choice, const json_t *description)
{
	bool wholly = (choice->tainted || !is_true(description, "unrecorded")) &&
		      (choice->unknown || !is_true(description, "unknown"));
	json_t *writer;
	size_t i;

	json_array_foreach(json_object_get(description, "writers"), i, writer)
		wholly &= wrote_name(writer) || chooses_writer(choice, writer);
	return wholly || chooses_all(choice);
}

bool pc_choice_takes(const struct pc_choice *choice, const json_t *description)
{
	return pc_choice_takes_part(choice, description, true) ||
	       pc_choice_takes_part(choice, description, false);
}
