// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "policy/rule.h"
#include "unit/unit.h"

/* The rule's normal form, or the error. */
static char *parsed(const char *text, enum pc_list list)
{
	__cleanup(pc_rule_clear) struct pc_policy_rule rule = { 0 };

	return pc_strdup(pc_rule_parse(text, list, &rule) ? pc_error_message() : rule.text);
}

TEST(rules_have_one_normal_form)
{
	static const char *const rows[][2] = {
		{ " A.Test. ", "a.test" },
		{ "\xc2\xa0*.CDN.test : 80 - 90 / UDP", "*.cdn.test:80-90/udp" },
		{ "a.test:1-65535", "a.test:*" },
		{ "a.test/", "a.test" },
		{ "https://user:secret@A.test/", "a.test:443" },
		{ "http://a.test:8080", "a.test:8080" },
		{ "https://[2001:DB8::1]", "[2001:db8::1]:443" },
		{ "192.0.2.1/32", "192.0.2.1" },
		{ "10.0.0.0/8:5432", "10.0.0.0/8:5432" },
		{ "::ffff:10.0.0.0/104", "10.0.0.0/8" },
		{ "2001:db8::1", "2001:db8::1" },
		{ "2001:db8::/32:53/udp", "[2001:db8::/32]:53/udp" },
		{ "[2001:db8::]/32:443", "[2001:db8::/32]:443" },
		{ "0.0.0.0:80", "127.0.0.1:80" },
		{ "_dmarc.a-b.test", "_dmarc.a-b.test" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__free char *once = parsed(rows[i][0], PC_LIST_ALLOW);
		__free char *twice = parsed(once, PC_LIST_ALLOW);

		ASSERT_TEXT(once, rows[i][1]);
		ASSERT_TEXT(twice, rows[i][1]);
	}
}

TEST(bad_rules_name_the_remedy)
{
	static const char *const rows[][2] = {
		{ "", "write a name or an address" },
		{ "*", "use audit mode" },
		{ ".a.test", "write '*.a.test'" },
		{ "*a.test", "whole first label" },
		{ "a*b.test", "whole first label" },
		{ "a**.test", "whole first label" },
		{ "*.a*.test", "whole first label" },
		{ "a*", "needs a domain" },
		{ "a.test:443 b.test:443", "one rule for each" },
		{ "a.test:443,b.test", "one rule for each" },
		{ "192.0.2.0/24 ::1", "one rule for each" },
		{ "a.test:443 https://b.test:443", "one rule for each" },
		{ "*.*.test", "whole first label" },
		{ "a..test", "remove the extra dot" },
		{ "a.test,b.test", "one rule for each" },
		{ "b\xc3\xbc"
		  "cher.test",
		  "Punycode" },
		{ "a.test:0", "from 1 to 65535" },
		{ "a.test:", "from 1 to 65535" },
		{ "a.test:https", "from 1 to 65535" },
		{ "a.test:90-80", "write 80-90" },
		{ "a.test/udp", "UDP needs a port" },
		{ "a.test/simple", "write 'a.test'" },
		{ "https://a.test:8443/x?y", "write 'a.test:8443'" },
		{ "ftp://a.test", "write 'a.test:PORT'" },
		{ "192.0.2.256", "neither a name nor an address" },
		{ "192.0.2.1/24", "write 192.0.2.0/24" },
		{ "192.0.2.0/33", "from 0 to 32" },
		{ "[2001:db8::1", "']' is missing" },
		{ "2001:db8::g", "not an IPv6 address" },
	};
	__free char *proxy = parsed("proxy.test", PC_LIST_PROXIES);

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__free char *message = parsed(rows[i][0], PC_LIST_ALLOW);

		ASSERT_HOLDS(message, rows[i][1]);
	}
	ASSERT_HOLDS(proxy, "one TCP port");
}

TEST(names_and_their_parts_have_limits)
{
	char name[256] = "";

	memset(name, 'a', 253);
	name[63] = name[127] = name[191] = '.';
	CU_ASSERT_EQUAL(pc_host_name_normalize(name), 0);
	name[253] = 'a';
	CU_ASSERT_EQUAL(pc_host_name_normalize(name), -EINVAL);
	name[63] = 'a';
	name[64] = 0;
	CU_ASSERT_EQUAL(pc_host_name_normalize(name), -EINVAL);
}

TEST(what_is_left_out_is_narrow_to_allow_and_wide_to_deny)
{
	static const struct {
		const char *text;
		enum pc_list list;
		bool tcp_443, tcp_81, udp_443;
	} rows[] = {
		{ "a.test", PC_LIST_ALLOW, true, false, false },
		{ "a.test", PC_LIST_DENY, true, true, true },
		{ "a.test:443", PC_LIST_DENY, true, false, true },
		{ "a.test/udp", PC_LIST_DENY, false, false, true },
		{ "192.0.2.1", PC_LIST_ALLOW, true, true, true },
		{ "192.0.2.1:*", PC_LIST_ALLOW, true, true, false },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++) {
		__cleanup(pc_rule_clear) struct pc_policy_rule rule = { 0 };

		CU_ASSERT_EQUAL(pc_rule_parse(rows[i].text, rows[i].list, &rule), 0);
		CU_ASSERT_EQUAL(pc_rule_matches_port(&rule, PC_TCP, 443), rows[i].tcp_443);
		CU_ASSERT_EQUAL(pc_rule_matches_port(&rule, PC_TCP, 81), rows[i].tcp_81);
		CU_ASSERT_EQUAL(pc_rule_matches_port(&rule, PC_UDP, 443), rows[i].udp_443);
	}
}
