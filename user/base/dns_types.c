// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/dns_types.h"

#include <strings.h>

#include "base/text.h"

/* glibc's own table is deprecated, and lacks SVCB and HTTPS. */
static const struct {
	uint16_t type;
	const char *name;
} types[] = {
	{ 1, "A" },	 { 2, "NS" },	  { 5, "CNAME" },   { 6, "SOA" },   { 10, "NULL" },
	{ 12, "PTR" },	 { 13, "HINFO" }, { 15, "MX" },	    { 16, "TXT" },  { 28, "AAAA" },
	{ 33, "SRV" },	 { 35, "NAPTR" }, { 39, "DNAME" },  { 43, "DS" },   { 44, "SSHFP" },
	{ 46, "RRSIG" }, { 47, "NSEC" },  { 48, "DNSKEY" }, { 52, "TLSA" }, { 64, "SVCB" },
	{ 65, "HTTPS" }, { 251, "IXFR" }, { 252, "AXFR" },  { 255, "ANY" }, { 256, "URI" },
	{ 257, "CAA" },
};

struct pc_dns_type_text pc_dns_type_format(uint16_t type)
{
	struct pc_dns_type_text out;

	snprintf(out.text, sizeof(out.text), "TYPE%u", type);
	for (size_t i = 0; i < PC_COUNT(types); i++)
		if (types[i].type == type)
			snprintf(out.text, sizeof(out.text), "%s", types[i].name);
	return out;
}

bool pc_dns_type_parse(const char *text, uint16_t *type)
{
	uint64_t number;

	for (size_t i = 0; i < PC_COUNT(types); i++) {
		if (!strcasecmp(text, types[i].name)) {
			*type = types[i].type;
			return true;
		}
	}
	if (strncasecmp(text, "TYPE", 4) != 0 || !pc_text_number(text + 4, UINT16_MAX, &number) ||
	    !number)
		return false;
	*type = number;
	return true;
}
