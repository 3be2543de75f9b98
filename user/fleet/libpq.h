/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* libpq, which is loaded only once a fleet is used. It and its libraries would slow every start. */
#pragma once

#include <libpq-fe.h>

/* clang-format off */
#define PC_LIBPQ_FUNCTIONS(X) \
	X(clear) X(connectdbParams) X(conninfo) X(conninfoFree) X(conninfoParse) X(consumeInput) \
	X(encryptPasswordConn) X(errorMessage) X(finish) X(flush) X(freemem) X(ftype) X(getResult) \
	X(getisnull) X(getlength) X(getvalue) X(isBusy) X(notifies) X(ntuples) X(parameterStatus) \
	X(pingParams) X(resultErrorField) X(resultMemorySize) X(resultStatus) X(sendPrepare) X(sendQuery) \
	X(sendQueryPrepared) X(serverVersion) X(setNoticeProcessor) X(setnonblocking) X(socket) X(status)
/* clang-format on */

#define PC_LIBPQ_POINTER(name) typeof(PQ##name) *(name);

/* pc_pq.clear is PQclear, and so on. */
extern struct pc_libpq {
	PC_LIBPQ_FUNCTIONS(PC_LIBPQ_POINTER)
} pc_pq;

int pc_libpq_load(void);
