/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The plugin's side of one conversation with a runtime. It does no input or output of its own. */
#pragma once

#include "kubernetes/nri_wire.h"

enum pc_nri_event {
	PC_NRI_KNOWN, /* from before this conversation; it takes no answer */
	/* The pod's sandbox has come up, or a container is about to be made or started. */
	PC_NRI_STARTING,
	PC_NRI_STOPPED, /* the sandbox; it takes no answer */
};

struct pc_nri_notice {
	enum pc_nri_event event;
	/* `id`, `name`, `uid`, `namespace`, `labels`, `cgroup_parent`, `pid`, `namespaces`. */
	json_t *pod;
	const char *container; /* its name, or NULL */
	pid_t pid;	       /* the container's, once it has one */
	uint32_t stream;       /* for the answer */
	json_t *environment;   /* the container's, as NAME=value */
	bool is_creation;      /* the answer can add to that */
	json_t *mounts;	       /* the container's: the source of each destination */
	json_t *hooks;	       /* the paths and arguments of its hooks for createRuntime */
};

struct pc_nri_plugin {
	void (*notify)(const struct pc_nri_notice *notice, void *context);
	void *context;
	struct evbuffer *output;

	struct pc_nri_wire wire;
	char *runtime;	     /* its name and version, once it has told them */
	int64_t patience_ms; /* after which it goes on without an answer, and drops the plugin */
	bool is_synchronized;
};

/* Call with the first three fields set. */
void pc_nri_plugin_begin(struct pc_nri_plugin *plugin);
void pc_nri_plugin_clear(struct pc_nri_plugin *plugin);

/* Deals with all that is complete in @input. A failure ends the conversation. */
int pc_nri_plugin_read(struct pc_nri_plugin *plugin, struct evbuffer *input);

/* With a @refusal, the pod or the container does not start. */
void pc_nri_plugin_answer(struct pc_nri_plugin *plugin, uint32_t stream, const char *refusal);

/* Lets a container be made, with @variables added, each as NAME=value, and the @hook if any. */
void pc_nri_plugin_adjust(struct pc_nri_plugin *plugin, uint32_t stream,
			  const pc_strings *variables, const char *hook);
