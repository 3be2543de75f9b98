/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Drives the kernel side's parsers on the host, for the unit tests and the fuzzers. */
#pragma once

#include <stddef.h>

#include "parse/client.h"
#include "parse/dns.h"
#include "parse/literal.h"

/*
 * Reads a client's bytes in segments of @segment, up to the first result that would end the
 * reading. Returns words such as "name=a.test target=b.test:443 bad", which the caller frees.
 */
char *pc_test_read_client(const void *bytes, size_t len, size_t segment, bool proxy);

/* A message that is valid until the next call. */
struct pc_dns_message *pc_test_dns_message(const void *bytes, size_t len);

/* Reads @text as the kernel would read an IP literal. */
bool pc_test_literal(const char *text, struct pc_addr *addr);
