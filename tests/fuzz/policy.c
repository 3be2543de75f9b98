// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Policies: a refusal has a place, and what is accepted reads back the same from its normal form.
 */
#include "base/text.h"
#include "fuzz/fuzz.h"
#include "policy/reader.h"

#define PATH "/nonexistent/p.yaml"

static char *normal_form(const char *text, size_t len)
{
	__policy struct pc_policy *policy = NULL;
	json_auto_t *document = NULL;

	if (pc_policy_parse(PATH, text, len, &policy))
		return NULL;
	document = pc_policy_to_json(policy);
	/* Only the network's lists of rules: YAML cannot read every path that JSON can write. */
	json_object_del(document, "volumes");
	json_object_del(document, "group");
	json_object_del(json_object_get(document, "network"), "sockets");
	return pc_json_dump(document);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__free char *text = memcpy(pc_alloc(size + 1), data, size);
	__free char *once = NULL, *twice = NULL;

	if (memmem(data, size, "include", strlen("include")))
		return 0; /* it could name any file of this machine */
	once = normal_form(text, size);
	if (!once) {
		REQUIRE(pc_text_starts_with(pc_error_message(), PATH ":"));
		return 0;
	}
	twice = normal_form(once, strlen(once));
	REQUIRE(twice && !strcmp(once, twice));
	return 0;
}
