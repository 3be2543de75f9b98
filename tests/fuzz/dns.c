// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* DNS: glibc reads a question that we let out as we do, and records stay inside the message. */
#include <arpa/nameser.h>
#include <strings.h>

#include "fuzz/fuzz.h"
#include "unit/parsers.h"

static void compare_with_libc(const uint8_t *data, size_t size, const struct pc_name *name,
			      __u16 qtype)
{
	ns_msg message;
	ns_rr question;

	REQUIRE(!ns_initparse(data, (int)size, &message) && ns_msg_count(message, ns_s_qd) == 1);
	REQUIRE(!ns_parserr(&message, ns_s_qd, 0, &question) && ns_rr_type(question) == qtype);
	REQUIRE(!strcasecmp(ns_rr_name(question), name->len ? name->text : "."));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct pc_dns_message *message = pc_test_dns_message(data, size);
	struct pc_dns_record record;
	struct pc_name name;
	__u16 qtype;
	__u32 at = pc_dns_read_question(message, &name, &qtype);

	if (pc_dns_is_plain_question(message, at))
		compare_with_libc(data, size, &name, qtype);
	for (; at && pc_dns_read_record(message, at, &record); at = record.end)
		REQUIRE(record.end > at && record.end <= size && record.owner.len <= PC_NAME_MAX);
	return 0;
}
