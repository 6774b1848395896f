/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory with a libfabric domain, for the workers and for the test register. */
#include "transport/ofi/ofi.h"

#include <stdlib.h>

static int reg_mr(struct ofi_domain *domain, void *base, size_t bytes, uint64_t access, struct fid_mr **mr)
{
	return fi_mr_reg(domain->fid, base, bytes, access, 0, ++domain->keys, 0, mr, NULL);
}

bool ofi_binds_memory(const struct ofi_domain *domain)
{
	return domain->info && domain->info->domain_attr->mr_mode & FI_MR_ENDPOINT;
}

int ofi_mr_open(struct ofi_domain *domain, struct fid_ep *endpoint, struct ofi_mr *mr, void *base,
		size_t bytes, uint64_t access)
{
	const char *what = "register memory";

	if (!base)
		return 0;
	if (ofi_check(domain, reg_mr(domain, base, bytes, access, &mr->fid), what))
		return -1;
	if (ofi_binds_memory(domain) && (ofi_check(domain, fi_mr_bind(mr->fid, &endpoint->fid, 0), what) ||
					 ofi_check(domain, fi_mr_enable(mr->fid), what)))
		return -1;
	mr->descriptor = fi_mr_desc(mr->fid);
	return 0;
}

struct ofi_registry {
	struct ofi_domain domain;
	struct fid_mr *mr;
};

static int registry_open(struct device *device, bool on_demand, void **own, struct error *err)
{
	struct ofi_registry *registry = *own = calloc(1, sizeof *registry);
	const struct test_config reads = { .op = OP_READ };

	if (!registry)
		return fail_memory(err);
	if (on_demand)
		return fail(err, "unsupported", NULL, "libfabric leaves on-demand paging to the provider");
	return ofi_domain_open(&registry->domain, ofi_find_rdm(device, &reads, err), err);
}

static int registry_reg_mr(void *own, void *memory, size_t bytes)
{
	struct ofi_registry *registry = own;

	return -reg_mr(&registry->domain, memory, bytes,
		       FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE,
		       &registry->mr);
}

static int registry_dereg_mr(void *own)
{
	struct ofi_registry *registry = own;

	registry->domain.keys = 0; /* each sample asks for the same key: cxi treats the low ones specially */
	return -fi_close(&registry->mr->fid);
}

static void registry_close(void *own)
{
	if (own)
		ofi_domain_close(&((struct ofi_registry *)own)->domain);
	free(own);
}

const struct registrar ofi_registrar = { registry_open, registry_reg_mr, registry_dereg_mr, registry_close };
