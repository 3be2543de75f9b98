// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* A Host header or a URL. What is accepted reads back the same from its normal form. */
#include "base/text.h"
#include "fuzz/fuzz.h"
#include "gateway/exchange.h"

static void check_host(const char *text)
{
	struct pc_named_host host, again;
	__free char *normal = NULL;

	if (!pc_named_host_parse(text, strlen(text), &host))
		return;
	/* It goes into a certificate, by a syntax in which a comma begins another name. */
	REQUIRE(host.name.len && !strpbrk(host.name.text, ",@/\\*% \r\n"));
	normal = pc_host_port(host.name.text, host.port ?: 1);
	REQUIRE(pc_named_host_parse(normal, strlen(normal), &again) &&
		pc_named_host_has_name(&host, &again));
}

static void check_url(const char *text)
{
	__url struct pc_url url = { 0 }, again = { 0 };
	__free char *normal = NULL;

	REQUIRE(strlen(pc_target_path(text)) <= strlen(text));
	if (pc_url_parse(text, &url))
		return;
	normal = pc_format("%s%s", url.origin, url.target);
	REQUIRE(!pc_url_parse(normal, &again) && !strcmp(url.origin, again.origin));
	free(pc_url_place(text));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	__free char *text = pc_must(strndup((const char *)data, size));

	check_host(text);
	check_url(text);
	return 0;
}
