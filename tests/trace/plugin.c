/* SPDX-License-Identifier: BSD-2-Clause */
/* A plug-in that brings libibverbs in with it, out of the sight of RTLD_NEXT. */
#include <infiniband/verbs.h>

__attribute__((visibility("default"))) int plugin_run(void);

int plugin_run(void)
{
	return ibv_is_fork_initialized() > IBV_FORK_UNNEEDED;
}
