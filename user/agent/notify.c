// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "agent/notify.h"

#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/text.h"

void pc_notify(const char *format, ...)
{
	const char *path = getenv("NOTIFY_SOCKET") ?: "";
	struct sockaddr_un to = { AF_UNIX };
	size_t len = strlen(path);
	__free char *text = NULL;
	__close int fd = -1;
	va_list args;

	if ((*path != '/' && *path != '@') || len >= sizeof(to.sun_path))
		return;
	va_start(args, format);
	text = pc_vformat(format, args);
	va_end(args);
	memcpy(to.sun_path, path, len);
	if (*path == '@')
		to.sun_path[0] = 0;
	fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (sendto(fd, text, strlen(text), MSG_DONTWAIT, (struct sockaddr *)&to,
		   offsetof(struct sockaddr_un, sun_path) + len) < 0)
		pc_say("warning: cannot tell systemd how we are: %m");
}

uint64_t pc_notify_watchdog_period(void)
{
	const char *whose = getenv("WATCHDOG_PID");
	uint64_t period, pid;

	if (whose && (!pc_text_number(whose, INT32_MAX, &pid) || pid != (uint64_t)getpid()))
		return 0;
	return pc_text_number(getenv("WATCHDOG_USEC") ?: "", INT64_MAX, &period) ? period : 0;
}
