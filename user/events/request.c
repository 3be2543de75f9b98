// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/request.h"

#include "base/address.h"
#include "base/text.h"
#include "policy/requests.h"

const char *pc_request_event_method(const json_t *fields)
{
	return pc_json_has(fields, "websocket") ? PC_METHOD_WEBSOCKET :
						  pc_json_string(fields, "method");
}

/* The query comes last, so if any of it is left, the path is whole. */
static bool is_path_cut(const json_t *fields)
{
	return pc_json_has(fields, "path_truncated") && !pc_json_has(fields, "query");
}

char *pc_request_event_path(const json_t *fields)
{
	return is_path_cut(fields) ? NULL : pc_text_exact(fields, "path");
}

char *pc_request_event_host(const json_t *fields)
{
	__free char *host = pc_text_get(fields, pc_json_has(fields, "name") ? "name" : "addr");

	return pc_host_port(host, pc_json_number(fields, "port"));
}

char *pc_request_event_line(const json_t *fields)
{
	__free char *method = pc_text_get(fields, "method"), *path = pc_text_get(fields, "path");
	__free char *host = pc_request_event_host(fields);

	return pc_format("%s %s%s%s%s%s", *method ? method : "to", host,
			 *path && *path != '/' ? " " : "", path, is_path_cut(fields) ? "..." : "",
			 pc_json_has(fields, "websocket") ? " as a WebSocket" : "");
}
