// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "inspect/plan.h"

#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/text.h"
#include "inspect/program.h"
#include "policy/certificates.h"
#include "policy/requests.h"

#define PLANS_MAX (256 << 20)

char *pc_plan_directory(const char *state_dir, uint64_t session)
{
	return session ? pc_format("%s/gateways/" PC_ID_FORMAT, state_dir, session) :
			 pc_format("%s/gateways", state_dir);
}

bool pc_plan_exists(const char *state_dir, uint64_t session)
{
	__free char *directory = pc_plan_directory(state_dir, session);
	__strings pc_strings names = { 0 };

	pc_dir_list(AT_FDCWD, directory, DT_UNKNOWN, &names);
	return names.len;
}

static char *path_of_plans(const char *state_dir, uint64_t session)
{
	__free char *directory = pc_plan_directory(state_dir, session);

	return pc_format("%s/" PC_PLANS, directory);
}

/* A full disk may have left half a line at the end. */
static json_t *read_last(const char *state_dir, uint64_t session)
{
	__free char *path = path_of_plans(state_dir, session), *text = NULL;
	json_t *plan = NULL;

	if (pc_file_read(AT_FDCWD, path, PLANS_MAX, &text, NULL))
		return NULL;
	for (char *line; !plan && (line = strrchr(text, '\n')); *line = 0)
		plan = json_loads(line, 0, NULL);
	return plan;
}

static char *certificate_of(const json_t *authority)
{
	const char *pem = pc_json_string(authority, "pem"), *end = strstr(pem, PC_PEM_END);

	return pc_format("%.*s\n", end ? (int)(end + strlen(PC_PEM_END) - pem) : 0, pem);
}

static void append(char **text, const char *more)
{
	__free char *so_far = *text;

	*text = pc_format("%s%s", so_far, more);
}

char *pc_plan_certificates(const char *state_dir, const pc_session_ids *sessions)
{
	char *all = pc_strdup("");

	pc_vec_each(id, sessions) {
		json_auto_t *plan = read_last(state_dir, *id);
		const json_t *authorities = json_object_get(plan, "authorities");

		for (size_t i = 0; i < json_array_size(authorities); i++) {
			__free char *certificate = certificate_of(json_array_get(authorities, i));

			append(&all, certificate);
		}
	}
	return all;
}

/* X.509 cannot say less than a name with all below it. */
static json_t *constraint_for(const struct pc_policy_rule *host)
{
	struct pc_addr ones, mask;

	if (host->name)
		return json_sprintf("DNS:%s",
				    host->partial ? strchr(host->name, '.') + 1 : host->name);
	memset(&ones, 0xff, sizeof(ones));
	mask = pc_addr_mask(&ones, host->bits);
	if (pc_addr_is_v4(&host->addr))
		mask = pc_addr_from_v4(mask.words[3]);
	return json_sprintf("IP:%s/%s", pc_addr_format(&host->addr).text,
			    pc_addr_format(&mask).text);
}

/* Returns those of the policy's that no CA has yet, as the keys of an object. */
static json_t *find_new_constraints(const struct pc_policy *policy, const json_t *authorities)
{
	__rules pc_policy_rules hosts = { 0 };
	json_t *wanted = json_object();

	pc_policy_inspected_hosts(policy, &hosts);
	pc_vec_each(host, &hosts) {
		json_auto_t *constraint = constraint_for(host);
		bool is_known = false;

		for (size_t i = 0; i < json_array_size(authorities); i++)
			is_known |=
				pc_json_has(json_object_get(json_array_get(authorities, i), "for"),
					    json_string_value(constraint));
		if (!is_known)
			json_object_set_new(wanted, json_string_value(constraint), json_true());
	}
	return wanted;
}

/* Clients tell CAs apart by their names, so each of a session's has another. */
static int make_authority(uint64_t session, size_t number, json_t *constraints, char **pem)
{
	__free char *name = pc_format(PC_ID_FORMAT " CA %zu", session, number), *output = NULL;
	__vec PC_VEC(char *) words = { 0 };
	__close int reader = -1;
	int fds[PC_GATEWAY_FDS], ends[2], result;
	const char *constraint;
	json_t *unused;
	pid_t child;

	pc_vec_push(&words, PC_GATEWAY_PROGRAM);
	pc_vec_push(&words, "authority");
	pc_vec_push(&words, name);
	json_object_foreach(constraints, constraint, unused)
		pc_vec_push(&words, (char *)constraint);
	pc_vec_push(&words, NULL);
	if (pipe2(ends, O_CLOEXEC))
		return pc_fail_errno("cannot make a pipe");
	reader = ends[0];
	memset(fds, -1, sizeof(fds));
	fds[STDOUT_FILENO] = fds[STDERR_FILENO] = ends[1];
	result = pc_gateway_program_spawn(words.items, fds, &child);
	close(ends[1]);
	PC_TRY(result);
	output = pc_format("/proc/self/fd/%d", reader);
	result = pc_file_read(AT_FDCWD, output, PLANS_MAX, pem, NULL);
	waitpid(child, NULL, 0);
	PC_TRY(result);
	return strstr(*pem, "-----END PRIVATE KEY-----") ?
		       0 :
		       pc_fail(EIO, "its program has failed: %.300s", pc_text_trim(*pem));
}

int pc_plan_try_authority(void)
{
	json_auto_t *constraints = json_pack("{s:b}", "DNS:invalid", true);
	__free char *pem = NULL;

	return make_authority(0, 1, constraints, &pem);
}

static int add_authority(uint64_t session, const struct pc_policy *policy, json_t *authorities,
			 char **certificate)
{
	json_auto_t *constraints = find_new_constraints(policy, authorities);
	size_t count = json_array_size(authorities);
	__free char *pem = NULL;

	if (!json_object_size(constraints))
		return 0;
	PC_TRY(make_authority(session, count + 1, constraints, &pem));
	json_array_append_new(authorities, json_pack("{s:O,s:s}", "for", constraints, "pem", pem));
	*certificate = certificate_of(json_array_get(authorities, count));
	return 0;
}

/* Its inspected hosts and volumes, and the addresses that it must not try in place of another. */
static json_t *part_for_gateway(const struct pc_policy *policy)
{
	__policy struct pc_policy *empty = pc_policy_new();
	struct pc_policy part = *empty;
	json_t *document;

	pc_vec_each(rule, &policy->rules)
		if (rule->http || (rule->list == PC_LIST_DENY && !rule->name))
			pc_vec_push(&part.rules, *rule);
	pc_vec_each(volume, &policy->volumes)
		if (pc_volume_is_url(volume))
			pc_vec_push(&part.volumes, *volume);
	document = pc_policy_to_json(&part);
	free(part.rules.items);
	free(part.volumes.items);
	return document;
}

/* The gateway of a session within another reaches its servers through that one's. */
static int find_trusted(const struct pc_session_cgroup *cg, const struct pc_policy *policy,
			char **trusted)
{
	__free char *own = NULL;

	*trusted = pc_plan_certificates(cg->instance->state_dir, &cg->nest.outer);
	if (getenv("SSL_CERT_FILE") && !pc_certificates_read(getenv("SSL_CERT_FILE"), &own))
		append(trusted, own);
	pc_vec_each(path, &policy->upstream_ca) {
		__free char *text = NULL;

		if (pc_certificates_read(*path, &text))
			return pc_context(-EINVAL, "network.upstream_ca");
		append(trusted, text);
	}
	return 0;
}

static json_t *volume_numbers(const pc_url_roots *volumes)
{
	json_t *list = json_array();

	pc_vec_each(root, volumes)
		json_array_append_new(list,
				      json_pack("{s:I,s:I,s:I}", "root", (json_int_t)root->number,
						"key0", (json_int_t)root->server.hash_key[0],
						"key1", (json_int_t)root->server.hash_key[1]));
	return list;
}

static int add_line(const struct pc_session_cgroup *cg, const json_t *plan)
{
	__free char *directory = pc_plan_directory(cg->instance->state_dir, cg->session);
	__free char *path = path_of_plans(cg->instance->state_dir, cg->session);
	__free char *text = pc_must(json_dumps(plan, JSON_COMPACT));
	__close int fd = -1;

	PC_TRY(pc_dir_create(directory, 0700));
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	return fd < 0 || dprintf(fd, "\n%s", text) < 0 ? pc_fail_errno("cannot write %s", path) : 0;
}

int pc_plan_write(const struct pc_session_cgroup *cg, const struct pc_policy *policy,
		  const struct pc_network *network, const pc_url_roots *volumes,
		  struct pc_plan_news *news)
{
	json_auto_t *last = read_last(cg->instance->state_dir, cg->session), *plan = NULL;
	json_auto_t *authorities =
		json_incref(json_object_get(last, "authorities")) ?: json_array();
	json_auto_t *names = pc_network_to_json(network);
	__free char *trusted = NULL;

	news->is_first = !last;
	news->has_first_volumes =
		volumes->len && !json_array_size(json_object_get(last, "volumes"));
	PC_TRY(find_trusted(cg, policy, &trusted));
	PC_TRY(add_authority(cg->session, policy, authorities, &news->certificate));
	plan = json_pack("{s:i,s:o,s:o,s:O,s:O,s:o}", "generation", cg->generation, "policy",
			 part_for_gateway(policy), "volumes", volume_numbers(volumes), "hosts",
			 json_object_get(names, "hosts"), "authorities", authorities, "trusted",
			 pc_json_text(trusted));
	return add_line(cg, plan);
}
