/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory with a verbs device, for local and remote reading and writing. */
#include "transport/registrar.h"

#include "transport/verbs/verbs.h"

#include <errno.h>
#include <stdlib.h>

struct registry {
	struct ibv_pd *pd;
	struct ibv_mr *region;
	unsigned access;
};

static int open_registry(struct device *device, bool on_demand, void **own, struct error *err)
{
	const struct verbs_device *verbs = device->own;
	struct registry *registry = *own = calloc(1, sizeof *registry);
	struct ibv_device_attr_ex attr;

	if (!registry)
		return fail_memory(err);
	if (on_demand && (ibv_query_device_ex(verbs->context, NULL, &attr) ||
			  !(attr.odp_caps.general_caps & IBV_ODP_SUPPORT)))
		return fail(err, "unsupported", NULL, "%s has no on-demand paging", device->port.device);
	registry->pd = verbs->pd;
	registry->access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE |
			   (on_demand ? IBV_ACCESS_ON_DEMAND : 0);
	return 0;
}

static int reg_mr(void *own, void *memory, size_t bytes)
{
	struct registry *registry = own;

	registry->region = ibv_reg_mr(registry->pd, memory, bytes, registry->access);
	return registry->region ? 0 : errno ?: EIO;
}

static int dereg_mr(void *own)
{
	return verbs_errno(ibv_dereg_mr(((struct registry *)own)->region));
}

const struct registrar verbs_registrar = { open_registry, reg_mr, dereg_mr, free };
