// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Adding the gate to containerd's base spec, and leaving all else in it as it is. */
#include "base/file.h"
#include "base/json_span.h"
#include "base/memory.h"
#include "gate/gate.h"

/* Takes @value over. */
static void replace_inside(char **text, const char *outer, const char *name, json_t *value)
{
	struct pc_json_span span;

	if (pc_json_span_find(*text, 0, outer, &span) && span.start < span.end &&
	    pc_json_span_find(*text, span.start, name, &span))
		pc_json_span_replace(text, span, name, value);
	json_decref(value);
}

int pc_gate_add_to_spec(const char *gate, bool is_ctrs)
{
	json_auto_t *hooks = json_object(), *old = NULL, *stage = json_array();
	json_auto_t *hook = json_pack("{s:o}", "path", pc_json_text(gate));
	struct pc_json_span span;
	__free char *text = NULL;

	PC_TRY(pc_file_read(AT_FDCWD, "/dev/stdin", SIZE_MAX, &text, NULL));
	if (!pc_json_span_find(text, 0, "hooks", &span))
		return pc_fail(EINVAL, "standard input is not a runtime's spec");
	old = pc_json_span_value(text, span);
	json_object_update(hooks, old);
	json_array_extend(stage, json_object_get(hooks, "createRuntime"));
	if (!pc_json_contains(stage, hook))
		json_array_append(stage, hook);
	json_object_set(hooks, "createRuntime", stage);
	pc_json_span_replace(&text, span, "hooks", hooks);
	if (is_ctrs) { /* these are ctr's own, and no default for a pod */
		replace_inside(&text, "process", "rlimits", json_array());
		replace_inside(&text, "linux", "cgroupsPath", json_string(""));
	}
	return fputs(text, stdout) < 0 || fflush(stdout) ? pc_fail_errno("cannot write the spec") :
							   0;
}
