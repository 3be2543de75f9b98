// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* HOST[:PORTS][/tcp|/udp], where HOST is a name, *.name, start*.name, an address or a prefix. */
#include "policy/rule.h"

#include <ctype.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

#define RULE_MAX 2048
#define SEPARATORS ",; \t\r\n"
#define ONE_HOST "a rule names one host; write one rule for each"
#define V4_OFFSET 96 /* of IPv4 in an IPv6 address, in bits */

/* The parts of a rule's text. All point into one buffer. */
struct parts {
	char *host;
	char *bits;
	const char *ports;
	const char *proto;
	bool bracketed;
};

static int check_part(const char *part, size_t len)
{
	if (!len)
		return pc_fail(EINVAL, "the name has an empty label; remove the extra dot");
	if (len > PC_NAME_PART_MAX)
		return pc_fail(EINVAL, "a label has %zu characters; the most is %d", len,
			       PC_NAME_PART_MAX);
	for (size_t i = 0; i < len; i++) {
		uint8_t c = part[i];

		if (c == '*')
			return pc_fail(
				EINVAL,
				"'*' can only be the whole first label or its end, as in *.example.com or eu-*.example.com");
		if (c >= 0x80)
			return pc_fail(EINVAL,
				       "the name is not ASCII; write its xn-- (Punycode) form");
		if (c == ',' || c == ';' || isspace(c))
			return pc_fail(EINVAL, ONE_HOST);
		if (!isalnum(c) && c != '-' && c != '_')
			return pc_fail(EINVAL,
				       "a name cannot hold '%c'; use letters, digits, '-' and '_'",
				       c);
	}
	return 0;
}

int pc_host_name_normalize(char *name)
{
	size_t len = strlen(name);
	const char *part = name;

	if (len && name[len - 1] == '.')
		name[--len] = 0;
	if (len > PC_NAME_MAX)
		return pc_fail(EINVAL, "the name has %zu characters; the most is %d", len,
			       PC_NAME_MAX);
	for (char *c = name; *c; c++)
		*c = (char)tolower((uint8_t)*c);
	for (;; part += len + 1) {
		len = strcspn(part, ".");
		PC_TRY(check_part(part, len));
		if (!part[len])
			break;
	}
	if (strspn(part, "0123456789") == len)
		return pc_fail(
			EINVAL,
			"this is neither a name nor an address; write one like 192.0.2.1 or 192.0.2.0/24");
	return 0;
}

bool pc_host_name_is_localhost(const char *name)
{
	const char *dot = strrchr(name, '.');

	return !strcmp(dot ? dot + 1 : name, "localhost");
}

/* Leaves the host and port of a pasted URL, unless it has a path that no rule could enforce. */
static int strip_scheme(char **text, struct parts *parts)
{
	static const char *const ports[][2] = {
		{ "https", "443" }, { "http", "80" }, { "wss", "443" },
		{ "ws", "80" },	    { "ssh", "22" },  { "git", "9418" },
	};
	char *mark = strstr(*text, "://"), *host, *path;
	bool has_path;

	if (!mark)
		return 0;
	*mark = 0;
	for (size_t i = 0; i < PC_COUNT(ports); i++)
		if (!strcasecmp(*text, ports[i][0]))
			parts->ports = ports[i][1];
	host = mark + 3;
	path = host + strcspn(host, "/?#");
	has_path = *path && strcmp(path, "/") != 0;
	*path = 0;
	if (strrchr(host, '@'))
		host = strrchr(host, '@') + 1;
	if (has_path)
		return pc_fail(
			EINVAL,
			"a rule covers a whole host, not a path; write '%s', and put paths under its 'http' key",
			host);
	if (!parts->ports && !strchr(host, ':'))
		return pc_fail(EINVAL, "the scheme's port is not known; write '%s:PORT'", host);
	*text = host;
	return 0;
}

static int split(char *text, struct parts *parts)
{
	char *slash, *colon, *rest;

	PC_TRY(strip_scheme(&text, parts));
	slash = strrchr(text, '/');
	if (slash) {
		const char *proto = pc_text_trim(slash + 1);

		if (!strcasecmp(proto, "tcp") || !strcasecmp(proto, "udp")) {
			parts->proto = proto;
			*slash = 0;
		}
	}

	parts->host = rest = text;
	parts->bracketed = text[0] == '[';
	if (parts->bracketed) {
		rest = strchr(++parts->host, ']');
		if (!rest)
			return pc_fail(EINVAL, "the ']' is missing; write [2001:db8::1]:443");
		memmove(rest, rest + 1, strlen(rest));
		if (*rest && *rest != ':' && *rest != '/')
			return pc_fail(EINVAL, "a ':' and a port must follow the ']'");
	} else if (strchr(text, ':') != strrchr(text, ':')) {
		rest = strchrnul(text,
				 '/'); /* a bare IPv6 address takes no port, but a prefix does */
	}
	colon = strchr(rest, ':');
	if (colon) {
		*colon = 0;
		parts->ports = pc_text_trim(colon + 1);
	}
	slash = strchr(parts->host, '/');
	if (slash) {
		*slash = 0;
		parts->bits = pc_text_trim(slash + 1);
	}
	parts->host = pc_text_trim(parts->host);
	return 0;
}

static int parse_prefix(const char *bits, bool written_as_v4, struct pc_policy_rule *rule)
{
	unsigned int offset = written_as_v4 ? V4_OFFSET : 0;
	struct pc_addr network;
	uint64_t number = 128 - offset;

	if (bits && !pc_text_number(bits, 128 - offset, &number))
		return pc_fail(EINVAL, "the prefix length must be a number from 0 to %u",
			       128 - offset);
	rule->bits = number + offset;
	network = pc_addr_mask(&rule->addr, rule->bits);
	if (!pc_addr_equal(&network, &rule->addr))
		return pc_fail(
			EINVAL,
			"the address has bits set past its prefix; write %s/%s for the network, or %s for the host",
			pc_addr_format(&network).text, bits, pc_addr_format(&rule->addr).text);
	if (rule->bits == 128)
		pc_addr_resolve_unspecified(&rule->addr);
	return 0;
}

/* The `*` of a partial wildcard is checked as if it were a letter. */
static int normalize_pattern(char *name, struct pc_policy_rule *rule)
{
	size_t first = strcspn(name, ".");

	rule->partial = !rule->wildcard && first > 1 && name[first - 1] == '*';
	if (!rule->partial)
		return pc_host_name_normalize(name);
	name[first - 1] = 'x';
	PC_TRY(pc_host_name_normalize(name));
	name[first - 1] = '*';
	if (!name[first])
		return pc_fail(EINVAL, "a wildcard needs a domain, as in %s.example.com", name);
	return 0;
}

static int parse_host(struct parts *parts, struct pc_policy_rule *rule)
{
	char *name = parts->host;

	if (pc_addr_parse(name, &rule->addr))
		return parse_prefix(parts->bits, !strchr(name, ':'), rule);
	if (parts->bracketed || strchr(name, ':'))
		return pc_fail(EINVAL,
			       "this is not an IPv6 address; write one like [2001:db8::1]:443");
	if (!*name)
		return pc_fail(EINVAL, "there is no host; write a name or an address");
	if (!strcmp(name, "*"))
		return pc_fail(
			EINVAL,
			"a wildcard needs a domain, as in *.example.com; to see what a job reaches, use audit mode");
	if (name[0] == '.' && name[1])
		return pc_fail(EINVAL, "for the subdomains, write '*%s'", name);
	rule->wildcard = pc_text_starts_with(name, "*.");
	name += rule->wildcard ? 2 : 0;
	PC_TRY(normalize_pattern(name, rule));
	if (parts->bits && *parts->bits)
		return pc_fail(
			EINVAL,
			"only /tcp or /udp can follow a name, not a path; write '%s', and put paths under its 'http' key",
			parts->host);
	rule->name = pc_strdup(name);
	return 0;
}

static int parse_ports(const char *ports, struct pc_policy_rule *rule)
{
	__free char *low = pc_strdup(ports);
	char *high = strchr(low, '-');
	uint64_t first, last;

	if (!strcmp(ports, "*"))
		return 0;
	if (high)
		*high++ = 0;
	if (!pc_text_number(pc_text_trim(low), UINT16_MAX, &first) ||
	    !pc_text_number(pc_text_trim(high ?: low), UINT16_MAX, &last) || !first)
		return pc_fail(
			EINVAL,
			"'%s' is not a port; write N, N-M or *, from 1 to 65535, then /tcp or /udp if you like",
			ports);
	if (first > last)
		return pc_fail(EINVAL, "the ports are the wrong way round; write %u-%u",
			       (unsigned int)last, (unsigned int)first);
	rule->low = first;
	rule->high = last;
	return 0;
}

/* What is left out is narrow in an allow rule for a name, and wide in a deny rule. */
static int parse_service(const struct parts *parts, struct pc_policy_rule *rule)
{
	bool wide = rule->list == PC_LIST_DENY || (!rule->name && !parts->ports);

	rule->protos = wide ? PC_TCP | PC_UDP : PC_TCP;
	if (parts->proto)
		rule->protos = strcasecmp(parts->proto, "udp") ? PC_TCP : PC_UDP;
	rule->low = 1;
	rule->high = UINT16_MAX;
	if (parts->ports)
		PC_TRY(parse_ports(parts->ports, rule));
	if (rule->list == PC_LIST_PROXIES && (rule->low != rule->high || rule->protos != PC_TCP))
		return pc_fail(EINVAL, "a proxy needs one TCP port, as in proxy.example.com:3128");
	if (!parts->ports && !wide) {
		if (rule->protos == PC_UDP)
			return pc_fail(EINVAL, "UDP needs a port, as in time.example.com:123/udp");
		rule->web_ports = true;
		rule->low = 80;
		rule->high = 443;
	}
	return 0;
}

static char *format_rule(const struct pc_policy_rule *rule, const struct parts *parts)
{
	bool v4 = pc_addr_is_v4(&rule->addr);
	bool brackets = !rule->name && !v4 && parts->ports;
	char bits[16] = "", ports[16] = "";
	const char *proto = "";

	if (!rule->name && rule->bits < 128)
		snprintf(bits, sizeof(bits), "/%u", rule->bits - (v4 ? V4_OFFSET : 0));
	if (parts->ports && rule->low == 1 && rule->high == UINT16_MAX)
		strcpy(ports, ":*");
	else if (parts->ports && rule->low == rule->high)
		snprintf(ports, sizeof(ports), ":%u", rule->low);
	else if (parts->ports)
		snprintf(ports, sizeof(ports), ":%u-%u", rule->low, rule->high);
	if (parts->proto)
		proto = rule->protos == PC_UDP ? "/udp" : "/tcp";
	return pc_format("%s%s%s%s%s%s%s", brackets ? "[" : "", rule->wildcard ? "*." : "",
			 rule->name ?: pc_addr_format(&rule->addr).text, bits, brackets ? "]" : "",
			 ports, proto);
}

static int parse(const char *text, struct pc_policy_rule *rule)
{
	__free char *buffer = pc_strdup(text);
	struct parts parts = { 0 };

	if (strlen(text) > RULE_MAX)
		return pc_fail(EINVAL, "it is too long to be a rule");
	PC_TRY(split(pc_text_trim(buffer), &parts));
	PC_TRY(parse_host(&parts, rule));
	PC_TRY(parse_service(&parts, rule));
	rule->text = format_rule(rule, &parts);
	return 0;
}

static bool is_rule(const char *word)
{
	__cleanup(pc_rule_clear) struct pc_policy_rule rule = { .list = PC_LIST_DENY };

	return word && strcasecmp(word, "tcp") != 0 && strcasecmp(word, "udp") != 0 &&
	       !parse(word, &rule);
}

/* Blanks may stand between the parts of one rule, so this asks whether each word is a whole one. */
static bool is_several(const char *text)
{
	__free char *buffer = pc_strdup(text);
	char *rest, *first = strtok_r(buffer, SEPARATORS, &rest);

	return first && is_rule(strtok_r(NULL, SEPARATORS, &rest)) && is_rule(first);
}

int pc_rule_parse(const char *text, enum pc_list list, struct pc_policy_rule *rule)
{
	struct pc_policy_rule parsed = { .list = list, .max_names = PC_DEFAULT_MAX_NAMES };
	int result = is_several(text) ? pc_fail(EINVAL, ONE_HOST) : parse(text, &parsed);

	if (result) {
		pc_rule_clear(&parsed);
		return pc_context(result, "bad rule '%.300s'", text);
	}
	*rule = parsed;
	return 0;
}

void pc_rule_clear(struct pc_policy_rule *rule)
{
	free(rule->text);
	free(rule->name);
	if (!rule->http)
		return;
	pc_strings_clear(&rule->http->allow);
	pc_strings_clear(&rule->http->ask);
	pc_strings_clear(&rule->http->deny);
	free(rule->http);
}

bool pc_rule_matches_name(const struct pc_policy_rule *rule, const char *name)
{
	size_t len, suffix;

	if (!rule->name)
		return false;
	if (rule->partial) {
		len = strcspn(rule->name, "*");
		return !strncmp(name, rule->name, len) &&
		       !strcmp(strchrnul(name, '.'), rule->name + len + 1);
	}
	if (!rule->wildcard)
		return !strcmp(name, rule->name);
	len = strlen(name);
	suffix = strlen(rule->name);
	return len > suffix + 1 && name[len - suffix - 1] == '.' &&
	       !strcmp(name + len - suffix, rule->name);
}

bool pc_rule_matches_addr(const struct pc_policy_rule *rule, const struct pc_addr *addr)
{
	struct pc_addr network = pc_addr_mask(addr, rule->bits);

	return !rule->name && pc_addr_is_v4(addr) == pc_addr_is_v4(&rule->addr) &&
	       pc_addr_equal(&network, &rule->addr);
}

unsigned int pc_rule_specificity(const struct pc_policy_rule *rule)
{
	if (!rule->name)
		return rule->bits;
	return 128 + (rule->wildcard || rule->partial ? strlen(rule->name) : PC_NAME_MAX + 1);
}

int pc_rules_compare(const void *left, const void *right)
{
	const struct pc_policy_rule *a = *(const struct pc_policy_rule *const *)left,
				    *b = *(const struct pc_policy_rule *const *)right;

	return (int)pc_rule_specificity(b) - (int)pc_rule_specificity(a) ?: (int)(a - b);
}

static uint64_t to_boot_time(int64_t time)
{
	int64_t left = time - pc_clock_now(CLOCK_REALTIME);

	return left > 0 ? pc_clock_now(CLOCK_BOOTTIME) + left : 0;
}

struct pc_rule pc_rule_compile(const struct pc_policy_rule *source, enum pc_list list)
{
	static const uint8_t actions[] = {
		[PC_LIST_ALLOW] = PC_ALLOW,	[PC_LIST_DENY] = PC_DENY,
		[PC_LIST_PROXIES] = PC_PROXY,	[PC_LIST_TAINTED] = PC_KEEP,
		[PC_LIST_INSPECTED] = PC_STEER,
	};

	return (struct pc_rule){
		.max_upload = pc_rule_expires(source) ? to_boot_time(source->granted) :
							source->max_upload,
		.max_names = source->max_names,
		.low = source->low,
		.high = source->high,
		.protos = source->protos,
		.action = actions[list],
		.flags = (source->web_ports ? PC_RULE_WEB_PORTS : 0) |
			 (source->unchecked ? PC_RULE_UNCHECKED : 0) |
			 (source->name && pc_host_name_is_localhost(source->name) ?
				  PC_RULE_LOCALHOST :
				  0) |
			 (source->metered ? PC_RULE_METERED : 0) |
			 (pc_rule_expires(source) ? PC_RULE_EXPIRES : 0),
	};
}

bool pc_rule_matches_port(const struct pc_policy_rule *rule, unsigned int proto, unsigned int port)
{
	struct pc_rule compiled = pc_rule_compile(rule, rule->list);

	return pc_rule_covers(&compiled, proto, port);
}
