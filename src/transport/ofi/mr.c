/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory with a libfabric domain, for local and remote reading and writing. */
#include "transport/ofi/ofi.h"

#include <stdlib.h>

struct registry {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_mr *region;
};

static int open_registry(struct device *device, bool on_demand, void **own, struct error *err)
{
	struct registry *registry = *own = calloc(1, sizeof *registry);

	if (!registry)
		return fail_memory(err);
	if (on_demand)
		return fail(err, "unsupported", NULL, "libfabric leaves on-demand paging to the provider");
	registry->info = provider_find(device, &(struct test_config){ .op = OP_READ }, err);
	if (!registry->info)
		return -1;
	int status = fi_fabric(registry->info->fabric_attr, &registry->fabric, NULL);

	status = status ?: fi_domain(registry->fabric, registry->info, &registry->domain, NULL);
	return fabric_check(registry->info, status, "open its domain", err);
}

static int reg_mr(void *own, void *memory, size_t bytes)
{
	struct registry *registry = own;

	return -fi_mr_reg(registry->domain, memory, bytes,
			  FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1, 0,
			  &registry->region, NULL);
}

static int dereg_mr(void *own)
{
	return -fi_close(&((struct registry *)own)->region->fid);
}

static void close_registry(void *own)
{
	struct registry *registry = own;

	if (!registry)
		return;
	CLOSE(registry->domain);
	CLOSE(registry->fabric);
	fi_freeinfo(registry->info);
	free(registry);
}

const struct registrar fabric_registrar = { open_registry, reg_mr, dereg_mr, close_registry };
