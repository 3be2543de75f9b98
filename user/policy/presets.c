// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/presets.h"

#include <stddef.h>

#include "base/embed.h"

#define EACH_PRESET(apply)                                                                \
	apply(npm, "npm") apply(pip, "pip") apply(ccache, "ccache") apply(cargo, "cargo") \
		apply(go, "go") apply(git_mirror, "git-mirror")

#define EMBED(id, name) \
	PC_EMBED(pc_preset_##id, PC_EMBEDDED_FILE("user/policy/presets/" name ".yaml"));
#define NAME(id, name) name,
#define TEXT(id, name) pc_preset_##id,

EACH_PRESET(EMBED)

const char *const pc_preset_names[] = { EACH_PRESET(NAME) NULL };
const char *const pc_preset_texts[] = { EACH_PRESET(TEXT) };
