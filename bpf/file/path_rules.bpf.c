// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A rule goes by the path at which a file is used. So a change that would put other files at such a
 * path, by way of a symlink or a directory above it, falls under the rule as well.
 */
#include "file/path_rules.h"

static __always_inline void *entry_of(void *map, const struct pc_work *work, __u32 rule)
{
	return bpf_map_lookup_elem(map, &(struct pc_id_key){ pc_policy_key(&work->session), rule });
}

static __always_inline bool could_match_below(const struct pc_glob_state *state)
{
	__u64 alive = 0;

	for (int i = 0; i < PC_GLOB_WORDS; i++)
		alive |= state->at[i];
	return alive;
}

/* Returns whether the rule covers the place. One that only could below it has a say in changes. */
__noinline bool pc_path_rule_try(struct pc_work *work, __u32 rule, enum pc_reach reach)
{
	struct pc_sharing *sharing;
	struct pc_file_work *file;
	struct pc_volume *volume;
	bool covers;

	if (!work)
		return false;
	file = &work->file;
	covers = !work->path.done || pc_volume_match_path(work, rule);
	if (!covers && (reach == PC_REACH_ITSELF || !could_match_below(&file->glob)))
		return false;
	volume = entry_of(&file_volumes, work, rule);
	sharing = entry_of(&file_sharing, work, rule);
	if (!volume || !sharing)
		return false;
	file->lookup.redirects |= reach == PC_REACH_BELOW && sharing->trusts_nobody;
	file->lookup.holds_denied |= volume->write_denied;
	if (covers) {
		file->lookup.rule = rule;
		file->volume = *volume;
		file->sharing = *sharing;
	}
	return covers;
}

__noinline pc_void pc_path_rules_apply(struct pc_work *work, enum pc_reach reach)
{
	struct pc_sharing *sharing;
	struct pc_file_work *file;
	__u32 count;

	if (!work || !work->file.fs.has_sharing)
		return 0;
	file = &work->file;
	sharing = entry_of(&file_sharing, work, file->lookup.root);
	if (!sharing)
		return 0;
	file->sharing = *sharing;
	count = sharing->path_rules;
	if (!count || file->lookup.outside)
		return 0;
	pc_volume_build_path(work);
	if (!work->path.done)
		pc_path_rule_try(work, PC_PATH_RULE(file->lookup.root, count + 1), reach);
	else
		for (__u32 n = 1; n <= PC_PATH_RULES_MAX && n <= count; n++)
			if (pc_path_rule_try(work, PC_PATH_RULE(file->lookup.root, n), reach))
				break;
	file->volume.write_denied |= file->lookup.holds_denied;
	return 0;
}
