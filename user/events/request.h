/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading the fields of a `request` event. */
#pragma once

#include "base/json.h"

/* As request rules have it. It is "" if the event is about a connection that carried no request. */
const char *pc_request_event_method(const json_t *fields);

/* The exact bytes of the path, or NULL unless all of them were recorded. */
char *pc_request_event_path(const json_t *fields);

/* HOST:PORT, escaped for a terminal. */
char *pc_request_event_host(const json_t *fields);

/* The method, the host and the path, which is all that a rule goes by; escaped likewise. */
char *pc_request_event_line(const json_t *fields);
