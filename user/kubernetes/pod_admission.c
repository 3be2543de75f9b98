// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "kubernetes/pod_admission.h"

#include <linux/capability.h>
#include <signal.h>
#include <string.h>

#include "base/file.h"
#include "inspect/client_trust.h"
#include "kubernetes/nri_connection.h"
#include "kubernetes/pause.h"
#include "kubernetes/pod_session.h"
#include "loader/admitted_pods.h"
#include "policy/pattern.h"
#include "session/inspection.h"
#include "sys/cgroup.h"
#include "sys/process.h"

/* A pod to deal with, and what to do once that is done. */
struct admission {
	struct pc_pod_admission *watch;
	json_t *pod;
	char *container;
	pid_t pid;
	pc_nri_ticket ticket;
	pc_strings environment;
	bool is_creation;
	bool lacks_gate;
	struct event *deadline; /* while the pod is being attached */
	bool is_answered;
};

struct pc_pod_admission {
	const struct pc_pod_settings *settings;
	const struct pc_config *config;
	struct pc_host *host;
	struct pc_command_queue *commands;
	struct pc_nri_connection *link;
	json_t *pods;	/* those that run, by the ids of their sandboxes */
	json_t *pauses; /* their process ids, likewise */
	char *gate;	/* its path on the node, or NULL */
	struct pc_pod_counts counts;
};

static char *admission_of(const struct pc_pod_admission *w, const json_t *pod)
{
	return pc_admitted_pod_path(w->host->instance->pin_dir, pc_json_number(pod, "cgroup_id"));
}

bool pc_pod_is_exempt(const struct pc_pod_settings *settings, const json_t *pod)
{
	pc_vec_each(pattern, &settings->exempt)
		if (pc_pattern_matches(*pattern, pc_json_string(pod, "namespace")))
			return true;
	return false;
}

static void count_ungated(struct pc_pod_admission *w)
{
	if (!w->counts.ungated++)
		pc_say("warning: the runtime does not call the gate by itself, so pods can start with no policy while the agent is away; set the chart's node.configure");
}

/*
 * The gate has named a container by the time that it starts, if the runtime calls the gate at all.
 */
static void name_container(const struct admission *a, const char *admission)
{
	if (a->container && a->pid &&
	    pc_admitted_pod_add_container(admission, a->pid, a->container) > 0 && a->ticket)
		count_ungated(a->watch);
}

static bool lacks_gate(const struct pc_pod_admission *w, const json_t *hooks)
{
	for (size_t i = 0; w->gate && i < json_array_size(hooks); i++)
		if (strstr(json_string_value(json_array_get(hooks, i)), w->gate))
			return false;
	return w->gate;
}

/* As pc_container_read has it, from the process, since a runtime does not tell a plugin. */
static bool is_privileged(pid_t pid)
{
	const uint64_t over_host = 1ULL << CAP_SYS_ADMIN | 1ULL << CAP_SYS_MODULE |
				   1ULL << CAP_SYS_RAWIO | 1ULL << CAP_BPF;

	return pc_process_may_gain(pid, (pc_process_shares(pid, "ns/user") ? over_host : 0) |
						1ULL << CAP_NET_ADMIN);
}

static void queue_attach(const struct admission *a, json_t *more, pc_command_done *done,
			 void *context)
{
	json_auto_t *told = json_copy(a->pod);
	__free char *text = NULL;

	json_object_update_new(told, more);
	json_object_del(told, "files");
	text = pc_json_dump(told);
	pc_command_queue_add(a->watch->commands,
			     (const char *[]){ "attach", "--pod", text, "--config",
					       pc_config_path(a->watch->config), NULL },
			     done, 0, context);
}

static void on_marked(uint64_t tag, const char *failure, void *unused)
{
	if (failure)
		pc_say("warning: a privileged pod is not marked as escapable: %s", failure);
}

static void mark_if_privileged(const struct admission *a, const char *admission)
{
	__free char *cgroup = NULL;

	if (a->pid && pc_admitted_pod_sandbox(admission) > 0 && is_privileged(a->pid) &&
	    !pc_cgroup_of(a->pid, &cgroup) && pc_admitted_pod_note_privileged(admission, a->pid))
		queue_attach(a,
			     json_pack("{s:{s:o,s:o}}", "privileged", "name",
				       pc_json_text(a->container), "cgroup", pc_json_text(cgroup)),
			     on_marked, NULL);
}

static bool is_running(pid_t pid)
{
	return !pc_process_stat(pid, &(struct pc_process_stat){ 0 });
}

/*
 * A container gets the variables when it is made, and the files when it has a process. Without the
 * CA its policy holds all the same, but variables that lead nowhere break all its TLS.
 */
static int give_ca(const struct admission *a, pc_strings *variables)
{
	__free char *certificates = pc_inspection_certificates(
		a->watch->host->instance, pc_json_string(a->pod, "cgroup_path"));
	int result = 0;

	if (a->is_creation && *certificates) {
		pc_client_trust_container_variables(&a->environment, variables);
		pc_inspection_stand_ins(a->watch->host->instance,
					pc_json_string(a->pod, "cgroup_path"), variables);
	} else if (a->pid && is_running(a->pid)) {
		result = pc_client_trust_give_container(&(struct pc_mount_view){ a->pid },
							certificates, &a->environment);
	}
	if (!result || (a->ticket && pc_client_trust_is_expected(&a->environment)))
		return result;
	pc_say("warning: in the pod %s/%s: %s", pc_json_string(a->pod, "namespace"),
	       pc_json_string(a->pod, "name"), pc_error_message());
	return 0;
}

static void answer(struct admission *a, const char *failure, const pc_strings *variables)
{
	struct pc_pod_admission *w = a->watch;

	if (a->is_answered)
		return;
	a->is_answered = true;
	if (failure && a->ticket && a->pid && pc_json_has(a->pod, "has_pause"))
		kill(a->pid, SIGKILL); /* CRI-O only logs a refusal to start */
	if (a->lacks_gate && !failure)
		count_ungated(w);
	if (!failure && a->is_creation)
		pc_nri_connection_adjust(w->link, a->ticket, variables,
					 a->lacks_gate ? w->gate : NULL);
	else
		pc_nri_connection_answer(w->link, a->ticket, failure);
}

/* A sandbox runs nothing of the pod's, so it can go on. The kubelet asks again for a container. */
static void on_deadline(evutil_socket_t fd, short what, void *admission)
{
	struct admission *a = admission;

	answer(a, a->container ? "portcullis: the pod's policy is still being attached" : NULL,
	       NULL);
}

/* Takes @a over. */
static void conclude(struct admission *a, const char *failure)
{
	struct pc_pod_admission *w = a->watch;
	__free char *admission = admission_of(w, a->pod), *refusal = NULL;
	__strings pc_strings variables = { 0 };

	/* The gate has done this already, if the runtime calls it. */
	if (!failure && a->pid && is_running(a->pid) &&
	    pc_admitted_pod_mount(admission, pc_admitted_pod_sandbox(admission), a->pid, true))
		failure = refusal = pc_format("portcullis: %s", pc_error_message());
	if (!failure && a->container && give_ca(a, &variables))
		failure = refusal = pc_format("portcullis: %s", pc_error_message());
	if (!failure) {
		name_container(a, admission);
		mark_if_privileged(a, admission);
	}
	w->counts.refusals += failure && a->ticket;
	if (failure)
		pc_say("%s the pod %s/%s: %s", a->ticket ? "refused" : "cannot attach",
		       pc_json_string(a->pod, "namespace"), pc_json_string(a->pod, "name"),
		       failure);
	json_object_set_new(a->pod, "has_failed", json_boolean(failure && !a->ticket));
	if (failure && a->ticket && !a->container)
		json_object_del(w->pods, pc_json_string(a->pod, "id"));
	answer(a, failure, &variables);
	if (a->deadline)
		event_free(a->deadline);
	pc_strings_clear(&a->environment);
	json_decref(a->pod);
	free(a->container);
	free(a);
}

static void grant(struct admission *a, pid_t sandbox)
{
	__free char *admission = admission_of(a->watch, a->pod);

	conclude(a, pc_admitted_pod_add(admission, pc_json_string(a->pod, "cgroup_path"), sandbox) ?
			    pc_error_message() :
			    NULL);
}

static void on_attached(uint64_t tag, const char *failure, void *admission)
{
	struct admission *a = admission;

	if (failure)
		conclude(a, failure);
	else
		grant(a, (pid_t)pc_json_number(a->pod, "pid"));
}

/* Without a container's files, nothing can start in the pod yet. */
static void have_attached(struct admission *a)
{
	struct pc_pod_admission *w = a->watch;
	__free char *refusal = NULL;

	if (!pc_json_number(a->pod, "pid")) {
		if (!pc_json_has(a->pod, "files") || pc_pause_start(a->pod)) {
			refusal = pc_format("portcullis: %s", pc_error_message());
			conclude(a, pc_json_has(a->pod, "files") ? refusal : NULL);
			return;
		}
		json_object_set(w->pauses, pc_json_string(a->pod, "id"),
				json_object_get(a->pod, "pid"));
	}
	if (a->ticket)
		a->deadline = pc_nri_connection_deadline(w->link, on_deadline, a);
	queue_attach(a, a->ticket ? json_object() : json_pack("{s:b}", "running", true),
		     on_attached, a);
}

static void find_pause(const struct admission *a, pid_t sandbox)
{
	const char *id = pc_json_string(a->pod, "id");

	if (pc_json_number(a->pod, "pid") && !pc_json_has(a->pod, "has_pause"))
		return;
	if (pc_pause_adopt(a->pod, (pid_t)pc_json_number(a->watch->pauses, id) ?: sandbox))
		json_object_set(a->watch->pauses, id, json_object_get(a->pod, "pid"));
	else
		json_object_set_new(a->pod, "pid", json_integer(0));
}

/* A pod that has a session keeps it, whatever the config says by now. */
static void decide(struct admission *a)
{
	__free char *admission = admission_of(a->watch, a->pod), *refusal = NULL;
	__policy struct pc_policy *policy = NULL;
	pid_t sandbox = pc_admitted_pod_sandbox(admission);
	int result = sandbox > 0 ? 0 : pc_pod_choose(a->pod, a->watch->config, &policy);

	find_pause(a, sandbox);
	if (sandbox > 0 && sandbox == pc_json_number(a->pod, "pid")) {
		conclude(a, NULL);
	} else if (sandbox <= 0 && !result && !policy) {
		grant(a, 0);
	} else if (result && a->ticket) {
		refusal = pc_format("portcullis: %s", pc_error_message());
		pc_admitted_pod_remove(admission);
		conclude(a, refusal);
	} else {
		if (sandbox <= 0)
			pc_admitted_pod_remove(admission);
		have_attached(a);
	}
}

static void admit(struct pc_pod_admission *w, json_t *pod, const struct pc_nri_notice *notice,
		  pc_nri_ticket ticket)
{
	struct admission *a = pc_alloc(sizeof(*a));
	int result = pc_pod_locate(pod, w->settings->kubelet_dir);
	__free char *refusal = pc_format("portcullis: %s", pc_error_message());

	*a = (struct admission){ w, json_incref(pod), .ticket = ticket };
	if (notice && notice->container) {
		a->container = pc_strdup(notice->container);
		a->pid = notice->pid;
		a->is_creation = notice->is_creation;
		a->lacks_gate = a->is_creation && lacks_gate(w, notice->hooks);
		pc_json_to_strings(notice->environment, &a->environment);
		json_object_set(pod, "files", notice->mounts);
	}
	if (result) /* An inventory has sandboxes that have stopped. */
		conclude(a, result == -ESRCH && !ticket ? NULL : refusal);
	else
		decide(a);
}

/* Commands are run in order, so this follows the pod's own. */
static void on_known_container(struct pc_pod_admission *w, const struct pc_nri_notice *notice)
{
	json_t *pod = json_object_get(w->pods, pc_json_string(notice->pod, "id"));

	if (pod && notice->pid)
		admit(w, pod, notice, 0);
}

static void on_notice(const struct pc_nri_notice *notice, pc_nri_ticket ticket, void *watch)
{
	struct pc_pod_admission *w = watch;

	if (!notice) {
		json_object_clear(w->pods);
	} else if (notice->event == PC_NRI_STOPPED) {
		const char *id = pc_json_string(notice->pod, "id");

		pc_pause_stop(notice->pod, (pid_t)pc_json_number(w->pauses, id));
		json_object_del(w->pauses, id);
		json_object_del(w->pods, id);
	} else if (notice->event == PC_NRI_KNOWN && notice->container) {
		on_known_container(w, notice);
	} else if (pc_pod_is_exempt(w->settings, notice->pod)) {
		pc_nri_connection_answer(w->link, ticket, NULL);
	} else {
		json_object_set(w->pods, pc_json_string(notice->pod, "id"), notice->pod);
		admit(w, notice->pod, notice, ticket);
	}
}

struct pc_pod_admission *pc_pod_admission_new(struct event_base *loop,
					      const struct pc_pod_settings *settings,
					      struct pc_host *host,
					      struct pc_command_queue *commands)
{
	struct pc_pod_admission *w = pc_alloc(sizeof(*w));

	*w = (struct pc_pod_admission){ settings,
					NULL,
					host,
					commands,
					pc_nri_connection_new(loop, settings->nri, on_notice, w),
					json_object(),
					json_object(),
					pc_gate_path(host->instance->state_dir) };
	return w;
}

void pc_pod_admission_free(struct pc_pod_admission *w)
{
	if (!w)
		return;
	pc_nri_connection_free(w->link);
	json_decref(w->pods);
	json_decref(w->pauses);
	free(w->gate);
	free(w);
}

static bool has_failed(const json_t *pod)
{
	return pc_json_flag(pod, "has_failed");
}

static void admit_running(struct pc_pod_admission *w, bool all)
{
	const char *id;
	json_t *pod;

	json_object_foreach(w->pods, id, pod)
		if (all || has_failed(pod))
			admit(w, pod, NULL, 0);
}

void pc_pod_admission_use(struct pc_pod_admission *w, const struct pc_config *config)
{
	w->config = config;
	admit_running(w, true);
}

void pc_pod_admission_retry(struct pc_pod_admission *w)
{
	__strings pc_strings stale = { 0 };

	if (pc_command_queue_are_done(w->commands))
		admit_running(w, false);
	pc_admitted_pods_list_stale(w->host->instance->pin_dir, &stale);
	/* Their last events still need the containers' names. */
	if (!stale.len || pc_collector_drain(w->host->collector))
		return;
	pc_vec_each(admission, &stale)
		pc_dir_remove(AT_FDCWD, *admission);
}

struct pc_pod_counts pc_pod_admission_count(const struct pc_pod_admission *w)
{
	struct pc_pod_counts counts = w->counts;
	const char *id;
	json_t *pod;

	counts.is_connected = pc_nri_connection_is_up(w->link);
	json_object_foreach(w->pods, id, pod)
		counts.unattached += has_failed(pod);
	return counts;
}
