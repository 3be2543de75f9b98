// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "inspect/credentials.h"

#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"
#include "confine/environment.h"
#include "http/swapper.h"
#include "loader/maps.h"

static int locate(const struct pc_policy_credential *credential, const pc_strings *own,
		  const char *home, json_t *source)
{
	const char *value = own ? pc_environment_get(own, credential->env) : NULL;
	__free char *path = NULL;
	struct stat file;

	if (!credential->from && !own)
		return pc_fail(EINVAL,
			       "only 'run' takes a value from a variable; name a file with 'from'");
	if (!credential->from && !value)
		return pc_fail(
			ENOENT,
			"its variable is not set; under sudo, keep it with 'sudo --preserve-env=%s', or name a file with 'from'",
			credential->env);
	if (!credential->from)
		return json_object_set_new(source, "value", pc_json_text(value));
	PC_TRY(pc_place_expand(credential->from, home, &path));
	if (stat(path, &file))
		return pc_fail_errno("cannot open %s", path);
	pc_text_set(source, "path", path, strlen(path));
	return json_object_set_new(source, "owner", json_integer(file.st_uid));
}

static const char *given_stand_in(const pc_strings *environment, const char *name,
				  const char *value)
{
	__free char *list = pc_format(",%s,", pc_environment_get(environment, PC_STAND_INS) ?: "");
	__free char *item = pc_format(",%s,", name);
	const char *given = pc_environment_get(environment, name) ?: "";
	__free char *plain = pc_text_escape(given, strlen(given));

	return strstr(list, item) && strlen(given) >= PC_CREDENTIAL_MIN && !strcmp(plain, given) &&
			       !strstr(given, value) ?
		       given :
		       NULL;
}

static int gather(const struct pc_policy_credential *credential, const pc_strings *environment,
		  const char *home, json_t *source)
{
	__free char *value = NULL, *made = NULL;
	const char *given;

	PC_TRY(locate(credential, home ? environment : NULL, home, source));
	PC_TRY(pc_credential_read(source, &value));
	made = pc_stand_in_make(value);
	given = home ? NULL : given_stand_in(environment, credential->env, value);
	return json_object_set_new(source, "stand_in", json_string(given ?: made));
}

int pc_credentials_gather(const struct pc_policy *policy, const pc_strings *environment,
			  const char *home, json_t **sources)
{
	json_auto_t *all = json_array();

	pc_vec_each(credential, &policy->credentials) {
		json_t *source =
			json_pack("{s:s,s:s*}", "env", credential->env, "match", credential->match);

		json_array_append_new(all, source);
		if (gather(credential, environment, home, source))
			return pc_context(-ENOKEY, "the credential %s", credential->env);
	}
	*sources = policy->credentials.len ? json_incref(all) : NULL;
	return 0;
}

static char *pin_of(const struct pc_instance *instance, uint64_t session)
{
	__free char *directory = pc_instance_session_dir(instance, session);

	return pc_format("%s/credentials", directory);
}

int pc_credentials_pin(const struct pc_session_cgroup *cg, const json_t *sources)
{
	__free char *path = pin_of(cg->instance, cg->session);

	return sources ? pc_pin_json(path, sources) : 0;
}

json_t *pc_credentials_of(const struct pc_instance *instance, uint64_t session)
{
	__free char *path = pin_of(instance, session);

	return pc_pinned_json(path);
}

json_t *pc_credentials_with_stand_in(const struct pc_instance *instance, const char *text)
{
	__strings pc_strings ids = { 0 };

	pc_dir_list(instance->pins, "sessions", DT_DIR, &ids);
	pc_vec_each(id, &ids) {
		json_auto_t *sources = pc_credentials_of(instance, strtoull(*id, NULL, 16));

		for (size_t i = 0; i < json_array_size(sources); i++)
			if (pc_json_is(json_array_get(sources, i), "stand_in", text))
				return json_incref(sources);
	}
	return NULL;
}

void pc_credentials_list_variables(const json_t *sources, pc_strings *variables)
{
	json_t *source;
	size_t i;

	json_array_foreach(sources, i, source)
		pc_vec_push(variables, pc_format("%s=%s", pc_json_string(source, "env"),
						 pc_json_string(source, "stand_in")));
}

int pc_credentials_list_values(const json_t *sources, pc_strings *pairs)
{
	json_t *source;
	size_t i;

	json_array_foreach(sources, i, source) {
		char *value = NULL;

		if (pc_credential_read(source, &value))
			return pc_context(-ENOKEY, "the credential %s",
					  pc_json_string(source, "env"));
		pc_vec_push(pairs, value);
		pc_vec_push(pairs, pc_strdup(pc_json_string(source, "stand_in")));
	}
	return 0;
}

int pc_credentials_replace_in(const pc_strings *pairs, char **text)
{
	bool differs = false;

	for (size_t i = 0; i < pairs->len; i += 2) {
		char *changed = pc_text_with_stand_in(*text, pairs->items[i], pairs->items[i + 1]);

		if (!changed)
			return pc_fail(EINVAL,
				       "it holds a credential in a form that cannot be replaced");
		differs |= strcmp(changed, *text) != 0;
		free(*text);
		*text = changed;
	}
	return differs;
}

int pc_credentials_put_stand_ins(const json_t *sources, pc_strings *environment)
{
	__strings pc_strings pairs = { 0 };
	json_t *source;
	size_t i;

	PC_TRY(pc_credentials_list_values(sources, &pairs));
	/* Where the value is only a part of its variable, the rest stays. */
	json_array_foreach(sources, i, source)
		if (pc_json_has(source, "path") || !pc_json_has(source, "match"))
			pc_environment_set(environment, pc_json_string(source, "env"),
					   pc_json_string(source, "stand_in"));
	pc_vec_each(entry, environment)
		if (pc_credentials_replace_in(&pairs, entry) < 0)
			return pc_context(-EINVAL, "the variable %.*s", (int)strcspn(*entry, "="),
					  *entry);
	return 0;
}
