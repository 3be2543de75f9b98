/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The names of DNS record types. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pc_dns_type_text {
	char text[12];
};

/* A mnemonic, or TYPEnnn (RFC 3597). */
struct pc_dns_type_text pc_dns_type_format(uint16_t type);
bool pc_dns_type_parse(const char *text, uint16_t *type);
