/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Putting off SIGINT and SIGTERM, so that they do not come between a change and its record. */
#pragma once

/*
 * From now on they end the process only at pc_interrupt_deliver, when it reads stdin, or after a
 * few seconds. Its children get them as usual.
 */
void pc_interrupt_defer(void);

/* For a child that does the changing: puts them off there too, and then drops what has come. */
void pc_interrupt_defer_in_child(void);
void pc_interrupt_forget(void);

/* The signal that has been put off, or 0. Long work asks between its steps. */
int pc_interrupt_pending(void);

/* Ends the process by that signal, if there is one. */
void pc_interrupt_deliver(void);
