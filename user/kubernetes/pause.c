// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kubernetes/pause.h"

#include <signal.h>
#include <string.h>

#include "base/text.h"
#include "sys/output_of.h"
#include "sys/process.h"

#define COMMAND "pause"

bool pc_pause_adopt(json_t *pod, pid_t pid)
{
	__strings pc_strings words = { 0 };

	if (pid > 0)
		pc_process_words(pid, &words);
	if (words.len < 3 || strcmp(words.items[1], COMMAND) != 0 ||
	    !pc_json_is(pod, "id", words.items[2]))
		return false;
	json_object_update_new(pod, json_pack("{s:i,s:b}", "pid", pid, "has_pause", true));
	return true;
}

int pc_pause_start(json_t *pod)
{
	const json_t *namespaces = json_object_get(pod, "namespaces");
	const json_t *files = json_object_get(pod, "files");
	__free char *output = NULL;
	uint64_t pid = 0;

	PC_TRY(pc_output_of((const char *[]){ "portcullis-gate", COMMAND, pc_json_string(pod, "id"),
					      pc_json_string(pod, "cgroup_path"),
					      pc_json_string(namespaces, "network"),
					      pc_json_string(files, "/etc/hostname"),
					      pc_json_string(files, "/etc/resolv.conf"),
					      pc_json_string(files, "/etc/hosts"), NULL },
			    &output));
	pc_text_number(pc_text_trim(output), INT32_MAX, &pid);
	return pc_pause_adopt(pod, (pid_t)pid) ?
		       0 :
		       pc_fail(ESRCH, "the pause process for its sandbox has ended");
}

void pc_pause_stop(json_t *pod, pid_t pid)
{
	if (pc_pause_adopt(pod, pid))
		kill(pid, SIGKILL);
}
