// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "events/vocabulary.h"

#include <string.h>

const struct pc_reason_words pc_reasons[PC_REASONS] = {
	[PC_REASON_NONE] = { "none", "" },
	[PC_REASON_RULE] = { "rule" },
	[PC_REASON_NO_RULE] = { "no_rule", "no rule allows it" },
	[PC_REASON_EXPIRED] = { "expired",
				"the DNS answer for this address is past its grace time" },
	[PC_REASON_SPECIAL_ADDRESS] = { "special_address",
					"a name cannot grant a loopback, link-local or multicast address" },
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
	[PC_REASON_NO_LISTENER] = { "no_listener", "loopback: own, and nothing listens there" },
	[PC_REASON_INBOUND] = { "inbound", "inbound" },
	[PC_REASON_PROTOCOL] = { "protocol", "only TCP and UDP can be allowed" },
	[PC_REASON_MPTCP] = { "mptcp", "MPTCP is refused in favour of TCP" },
	[PC_REASON_IP_OPTIONS] = { "ip_options", "the packet has IP options or extension headers" },
	[PC_REASON_FORGED_SOURCE] = { "forged_source", "the packet's source is not the session's" },
	[PC_REASON_NO_SERVER_NAME] = { "no_server_name", "the hello or request names no server" },
	[PC_REASON_BAD_REQUEST] = { "bad_request", "the hello or request is malformed" },
	[PC_REASON_NOT_WEB] = { "not_web", "neither TLS nor HTTP" },
	[PC_REASON_ZERO_COPY] = { "zero_copy",
				  "the name was sent from pages that can still change" },
	[PC_REASON_HELPER_SOCKET] = { "helper_socket", "the socket is outside the session" },
	[PC_REASON_TAINTED] = { "tainted",
				"the session is tainted, and tainted.allow does not keep it" },
	[PC_REASON_CUT_OFF] = { "cut_off", "the session is cut off" },
	[PC_REASON_WRITE_DENY] = { "write_deny", "write: deny" },
	[PC_REASON_LINK_OUT] = { "link_out", "a link would lead around write: deny" },
	[PC_REASON_LABELS_FULL] = { "labels_full",
				    "the table of labels is full, so files that change from now on count as foreign" },
	[PC_REASON_OWN_GROUP] = { "own_group", "the writer is of this group" },
	[PC_REASON_TRUSTED] = { "trusted", "the writer's group is trusted" },
	[PC_REASON_IGNORED] = { "ignored", "the path is ignored" },
	[PC_REASON_UNTRUSTED] = { "untrusted", "the writer is not trusted" },
	[PC_REASON_TAINTED_WRITER] = { "tainted_writer", "the writer was tainted" },
	[PC_REASON_DISTRUSTED] = { "distrusted", "the writer has been distrusted" },
	[PC_REASON_UNKNOWN_WRITER] = { "unknown_writer", "unknown: foreign" },
	[PC_REASON_UNKNOWN_TRUSTED] = { "unknown_trusted", "unknown: trust" },
	[PC_REASON_UNRECORDED] = { "unrecorded", "its label may have been lost" },
	[PC_REASON_SECRET] = { "secret", "it is under secrets" },
	[PC_REASON_UNWATCHED] = { "unwatched", "the process that kept file tracing on has ended" },
	[PC_REASON_CONTAINER] = { "own_container", "a container of this session" },
	[PC_REASON_UNREAD_PROXY] = { "unread_proxy",
				     "what was asked of the proxy before this policy is not known" },
	[PC_REASON_ANSWERS_FULL] = { "answers_full",
				     "the table of answers is full, so this one allows no connection" },
	[PC_REASON_OWN_NAME] = { "own_name", "the name of this machine or container" },
	[PC_REASON_LOCALHOST] = { "localhost",
				  "names under localhost are answered on this machine" },
	[PC_REASON_REVERSE_LOOKUP] = { "reverse_lookup", "reverse lookups stay on this machine" },
	[PC_REASON_SERVICE_CONFIG] = { "service_config",
				       "gRPC is told that there is no service config" },
	[PC_REASON_LONG_ANSWER] = { "long_answer",
				    "the answer is too long, so its last records allow no connection" },
	[PC_REASON_TRUSTS_NOBODY] = { "trusts_nobody", "trust: nobody" },
	[PC_REASON_EXECUTED] = { "executed", "it runs what another session wrote" },
	[PC_REASON_REDIRECTS_PATH] = { "redirects_path",
				       "this puts other files at a path that has trust: nobody" },
	[PC_REASON_AROUND_MOUNT] = { "around_mount",
				     "it goes around the volume's read-only or private mount" },
	[PC_REASON_NOT_STEERED] = { "not_steered",
				    "the host is inspected, and this would go around the gateway" },
	[PC_REASON_GATEWAY_DOWN] = { "gateway_down",
				     "the host is inspected, and no gateway is running in this network namespace" },
	[PC_REASON_GATEWAY_LIMIT] = { "gateway_limit", "past a limit of the gateway" },
	[PC_REASON_REQUEST_RULE] = { "request_rule", "request rule" },
	[PC_REASON_NO_REQUEST_RULE] = { "no_request_rule", "no request rule allows it" },
	[PC_REASON_AMBIGUOUS_REQUEST] = { "ambiguous_request",
					  "servers read this request in different ways" },
	[PC_REASON_WRONG_HOST] = { "wrong_host",
				   "it names another host than its connection was made for" },
	[PC_REASON_UPGRADE] = { "tunnel", "a tunnel through an inspected host could not be read" },
	[PC_REASON_CLIENT_HANDSHAKE] = { "client_handshake",
					 "the client did not accept the gateway's certificate; it may pin its own, or have been given its CAs by a flag or a config file" },
	[PC_REASON_SERVER_CERTIFICATE] = { "server_certificate",
					   "the gateway cannot verify the server's certificate" },
	[PC_REASON_NO_ANSWER] = { "no_answer", "the server gave no whole answer" },
	[PC_REASON_VOLUME] = { "volume", "a volume's policy refuses it" },
};

enum pc_reason pc_reason_named(const char *code)
{
	for (enum pc_reason reason = 0; reason < PC_REASONS; reason++)
		if (!strcmp(code, pc_reasons[reason].code))
			return reason;
	return PC_REASON_NONE;
}

const char *const pc_verdicts[] = {
	[PC_VERDICT_ALLOW] = "allow",
	[PC_VERDICT_DENY] = "deny",
	[PC_VERDICT_AUDIT] = "audit",
	NULL,
};

const char *const pc_trigger_names[] = {
	[PC_TRIGGER_ON_ALERT] = "on_alert",
	[PC_TRIGGER_ON_DENIALS] = "on_denials",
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

const char *const pc_consume_ops[] = {
	[PC_CONSUME_READ] = "read",
	[PC_CONSUME_EXEC] = "exec",
	[PC_CONSUME_LIST] = "list",
	[PC_CONSUME_LINK] = "link",
	[PC_CONSUME_READLINK] = "readlink",
	[PC_CONSUME_GETXATTR] = "getxattr",
	NULL,
};

const struct pc_reason_words pc_findings[PC_FINDINGS] = {
	[PC_FINDING_EXCHANGE] = { "exchange",
				  "an exchange: the writer had consumed this session's work" },
	[PC_FINDING_AFTER_FOREIGN] = { "after_foreign" },
	[PC_FINDING_UNEXPECTED_NAME] = { "unexpected_name",
					 "no pattern in `expect` has this name" },
};
