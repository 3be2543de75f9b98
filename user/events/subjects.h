/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What each type of event says in text, as the table of types names it. */
#pragma once

#include "events/types.h"

pc_subject_writer pc_subject_exec, pc_subject_dns, pc_subject_connection, pc_subject_request,
	pc_subject_file, pc_subject_read, pc_subject_taint, pc_subject_control, pc_subject_lost,
	pc_subject_start, pc_subject_policy, pc_subject_container, pc_subject_escape,
	pc_subject_end;
