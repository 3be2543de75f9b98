// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Each check has the real engine or script start something, with a word of ours in its command or
 * its name, and then looks for a session with that word.
 */
#include "cli/doctor_integrations.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>
#include <sys/auxv.h>

#include "base/clock.h"
#include "base/text.h"
#include "loader/admitted_pods.h"
#include "policy/config.h"
#include "store/events.h"
#include "sys/output_of.h"
#include "sys/process.h"

#define SHARE "/usr/share/portcullis"
#define NO_DEFAULT ENOMSG /* it did not start, and the config would explain that */
#define CONFIG_DIRECTORY "/etc/portcullis"

/*
 * The scripts run in an empty directory, with the word in $WORD. The dynamic loader needs no other
 * file, so it makes a whole image.
 */
#define PROLOGUE "set -e; cd \"$(mktemp -d)\"; trap 'rm -rf \"$PWD\"' EXIT; WORD=$0 LOADER=$1\n"
#define ROOT "mkdir root; cp -L \"$LOADER\" root/ld\n"
#define DOCKER_RUN(options)                                                                        \
	ROOT "tar -C root -c . | docker import - $WORD >/dev/null; status=0\n"                     \
	     "docker run --rm --network none " options " $WORD /ld --version $WORD || status=$?\n" \
	     "docker rmi $WORD >/dev/null; exit $status"

struct search {
	const char *word;
	bool is_found;
};

static int look_for_word(const struct pc_event_row *event, void *context)
{
	struct search *search = context;

	search->is_found |= memmem(event->fields.bytes, event->fields.len, search->word,
				   strlen(search->word)) != NULL;
	return 0;
}

static bool lacks_default(void)
{
	__free char *said = pc_strdup(pc_error_message());
	__config struct pc_config *config = NULL;
	struct pc_choice choice = { 0 };
	bool lacks = !pc_config_load(PC_DEFAULT_CONFIG, &config) &&
		     pc_config_choose(config, NULL, &choice);

	pc_policy_free(choice.policy);
	pc_error_set("%s", said);
	return lacks;
}

static int try_script(struct pc_host *host, const char *body)
{
	__free char *word = pc_format("portcullis-doctor-%" PRId64, pc_clock_now(CLOCK_REALTIME));
	__free char *script = pc_format(PROLOGUE "%s", body);
	json_auto_t *types = json_pack("[s]", "session_start");
	struct pc_event_query query = { .types = types };
	struct search search = { word };
	Dl_info loader = { 0 };

	/* NOLINTNEXTLINE(performance-no-int-to-ptr): an address */
	dladdr((void *)getauxval(AT_BASE), &loader);
	PC_TRY(pc_store_get_cursor(host->store, &query.cursor));
	if (pc_output_of((const char *[]){ "sh", "-c", script, word, loader.dli_fname ?: "", NULL },
			 NULL))
		return lacks_default() ? -NO_DEFAULT : -EIO;
	PC_TRY(pc_store_query_events(host->store, &query, look_for_word, &search));
	return search.is_found ?
		       0 :
		       pc_fail(ENOENT, "it ran under no policy, unless the config exempts it");
}

static bool has_config(void)
{
	return !access(CONFIG_DIRECTORY, F_OK);
}

static int try_config(struct pc_host *host)
{
	__config struct pc_config *config = NULL;

	return pc_config_load(PC_DEFAULT_CONFIG, &config);
}

static int try_agent(struct pc_host *host)
{
	return pc_instance_is_locked(host->instance, PC_LOCK_AGENT) ?
		       0 :
		       pc_fail(ESRCH,
			       "none is running, so there is no event log, metrics or fleet, and the config's cgroups get no policy");
}

static bool has_daemon(const char *name)
{
	__vec pc_pids pids = { 0 };

	pc_process_find_daemons(name, &pids);
	return pids.len;
}

static bool has_docker(void)
{
	return has_daemon("dockerd");
}

static int try_docker(struct pc_host *host)
{
	return try_script(host, DOCKER_RUN(""));
}

static int try_docker_runc(struct pc_host *host)
{
	return try_script(host, DOCKER_RUN("--runtime runc"));
}

static int try_docker_build(struct pc_host *host)
{
	return try_script(
		host, ROOT
		"printf 'FROM scratch\\nCOPY ld /\\nRUN [\"/ld\", \"--version\", \"%s\"]\\n' $WORD >root/Dockerfile\n"
		"docker build -q --network none -t $WORD root; docker rmi $WORD");
}

static bool has_podman(void)
{
	return !pc_output_of((const char *[]){ "podman", "--version", NULL }, NULL);
}

static int try_podman(struct pc_host *host)
{
	return try_script(
		host, ROOT
		"podman run --rm --network none --rootfs \"$PWD/root\" /ld --version $WORD >/dev/null\n"
		"case $(podman info --format '{{.Version.Version}} {{.Host.OCIRuntime.Path}}') in\n"
		"[1-3].* | 4.[0-5].* | *portcullis*) ;;\n"
		"*) echo 'its runtime is not the wrapper, so a container has no policy, or with the hook alone its first lookups fail'; exit 1\n"
		"esac");
}

/*
 * `job start` looks for an ancestor with the name of the runner's process, and a shell has its
 * file's.
 */
#define AS(name) "cp /bin/sh " name "\n"

/*
 * Anyone can have a process of that name, so it has to be a plain user's, and only that user acts.
 */
static pid_t find_github_runner(uid_t *user)
{
	__vec pc_pids all = { 0 };
	struct pc_process_stat stat;

	pc_process_list(&all);
	pc_vec_each(pid, &all)
		if (!pc_process_stat(*pid, &stat) && !strcmp(stat.comm, "Runner.Listener") &&
		    pc_process_shares(*pid, "ns/pid") && !pc_process_user(*pid, user) && *user)
			return *pid;
	return 0;
}

static bool has_github_runner(void)
{
	return find_github_runner(&(uid_t){ 0 });
}

static int try_github(struct pc_host *host)
{
	uid_t user = (uid_t)-1;
	pid_t runner = find_github_runner(&user);
	__free char *script = pc_format(
		AS("Runner.Worker") "echo '{}' >event; : >env; chown %1$u event env; chmod 755 .\n"
				    "setpriv --reuid %1$u --regid $(id -g %1$u) --init-groups env -i PATH=$PATH"
				    " PORTCULLIS_STATE_DIR=${PORTCULLIS_STATE_DIR-}"
				    " GITHUB_EVENT_NAME=push GITHUB_EVENT_PATH=$PWD/event GITHUB_ENV=$PWD/env GITHUB_JOB=$WORD"
				    " GITHUB_REF=refs/heads/doctor GITHUB_REPOSITORY=portcullis/doctor GITHUB_RUN_ATTEMPT=1"
				    " GITHUB_RUN_ID=1 GITHUB_SERVER_URL=https://doctor.test GITHUB_SHA=0 setsid -w ./Runner.Worker -c '\n"
				    "cd -P /proc/%2$d/cwd; hook=$(sed -n s/^ACTIONS_RUNNER_HOOK_JOB_STARTED=//p .env)\n"
				    "[ \"$hook\" ] || { echo \"the runner has no hook in $PWD/.env\"; exit 1; }\n"
				    "timeout 60 bash -e \"$hook\" && :'",
		user, runner);

	return try_script(host, script);
}

static bool has_gitlab_runner(void)
{
	return has_daemon("gitlab-runner") && !access("/etc/gitlab-runner/config.toml", F_OK);
}

static int try_gitlab(struct pc_host *host)
{
	return try_script(
		host,
		AS("gitlab-runner") "driver=$(sed -n 's/^ *prepare_exec *= *\"\\(.*portcullis.*\\)\".*/\\1/p' /etc/gitlab-runner/config.toml | head -n 1)\n"
				    "[ \"$driver\" ] || { echo 'no runner in /etc/gitlab-runner/config.toml has the driver'; exit 1; }\n"
				    "printf '{\"id\":1,\"job_info\":{\"name\":\"%s\"},\"git_info\":{\"repo_url\":\"https://doctor.test/portcullis/doctor.git\","
				    "\"ref\":\"doctor\",\"ref_type\":\"branch\",\"sha\":\"0\"}}' $WORD >job\n"
				    "JOB_RESPONSE_FILE=$PWD/job ./gitlab-runner -c '\"$0\" prepare && \"$0\" cleanup && :' \"$driver\"");
}

static bool has_gate(void)
{
	__free char *gate = pc_gate_path(pc_instance_state_dir());

	return gate;
}

/* Only the API server can start a pod. This has the node's own gate judge a process in none. */
static int try_gate(struct pc_host *host)
{
	__free char *gate = pc_gate_path(pc_instance_state_dir());
	int result = pc_output_of((const char *[]){ "sh", "-c",
						    "echo '{\"pid\":1}' | nsenter -t 1 -m \"$0\"",
						    gate, NULL },
				  NULL);

	if (!result)
		return pc_fail(EIO, "the gate lets every container start");
	return strstr(pc_error_message(), "has not admitted") ? 0 : result;
}

/* clang-format off */
const struct pc_doctor_check pc_doctor_integrations[] = {
	{ "config", try_config, false, PC_DEFAULT_CONFIG " is valid",
	  "mend it, and see 'portcullis agent --check'; till then containers and jobs get its last good form, or reach nothing", has_config },
	{ "agent", try_agent, false, "the host agent is running",
	  "start it with 'systemctl enable --now portcullis'", has_config },
	{ "docker", try_docker, false, "a container got a session",
	  "merge " SHARE "/oci/daemon.json into /etc/docker/daemon.json, and restart Docker", has_docker },
	{ "docker-runc", try_docker_runc, false, "so did one that chose its own runtime",
	  "link " SHARE "/oci/docker.conf into /etc/systemd/system/containerd.service.d, and restart containerd", has_docker },
	{ "docker-build", try_docker_build, false, "so did a step of a build",
	  "link " SHARE "/oci/docker.conf into /etc/systemd/system/docker.service.d, and restart Docker", has_docker },
	{ "podman", try_podman, false, "a container got a session",
	  "link " SHARE "/oci/podman.conf into /etc/containers/containers.conf.d", has_podman },
	{ "github-runner", try_github, false, "the runner's user got a session through its hook",
	  "install " SHARE "/ci/github/sudoers and add the hooks to the runner's .env, unless its jobs use the action", has_github_runner },
	{ "gitlab-runner", try_gitlab, false, "the driver got a session",
	  "copy " SHARE "/ci/gitlab/config.toml into the runner's config, unless it has the Docker executor", has_gitlab_runner },
	{ "pod-gate", try_gate, false, "it refused a container that the agent had not admitted",
	  "restart this node's agent pod, which installs the gate anew", has_gate },
	{ NULL },
};
/* clang-format on */

char *pc_doctor_remedy(const struct pc_doctor_check *check, int failure)
{
	__free char *program = realpath("/proc/self/exe", NULL);
	__free char *share = pc_format("%s/share/portcullis", dirname(dirname(program)));

	if (!failure || !check->remedy)
		return NULL;
	if (failure == -NO_DEFAULT)
		return pc_strdup(
			"the config has no 'default', so whatever matches no rule is refused; add one to try this");
	return pc_text_replace(check->remedy, SHARE, access(share, F_OK) ? SHARE : share);
}
