/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The volume presets: the files in user/policy/presets, each with some of a volume's keys. */
#pragma once

/* The first ends with NULL, and the second lies beside it. */
extern const char *const pc_preset_names[];
extern const char *const pc_preset_texts[];
