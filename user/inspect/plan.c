// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "inspect/plan.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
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

struct sockaddr_un pc_plan_socket_address(int fd, const char *name)
{
	struct sockaddr_un address = { AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", fd, name);
	return address;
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

char *pc_plan_certificates(const char *state_dir, const pc_session_ids *sessions)
{
	char *all = pc_strdup("");

	pc_vec_each(id, sessions) {
		json_auto_t *plan = read_last(state_dir, *id);
		const json_t *authorities = json_object_get(plan, "authorities");

		for (size_t i = 0; i < json_array_size(authorities); i++) {
			__free char *certificate = certificate_of(json_array_get(authorities, i));

			pc_text_append(&all, "", certificate);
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

static json_t *authorities_of(const struct pc_plan_draft *draft)
{
	return json_object_get(draft->plan, "authorities");
}

/* Clients tell CAs apart by their names, so each of a session's has another. */
static int order_authority(uint64_t session, struct pc_plan_draft *draft)
{
	__free char *name = pc_format(PC_ID_FORMAT " CA %zu", session,
				      json_array_size(authorities_of(draft)) + 1);
	__vec PC_VEC(char *) words = { 0 };
	int fds[PC_GATEWAY_FDS], ends[2], result;
	const char *constraint;
	json_t *unused;

	pc_vec_push(&words, PC_GATEWAY_PROGRAM);
	pc_vec_push(&words, "authority");
	pc_vec_push(&words, name);
	json_object_foreach(draft->constraints, constraint, unused)
		pc_vec_push(&words, (char *)constraint);
	pc_vec_push(&words, NULL);
	if (pipe2(ends, O_CLOEXEC))
		return pc_fail_errno("cannot make a pipe");
	draft->reader = ends[0];
	memset(fds, -1, sizeof(fds));
	fds[STDOUT_FILENO] = fds[STDERR_FILENO] = ends[1];
	result = pc_gateway_program_spawn(words.items, fds, &draft->maker);
	close(ends[1]);
	return result;
}

static int add_authority(struct pc_plan_draft *draft)
{
	__free char *output = pc_format("/proc/self/fd/%d", draft->reader), *pem = NULL;
	json_t *authority;

	PC_TRY(pc_file_read(AT_FDCWD, output, PLANS_MAX, &pem, NULL));
	if (!strstr(pem, "-----END PRIVATE KEY-----"))
		return pc_fail(EIO, "its program has failed: %.300s", pc_text_trim(pem));
	authority = json_pack("{s:O,s:s}", "for", draft->constraints, "pem", pem);
	draft->news.certificate = certificate_of(authority);
	json_array_append_new(authorities_of(draft), authority);
	return 0;
}

int pc_plan_try_authority(void)
{
	__plan_draft struct pc_plan_draft draft = { .plan = json_pack("{s:[]}", "authorities"),
						    .constraints =
							    json_pack("{s:b}", "DNS:invalid", true),
						    .reader = -1 };

	return order_authority(0, &draft) ?: add_authority(&draft);
}

/* Its inspected hosts and volumes, and the addresses that it must not try in place of another. */
static json_t *part_for_gateway(const struct pc_policy *policy)
{
	__policy struct pc_policy *empty = pc_policy_new();
	struct pc_policy part = *empty;
	json_t *document;

	pc_vec_each(rule, &policy->rules)
		if (rule->http || rule->asks || (rule->list == PC_LIST_DENY && !rule->name))
			pc_vec_push(&part.rules, *rule);
	pc_vec_each(volume, &policy->volumes)
		if (pc_volume_is_url(volume))
			pc_vec_push(&part.volumes, *volume);
	part.credentials = policy->credentials;
	part.approvals.timeout = policy->approvals.timeout;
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
		pc_text_append(trusted, "", own);
	pc_vec_each(path, &policy->upstream_ca) {
		__free char *text = NULL;

		if (pc_certificates_read(*path, &text))
			return pc_context(-EINVAL, "network.upstream_ca");
		pc_text_append(trusted, "", text);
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

static int add_line(const struct pc_session_cgroup *cg, const char *text)
{
	__free char *directory = pc_plan_directory(cg->instance->state_dir, cg->session);
	__free char *path = path_of_plans(cg->instance->state_dir, cg->session);
	__close int fd = -1;

	PC_TRY(pc_dir_create(directory, 0700));
	fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
	return fd < 0 || dprintf(fd, "\n%s", text) < 0 ? pc_fail_errno("cannot write %s", path) : 0;
}

static int note_asking(const struct pc_session_cgroup *cg)
{
	__free char *directory = pc_plan_directory(cg->instance->state_dir, cg->session);
	__free char *path = pc_format("%s/" PC_PLAN_ASKS, directory);

	PC_TRY(pc_dir_create(directory, 0700));
	return mknod(path, S_IFREG | 0600, 0) && errno != EEXIST ?
		       pc_fail_errno("cannot make %s", path) :
		       0;
}

int pc_plan_begin(struct pc_plan_draft *draft, const struct pc_session_cgroup *cg,
		  const struct pc_policy *policy, const struct pc_network *network,
		  const pc_url_roots *volumes)
{
	json_auto_t *last = read_last(cg->instance->state_dir, cg->session);
	json_auto_t *authorities =
		json_incref(json_object_get(last, "authorities")) ?: json_array();
	json_auto_t *names = pc_network_to_json(network);
	__free char *trusted = NULL;

	draft->news.is_first = !last;
	draft->news.has_first_volumes =
		volumes->len && !json_array_size(json_object_get(last, "volumes"));
	PC_TRY(find_trusted(cg, policy, &trusted));
	if (pc_policy_asks(policy))
		PC_TRY(note_asking(cg));
	draft->plan = json_pack("{s:i,s:o,s:o,s:O,s:O,s:o}", "generation", cg->generation, "policy",
				part_for_gateway(policy), "volumes", volume_numbers(volumes),
				"hosts", json_object_get(names, "hosts"), "authorities",
				authorities, "trusted", pc_json_text(trusted));
	draft->constraints = find_new_constraints(policy, authorities);
	if (json_object_size(draft->constraints))
		PC_TRY(order_authority(cg->session, draft));
	return cg->generation ? 0 : add_line(cg, ""); /* so that a gateway can be started */
}

int pc_plan_finish(struct pc_plan_draft *draft, const struct pc_session_cgroup *cg)
{
	__free char *text = NULL;

	if (draft->maker)
		PC_TRY(add_authority(draft));
	text = pc_must(json_dumps(draft->plan, JSON_COMPACT));
	return add_line(cg, text);
}

void pc_plan_draft_clear(struct pc_plan_draft *draft)
{
	pc_close_at(&draft->reader);
	if (draft->maker)
		waitpid(draft->maker, NULL, 0);
	json_decref(draft->plan);
	json_decref(draft->constraints);
	free(draft->news.certificate);
}
