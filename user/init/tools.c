// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "init/tools.h"

#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "policy/certificates.h"
#include "policy/requests.h"
#include "policy/url.h"

#define LINE "^[ \t]*"
#define IS "[ \t]*=[ \t]*"
#define LIST(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define each_name(name, names) for (const char *const *name = (names); *name; (name)++)

static const char *variable_or(const char *name, const char *otherwise)
{
	const char *value = getenv(name);

	return value && *value ? value : otherwise;
}

static bool any_exists(const struct pc_survey *s, const char *const *places)
{
	each_name(place, places)
		if (pc_survey_exists(s, *place))
			return true;
	return false;
}

static size_t add_variable(struct pc_survey *s, const char *name, const char *preset)
{
	__setting_source struct pc_setting_source source = pc_settings_in_variable(s, name);

	return pc_survey_add_urls(s, source.text, preset, &source);
}

/* Adds the URLs in the lines that match, and returns how many there are. */
static size_t add_setting(struct pc_survey *s, const char *place, const char *expression,
			  const char *preset)
{
	__setting_source struct pc_setting_source source = pc_settings_in_file(s, place);
	__strings pc_strings lines = { 0 };
	size_t count = 0;

	pc_settings_find(source.text, expression, &lines);
	pc_vec_each(line, &lines)
		count += pc_survey_add_urls(s, *line, preset, &source);
	return count;
}

/* Only a tool knows its own default. It is asked outside the project, whose files it would obey. */
static void ask_for_default(struct pc_survey *s, const char *tool, const char *command,
			    const char *preset)
{
	__free char *line = pc_format("cd / && exec 2>/dev/null </dev/null && %s", command);
	__free char *why = pc_format("the default of %s", tool), *answer = NULL;
	FILE *out = popen(line, "re"); // NOLINT(cert-env33-c): the commands are our own constants
	bool has_answer = out && getdelim(&answer, &(size_t){ 0 }, 0, out) > 0;

	if (out)
		pclose(out);
	if (!has_answer ||
	    !pc_survey_add_urls(s, answer, preset, &(struct pc_setting_source){ why, "" }))
		pc_survey_note(s, "The project uses %s, and no setting names its registry.", tool);
}

static void add_authority(struct pc_survey *s, const char *path)
{
	__free char *real = path ? realpath(path, NULL) : NULL, *text = NULL;
	__free char *system = pc_certificates_of_system();

	if (real && !pc_certificates_read(real, &text) && !strstr(system, text) &&
	    !pc_strings_contain(&s->authorities, real))
		pc_vec_push(&s->authorities, pc_take(real));
}

/* Whoever has written the project has chosen that host. */
static void doubt_binding(struct pc_survey *s, const struct pc_setting_source *source,
			  const char *token, const json_t *host)
{
	if (host && !strchr("/~", *source->name))
		pc_survey_note(
			s,
			"The project's %s has a token from %s sent to %s. Check that it belongs there.",
			source->name, token, pc_json_string(host, "rule"));
}

static void add_npm_token(struct pc_survey *s, const struct pc_setting_source *source,
			  const char *registry, const char *key, const char *value)
{
	__free char *url = pc_format("https:%s", registry), *quoted = pc_settings_quote(registry);
	__free char *match = pc_format("^ *%s:%s *= *\"?([^\"[:space:]]+)", quoted, key);
	__free char *variable = pc_settings_get(value, "^\"?[$][{]([A-Za-z0-9_]+)[?]?[}]");
	__setting_source struct pc_setting_source named =
		pc_settings_in_variable(s, variable ?: "");
	const json_t *host = pc_survey_add_url(s, url, NULL, source);

	if (*named.text)
		doubt_binding(s, source, variable, host);
	if (!strcmp(key, "_password"))
		pc_survey_note(
			s,
			"A _password in %s stays within the session's reach. Use _auth or a token.",
			source->name);
	else if (variable && !*named.text)
		pc_survey_note(
			s,
			"%s takes a token from %s, which is not set. Set it, and draft this anew.",
			source->name, variable);
	else
		pc_survey_add_credential(s, host, variable ? &named : source,
					 variable ? NULL : match);
}

static void survey_npm(struct pc_survey *s)
{
	const char *own = variable_or("npm_config_userconfig",
				      variable_or("NPM_CONFIG_USERCONFIG", "~/.npmrc"));
	size_t registries = add_variable(s, "npm_config_registry", "npm-install") +
			    add_variable(s, "NPM_CONFIG_REGISTRY", "npm-install");
	bool is_used = pc_survey_exists(s, "package.json");
	__free char *cache = pc_strdup("~/.npm");

	each_name(place, LIST(own, ".npmrc")) {
		__setting_source struct pc_setting_source source = pc_settings_in_file(s, *place);
		__free char *named =
			pc_settings_get(source.text, LINE "cache" IS "([^[:space:]]+)");
		__free char *authority =
			pc_settings_get(source.text, LINE "cafile" IS "([^[:space:]]+)");
		__strings pc_strings tokens = { 0 };

		registries += add_setting(s, *place, LINE "registry" IS "(.*)", "npm-install");
		add_setting(s, *place, LINE "@[^:]+:registry" IS "(.*)", "npm-install");
		pc_settings_find(source.text,
				 LINE "(//[^=]*):(_authToken|_auth|_password)" IS "(.*)", &tokens);
		for (size_t i = 0; i < tokens.len; i += 3)
			add_npm_token(s, &source, tokens.items[i], tokens.items[i + 1],
				      tokens.items[i + 2]);
		add_authority(s, authority);
		if (authority)
			pc_survey_note(
				s,
				"With cafile in %s, npm refuses inspected hosts. Use NODE_EXTRA_CA_CERTS.",
				*place);
		/* A project must not choose what its session may write to. */
		if (named && *place == own) {
			free(cache);
			cache = pc_take(named);
		}
	}
	if (is_used && !registries)
		ask_for_default(
			s, "npm",
			"npm config get registry --no-update-notifier --logs-max=0 --cache=/dev/null",
			"npm-install");
	pc_survey_add_cache(s,
			    variable_or("npm_config_cache", variable_or("NPM_CONFIG_CACHE", cache)),
			    "npm", is_used || registries);
}

static void survey_pip(struct pc_survey *s)
{
	__free char *usual =
		pc_format("%s/pip/pip.conf", variable_or("XDG_CONFIG_HOME", "~/.config"));
	__free char *cache = pc_format("%s/pip", variable_or("XDG_CACHE_HOME", "~/.cache"));
	bool is_used = any_exists(s, LIST("requirements.txt", "pyproject.toml", "setup.py"));
	size_t indexes = add_variable(s, "PIP_INDEX_URL", "pip-install");

	add_variable(s, "PIP_EXTRA_INDEX_URL", "pip-install");
	each_name(place, LIST("/etc/pip.conf", "~/.pip/pip.conf", usual,
			      variable_or("PIP_CONFIG_FILE", usual))) {
		__setting_source struct pc_setting_source source = pc_settings_in_file(s, *place);
		char *named = pc_settings_get(source.text, "^cache[-_]dir" IS "([^[:space:]]+)");

		indexes += add_setting(s, *place, "^index[-_]url[ \t]*[=:](.*)", "pip-install");
		add_setting(s, *place, "^extra[-_]index[-_]url[ \t]*[=:](.*(\n[ \t]+[^#; \t].*)*)",
			    "pip-install");
		if (named) {
			free(cache);
			cache = named;
		}
	}
	if (is_used && !indexes) {
		ask_for_default(
			s, "pip",
			"COLUMNS=999 python3 -m pip install --help | sed -n 's/.*--index-url.*(default \\(http[^)]*\\)).*/\\1/p'",
			"pip-install");
		pc_survey_note(
			s,
			"pip's index may keep its files on a second host. 'run' names that when it denies it.");
	}
	pc_survey_add_cache(s, variable_or("PIP_CACHE_DIR", cache), "pip", is_used || indexes);
}

static void add_cargo_token(struct pc_survey *s, const char *place, const char *registry,
			    const json_t *host, const struct pc_setting_source *naming)
{
	__setting_source struct pc_setting_source source = pc_settings_in_file(s, place);
	__free char *match =
		pc_format("^[[]registries[.]%s][[:space:]]*token *= *\"([^\"]+)\"", registry);
	__free char *found = pc_settings_get(source.text, match);

	if (found && pc_survey_add_credential(s, host, &source, match))
		doubt_binding(s, naming, place, host);
}

static void survey_cargo(struct pc_survey *s)
{
	const char *top = variable_or("CARGO_HOME", "~/.cargo");
	__free char *config = pc_format("%s/config.toml", top),
		    *older = pc_format("%s/config", top);
	__free char *tokens = pc_format("%s/credentials.toml", top);
	__setting_source struct pc_setting_source logins = pc_settings_in_file(s, tokens);
	bool is_used = pc_survey_exists(s, "Cargo.toml");
	size_t count = 0;

	each_name(place, LIST(config, older, ".cargo/config.toml")) {
		__setting_source struct pc_setting_source source = pc_settings_in_file(s, *place);
		__strings pc_strings named = { 0 };

		pc_settings_find(source.text,
				 "^[[]registries[.]([A-Za-z0-9_-]+)]([^[]|\n)*index" IS
				 "\"(sparse[+])?([^\"]+)\"",
				 &named);
		for (size_t i = 0; i < named.len; i += 4)
			add_cargo_token(
				s, tokens, named.items[i],
				pc_survey_add_url(s, named.items[i + 3], "read-only", &source),
				&source);
		count += add_setting(s, *place, "^[^#]*(index|registry)" IS "\"(sparse[+][^\"]+)",
				     "read-only");
		count += add_setting(s, *place, "^[^#]*(index|registry)" IS "\"(http[^\"]+)",
				     "git-fetch");
	}
	if (is_used && !count)
		pc_survey_note(
			s,
			"The project uses cargo, and no setting names its registry. 'run' names that when it denies it.");
	if (strstr(logins.text, "[registry]"))
		pc_survey_note(
			s,
			"The token under [registry] in %s stays within the session's reach, as no setting names its host.",
			tokens);
	if (!is_used && !count)
		return;
	pc_survey_add_cache(s, top, "cargo", is_used);
	/* A new config there could name a program to run. Cargo does without its locks. */
	if (pc_survey_exists(s, top)) {
		pc_vec_push(&s->read_only, pc_strdup(top));
		pc_vec_push(&s->writable, pc_format("%s/registry", top));
		pc_vec_push(&s->writable, pc_format("%s/git", top));
	}
}

static char *go_setting(const char *text, const char *name, const char *otherwise)
{
	__free char *expression = pc_format("^%s=(.+)", name);
	__free char *saved = pc_settings_get(text, expression);

	return pc_strdup(variable_or(name, saved ?: otherwise));
}

static void survey_go(struct pc_survey *s)
{
	__free char *usual = pc_format("%s/go/env", variable_or("XDG_CONFIG_HOME", "~/.config"));
	__setting_source struct pc_setting_source source =
		pc_settings_in_file(s, variable_or("GOENV", usual));
	__free char *top = go_setting(source.text, "GOPATH", "~/go");
	__free char *usual_modules = pc_format("%.*s/pkg/mod", (int)strcspn(top, ":"), top);
	__free char *usual_objects =
		pc_format("%s/go-build", variable_or("XDG_CACHE_HOME", "~/.cache"));
	__free char *modules = go_setting(source.text, "GOMODCACHE", usual_modules);
	__free char *objects = go_setting(source.text, "GOCACHE", usual_objects);
	bool is_used = pc_survey_exists(s, "go.mod");

	if (!add_variable(s, "GOPROXY", "read-only") &&
	    !add_setting(s, source.name, "^GOPROXY=(.*)", "read-only") && is_used)
		ask_for_default(s, "go", "GOTOOLCHAIN=local go env GOPROXY", "read-only");
	pc_survey_add_cache(s, modules, "go", is_used);
	pc_survey_add_cache(s, objects, "go", is_used);
}

static void survey_apt(struct pc_survey *s)
{
	glob_t found = { 0 };

	glob("/etc/apt/sources.list{,.d/*.list,.d/*.sources}", GLOB_BRACE, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++)
		add_setting(s, found.gl_pathv[i], LINE "(deb|deb-src|URIs:)[ \t]([^#]*)",
			    "read-only");
	globfree(&found);
}

static void add_remote(struct pc_survey *s, const char *url, const struct pc_setting_source *source)
{
	json_t *host = pc_survey_add_url(s, url, "git-fetch", source);
	__free char *path = host ? pc_path_tidy(pc_target_path(url)) : NULL;
	__free char *target = host ? pc_format("/%s/git-receive-pack", path) : NULL;
	__free char *rule = host ? pc_request_rule_for("POST", target) : NULL;

	if (rule)
		json_array_append_new(json_object_get(host, "pushes"), pc_json_text(rule));
	else if (!host && strchr(url, ':'))
		pc_survey_note(
			s,
			"A remote of this project uses ssh, whose keys stay hidden. Give it an https URL.");
}

static void survey_netrc(struct pc_survey *s)
{
	__setting_source struct pc_setting_source source = pc_settings_in_file(s, "~/.netrc");
	__strings pc_strings names = { 0 };

	pc_settings_find(source.text, "^[^#]*machine[[:space:]]+([^[:space:]]+)", &names);
	pc_vec_each(name, &names) {
		__free char *url = pc_format("https://%s", *name),
			    *quoted = pc_settings_quote(*name);
		__free char *expression = pc_format(
			"machine[[:space:]]+%s[[:space:]]+login[[:space:]]+[^[:space:]]+[[:space:]]+password[[:space:]]+([^[:space:]]+)",
			quoted);

		pc_survey_add_credential(s, pc_survey_add_url(s, url, NULL, &source), &source,
					 expression);
	}
}

/* A linked worktree's .git is a file that leads to DATA/worktrees/NAME. */
static char *find_repository(struct pc_survey *s)
{
	__free char *above = pc_strdup(s->project);

	if (pc_survey_exists(s, ".git/config"))
		return pc_strdup(".git");
	for (char *slash; (slash = strrchr(above, '/')); *slash = 0) {
		__free char *path = pc_format("%s/.git", above),
			    *config = pc_format("%s/config", path);
		__setting_source struct pc_setting_source link = pc_settings_in_file(s, path);
		char *data = pc_survey_exists(s, config) ?
				     pc_take(path) :
				     pc_settings_get(link.text, "^gitdir: (/.+)/worktrees/");

		if (data)
			return data;
	}
	return NULL;
}

static char *apply_instead_of(const char *settings, const char *url)
{
	__strings pc_strings pairs = { 0 };

	pc_settings_find(settings,
			 "^[[]url \"([^\"]+)\"][[:space:]]*instead[Oo]f" IS "([^[:space:]]+)",
			 &pairs);
	for (size_t i = 0; i < pairs.len; i += 2)
		if (pc_text_starts_with(url, pairs.items[i + 1]))
			return pc_format("%s%s", pairs.items[i], url + strlen(pairs.items[i + 1]));
	return pc_strdup(url);
}

static void survey_repository(struct pc_survey *s, const char *data,
			      const struct pc_setting_source *own)
{
	__free char *config = pc_format("%s/config", data);
	__setting_source struct pc_setting_source project = pc_settings_in_file(s, config);
	__strings pc_strings remotes = { 0 };

	pc_settings_find(project.text, LINE "[push]*url" IS "([^[:space:]]+)", &remotes);
	pc_vec_each(remote, &remotes) {
		__free char *url = apply_instead_of(own->text, *remote);

		add_remote(s, url, strcmp(url, *remote) ? own : &project);
	}
	pc_vec_push(&s->read_only, pc_strdup(config));
	pc_vec_push(&s->read_only, pc_format("%s/hooks", data));
	if (*data == '/')
		pc_survey_note(
			s,
			"git keeps this project's data in %s. To let the session commit, add that to filesystem.writable.",
			data);
	if (*data == '/' && pc_survey_exists(s, ".git"))
		pc_vec_push(&s->read_only, pc_strdup(".git"));
}

static void survey_git(struct pc_survey *s)
{
	__free char *data = find_repository(s);
	__setting_source struct pc_setting_source own = pc_settings_in_file(s, "~/.gitconfig");
	__free char *helper = pc_settings_get(own.text, LINE "helper" IS "([^[:space:]]+)");

	if (data)
		survey_repository(s, data, &own);
	add_setting(s, own.name, "^[[]url \"([^\"]+)\"]", "git-fetch");
	each_name(place, LIST("~/.git-credentials", "~/.config/git/credentials"))
		add_setting(s, *place, "^(http.*)", NULL);
	if (helper && strcmp(helper, "store") != 0)
		pc_survey_note(
			s,
			"git takes its tokens from a helper, which is not known here. Name a token under credentials.");
}

static void survey_network(struct pc_survey *s)
{
	each_name(name, LIST("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE",
			     "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"))
		add_authority(s, getenv(*name));
	each_name(name, LIST("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY")) {
		__setting_source struct pc_setting_source proxy = pc_settings_in_variable(s, *name);
		__strings pc_strings parts = { 0 };

		pc_settings_find(proxy.text, "^([a-z]+://)?([^/]*@)?([^/@]+:[0-9]+)/?$", &parts);
		if (parts.len && !pc_strings_contain(&s->proxies, parts.items[2]))
			pc_vec_push(&s->proxies, pc_take(parts.items[2]));
	}
}

void pc_survey_tools(struct pc_survey *s)
{
	survey_npm(s);
	survey_pip(s);
	survey_cargo(s);
	survey_go(s);
	survey_git(s);
	survey_netrc(s);
	survey_apt(s);
	survey_network(s);
	each_name(place, LIST("~/.ssh", "~/.gnupg", "~/.aws", "~/.azure", "~/.kube", "~/.docker",
			      "~/.pypirc", "~/.config/gcloud", "~/.config/gh"))
		if (pc_survey_exists(s, *place))
			pc_vec_push(&s->hidden, pc_strdup(*place));
}

bool pc_survey_add_api(struct pc_survey *s, const char *variable, const char *url, const char *why)
{
	__setting_source struct pc_setting_source key = pc_settings_in_variable(s, variable);
	const json_t *host = pc_survey_add_url(
		s, url, "", &(struct pc_setting_source){ why, (char *)url, true });

	return host && !json_object_set_new(pc_survey_add_credential(s, host, &key, NULL), "is_key",
					    json_true());
}

void pc_survey_variables(struct pc_survey *s)
{
	for (char **entry = environ; *entry; entry++) {
		__free char *name = pc_must(strndup(*entry, strcspn(*entry, "=")));
		__free char *kind =
			pc_settings_get(name, "^[A-Z][A-Z0-9_]*(_TOKEN|_KEY|_SECRET|_PASSWORD)$");
		__strings pc_strings parts = { 0 };
		bool is_known =
			!kind || !*variable_or(name, "") || json_object_get(s->credentials, name);

		pc_settings_find(name, "^(.+)_(API|AUTH)_(KEY|TOKEN)$", &parts);
		pc_settings_find(name, "^(.+)_(KEY|TOKEN)$", &parts);
		each_name(end, LIST("BASE_URL", "API_BASE", "API_URL")) {
			__free char *other = is_known || !parts.len ?
						     NULL :
						     pc_format("%s_%s", parts.items[0], *end);

			is_known |= other && pc_survey_add_api(s, name, getenv(other) ?: "", other);
		}
		if (!is_known)
			pc_survey_note(
				s,
				"The variable %s may hold a token, whose host is not known. Add --credential %s=HOST, or unset it.",
				name, name);
	}
}
