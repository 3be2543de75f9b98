// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/address.h"
#include "unit/parsers.h"
#include "unit/unit.h"

#define GET(rest) "GET / HTTP/1.1\r\n" rest "\r\n\r\n"
#define HOST "Host: a.test"

static void assert_reading(const char *bytes, size_t len, bool proxy, const char *wanted)
{
	for (size_t segment = 1; segment <= len; segment++) {
		__free char *result = pc_test_read_client(bytes, len, segment, proxy);

		ASSERT_TEXT(result, wanted);
	}
}

TEST(http_requests)
{
	static const char *const rows[][2] = {
		{ GET("X-Host: b.test\r\nhost:A.Test.:8080 "), "name=a.test" },
		{ GET("Host: [2001:DB8::1]:80"), "name=2001:db8::1" },
		{ GET("Host: a .test"), "bad" },
		{ GET("Host : a.test"), "bad" },
		{ GET("Host:"), "bad" },
		{ GET("X: y\rHost: b.test"), "bad" },
		{ GET("Accept: */*"), "nameless" },
		{ GET(HOST "\r\nContent-Length: 4") "GET " GET("Host: b.test"),
		  "name=a.test name=b.test" },
		{ GET(HOST "\r\nTransfer-Encoding: Chunked") "A\r\n0123456789\r\n0\r\nT: x\r\n\r\n" GET(
			  "Host: b.test"),
		  "name=a.test name=b.test" },
		{ GET(HOST "\r\nContent-Length: 1\r\nContent-Length: 1"), "name=a.test bad" },
		{ GET(HOST "\r\nContent-Length: +1"), "name=a.test bad" },
		{ GET(HOST "\r\nTransfer-Encoding: gzip, chunked"), "name=a.test bad" },
		{ GET(HOST "\r\nTransfer-Encoding: chunked") "1;x\r\n", "name=a.test bad" },
		{ "GET\t/ HTTP/1.1\r\n", "bad" },
		{ "GET / HTTP/2.0\r\n", "bad" },
		{ "PRI * HTTP/2.0\r\n", "other" },
		{ "EHLO a.test\r\n", "other" },
		{ "*1\r\n$4\r\nPING\r\n", "other" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++)
		assert_reading(rows[i][0], strlen(rows[i][0]), false, rows[i][1]);
}

TEST(requests_to_a_proxy)
{
	static const char *const rows[][2] = {
		{ "CONNECT a.test:443 HTTP/1.1\r\nHost: b.test\r\n\r\n", "target=a.test:443" },
		{ "CONNECT a.test HTTP/1.1\r\n\r\n", "bad" },
		{ "CONNECT a.test:65979 HTTP/1.1\r\n\r\n", "bad" },
		{ "GET HTTPS://a.test?x HTTP/1.0\r\n\r\n", "target=a.test:443" },
		{ "GET http://a.test\\@b.test/ HTTP/1.1\r\n\r\n", "bad" },
		{ "GET http://a.test#@b.test/ HTTP/1.1\r\n\r\n", "bad" },
		{ "GET http://a.test/ HTTP/1.1\r\n\r\nCONNECT a.test:443 HTTP/1.1\r\n",
		  "target=a.test:80 target=a.test:443 bad" },
		{ GET(HOST), "bad" },
		{ "\x16\3\1", "other" },
	};

	for (size_t i = 0; i < PC_COUNT(rows); i++)
		assert_reading(rows[i][0], strlen(rows[i][0]), true, rows[i][1]);
}

/* A hello with no session id, one suite and one compression method, then @extensions. */
static void assert_hello(const char *extensions, size_t len, const char *wanted)
{
	char hello[128] = { 22, 3, 1, 0, (char)(47 + len), 1, 0, 0, (char)(43 + len) };

	hello[45] = 2;
	hello[48] = 1;
	hello[51] = (char)len;
	memcpy(hello + 52, extensions, len);
	assert_reading(hello, 52 + len, false, wanted);
}

#define ASSERT_HELLO(extensions, wanted) assert_hello(extensions, sizeof(extensions) - 1, wanted)
#define SERVER_NAME "\0\0\0\13\0\11\0\0\6a.test"

TEST(tls_hellos)
{
	ASSERT_HELLO(SERVER_NAME, "name=a.test");
	ASSERT_HELLO("\0\25\0\3xyz" SERVER_NAME "\0\27\0\0", "name=a.test");
	ASSERT_HELLO("\0\25\0\17" SERVER_NAME, "nameless");
	ASSERT_HELLO("", "nameless");
	assert_reading("\25\3\1\0\2\1\0", 7, false, "bad");
	assert_reading("\25\0\0\0", 4, false, "other");
	ASSERT_HELLO(SERVER_NAME SERVER_NAME, "name=a.test bad");
	ASSERT_HELLO("\0\0\0\17\0\15\0\0\6a.test\0\0\1b", "bad");
	ASSERT_HELLO("\0\0\0\13\0\11\0\0\6a\0test", "bad");
}

TEST(literals_are_read_as_libc_reads_them)
{
	static const char *const texts[] = {
		"192.0.2.1",
		"0.0.0.0",
		"::",
		"::1",
		"1::",
		"2001:db8::a:1",
		"1:2:3:4:5:6:7:8",
		"1:2:3:4:5:6:7::",
		"192.0.2",
		"192.0.2.256",
		"192.0.02.1",
		"0x7f.0.0.1",
		"1.2.3.4.5",
		"1.2.3.4.",
		":1",
		"1:",
		"1::2::3",
		":::",
		"1:2:3:4:5:6:7:8:9",
		"12345::",
		"a.test",
		"",
	};

	for (size_t i = 0; i < PC_COUNT(texts); i++) {
		struct pc_addr ours, libcs;

		ASSERT_TEXT(pc_test_literal(texts[i], &ours) ? pc_addr_format(&ours).text : "none",
			    pc_addr_parse(texts[i], &libcs) ? pc_addr_format(&libcs).text : "none");
	}
}

TEST(dns_names_follow_pointers_but_not_for_ever)
{
	static const char bytes[] = "\1A\4test\0\3www\xc0\0\xc0\16\100x";
	struct pc_dns_message *message = pc_test_dns_message(bytes, sizeof(bytes) - 1);
	struct pc_name name;

	CU_ASSERT_EQUAL(pc_dns_read_name(message, 8, &name), 14);
	ASSERT_TEXT(name.text, "www.a.test");
	CU_ASSERT_EQUAL(pc_dns_read_name(message, 14, &name), 0);
	CU_ASSERT_EQUAL(pc_dns_read_name(message, 16, &name), 0);
	message->len = 7;
	CU_ASSERT_EQUAL(pc_dns_read_name(message, 0, &name), 0);
}
