// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "base/interrupt.h"

#include <pthread.h>
#include <signal.h>

#include "base/memory.h"

#define GRACE_SECONDS 5

static volatile sig_atomic_t pending, reading;

int pc_interrupt_pending(void)
{
	return pending;
}

void pc_interrupt_deliver(void)
{
	if (!pending)
		return;
	signal(pending, SIG_DFL);
	raise(pending);
}

static void on_alarm(int number)
{
	pc_interrupt_deliver();
}

static void on_interrupt(int number)
{
	if (pending)
		return;
	pending = number;
	if (reading)
		pc_interrupt_deliver();
	signal(SIGALRM, on_alarm);
	alarm(GRACE_SECONDS);
}

/* One that the caller has ignored stays ignored. */
static void handle_with(sighandler_t handler)
{
	static const int signals[] = { SIGINT, SIGTERM };

	for (size_t i = 0; i < PC_COUNT(signals); i++)
		if (signal(signals[i], handler) == SIG_IGN)
			signal(signals[i], SIG_IGN);
}

static void stop_deferring(void)
{
	handle_with(SIG_DFL);
}

/* Ctrl-C also ends what writes our input, and half of a list must not be acted on. */
static ssize_t read_input(void *unused, char *bytes, size_t size)
{
	ssize_t len;

	reading = true;
	pc_interrupt_deliver();
	len = read(STDIN_FILENO, bytes, size);
	reading = false;
	return len;
}

void pc_interrupt_defer(void)
{
	stdin = pc_must(fopencookie(NULL, "r", (cookie_io_functions_t){ .read = read_input }));
	pthread_atfork(NULL, NULL, stop_deferring);
	handle_with(on_interrupt);
}

void pc_interrupt_defer_in_child(void)
{
	handle_with(on_interrupt);
}

void pc_interrupt_forget(void)
{
	stop_deferring();
	alarm(0);
	pending = 0;
}
