/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens a provider's domain, and the CQs and endpoints in it. */
#include "transport/ofi/ofi.h"

#include <rdma/fi_errno.h>

int ofi_check(const struct ofi_domain *domain, int status, const char *what)
{
	const char *code = "device", *remedy = NULL;

	if (status >= 0)
		return 0;
	if (status == -FI_ENOSYS || status == -FI_EOPNOTSUPP) {
		code = "unsupported";
	} else if (status == -FI_EMFILE) {
		remedy = "raise 'ulimit -n', or lower --queues";
	} else if (status == -FI_ENOMEM) {
		code = "memory";
		remedy = "lower --queues or --depth, or raise the limits that 'ulimit -dlv' shows";
	}
	return fail(domain->err, code, remedy, "%s cannot %s: %s", domain->info->fabric_attr->prov_name, what,
		    fi_strerror(-status));
}

int ofi_domain_open(struct ofi_domain *domain, struct fi_info *info, struct error *err)
{
	*domain = (struct ofi_domain){ .info = info, .err = err };
	if (!info ||
	    ofi_check(domain, fi_fabric(info->fabric_attr, &domain->fabric, NULL), "open its fabric"))
		return -1;
	return ofi_check(domain, fi_domain(domain->fabric, info, &domain->fid, NULL), "open its domain");
}

void ofi_domain_close(struct ofi_domain *domain)
{
	CLOSE(domain->fid);
	CLOSE(domain->fabric);
	fi_freeinfo(domain->info);
}

int ofi_cq_open(struct ofi_domain *domain, size_t entries, struct fid_cq **cq, int *wait_fd)
{
	struct fi_cq_attr attr = { .size = entries,
				   .format = FI_CQ_FORMAT_DATA,
				   .wait_obj = wait_fd ? FI_WAIT_FD : FI_WAIT_NONE };
	int status = fi_cq_open(domain->fid, &attr, cq, NULL);

	if (!status && wait_fd)
		status = fi_control(&(*cq)->fid, FI_GETWAIT, wait_fd);
	return ofi_check(domain, status, wait_fd ? "raise completion events" : "make a completion queue");
}

int ofi_ep_open(struct ofi_domain *domain, struct fi_info *info, struct fid_ep **endpoint, void *context)
{
	int status = fi_endpoint(domain->fid, info, endpoint, context);

	if (status)
		*endpoint = NULL;
	return status;
}

int ofi_ep_enable(struct fid_ep *endpoint, struct fid *peers, struct fid_cq *cq)
{
	int status = fi_ep_bind(endpoint, peers, 0);

	if (!status)
		status = fi_ep_bind(endpoint, &cq->fid, FI_TRANSMIT | FI_RECV);
	return status ? status : fi_enable(endpoint);
}
