// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "session/describe.h"

#include <sha2.h>
#include <string.h>

#include "base/json.h"
#include "store/lineage.h"

#define INLINE_POLICY_MAX 16384 /* a larger one appears in an event only by its digest */

static char *digest_of(const char *text)
{
	char sum[SHA256_DIGEST_STRING_LENGTH];

	return pc_format("sha256:%s", SHA256Data((const uint8_t *)text, strlen(text), sum));
}

char *pc_describe_digest(const struct pc_policy *policy)
{
	json_auto_t *document = pc_policy_to_json(policy);
	__free char *text = pc_json_dump(document);

	return digest_of(text);
}

static json_t *list_volumes(const struct pc_roots *roots)
{
	json_t *volumes = json_array();

	pc_vec_each(root, &roots->list)
		if (root->volume && !*root->prefix)
			json_array_append_new(
				volumes, json_pack("{s:o,s:o}", "name",
						   pc_json_text(pc_root_volume_name(roots, root)),
						   "path", pc_json_text(pc_root_host_path(root))));
	return volumes;
}

int pc_describe_policy(const struct pc_live_session *s, const struct pc_policy *policy,
		       json_t *details, json_t *fields)
{
	const struct pc_backend *backend = s->files.backend;
	const struct pc_roots *roots = &s->files.roots;
	json_auto_t *document = pc_policy_to_json(policy), *volumes = list_volumes(roots);
	__free char *text = pc_json_dump(document), *digest = digest_of(text);
	json_auto_t *shared = json_pack("{s:s,s:s?,s:s,s:s?}", "mode", pc_mode_names[policy->audit],
					"group", policy->group, "policy_digest", digest,
					"file_backend", backend ? backend->name : NULL);
	uint64_t misses = backend ? pc_prog_group_misses(s->host->instance, backend->group) : 0;

	json_object_update(details, shared);
	json_object_update_new(details,
			       json_pack("{s:o,s:o,s:I}", "roots", pc_roots_to_json(roots),
					 "filesystems", pc_filesystems_to_json(&roots->filesystems),
					 "hook_misses", (json_int_t)misses));
	json_object_update(fields, shared);
	json_object_update_new(
		fields,
		json_pack("{s:O,s:o,s:O,s:b}", "policy",
			  strlen(text) <= INLINE_POLICY_MAX ? document : json_null(), "resolvers",
			  pc_addrs_to_json(pc_network_resolvers(&s->network, policy)), "volumes",
			  volumes, "closes_new_sockets", s->confinement.has_hooks));
	PC_TRY(pc_store_add_policy(s->host->store, digest, text));
	return pc_store_add_volumes(s->host->store, volumes);
}
