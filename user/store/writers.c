// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "store/writers.h"

#include "events/render.h"
#include "store/sessions.h"

int pc_writers_source(struct pc_store *store, uint64_t session, char **source)
{
	__session_row struct pc_session_row row = { 0 };
	int result = pc_store_get_session(store, session, &row);

	PC_TRY(result == -ENOENT ? 0 : result);
	*source = pc_render_source(json_object_get(row.details, "labels"));
	return 0;
}

static int name_writer(struct pc_store *store, json_t *read, bool *named)
{
	__free char *source = NULL;

	PC_TRY(pc_writers_source(store, pc_json_id(read, "writer_id"), &source));
	if (*source)
		*named |= !json_object_set_new(read, "writer_source", pc_json_text(source));
	return 0;
}

int pc_writers_name(struct pc_store *store, json_t *fields)
{
	json_auto_t *chain =
		json_incref(json_object_get(fields, "chain")) ?: json_pack("[O]", fields);
	__free char *cause = NULL;
	bool named = false;

	for (size_t i = 0; i < json_array_size(chain); i++)
		PC_TRY(name_writer(store, json_array_get(chain, i), &named));
	if (!named || !pc_json_has(fields, "cause"))
		return 0;
	cause = pc_render_cause(chain);
	return json_object_set_new(fields, "cause", pc_json_text(cause));
}
