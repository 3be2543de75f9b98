// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "oci/docker.h"

#include <ctype.h>
#include <libgen.h>
#include <string.h>

#include "base/text.h"
#include "sys/netns.h"

#define CONFIG "config.v2.json"
#define SHORT_ID 12

/* It mounts a container's /etc/hostname, and the like, from there. */
static char *find_directory(const struct pc_container *c)
{
	__free char *end = pc_format("/containers/%s", c->id);
	json_t *mount;
	size_t i;

	json_array_foreach(json_object_get(c->spec, "mounts"), i, mount) {
		__free char *source = pc_strdup(pc_json_string(mount, "source"));
		const char *directory = dirname(source), *found = strstr(directory, end);
		__free char *config = pc_format("%s/" CONFIG, directory);

		if (found && !strcmp(found, end) && !access(config, F_OK))
			return pc_strdup(directory);
	}
	return NULL;
}

static bool is_engines_child(void)
{
	struct pc_process_stat stat;

	for (pid_t pid = getppid(); pid > 1 && !pc_process_stat(pid, &stat); pid = stat.parent)
		if (!strcmp(stat.comm, "dockerd"))
			return true;
	return false;
}

/* One with a dot could be a name outside, which a resolver would then be asked for. */
static void add_name(struct pc_container *c, const char *text, size_t len)
{
	__free char *name = pc_must(strndup(text, len));

	for (char *at = name; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	if (*name && strlen(name) <= PC_NAME_PART_MAX && !strchr(name, '.'))
		pc_vec_push(&c->as_member.names, pc_take(name));
}

static void add_names(const struct pc_docker *d, struct pc_container *c, const char *own)
{
	json_t *network, *alias;
	const char *key;
	size_t i;

	add_name(c, own, SIZE_MAX);
	add_name(c, c->id, SHORT_ID);
	json_object_foreach(
		json_object_get(json_object_get(d->config, "NetworkSettings"), "Networks"), key,
		network)
		json_array_foreach(json_object_get(network, "Aliases"), i, alias)
			add_name(c, json_string_value(alias) ?: "", SIZE_MAX);
}

static const char *value_of(const pc_strings *words, const char *option)
{
	for (size_t i = 1; i < words->len; i++)
		if (!strcmp(words->items[i - 1], option))
			return words->items[i];
	return "";
}

static void add_port(struct pc_container *c, const char *host, const char *port, const char *proto)
{
	struct pc_published_port published = { .is_udp = !strcmp(proto, "udp") };
	uint64_t number;

	if (!pc_text_number(port, UINT16_MAX, &number) || !number ||
	    (!published.is_udp && strcmp(proto, "tcp") != 0))
		return;
	published.port = number;
	if (strcmp(host, "0.0.0.0") != 0)
		pc_addr_parse(host, &published.addr);
	pc_vec_push(&c->as_member.ports, published);
}

/*
 * The files do not have a port that the engine has chosen until the container runs. Its proxy does.
 */
static int add_ports(struct pc_container *c)
{
	__vec pc_addrs addresses = { 0 };
	__vec pc_pids proxies = { 0 };
	struct pc_addr target;

	PC_TRY(pc_netns_addresses(c->as_member.view.pid, &addresses));
	pc_process_find_daemons("docker-proxy", &proxies);
	pc_vec_each(proxy, &proxies) {
		__strings pc_strings words = { 0 };

		pc_process_words(*proxy, &words);
		if (pc_addr_parse(value_of(&words, "-container-ip"), &target) &&
		    pc_addrs_contain(&addresses, &target))
			add_port(c, value_of(&words, "-host-ip"), value_of(&words, "-host-port"),
				 value_of(&words, "-proto"));
	}
	return 0;
}

int pc_docker_read(struct pc_docker *d, struct pc_container *c)
{
	const json_t *settings;
	const char *name;

	d->directory = find_directory(c);
	d->is_dockers = d->directory || is_engines_child();
	if (!d->directory)
		return 0;
	PC_TRY(pc_container_read_json(d->directory, CONFIG, &d->config));
	settings = json_object_get(d->config, "Config");
	name = pc_json_string(d->config, "Name");
	name += *name == '/';
	json_object_update(c->tags, json_object_get(settings, "Labels"));
	json_object_update_new(c->as_member.tags,
			       json_pack("{s:s,s:s}", "container_name", name, "image",
					 pc_json_string(settings, "Image")));
	add_names(d, c, name);
	return add_ports(c);
}

void pc_docker_clear(struct pc_docker *d)
{
	free(d->directory);
	json_decref(d->config);
}
