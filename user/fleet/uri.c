// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fleet/uri.h"

#include <event2/http.h>
#include <string.h>

#include "base/text.h"

/*
 * libpq would take a part of such a password for the host or the database, and its errors name
 * those.
 */
static bool has_stray_at_sign(const char *uri)
{
	const char *rest = strstr(uri, "://") + strlen("://");
	const char *end = rest + strcspn(rest, "@/");

	return *end && strchr(end + 1, '@');
}

int pc_fleet_uri_check(const char *uri)
{
	PQconninfoOption *options;

	if (!pc_text_starts_with(uri, "postgresql://") && !pc_text_starts_with(uri, "postgres://"))
		return pc_fail(EINVAL, "the fleet's URI must begin with postgresql://");
	if (has_stray_at_sign(uri))
		return pc_fail(
			EINVAL,
			"the fleet's URI has an @ that does not end its password; write an @ as %%40, and a / in a password as %%2F");
	PC_TRY(pc_libpq_load());
	options = pc_pq.conninfoParse(uri, NULL);
	if (!options)
		return pc_fail(
			EINVAL,
			"the fleet's URI has a bad escape or an unknown setting; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=verify-full");
	pc_pq.conninfoFree(options);
	return 0;
}

static const char *value_of(const PQconninfoOption *options, const char *keyword)
{
	while (options->keyword && strcmp(options->keyword, keyword) != 0)
		options++;
	return options->val ?: "";
}

static void put_encoded(FILE *out, const char *before, const char *text)
{
	__free char *encoded = pc_must(evhttp_uriencode(text, -1, false));

	fprintf(out, "%s%s", before, encoded);
}

/* There is one port for each host, or one for all. */
static void put_hosts(FILE *out, const PQconninfoOption *options)
{
	__free char *hosts = pc_strdup(value_of(options, "host"));
	__free char *ports = pc_strdup(value_of(options, "port"));
	char *more_hosts = hosts, *more_ports = ports;
	const char *port = "";

	for (const char *host; (host = strsep(&more_hosts, ","));) {
		port = strsep(&more_ports, ",") ?: port;
		if (*host != '/' && strchr(host, ':'))
			fprintf(out, "[%s]", host);
		else
			put_encoded(out, "", host);
		fprintf(out, "%s%s%s", *port ? ":" : "", port, more_hosts ? "," : "");
	}
}

char *pc_fleet_uri_for(PGconn *connection, const char *uri, const char *role, const char *password)
{
	static const char *const left_out[] = { "user",	   "password", "passfile",    "service",
						"sslcert", "sslkey",   "sslpassword", "host",
						"port",	   "dbname",   NULL };
	PQconninfoOption *used = pc_must(pc_pq.conninfo(connection));
	PQconninfoOption *given = pc_must(pc_pq.conninfoParse(uri, NULL));
	const char *separator = "?";
	char *text;
	size_t len;
	FILE *out = pc_must(open_memstream(&text, &len));

	put_encoded(out, "postgresql://", role);
	fprintf(out, ":%s@", password);
	put_hosts(out, used);
	put_encoded(out, "/", value_of(used, "dbname"));
	for (const PQconninfoOption *option = given; option->keyword; option++) {
		/* The variables for TLS count too, or the new URI would be weaker than ours. */
		const char *value = option->val ?:
					    pc_text_starts_with(option->envvar ?: "", "PGSSL") ?
					    getenv(option->envvar) :
					    NULL;

		if (!value || pc_text_choice(option->keyword, left_out) >= 0)
			continue;
		put_encoded(out, separator, option->keyword);
		put_encoded(out, "=", value);
		separator = "&";
	}
	fclose(out);
	pc_pq.conninfoFree(used);
	pc_pq.conninfoFree(given);
	return pc_must(text);
}
