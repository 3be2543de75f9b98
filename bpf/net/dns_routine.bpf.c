// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Questions that libraries ask of their own accord, and that are therefore no alert. Only the
 * machine's own name leaves, since the session did not choose it. The others could carry anything.
 */
#include "net/dns.h"
#include "net/eviction.h"

#define REVERSE_V4 ".in-addr.arpa"
#define REVERSE_V6 ".ip6.arpa"
#define SERVICE_CONFIG "_grpc_config."
#define LOCALHOST "localhost"
#define RETRY_NS NSEC_PER_SEC
#define LENGTH(literal) (sizeof(literal) - 1)

static __always_inline bool has_at(const struct pc_name *name, __u32 at, const char *text,
				   __u32 len)
{
	__u8 diff = 0;

#pragma clang loop unroll(full)
	for (__u32 i = 0; i < len; i++)
		diff |= pc_name_at(name, at + i) ^ text[i];
	return !diff;
}

#define ends_with(name, end, literal) \
	((end) >= LENGTH(literal) && has_at(name, (end)-LENGTH(literal), literal, LENGTH(literal)))

/* Whether @name, up to @end, is `localhost` or below it. */
__noinline bool pc_name_is_localhost(const struct pc_name *name, __u32 end)
{
	return name && ends_with(name, end, LOCALHOST) &&
	       (end == LENGTH(LOCALHOST) || pc_name_at(name, end - LENGTH(LOCALHOST) - 1) == '.');
}

/* Whether @name, up to @end, has only hex digits and dots. */
__noinline bool pc_name_is_numeric(const struct pc_name *name, __u32 end)
{
	if (!name || end > 64)
		return false;
	for (__u32 i = 0; i < end; i++)
		if (pc_name_at(name, i) != '.' && pc_hex_value(pc_name_at(name, i)) < 0)
			return false;
	return true;
}

static __always_inline bool is_reverse(const struct pc_name *name)
{
	__u32 len = name->len;

	if (ends_with(name, len, REVERSE_V4))
		return len <= LENGTH("255.255.255.255" REVERSE_V4) &&
		       pc_name_is_numeric(name, len - LENGTH(REVERSE_V4));
	return ends_with(name, len, REVERSE_V6) &&
	       pc_name_is_numeric(name, len - LENGTH(REVERSE_V6));
}

__noinline enum pc_reason pc_dns_routine_reason(struct pc_work *work)
{
	struct pc_name *name;

	if (!work)
		return PC_REASON_NONE;
	name = &work->dns.key.name;
	if (work->dns.key.qtype == PC_DNS_PTR && is_reverse(name))
		return PC_REASON_REVERSE_LOOKUP;
	if (pc_name_is_localhost(name, name->len))
		return PC_REASON_LOCALHOST;
	pc_match_name(work, name, 0, name->len);
	for (int i = 0; i < PC_SEARCH_CUTS; i++)
		if (pc_name_is_localhost(name, work->match.cuts[i]))
			return PC_REASON_LOCALHOST;
	return work->match.is_own_name ? PC_REASON_OWN_NAME : PC_REASON_NONE;
}

__noinline __u32 pc_dns_skip_service_config(const struct pc_question_key *key)
{
	return key && key->qtype == PC_DNS_TXT &&
			       has_at(&key->name, 0, SERVICE_CONFIG, LENGTH(SERVICE_CONFIG)) ?
		       LENGTH(SERVICE_CONFIG) :
		       0;
}

static __always_inline struct pc_id_key retry_key(const struct pc_socket *sock)
{
	return (struct pc_id_key){ sock->session, PC_QUOTA_RETRY };
}

__noinline pc_void pc_dns_expect_retry(const struct pc_socket *sock)
{
	struct pc_quota mark = { .since = bpf_ktime_get_boot_ns() };
	struct pc_id_key key;

	if (!sock)
		return 0;
	key = retry_key(sock);
	return (int)bpf_map_update_elem(&shares, &key, &mark, BPF_ANY);
}

__noinline bool pc_dns_is_retry(const struct pc_socket *sock)
{
	struct pc_quota *mark;
	struct pc_id_key key;

	if (!sock)
		return false;
	key = retry_key(sock);
	mark = bpf_map_lookup_elem(&shares, &key);
	return mark && bpf_ktime_get_boot_ns() - mark->since < RETRY_NS;
}
