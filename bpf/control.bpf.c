// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The program through which user space changes a live session without undoing what the others do.
 */
#include "session.h"

/* Returns 1 if the session is over. */
SEC("syscall")
int control(struct pc_control *request)
{
	struct pc_session *session = pc_session_of(request->session);
	struct pc_tally *tally = session ? pc_tally_of(session) : NULL;

	if (!tally)
		return 1;
	if (request->cut) {
		session->taint = PC_TAINT_CUT;
		session->audit = false;
	} else {
		request->seq = __sync_fetch_and_add(&tally->seq, 1) + 1;
	}
	return 0;
}
