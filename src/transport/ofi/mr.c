/* SPDX-License-Identifier: BSD-2-Clause */
/* Registers memory with a libfabric domain, for the workers and for `register`. */
#include "transport/ofi/ofi.h"

#include <rdma/fi_errno.h>
#include <stdlib.h>

static int reg_mr(struct ofi_domain *domain, void *base, size_t bytes, uint64_t access, struct fid_mr **mr)
{
	return fi_mr_reg(domain->fid, base, bytes, access, 0, ++domain->keys, 0, mr, NULL);
}

/* The provider makes the dma-buf itself, where it uses one. */
static int reg_gpu_mr(struct ofi_domain *domain, const struct buffer *buffer, void *base, size_t bytes,
		      uint64_t access, struct fid_mr **mr)
{
	struct fi_mr_attr attr = {
		.mr_iov = &(struct iovec){ base, bytes },
		.iov_count = 1,
		.access = access,
		.requested_key = ++domain->keys,
		.iface = buffer->ops->gpu->pci_vendor == PCI_VENDOR_AMD ? FI_HMEM_ROCR : FI_HMEM_CUDA,
		.device.cuda = buffer->gpu.index,
	};
	int status = fi_mr_regattr(domain->fid, &attr, 0, mr);

	if (status)
		return fail(domain->err, "gpu",
			    "use a libfabric that was built for this GPU; FI_LOG_LEVEL=warn shows its reason",
			    "%s cannot register GPU memory: %s", domain->info->fabric_attr->prov_name,
			    fi_strerror(-status));
	return 0;
}

bool ofi_binds_memory(const struct ofi_domain *domain)
{
	return domain->info && domain->info->domain_attr->mr_mode & FI_MR_ENDPOINT;
}

int ofi_mr_open(struct ofi_domain *domain, struct fid_ep *endpoint, struct ofi_mr *mr,
		const struct buffer *buffer, void *base, size_t bytes, uint64_t access)
{
	const char *what = "register memory";

	if (!base)
		return 0;
	if (buffer && buffer->ops->gpu
		    ? reg_gpu_mr(domain, buffer, base, bytes, access, &mr->fid)
		    : ofi_check(domain, reg_mr(domain, base, bytes, access, &mr->fid), what))
		return -1;
	if (ofi_binds_memory(domain) && (ofi_check(domain, fi_mr_bind(mr->fid, &endpoint->fid, 0), what) ||
					 ofi_check(domain, fi_mr_enable(mr->fid), what)))
		return -1;
	mr->descriptor = fi_mr_desc(mr->fid);
	return 0;
}

/* The one region that `register` makes and frees, again and again. */
struct ofi_timed_mr {
	struct ofi_domain domain;
	struct fid_mr *mr;
};

static int timed_open(struct device *device, bool on_demand, void **own, struct error *err)
{
	struct ofi_timed_mr *timed = *own = calloc(1, sizeof *timed);
	const struct test_config reads = { .op = OP_READ };

	if (!timed)
		return fail_memory(err);
	if (on_demand)
		return fail(err, "unsupported", NULL, "libfabric leaves on-demand paging to the provider");
	return ofi_domain_open(&timed->domain, ofi_find_rdm(device, &reads, err), err);
}

static int timed_register(void *own, void *memory, size_t bytes)
{
	struct ofi_timed_mr *timed = own;

	return -reg_mr(&timed->domain, memory, bytes,
		       FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE, &timed->mr);
}

static int timed_deregister(void *own)
{
	struct ofi_timed_mr *timed = own;

	timed->domain.keys = 0; /* each sample asks for the same key: cxi treats the low ones specially */
	return -fi_close(&timed->mr->fid);
}

static void timed_close(void *own)
{
	if (own)
		ofi_domain_close(&((struct ofi_timed_mr *)own)->domain);
	free(own);
}

const struct registrar ofi_registrar = { timed_open, timed_register, timed_deregister, timed_close };
