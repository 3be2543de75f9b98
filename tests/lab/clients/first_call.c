// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Has no libc, so a connect is its very first system call after the socket. Exits with the errno.
 */
#include <netinet/in.h>
#include <sys/syscall.h>

#define UNLISTED 0xc0000214 /* 192.0.2.20 */

static long call(long number, long a, long b, long c)
{
#if defined(__x86_64__)
	asm volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c) : "rcx", "r11", "memory");
	return number;
#else
	register long x8 asm("x8") = number, x0 asm("x0") = a, x1 asm("x1") = b, x2 asm("x2") = c;

	asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2) : "memory");
	return x0;
#endif
}

void start(void);

void start(void)
{
	static const struct sockaddr_in to = {
		.sin_family = AF_INET,
		.sin_port = __builtin_bswap16(22),
		.sin_addr = { __builtin_bswap32(UNLISTED) },
	};
	long fd = call(SYS_socket, AF_INET, SOCK_STREAM, 0);

	call(SYS_exit, -call(SYS_connect, fd, (long)&to, sizeof(to)), 0, 0);
}
