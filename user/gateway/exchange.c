// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "gateway/exchange.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "events/vocabulary.h"
#include "gateway/kernel.h"

enum status {
	FORBIDDEN = 403,
	NOT_FOUND = 404,
	BAD_GATEWAY = 502,
};

/* Frameworks take these in place of the request's own method or path. */
static const char *const overrides[] = { "x-http-method-override", "x-http-method",
					 "x-method-override",	   "x-original-url",
					 "x-rewrite-url",	   NULL };

/* A proxy behind the server's address would drop these if Connection named them. */
static const char *const judged_fields[] = { "host", "content-length", "transfer-encoding", "depth",
					     "destination" };

static void report(struct pc_exchange *x)
{
	const char *target = pc_target_path(x->target), *query = strchrnul(target, '?');
	__free char *path = pc_must(strndup(target, query - target));
	char status[16];

	if (!x->is_reported)
		return;
	x->is_reported = false;
	snprintf(status, sizeof(status), "%u", x->status);
	pc_kernel_report(
		&x->connection->steered,
		&(struct pc_request_report){
			&x->name, x->host.port, x->verdict, x->sent, x->received,
			.texts = { x->is_websocket ? PC_METHOD_WEBSOCKET : x->method, x->version,
				   status, x->rule, x->cause, x->credentials.given,
				   pc_approval_names[x->hold.approval], x->hold.id, NULL, path,
				   query + !!*query } });
}

static void set_text(char **place, const char *text)
{
	char *copy = text ? pc_strdup(text) : NULL;

	free(*place);
	*place = copy;
}

/* No byte of the request is in a header, and in the body it cannot pass for anything but text. */
static void make_refusal(struct pc_exchange *x, enum status status, const char *error,
			 const char *why)
{
	__free char *line = pc_format("portcullis: %s", why);
	__free char *plain = pc_text_escape(line, strlen(line));
	__free char *code = pc_format("%u", status), *length = pc_format("%zu", strlen(plain) + 1);
	__free char *origin = pc_format("portcullis; error=%s; details=\"%s\"", error ?: "",
					pc_reasons[x->verdict.reason].code);
	struct pc_head *head = &x->refusal.head;

	pc_head_reset(head);
	pc_head_add(head, ":status", code);
	if (error)
		pc_head_add(head, "proxy-status", origin);
	pc_head_add(head, "content-type", "text/plain; charset=utf-8");
	pc_head_add(head, "x-content-type-options", "nosniff");
	pc_head_add(head, "cache-control", "no-store");
	pc_head_add(head, "content-length", length);
	free(x->refusal.text);
	x->refusal.text = strcmp(x->method, "HEAD") ? pc_format("%s\n", plain) : pc_strdup("");
}

static char *explain(const struct pc_exchange *x)
{
	enum pc_reason reason = x->verdict.reason;
	__free char *advice = NULL;

	if (reason == PC_REASON_REQUEST_RULE)
		return pc_format("this request is denied by the rule \"%s\"", x->rule);
	if (reason == PC_REASON_NO_REQUEST_RULE)
		advice = pc_request_advice(x->is_websocket ? PC_METHOD_WEBSOCKET : x->method,
					   pc_target_path(x->target));
	return pc_format("%s%s%s%s%s%s", x->verdict.verdict ? "this request is denied: " : "",
			 pc_reasons[reason].text ?: "a deny rule covers its host",
			 x->cause ? ": " : "", x->cause ?: "", advice ? "; permit it with " : "",
			 advice ?: "");
}

/* The event comes first, so that a policy's `respond` has acted before the client hears. */
static bool refuse(struct pc_exchange *x, enum pc_reason reason, const char *cause)
{
	__free char *why = NULL;

	pc_hold_withdraw(&x->hold);
	pc_head_reset(&x->held_head);
	x->verdict.verdict = PC_VERDICT_DENY;
	x->verdict.reason = reason;
	x->is_reported = true;
	set_text(&x->cause, cause);
	why = explain(x);
	make_refusal(x, FORBIDDEN, "http_request_denied", why);
	x->status = FORBIDDEN;
	report(x);
	return false;
}

/* The same for what audit mode lets pass. Its event tells of the first such thing. */
static bool deny(struct pc_exchange *x, enum pc_reason reason, const char *cause)
{
	if (!x->verdict.audit)
		return refuse(x, reason, cause);
	x->is_reported = true;
	if (x->verdict.verdict == PC_VERDICT_ALLOW) {
		x->verdict.verdict = PC_VERDICT_AUDIT;
		x->verdict.reason = reason;
		set_text(&x->cause, cause);
	}
	return true;
}

static void open_exchange(struct pc_exchange *x, struct pc_connection *c,
			  const struct pc_head *head)
{
	const struct pc_judged_host *last = &c->host;

	x->connection = c;
	x->method = pc_strdup(pc_head_get(head, ":method") ?: "");
	x->target = pc_strdup(pc_head_get(head, ":path") ?: "");
	x->name = last->is_known ? last->name : c->steered.name;
	x->host.port = last->is_known ? last->asked.port : c->steered.peer.port;
	x->verdict = (struct pc_gateway_verdict){ c->steered.rule, c->steered.generation };
}

/* Returns false if @authority is no host, or another than has been found so far. */
static bool agree_on(struct pc_named_host *host, const char *authority, size_t len)
{
	struct pc_named_host found;

	if (!pc_named_host_parse(authority, len, &found) ||
	    (host->name.len && !pc_named_host_has_name(host, &found)) ||
	    (host->port && found.port && host->port != found.port))
		return false;
	host->name = found.name;
	host->port = host->port ?: found.port;
	return true;
}

static bool agree_on_url(struct pc_named_host *host, const char *url)
{
	const char *authority = strstr(url, "://") + strlen("://");

	return agree_on(host, authority, strcspn(authority, "/?#"));
}

static bool is_connect(const struct pc_exchange *x)
{
	return !strcmp(x->method, "CONNECT");
}

/* Gives the host of its connection's TLS, or the first that it names. Returns whether all agree. */
static bool find_host(const struct pc_exchange *x, const struct pc_head *head,
		      struct pc_named_host *host)
{
	const struct pc_connection *c = x->connection;
	bool agree = true;

	*host = c->secured;
	if (pc_is_url(x->target))
		agree &= agree_on_url(host, x->target);
	else if (is_connect(x) && *x->target)
		agree &= agree_on(host, x->target, strlen(x->target));
	if (pc_connection_is_for_proxy(c) && !host->port)
		host->port = strncasecmp(x->target, "https:", strlen("https:")) ? 80 : 443;
	pc_head_each(field, head)
		if (!strcasecmp(field.name, "host") || !strcmp(field.name, ":authority"))
			agree &= agree_on(host, field.value, strlen(field.value));
	if (!host->name.len && c->tunnel.port)
		*host = c->tunnel;
	else if (!host->name.len)
		pc_name_set(&host->name, pc_addr_format(&c->steered.peer.addr).text);
	return agree;
}

/* CGI, and what has grown from it, cannot tell _ from - in a header's name. */
static bool is_override(const char *name)
{
	char plain[32] = "";

	for (size_t i = 0; i < sizeof(plain) - 1 && name[i]; i++)
		plain[i] = (char)(name[i] == '_' ? '-' : tolower((uint8_t)name[i]));
	return pc_text_choice(plain, overrides) >= 0;
}

static const char *why_ambiguous(const struct pc_exchange *x, const struct pc_head *head)
{
	pc_head_each(field, head)
		if (is_override(field.name))
			return "a header overrides its method or path";
	for (size_t i = 0; i < PC_COUNT(judged_fields); i++)
		if (pc_head_count(head, judged_fields[i]) > 1 ||
		    pc_head_lists(head, "connection", judged_fields[i]))
			return "a header that counts is given twice, or named in Connection";
	if (!strcmp(x->method, PC_METHOD_WEBSOCKET))
		return "its method is what rules call an upgrade";
	if (x->has_body && (!strcmp(x->method, "GET") || !strcmp(x->method, "HEAD")))
		return "a server may take the body of a GET or HEAD for another request";
	return NULL;
}

static bool apply_rules(struct pc_exchange *x, const char *target)
{
	struct pc_request_verdict verdict =
		pc_request_judge(&x->connection->host.rules,
				 x->is_websocket ? PC_METHOD_WEBSOCKET : x->method, target);
	bool is_rule = verdict.reason == PC_REASON_REQUEST_RULE;

	if (x->verdict.verdict == PC_VERDICT_ALLOW && (!verdict.allowed || !x->rule)) {
		x->verdict.reason = verdict.reason;
		set_text(&x->rule, is_rule ? verdict.text : NULL);
	}
	if (verdict.asks && x->verdict.verdict == PC_VERDICT_ALLOW)
		set_text(&x->rule, verdict.text);
	x->asks |= verdict.asks;
	return verdict.allowed || deny(x, verdict.reason, is_rule ? NULL : verdict.text);
}

static const char *destination_of(const struct pc_exchange *x, const struct pc_head *head)
{
	return !strcmp(x->method, "MOVE") || !strcmp(x->method, "COPY") ?
		       pc_head_get(head, "destination") :
		       NULL;
}

/* Where MOVE and COPY write has to be allowed too. Sets @path to that, or leaves it. */
static bool judge_destination(struct pc_exchange *x, const struct pc_head *head, const char **path)
{
	const char *destination = destination_of(x, head);
	struct pc_named_host host = x->host;

	if (!destination)
		return true;
	if (pc_is_url(destination) && !agree_on_url(&host, destination))
		return deny(x, PC_REASON_WRONG_HOST, "in Destination");
	*path = pc_target_path(destination);
	return apply_rules(x, *path);
}

static bool obey_volumes(struct pc_exchange *x, int result)
{
	if (result == -ENOENT) {
		if (x->verdict.verdict == PC_VERDICT_ALLOW) {
			x->verdict.reason = PC_REASON_VOLUME;
			set_text(&x->cause, "it is made to look absent");
		}
		make_refusal(x, NOT_FOUND, NULL, "not found");
		x->status = NOT_FOUND;
		report(x);
		return false;
	}
	if (result == -EPERM)
		return refuse(x, PC_REASON_VOLUME, pc_error_message());
	if (!result)
		return true;
	/*
	 * A change that cannot be labelled would deceive other sessions, whatever this one's mode.
	 */
	return (pc_volume_uses_change(&x->uses) ? refuse : deny)(
		x,
		result == -EINVAL   ? PC_REASON_AMBIGUOUS_REQUEST :
		result == -ENOTCONN ? PC_REASON_NO_FLEET :
				      PC_REASON_GATEWAY_LIMIT,
		pc_error_message());
}

/* What whoever decides is shown. */
static json_t *describe(const struct pc_exchange *x, const struct pc_head *head)
{
	const struct pc_task_info *task = &x->connection->steered.task;
	const char *target = pc_target_path(x->target), *query = strchrnul(target, '?');
	const char *destination = destination_of(x, head);
	uint64_t length = 0;
	bool has_length = !x->has_body || pc_text_number(pc_head_get(head, "content-length") ?: "",
							 INT64_MAX, &length);
	json_t *request = json_pack(
		"{s:o,s:s?,s:s*,s:i,s:o?,s:o*,s:o*,s:o,s:s?,s:o?,s:I,s:I,s:I}", "method",
		pc_json_text(x->method), "name", x->name.len ? x->name.text : NULL, "addr",
		x->name.len ? NULL : x->host.name.text, "port", x->host.port, "query",
		*query ? pc_json_text(query + 1) : NULL, "websocket",
		x->is_websocket ? json_true() : NULL, "destination",
		destination ? pc_json_text(destination) : NULL, "length",
		has_length ? json_integer((json_int_t)length) : json_null(), "credential",
		x->credentials.wanted, "request_rule", x->asks ? pc_json_text(x->rule) : NULL,
		"pid", (json_int_t)task->process.pid, "ppid", (json_int_t)task->process.ppid, "uid",
		(json_int_t)task->process.uid);

	pc_text_set(request, "path", target, query - target);
	pc_text_set(request, "comm", task->process.comm,
		    strnlen(task->process.comm, sizeof(task->process.comm)));
	pc_text_set(request, "exe", task->exe, task->exe_len);
	return request;
}

static bool is_tainted(const struct pc_exchange *x)
{
	return x->verdict.taint >= PC_TAINT_NARROW;
}

/* Returns whether it may go on or wait. */
static bool seek_approval(struct pc_exchange *x, const struct pc_head *head)
{
	struct pc_connection *c = x->connection;

	if (x->hold.approval == PC_APPROVAL_GIVEN)
		return true;
	if (x->verdict.audit || (!x->asks && !is_tainted(x))) {
		x->verdict.reason =
			x->verdict.verdict ? x->verdict.reason : PC_REASON_NEEDS_APPROVAL;
		x->verdict.verdict = PC_VERDICT_AUDIT;
		return true;
	}
	if (c->failure.reason) {
		pc_exchange_fail(x, "");
		return false;
	}
	if (strlen(x->method) + strlen(x->target) + strlen(destination_of(x, head) ?: "") >
	    PC_SHOWN_MAX)
		return refuse(x, PC_REASON_GATEWAY_LIMIT,
			      "it is too long to be shown for an approval");
	return !pc_hold_begin(&x->hold, c, describe(x, head)) ||
	       refuse(x, PC_REASON_GATEWAY_LIMIT, pc_error_message());
}

static bool use_credentials(struct pc_exchange *x, struct pc_head *head)
{
	bool is_approved = x->hold.approval == PC_APPROVAL_GIVEN;
	int result = pc_credentials_put_in(&x->credentials, x->connection, head,
					   is_tainted(x) && !is_approved);

	if (result && result != -EPERM) {
		free(pc_take(x->credentials.given));
		x->uses.status = PC_STATUS_UNSENT;
		return refuse(x, PC_REASON_NO_CREDENTIAL, pc_error_message());
	}
	if (result && x->verdict.verdict == PC_VERDICT_ALLOW) {
		x->verdict.reason = PC_REASON_CREDENTIAL_WITHHELD;
		set_text(&x->cause, pc_error_message());
	}
	return true;
}

/* Nothing is labelled, and no value is put in, for a request that may yet be refused. */
static bool let_pass(struct pc_exchange *x, struct pc_head *head,
		     const struct pc_volume_request *request)
{
	const struct pc_judged_host *host = &x->connection->host;

	if (x->hold.approval == PC_APPROVAL_GIVEN && x->verdict.verdict == PC_VERDICT_ALLOW) {
		x->verdict.reason = PC_REASON_APPROVED;
		set_text(&x->cause, x->hold.cause);
	}
	if ((host->rules.has_volumes &&
	     !obey_volumes(x, pc_volumes_begin(&x->uses, &x->connection->steered, &host->key,
					       request))) ||
	    (host->rules.has_credentials && !use_credentials(x, head)))
		return false;
	x->ends_at_taint = !is_tainted(x) && !x->verdict.audit &&
			   (host->rules.asks_when_tainted || x->credentials.is_revocable);
	return true;
}

static bool judge_request(struct pc_exchange *x, struct pc_head *head)
{
	const struct pc_host_rules *rules = &x->connection->host.rules;
	struct pc_volume_request request = { x->method, pc_target_path(x->target), .head = head };
	bool asks_for_taint = rules->asks_when_tainted && x->verdict.taint;
	bool is_selective = pc_host_is_selective(rules);
	const char *doubt = is_selective || asks_for_taint ? why_ambiguous(x, head) : NULL;
	const char *stray = pc_credentials_search_head(&x->credentials, x->connection, head);

	if (is_connect(x))
		return deny(x, PC_REASON_UPGRADE, NULL);
	if ((stray && !deny(x, PC_REASON_STRAY_CREDENTIAL, stray)) ||
	    (doubt && !deny(x, PC_REASON_AMBIGUOUS_REQUEST, doubt)) ||
	    !apply_rules(x, request.target) ||
	    (is_selective && !judge_destination(x, head, &request.destination)) ||
	    ((x->asks || asks_for_taint) && !seek_approval(x, head)))
		return false;
	pc_hold_await_anew_if_tainted(&x->hold);
	return x->hold.approval == PC_APPROVAL_AWAITED || let_pass(x, head, &request);
}

static bool judge(struct pc_exchange *x, struct pc_head *head)
{
	struct pc_connection *c = x->connection;
	struct pc_named_host asked;
	bool agree = find_host(x, head, &asked);

	if (pc_connection_judge(c, &asked))
		return refuse(x, PC_REASON_GATEWAY_DOWN, pc_error_message());
	x->host = c->host.asked;
	x->name = c->host.name.len || !c->steered.is_proxy ? c->host.name : x->host.name;
	x->verdict = c->host.verdict;
	x->is_reported = pc_judged_host_is_inspected(&c->host);
	if (x->verdict.verdict == PC_VERDICT_DENY)
		return refuse(x, x->verdict.reason, NULL);
	if (pc_connection_is_for_proxy(c) && is_connect(x)) {
		x->is_reported = false;
		return true;
	}
	if (x->is_reported && asked.port && asked.port != x->host.port)
		agree = false;
	x->credentials.names_other_host = !agree;
	/* A reload may have taken the rules of a host whose TLS we have ended. */
	if ((!agree || !(pc_connection_leads_to_host(c) || (c->secured.port && !x->is_reported))) &&
	    !deny(x, PC_REASON_WRONG_HOST, NULL))
		return false;
	return !pc_host_is_inspected(&c->host.rules) ?
		       !is_connect(x) || deny(x, PC_REASON_UPGRADE, NULL) :
		       judge_request(x, head);
}

static enum pc_outcome outcome_of(struct pc_exchange *x, struct pc_head *head, bool goes_on)
{
	if (!goes_on || x->hold.approval != PC_APPROVAL_AWAITED)
		return goes_on ? PC_PASSES : PC_REFUSED;
	pc_head_exchange(&x->held_head, head);
	return PC_HELD;
}

enum pc_outcome pc_exchange_begin(struct pc_exchange *x, struct pc_connection *c,
				  struct pc_head *head)
{
	open_exchange(x, c, head);
	return outcome_of(x, head, judge(x, head));
}

enum pc_outcome pc_exchange_resume(struct pc_exchange *x, struct pc_head *head)
{
	pc_head_exchange(&x->held_head, head);
	if (x->hold.approval != PC_APPROVAL_GIVEN)
		return outcome_of(x, head, refuse(x, PC_REASON_NOT_APPROVED, x->hold.cause));
	return outcome_of(x, head, judge(x, head));
}

/* What a session sends after a taint must not ride on a request that it began before. */
static bool may_send(struct pc_exchange *x, const char *bytes, size_t len)
{
	const char *stray = pc_credentials_search_body(&x->credentials, bytes, len);

	if (stray && !deny(x, PC_REASON_STRAY_CREDENTIAL, stray))
		return false;
	if (x->ends_at_taint && pc_kernel_is_tainted(&x->connection->steered))
		return refuse(x, PC_REASON_TAINTED, "it began before that, and was still sending");
	return !pc_volumes_follow_taint(&x->uses, &x->connection->steered) ||
	       obey_volumes(x, -ENOTCONN);
}

bool pc_exchange_sends(struct pc_exchange *x, const char *body, size_t len)
{
	if (!may_send(x, body, len))
		return false;
	x->sent += len;
	return true;
}

bool pc_exchange_sends_trailers(struct pc_exchange *x, const struct pc_head *trailers)
{
	return may_send(x, trailers->text, trailers->len);
}

void pc_exchange_become_websocket(struct pc_exchange *x)
{
	x->connection->websocket = (struct pc_websocket){
		pc_strdup(pc_target_path(x->target)), is_tainted(x),
		x->hold.approval == PC_APPROVAL_GIVEN, x->credentials.is_revocable,
		.scrubber = { x->credentials.scrubber.swapper, { PC_WEBSOCKET_FRAMES } }
	};
	x->credentials.scrubber.swapper = (struct pc_swapper){ 0 };
}

bool pc_exchange_answer(struct pc_exchange *x, struct pc_head *head, bool has_body)
{
	pc_credentials_take_out(&x->credentials, head);
	x->status = x->uses.status = strtoul(pc_head_get(head, ":status") ?: "", NULL, 10);
	if (x->request_is_whole)
		pc_volumes_settle(&x->uses, &x->connection->steered, head);
	if (!obey_volumes(x, pc_volumes_read(&x->uses, &x->connection->steered, head)))
		return false;
	if (!has_body || !pc_credentials_expect_body(&x->credentials, head))
		return true;
	pc_exchange_fail(x, pc_error_message());
	return false;
}

void pc_exchange_reject(struct pc_exchange *x, struct pc_connection *c, const struct pc_head *head,
			enum pc_reason reason, const char *cause)
{
	if (!x->connection)
		open_exchange(x, c, head);
	refuse(x, reason, cause);
}

void pc_exchange_fail(struct pc_exchange *x, const char *cause)
{
	const struct pc_server_failure *failure = &x->connection->failure;
	bool is_untrusted = failure->reason == PC_REASON_SERVER_CERTIFICATE;
	__free char *why = NULL;

	pc_hold_withdraw(&x->hold);
	pc_head_reset(&x->held_head);
	if (is_untrusted)
		x->verdict.verdict = PC_VERDICT_DENY;
	if (is_untrusted || x->verdict.verdict == PC_VERDICT_ALLOW) {
		x->verdict.reason = failure->reason ?: PC_REASON_NO_ANSWER;
		set_text(&x->cause, failure->cause ?: cause);
	}
	why = pc_format("%s: %s", pc_reasons[failure->reason ?: PC_REASON_NO_ANSWER].text,
			failure->cause ?: cause);
	make_refusal(x, BAD_GATEWAY,
		     is_untrusted    ? "tls_certificate_error" :
		     failure->reason ? "destination_unavailable" :
				       "http_response_incomplete",
		     why);
	/* What never left has changed nothing. */
	if (failure->reason)
		x->uses.status = PC_STATUS_UNSENT;
	report(x);
}

void pc_exchange_end(struct pc_exchange *x)
{
	if (pc_exchange_is_held(x)) {
		pc_hold_withdraw(&x->hold);
		x->verdict.verdict = PC_VERDICT_DENY;
		x->verdict.reason = PC_REASON_NOT_APPROVED;
		set_text(&x->cause, x->hold.approval == PC_APPROVAL_GIVEN ? "its client has gone" :
									    x->hold.cause);
	}
	if (x->connection) {
		pc_volumes_settle(&x->uses, &x->connection->steered, NULL);
		report(x);
	}
	pc_volume_uses_clear(&x->uses);
	pc_hold_clear(&x->hold);
	pc_credential_use_clear(&x->credentials);
	pc_head_clear(&x->held_head);
	pc_head_clear(&x->refusal.head);
	free(x->refusal.text);
	free(x->method);
	free(x->target);
	free(x->rule);
	free(x->cause);
	*x = (struct pc_exchange){ 0 };
}
