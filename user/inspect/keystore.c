// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A keystore is a header that ends with the number of entries, the entries, and a SHA-1 digest that
 * is keyed by the password. All numbers are big-endian.
 */
#include "inspect/keystore.h"

#include <arpa/inet.h>
#include <resolv.h>
#include <sha1.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "policy/certificates.h"

#define KEYSTORE_MAX (4 << 20)
#define TRUSTED_CERTIFICATE 2

static const uint8_t header[] = { 0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2, 0, 0, 0, 0 };
#define COUNT_AT 8

/* PC_KEYSTORE_PASSWORD in UTF-16, and the constant that the format has after any. */
static const uint8_t digest_key[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";

static void put_number(pc_buffer *store, uint64_t number, size_t size)
{
	number = htobe64(number);
	pc_buffer_add(store, (uint8_t *)(&number + 1) - size, size);
}

static void put_text(pc_buffer *store, const char *text)
{
	put_number(store, strlen(text), sizeof(uint16_t));
	pc_buffer_add(store, text, strlen(text));
}

static void add_entry(pc_buffer *store, const void *der, size_t len)
{
	__free char *alias = NULL;
	uint32_t count;

	memcpy(&count, store->items + COUNT_AT, sizeof(count));
	count = htonl(ntohl(count) + 1);
	memcpy(store->items + COUNT_AT, &count, sizeof(count));
	alias = pc_format("portcullis-%u", ntohl(count));
	put_number(store, TRUSTED_CERTIFICATE, sizeof(uint32_t));
	put_text(store, alias);
	put_number(store, 0, sizeof(uint64_t)); /* when it was added */
	put_text(store, "X.509");
	put_number(store, len, sizeof(uint32_t));
	pc_buffer_add(store, der, len);
}

static void add_encoded(pc_buffer *store, const char *start, const char *end)
{
	__free char *base64 = pc_must(strndup(start, end - start));
	__free uint8_t *der = pc_alloc(end - start + 1);
	int len = b64_pton(base64, der, end - start);

	if (len > 0)
		add_entry(store, der, len);
}

static void seal(pc_buffer *store)
{
	uint8_t digest[SHA1_DIGEST_LENGTH];
	SHA1_CTX sum;

	SHA1Init(&sum);
	SHA1Update(&sum, digest_key, sizeof(digest_key) - 1);
	SHA1Update(&sum, (const uint8_t *)store->items, store->len);
	SHA1Final(digest, &sum);
	pc_buffer_add(store, digest, sizeof(digest));
}

void pc_keystore_add(pc_buffer *store, const char *pem)
{
	const char *end;

	if (store->len)
		store->len -= SHA1_DIGEST_LENGTH;
	else
		pc_buffer_add(store, header, sizeof(header));
	for (; (pem = strstr(pem, PC_PEM_BEGIN)) && (end = strstr(pem, PC_PEM_END)); pem = end)
		if (end > pem + strlen(PC_PEM_BEGIN))
			add_encoded(store, pem + strlen(PC_PEM_BEGIN), end);
	seal(store);
}

/*
 * From JDK 18 on, `cacerts` is PKCS #12 with no password. There each certificate follows its type,
 * the OID 1.2.840.113549.1.9.22.1, and two headers of four bytes that end with its length.
 */
static bool convert_pkcs12(const uint8_t *at, const uint8_t *end, pc_buffer *store)
{
	static const char type[] = "\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01\xa0\x82";
	const size_t lead = sizeof(type) - 1 + 6;

	while ((at = memmem(at, end - at, type, sizeof(type) - 1)) && (size_t)(end - at) > lead) {
		size_t len = at[lead - 2] << 8 | at[lead - 1];

		at += lead;
		if (len > (size_t)(end - at))
			break;
		if (!store->len)
			pc_buffer_add(store, header, sizeof(header));
		add_entry(store, at, len);
	}
	if (store->len)
		seal(store);
	return store->len;
}

/* The copy will be for all to read, and a keystore can hold private keys. */
bool pc_keystore_read(const char *path, pc_buffer *store)
{
	__free char *bytes = NULL;
	struct stat file;
	size_t len;

	if (stat(path, &file) || !(file.st_mode & S_IROTH) ||
	    pc_file_read_regular(path, KEYSTORE_MAX, &bytes, &len) ||
	    len < sizeof(header) + SHA1_DIGEST_LENGTH)
		return false;
	if (memcmp(bytes, header, COUNT_AT) != 0)
		return convert_pkcs12((uint8_t *)bytes, (uint8_t *)bytes + len, store);
	pc_buffer_add(store, bytes, len);
	return true;
}
