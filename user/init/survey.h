/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What `policy init` has found out about a user's tools. */
#pragma once

#include "base/json.h"

struct pc_survey {
	const char *home;
	char *project;
	json_t *hosts;	     /* {rule, why, presets, pushes} by rule; see pc_survey_add_url */
	json_t *credentials; /* {from, match, hosts, is_key} by name */
	json_t *volumes;     /* the preset of each, by path */
	json_t *texts;	     /* of all that has been read, by its name */
	pc_strings values;   /* the name of each credential's source, and then its value */
	pc_strings proxies, authorities;
	pc_strings writable, private, read_only, hidden; /* places */
	pc_strings notes;				 /* what the user has to see to */
};

void pc_survey_init(struct pc_survey *survey, const char *home);
void pc_survey_clear(struct pc_survey *survey);

/* A file of settings, or a variable. */
struct pc_setting_source {
	const char *name; /* a place as in policy/filesystem.h, or the variable's */
	char *text;	  /* "" if there is none */
	bool is_variable;
};

struct pc_setting_source pc_settings_in_file(const struct pc_survey *survey, const char *place);
struct pc_setting_source pc_settings_in_variable(const struct pc_survey *survey, const char *name);

static inline void pc_setting_source_clear(struct pc_setting_source *source)
{
	free(source->text);
}

#define __setting_source __cleanup(pc_setting_source_clear)

/* Appends all groups of each match of the regular expression, in which a line break is special. */
void pc_settings_find(const char *text, const char *expression, pc_strings *groups);

/* The first group of the last match, or NULL. */
char *pc_settings_get(const char *text, const char *expression);

/* As a regular expression that matches only itself. */
char *pc_settings_quote(const char *text);

/*
 * Adds the host of @text, and returns its entry, or NULL if that is no URL. The @preset "" allows
 * every request, and NULL none, for a host of which only a login is known. A password in it becomes
 * a credential.
 */
json_t *pc_survey_add_url(struct pc_survey *survey, const char *text, const char *preset,
			  const struct pc_setting_source *source);

/* The same for each URL in @text. Returns how many there are. */
size_t pc_survey_add_urls(struct pc_survey *survey, const char *text, const char *preset,
			  const struct pc_setting_source *source);

/* For the host with that entry. @match may be NULL for a variable. Returns the entry, or NULL. */
json_t *pc_survey_add_credential(struct pc_survey *survey, const json_t *host,
				 const struct pc_setting_source *source, const char *match);

/* One that does not exist yet becomes a private place, if it @is_needed. */
void pc_survey_add_cache(struct pc_survey *survey, const char *place, const char *preset,
			 bool is_needed);

bool pc_survey_exists(const struct pc_survey *survey, const char *place);
void pc_survey_note(struct pc_survey *survey, const char *format, ...) PC_PRINTF(2);

/* Notes each login in what has been read that no credential stands for. */
void pc_survey_note_other_logins(struct pc_survey *survey);
