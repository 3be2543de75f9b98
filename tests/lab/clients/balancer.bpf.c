// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * A socket-level balancer, as a network plugin has in place of kube-proxy. It knows two services.
 */
#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define WEB_SERVICE bpf_htonl(0xcb00710a) /* 203.0.113.10:80 */
#define WEB_BACKEND bpf_htonl(0xc000020a) /* 192.0.2.10:8080 */
#define DNS_SERVICE bpf_htonl(0xcb007135) /* 203.0.113.53 */
#define DNS_BACKEND bpf_htonl(0xc0000235) /* 192.0.2.53 */

static __always_inline int translate(struct bpf_sock_addr *ctx)
{
	if (ctx->user_ip4 == WEB_SERVICE) {
		ctx->user_ip4 = WEB_BACKEND;
		ctx->user_port = bpf_htons(8080);
	} else if (ctx->user_ip4 == DNS_SERVICE) {
		ctx->user_ip4 = DNS_BACKEND;
	}
	return 1;
}

SEC("cgroup/connect4")
int connect4(struct bpf_sock_addr *ctx)
{
	return translate(ctx);
}

SEC("cgroup/sendmsg4")
int sendmsg4(struct bpf_sock_addr *ctx)
{
	return translate(ctx);
}

SEC("cgroup/recvmsg4")
int recvmsg4(struct bpf_sock_addr *ctx)
{
	if (ctx->user_ip4 == DNS_BACKEND)
		ctx->user_ip4 = DNS_SERVICE;
	return 1;
}
