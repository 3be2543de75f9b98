// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fleet/admin.h"

#include "base/embed.h"
#include "base/json.h"
#include "base/text.h"
#include "fleet/uri.h"
#include "pc/event.h"
#include "store/block.h"

#define OLDEST_SERVER 15
#define SQL(name) PC_EMBEDDED_FILE("user/fleet/sql/" name ".sql")

/* Once it is released, a change to these is a new format, with a step that leads to it. */
PC_EMBED(pc_fleet_format_1,
	 SQL("tables") SQL("record") SQL("node") SQL("orders") SQL("labels") SQL("roles"));

_Static_assert(PC_EVENT_FILE == 5 && PC_EVENT_CONTROL == 13 && PC_KIND_FIRST_ALERT == 32,
	       "the SQL has these numbers");

/* The lock makes the second of two at once find what the first has made. */
static int make_tables(struct pc_fleet *f, bool *is_new)
{
	json_auto_t *is_missing = NULL;

	PC_TRY(pc_fleet_execute(f, "BEGIN; SELECT pg_advisory_xact_lock(hashtext('portcullis'))"));
	if (pc_pq.serverVersion(f->connection) < OLDEST_SERVER * 10000)
		return pc_fail(ENOTSUP, "a fleet needs PostgreSQL %d or later, and this is %s",
			       OLDEST_SERVER,
			       pc_pq.parameterStatus(f->connection, "server_version"));
	PC_TRY(pc_fleet_call(
		f, &is_missing,
		"SELECT to_jsonb(NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'portcullis'))",
		""));
	if (pc_text_choice(pc_pq.parameterStatus(f->connection, "server_encoding"),
			   (const char *const[]){ "UTF8", "SQL_ASCII", NULL }) < 0)
		return pc_fail(
			ENOTSUP,
			"this database cannot hold every name; make one with the encoding UTF8");
	*is_new = json_is_true(is_missing);
	PC_TRY(*is_new ? pc_fleet_execute(f, pc_fleet_format_1) : 0);
	return pc_fleet_execute(f, "COMMIT");
}

static int explain(int result)
{
	return result == -EPERM ?
		       pc_fail(EPERM,
			       "this takes the URI of the database's owner, who needs CREATEROLE") :
		       result;
}

int pc_fleet_init(struct pc_fleet *f, uint64_t max_age, json_t **settings)
{
	bool is_new = false;

	PC_TRY(explain(make_tables(f, &is_new)));
	PC_TRY(explain(pc_fleet_call(
		f, settings,
		"UPDATE settings SET max_age = coalesce(make_interval(secs => nullif($1, 0)), max_age), tidied = '-infinity'"
		" RETURNING jsonb_build_object('max_age', extract(epoch FROM max_age)::bigint,"
		" 'readers', role_name('reader'), 'operators', role_name('operator'))",
		"i", max_age)));
	return json_object_set_new(*settings, "is_new", json_boolean(is_new));
}

/* The server gets only the password's verifier, so that its logs cannot have the password. */
static int add_role(struct pc_fleet *f, const char *sql, const char *name, int64_t option,
		    char **uri)
{
	__free char *password = NULL, *verifier = NULL;
	json_auto_t *role = NULL;

	password = pc_text_random();
	PC_TRY(pc_fleet_execute(f, "SELECT portcullis.format_number()"));
	verifier = pc_must(pc_pq.encryptPasswordConn(f->connection, password, "", "scram-sha-256"));
	PC_TRY(explain(pc_fleet_call(f, &role, sql, "tit", name, option, verifier)));
	*uri = pc_fleet_uri_for(f->connection, f->uri, json_string_value(role), password);
	return 0;
}

int pc_fleet_add_node(struct pc_fleet *f, const char *name, bool is_pool, char **uri)
{
	return add_role(f, "SELECT to_jsonb(add_node($1, $2 > 0, $3))", name, is_pool, uri);
}

int pc_fleet_add_user(struct pc_fleet *f, const char *name, bool is_operator, char **uri)
{
	return add_role(f,
			"SELECT to_jsonb(login) FROM role_name('user_' || $1) login,"
			" add_login(login, CASE WHEN $2 > 0 THEN 'operator' ELSE 'reader' END, $3)",
			name, is_operator, uri);
}

int pc_fleet_remove_node(struct pc_fleet *f, const char *name)
{
	json_auto_t *had_role = NULL;

	PC_TRY(explain(pc_fleet_call(f, NULL, "SELECT bar_login($1)", "t", name)));
	PC_TRY(explain(pc_fleet_call(f, &had_role, "SELECT remove_node($1)", "t", name)));
	return json_is_true(had_role);
}
