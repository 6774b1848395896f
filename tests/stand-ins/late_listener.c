/* SPDX-License-Identifier: BSD-2-Clause */
/* Preloaded, it makes a server so slow to listen that its client's first requests are refused. */
#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>

enum { DELAY_US = 500 * 1000 };

__attribute__((visibility("default"))) int rdma_listen(struct rdma_cm_id *id, int backlog)
{
	usleep(DELAY_US);
	return ((typeof(&rdma_listen))dlsym(RTLD_NEXT, "rdma_listen"))(id, backlog);
}
