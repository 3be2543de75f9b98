// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "fleet/libpq.h"

#include <dlfcn.h>

#include "base/memory.h"

struct pc_libpq pc_pq;

#define LOOK_UP(name) &&(found.name = dlsym(library, "PQ" #name))

int pc_libpq_load(void)
{
	void *library = dlopen("libpq.so.5", RTLD_LAZY);
	struct pc_libpq found;

	if (!(library PC_LIBPQ_FUNCTIONS(LOOK_UP)))
		return pc_fail(ENOTSUP, "a fleet needs PostgreSQL's library; install libpq5 (%s)",
			       dlerror());
	pc_pq = found;
	return 0;
}
