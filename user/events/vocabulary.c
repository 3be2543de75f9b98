// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/vocabulary.h"

#include <stddef.h>

const struct pc_reason_words pc_reasons[PC_REASONS] = {
	[PC_REASON_NONE] = { "none", "" },
	[PC_REASON_RULE] = { "rule" },
	[PC_REASON_NO_RULE] = { "no_rule", "no rule allows it" },
	[PC_REASON_EXPIRED] = { "expired",
				"the DNS answer for this address is past its grace time" },
	[PC_REASON_SPECIAL_ADDRESS] = { "special_address",
					"a name cannot grant a link-local or multicast address" },
	[PC_REASON_RESOLVER] = { "resolver", "a resolver" },
	[PC_REASON_NOT_RESOLVER] = { "not_resolver", "port 53 reaches only the resolvers" },
	[PC_REASON_RECORD_TYPE] = { "record_type", "the record type is not allowed" },
	[PC_REASON_SEARCH] = { "search", "a search list step" },
	[PC_REASON_BAD_QUESTION] = { "bad_question", "not one plain DNS question" },
	[PC_REASON_TOO_MANY_QUESTIONS] = { "too_many_questions",
					   "too many questions await an answer" },
	[PC_REASON_MAX_NAMES] = { "max_names", "past max_names" },
	[PC_REASON_MAX_UPLOAD] = { "max_upload", "past max_upload" },
	[PC_REASON_LOOPBACK_ALLOW] = { "loopback_allow", "loopback: allow" },
	[PC_REASON_LOOPBACK_DENY] = { "loopback_deny", "loopback: deny" },
	[PC_REASON_LOOPBACK_OWN] = { "loopback_own", "loopback: own" },
	[PC_REASON_LOOPBACK_FOREIGN] = { "loopback_foreign",
					 "loopback: own, and the listener is not this session's" },
	[PC_REASON_NO_LISTENER] = { "no_listener", "loopback: own, and nothing listens there",
				    true },
	[PC_REASON_INBOUND] = { "inbound", "inbound" },
	[PC_REASON_PROTOCOL] = { "protocol", "only TCP and UDP can be allowed" },
	[PC_REASON_MPTCP] = { "mptcp", "MPTCP is refused in favour of TCP", true },
	[PC_REASON_IP_OPTIONS] = { "ip_options", "the packet has IP options or extension headers" },
	[PC_REASON_FORGED_SOURCE] = { "forged_source", "the packet's source is not the session's" },
	[PC_REASON_NO_SERVER_NAME] = { "no_server_name", "the hello or request names no server" },
	[PC_REASON_BAD_REQUEST] = { "bad_request", "the hello or request is malformed" },
	[PC_REASON_NOT_WEB] = { "not_web", "neither TLS nor HTTP" },
	[PC_REASON_ZERO_COPY] = { "zero_copy",
				  "the name was sent from pages that can still change" },
	[PC_REASON_HELPER_SOCKET] = { "helper_socket", "the socket is outside the session" },
};

const char *const pc_event_types[] = {
	[PC_EVENT_EXEC] = "exec",
	[PC_EVENT_DNS] = "dns",
	[PC_EVENT_CONNECT] = "connect",
	[PC_EVENT_FLOW] = "flow",
	[PC_EVENT_SERVER_NAME] = "server_name",
	[PC_EVENT_FILE] = "file",
	[PC_EVENT_LOST] = "lost",
	"session_start",
	"session_end",
	NULL,
};

const char *const pc_verdicts[] = {
	[PC_VERDICT_ALLOW] = "allow",
	[PC_VERDICT_DENY] = "deny",
	[PC_VERDICT_AUDIT] = "audit",
	NULL,
};

const char *const pc_file_ops[] = {
	[PC_OP_CREATE] = "create",
	[PC_OP_WRITE] = "write",
	[PC_OP_TRUNCATE] = "truncate",
	[PC_OP_MKDIR] = "mkdir",
	[PC_OP_RENAME] = "rename",
	[PC_OP_LINK] = "link",
	[PC_OP_SYMLINK] = "symlink",
	[PC_OP_UNLINK] = "unlink",
	[PC_OP_RMDIR] = "rmdir",
	[PC_OP_ATTR] = "attr",
	NULL,
};
