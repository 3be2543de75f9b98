// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include <inttypes.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <termios.h>

#include "approvals/held.h"
#include "base/clock.h"
#include "base/text.h"
#include "cgroup/control.h"
#include "cli/command.h"
#include "cli/events_file.h"
#include "cli/run_policy.h"
#include "cli/sessions.h"
#include "events/advice.h"
#include "events/render.h"
#include "events/request.h"
#include "fleet/node_state.h"
#include "forensics/suspicion.h"
#include "session/command.h"
#include "session/cover_watch.h"
#include "session/inspection.h"
#include "session/secrecy.h"
#include "store/retention.h"
#include "store/writers.h"

#define EXIT_DENIED 123
#define EXIT_CANNOT_EXECUTE 126
#define EXIT_NOT_FOUND 127
#define SOURCES_SHOWN 5
#define DECIDERS_LEAD (2 * PC_SECOND) /* before a person is told of a held request */

struct options {
	struct pc_policy_options policy;
	const char *config, *name, *user, *env_file, *events;
	pc_strings labels, writable;
	bool quiet, fail_on_deny, fail_on_taint;
};

struct run {
	const struct options *options;
	char **argv;
	struct pc_choice choice;
	json_t *labels, *details;
	struct pc_identity identity;
	struct pc_host host;
	struct pc_live_session session;
	struct pc_command command;
	struct pc_advisor advisor;
	struct pc_suspicion suspicion;
	struct pc_event_query unseen; /* by the suspicion */
	struct pc_events_file events;
	struct pc_cover_watch *cover_watch;
	json_t *told_held; /* the ids of the held requests that have had their line */
	bool concluding;
};

static void clear_run(struct run *run)
{
	pc_command_clear(&run->command);
	pc_events_file_close(&run->events);
	json_decref(run->advisor.said);
	pc_session_clear(&run->session);
	pc_host_close(&run->host);
	pc_identity_clear(&run->identity);
	pc_policy_free(run->choice.policy);
	pc_suspicion_clear(&run->suspicion);
	json_decref(run->labels);
	json_decref(run->details);
	json_decref(run->told_held);
}

static const char *session_name(const struct run *run)
{
	const char *program = basename(run->argv[0]);

	return run->options->name ?: pc_policy_check_name(program) ? "session" : program;
}

static void tell_sources(const struct run *run)
{
	json_auto_t *sources = json_array();
	size_t count = pc_host_list_sources(&run->host, run->session.row.id, sources) ?
			       0 :
			       json_array_size(sources);

	for (size_t i = 0; i < count && i < SOURCES_SHOWN; i++) {
		const json_t *source = json_array_get(sources, i);
		const char *id = pc_json_string(source, "writer_id");
		__free char *name = pc_text_get(source, "writer");

		pc_say("took from %s%s%s%s: foreign %" PRId64 ", trusted %" PRId64 "%s",
		       *name ? name :
		       *id   ? "a session that is not on record" :
			       "unknown writers",
		       *id ? " (" : "", id, *id ? ")" : "", pc_json_number(source, "foreign"),
		       pc_json_number(source, "consumed"),
		       i + 1 == SOURCES_SHOWN && count > SOURCES_SHOWN ?
			       "; 'portcullis trace --session' shows the other writers" :
			       "");
	}
}

static void tell_closed_sockets(const struct run *run)
{
	const pc_strings *variables = &run->identity.environment;
	size_t count = 0;

	while (run->argv[count])
		count++;
	pc_confinement_tell_closed(&run->session.confinement, run->argv, count);
	pc_confinement_tell_closed(&run->session.confinement, variables->items, variables->len);
}

/* Node checks a certificate only after the handshake, so its refusal is no alert. */
static void tell_of_distrust(const struct run *run)
{
	int64_t count = 0;

	if (run->session.has_gateways &&
	    !pc_store_count_leavers(run->host.store, run->session.row.id, &count) && count)
		pc_say("a client left an inspected host without a request; if it has CAs of its own, as by --cacert or npm's cafile, give it the file that SSL_CERT_FILE names in the session");
}

/* A refused write makes no event. Its program has named the path, and this names the way out. */
static void tell_of_filesystem(const struct run *run)
{
	__free char *list = NULL;

	pc_vec_each(place, &run->session.confinement.places.list)
		if (place->kind == PC_PLACE_WRITABLE)
			pc_text_append(&list, ", ", place->path);
	if (run->session.confinement.places.is_on)
		pc_say("it could write only to %s%sits private directories; if it met a \"Read-only file system\", permit that place with --writable DIR or filesystem.writable",
		       list ?: "", list ? " and " : "");
}

static char *phrase_misses(const struct run *run, const struct pc_event_totals *totals)
{
	int64_t count = 0;

	if (totals->foreign && pc_store_count_misses(run->host.store, run->session.row.id, &count))
		pc_say("warning: its misses could not be counted: %s", pc_error_message());
	return count ? pc_format(", misses %" PRId64, count) : pc_strdup("");
}

static void summarize(const struct run *run, const struct pc_ending *ending)
{
	const struct pc_event_totals *t = &ending->totals;
	size_t closed = run->session.confinement.closed_sockets.len;
	__free char *distinct = pc_format(" (%zu distinct)", run->advisor.denials);
	__free char *files = pc_format(", file changes %" PRIu64, t->files);
	__free char *misses = phrase_misses(run, t);
	__free char *lost = pc_format(", events lost %" PRIu64, t->lost);
	__free char *sockets = pc_format("; unix sockets closed %zu (see network.sockets)", closed);

	tell_sources(run);
	if (ending->status) {
		tell_closed_sockets(run);
		tell_of_distrust(run);
		tell_of_filesystem(run);
	}
	if (ending->connections_cut)
		pc_say("connections that were still open and were cut: %" PRId64,
		       ending->connections_cut);
	/* A call to a closed socket makes no event, so a failure gets this hint. */
	pc_say("session %s (" PC_ID_FORMAT "): %s %" PRIu64 "%s; allowed lookups %" PRIu64
	       ", connections %" PRIu64 "%s%s%s%s%s",
	       run->session.row.name, run->session.row.id,
	       pc_json_is(run->session.row.details, "mode", "audit") ? "would deny" : "denied",
	       t->denied + t->audited, run->advisor.denials ? distinct : "", t->lookups,
	       t->connections, run->choice.policy->volumes.len ? files : "", misses,
	       t->lost ? lost : "",
	       t->taints || ending->taint == PC_TAINT_NARROW ? "; tainted" : "",
	       ending->status && closed ? sockets : "");
}

/*
 * A full-screen program reads single keys. So does readline at a shell's prompt, where a line does
 * no harm; it is known by how it takes Enter and Ctrl-V for itself, but not Ctrl-C.
 */
static bool screen_is_taken(void)
{
	struct termios mode;

	if (tcgetattr(STDERR_FILENO, &mode) || mode.c_lflag & ICANON)
		return false;
	return !(mode.c_lflag & ISIG) || mode.c_iflag & ICRNL ||
	       mode.c_cc[VLNEXT] != _POSIX_VDISABLE;
}

static bool can_speak(const struct run *run)
{
	/* While the command lives we have signals to pass on, so a full pipe must not hold us. */
	if (!poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, 0))
		return false;
	/* A frozen program will not give the screen back, and its user needs to know why. */
	return !screen_is_taken() ||
	       pc_control_shows(run->host.instance, run->session.row.id, "frozen 1");
}

/* Where the record cannot be read, no rule is offered either. */
static void look_up(const struct pc_event_row *event, json_t *fields, void *context)
{
	struct run *run = context;
	const char *taking;

	if (!strcmp(event->type, "taint") && pc_writers_name(run->host.store, fields))
		pc_say("warning: the writer's labels could not be read: %s", pc_error_message());
	if (!pc_event_type_has(event->type, PC_HAS_HOST))
		return;
	if (pc_suspicion_catch_up(&run->suspicion, &run->unseen))
		json_object_set_new(fields, "no_rule_because",
				    json_string("what the session took before cannot be read"));
	else if ((taking = pc_suspicion_of(&run->suspicion, event, fields)))
		json_object_set_new(
			fields, "no_rule_because",
			json_sprintf(
				"it was first called after a file was taken that the volume does not expect: %s",
				taking));
}

/* What has to wait stays in the store, and comes here again. */
static int advise(const struct pc_event_row *event, void *context)
{
	struct run *run = context;

	if (run->options->quiet)
		return 0;
	if (!run->concluding && !can_speak(run))
		return -EAGAIN;
	return pc_advise(event, &run->advisor);
}

static bool is_strict(const struct run *run)
{
	return run->choice.fail_on_deny || run->choice.fail_on_taint;
}

/* Lost events may have been denials or a taint, so they fail the run too. */
static int exit_status(const struct run *run, const struct pc_ending *ending)
{
	const struct pc_event_totals *t = &ending->totals;
	bool tainted = t->taints || ending->taint >= PC_TAINT_NARROW;
	bool fails = (run->choice.fail_on_deny && t->denied) ||
		     (run->choice.fail_on_taint && tainted) || (is_strict(run) && t->lost);

	return !ending->status && fails ? EXIT_DENIED : ending->status;
}

static bool went_well(const struct run *run, int result)
{
	if (result)
		pc_say("the record of session " PC_ID_FORMAT
		       " is not complete here: %s; 'portcullis tail' has what was kept",
		       run->session.row.id, pc_error_message());
	return !result;
}

/* Once the command has run, its status stands; trouble with the record is told beside it. */
static int conclude(struct run *run, struct pc_follower *follower, int status, bool ran)
{
	struct pc_ending ending = { .status = status };
	int64_t expired = 0;
	bool complete = went_well(
		run, pc_finish(&run->host, run->session.cgroup, &run->session.row, &ending));

	run->concluding = true;
	run->advisor.live_session = 0;
	complete &= went_well(run, pc_follower_poll(follower));
	if (!pc_store_count_expired(run->host.store, run->session.row.id, &expired) && expired)
		pc_say("warning: %" PRId64
		       " of its events have expired already; see 'portcullis store'",
		       expired);
	complete &= went_well(
		run, pc_events_file_write(&run->events, run->host.store, run->session.row.id));
	if (!complete)
		return !status && is_strict(run) ? EXIT_DENIED : status;
	if (ran && !run->options->quiet)
		summarize(run, &ending);
	return exit_status(run, &ending);
}

static bool is_with_decider(const struct run *run, const json_t *request)
{
	return run->choice.policy->approvals.decider.len &&
	       strcmp(pc_json_string(request, "since"),
		      pc_time_format(pc_clock_now(CLOCK_REALTIME) - DECIDERS_LEAD).text) > 0;
}

/* Its user may be waiting without knowing why, so this line is worth spoiling a screen. */
static void tell_of_held(struct run *run)
{
	json_auto_t *held = json_array(), *before = run->told_held;
	json_t *request;
	size_t i;

	pc_held_list(run->host.instance->state_dir, run->session.row.id, held);
	run->told_held = json_object();
	json_array_foreach(held, i, request) {
		__free char *what = pc_request_event_line(request),
			    *by = pc_render_process(request);
		const char *id = pc_json_string(request, "id");
		bool is_new = !json_object_get(before, id);

		if (is_new && (is_with_decider(run, request) ||
			       !poll(&(struct pollfd){ STDERR_FILENO, POLLOUT }, 1, 0)))
			continue;
		if (is_new)
			pc_say("%s by %s is waiting for an approval; 'portcullis pending' says why, and 'portcullis approve %s' or 'portcullis refuse %s' answers",
			       what, by, id, id);
		json_object_set_new(run->told_held, id, json_true());
	}
}

/* A reload may bring the first gateway, and then has a keeper for it. */
static void tend(evutil_socket_t fd, short what, void *context)
{
	struct run *run = context;

	if (run->session.has_gateways)
		pc_inspection_tend(&run->session);
	if (!run->options->quiet)
		tell_of_held(run);
}

static int await_command(struct run *run, struct pc_command *command, struct pc_follower *follower)
{
	struct event *timer =
		pc_must(event_new(pc_follower_loop(follower), -1, EV_PERSIST, tend, run));
	int result;

	event_add(timer, run->session.has_gateways ? &(struct timeval){ .tv_usec = PC_TENDING_US } :
						     &(struct timeval){ .tv_sec = 1 });
	result = pc_command_wait(command, follower);
	event_free(timer);
	return result;
}

static int supervise(struct run *run)
{
	struct pc_follow follow = {
		run->host.instance,	   run->host.store, run->host.collector,
		.query.alerts_only = true, .visit = advise, .context = run,
	};
	__follower struct pc_follower *follower = NULL;
	struct pc_opening opening = { session_name(run), run->argv, run->labels, run->details };
	struct pc_command *command = &run->command;
	int result;

	PC_TRY(pc_store_get_cursor(run->host.store, &follow.query.cursor));
	run->session.environment = &run->identity.environment;
	PC_TRY(pc_session_start(&run->session, &run->host, run->choice.policy, &opening));
	follow.query.session = run->session.row.id;
	run->advisor = (struct pc_advisor){ run->choice.policy, &run->session.network.search,
					    json_object(), .look_up = look_up, .context = run };
	run->suspicion = (struct pc_suspicion){ run->host.store, run->session.row.id };
	run->unseen = (struct pc_event_query){ run->session.row.id, .order = PC_BY_ARRIVAL,
					       .cursor = follow.query.cursor };
	if (isatty(STDERR_FILENO)) /* a script may count on one line for each denial */
		run->advisor.live_session = run->session.row.id;
	PC_TRY(pc_follower_new(&follow, &follower));

	command->status = PC_EXIT_FAILURE;
	result =
		pc_cover_watch_new(&run->session, &command->pid, pc_follower_loop(follower), &run->cover_watch) ?:
			pc_command_start(command, &run->session, &run->identity, run->argv);
	if (!result)
		result = await_command(run, command, follower);
	if (result)
		pc_say("%s", pc_error_message());
	pc_cover_watch_free(pc_take(run->cover_watch));
	pc_command_clear(command);
	return conclude(run, follower, command->status, !result);
}

/* With no session there is nothing to watch or to end, so this process becomes the command. */
static int run_exempt(struct run *run)
{
	int error;

	pc_say("the config exempts this command; it runs under no policy and is not recorded");
	PC_TRY(pc_events_file_write(&run->events, NULL, 0));
	PC_TRY(pc_identity_assume(&run->identity));
	execvp(run->argv[0], run->argv);
	error = errno;
	pc_say("cannot execute %s: %m", run->argv[0]);
	return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
}

static int add_writable(const struct options *options, struct pc_policy *policy)
{
	if (options->writable.len && (options->config || !policy))
		return pc_fail(
			EINVAL,
			"with --config, the config decides on the policy; leave out --writable");
	pc_vec_each(place, &options->writable) {
		if (pc_place_check(*place))
			return pc_context(-EINVAL, "--writable");
		pc_policy_filesystem_turn_on(&policy->filesystem);
		pc_vec_push(&policy->filesystem.places[PC_PLACE_WRITABLE], pc_strdup(*place));
	}
	return 0;
}

static int prepare(struct run *run)
{
	const struct pc_policy *policy = run->choice.policy;

	pc_witness_launch(&run->command.witness);
	PC_TRY(pc_session_prepare(&run->session, policy));
	PC_TRY(pc_secrecy_plan_for_command(&run->session, policy, &run->identity,
					   run->options->env_file));
	run->host.will_trace_files = run->session.files.roots.list.len;
	return pc_host_open(&run->host, true);
}

static int run_command(void *parsed, char **operands)
{
	const struct options *options = parsed;
	__cleanup(clear_run) struct run run = { options, operands, .session = PC_LIVE_SESSION_INIT,
						.command = PC_COMMAND_INIT };
	int result = pc_cli_parse_labels(&options->labels, "VALUE", &run.labels) ?:
			     pc_run_choose_policy(&options->policy, options->config, run.labels,
						  &run.choice, &run.details);

	if (result)
		return result;
	run.choice.fail_on_deny |= options->fail_on_deny;
	run.choice.fail_on_taint |= options->fail_on_taint;
	if (options->name && pc_policy_check_name(options->name))
		return pc_context(-EINVAL, "--name");
	PC_TRY(add_writable(options, run.choice.policy));
	free(pc_node_state_take_variable());
	PC_TRY(pc_identity_resolve(&run.identity, options->user, options->env_file));
	if (run.choice.policy)
		PC_TRY(prepare(&run));
	if (options->events)
		PC_TRY(pc_events_file_open(&run.events, options->events, &run.identity));
	return run.choice.policy ? supervise(&run) : run_exempt(&run);
}

#define AT(field) offsetof(struct options, field)

const struct pc_cli_command pc_cli_run = {
	.name = "run",
	.operands = "-- CMD [ARG...]",
	.summary = "Run a command under a policy",
	.details =
		"With no policy and no --allow, CMD reaches nothing. Under sudo it runs as the user who\n"
		"called sudo; to keep that user's variables, use 'sudo -E' or --env-file.\n\n"
		"The exit status is CMD's, or 128+N after signal N; 125 if the session could not be set\n"
		"up; 126 or 127 if CMD could not be started; 123 for --fail-on-deny or --fail-on-taint.\n",
	.options =
		(const struct pc_option[]){
			PC_POLICY_OPTIONS,
			{ "writable", 0, "DIR", PC_OPTION_LIST, AT(writable),
			  "let CMD write below DIR, and make all else read-only; may be repeated" },
			{ "config", 0, "FILE", PC_OPTION_VALUE, AT(config),
			  "let this config choose the policy, by the labels" },
			{ "label", 0, "KEY=VALUE", PC_OPTION_LIST, AT(labels),
			  "give the session this label; may be repeated" },
			{ "name", 0, "NAME", PC_OPTION_VALUE, AT(name),
			  "name the session (default: CMD)" },
			PC_GROUP_OPTION,
			{ "user", 0, "USER", PC_OPTION_VALUE, AT(user), "run CMD as USER[:GROUP]" },
			{ "env-file", 0, "FILE", PC_OPTION_VALUE, AT(env_file),
			  "set CMD's variables from NAME=value lines, or 'env -0'" },
			{ "events", 0, "FILE", PC_OPTION_VALUE, AT(events),
			  "write the session's events to FILE as JSON Lines" },
			{ "fail-on-deny", 0, NULL, PC_OPTION_FLAG, AT(fail_on_deny),
			  "exit 123 if CMD succeeded but something was denied" },
			{ "fail-on-taint", 0, NULL, PC_OPTION_FLAG, AT(fail_on_taint),
			  "exit 123 if CMD succeeded but the session was tainted" },
			{ "quiet", 'q', NULL, PC_OPTION_FLAG, AT(quiet),
			  "print no denials and no summary" },
			{ NULL },
		},
	.options_size = sizeof(struct options),
	.operand_count = PC_COMMAND_LINE,
	.run = run_command,
};
