/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that open libfabric's objects, and the hooks that each object gets. */
#include "trace/ofi/control.h"
#include "trace/ofi/datapath.h"
#include "trace/ofi/endpoints.h"
#include "trace/ofi/peers.h"
#include "trace/ofi/pending.h"
#include "trace/wrap.h"

#include <stdio.h>
#include <string.h>

#define LIBRARY "libfabric.so.1"

static const struct fi_ops object_hooks = { .close = hook_close };

/* clang-format off */
ONLY_TIMED(fi_av_insert, int, av.ops->insert, (object, addresses, count, handles, flags, context),
	   struct fid_av *object, const void *addresses, size_t count, fi_addr_t *handles, uint64_t flags,
	   void *context)
ONLY_TIMED(fi_av_insertsvc, int, av.ops->insertsvc, (object, node, service, handle, flags, context),
	   struct fid_av *object, const char *node, const char *service, fi_addr_t *handle, uint64_t flags,
	   void *context)
ONLY_TIMED(fi_eq_read, ssize_t, eq.ops->read, (object, event, buffer, bytes, flags), struct fid_eq *object,
	   uint32_t *event, void *buffer, size_t bytes, uint64_t flags)
ONLY_TIMED(fi_eq_sread, ssize_t, eq.ops->sread, (object, event, buffer, bytes, timeout, flags),
	   struct fid_eq *object, uint32_t *event, void *buffer, size_t bytes, int timeout, uint64_t flags)
ONLY_TIMED(fi_mr_reg, int, domain.mr->reg, (object, buffer, bytes, access, offset, key, flags, mr, context),
	   struct fid *object, const void *buffer, size_t bytes, uint64_t access, uint64_t offset, uint64_t key,
	   uint64_t flags, struct fid_mr **mr, void *context)
ONLY_TIMED(fi_mr_regv, int, domain.mr->regv, (object, iov, count, access, offset, key, flags, mr, context),
	   struct fid *object, const struct iovec *iov, size_t count, uint64_t access, uint64_t offset,
	   uint64_t key, uint64_t flags, struct fid_mr **mr, void *context)
ONLY_TIMED(fi_mr_regattr, int, domain.mr->regattr, (object, attr, flags, mr), struct fid *object,
	   const struct fi_mr_attr *attr, uint64_t flags, struct fid_mr **mr)

/* What a domain opens */

/*
 * The tcp provider knows a domain with FI_THREAD_COMPLETION by the address of its table. So that table
 * is hooked where it is, and its hooks also get the calls of domains that have no record.
 */
static struct {
	const struct fi_ops_domain *table;
	void *real[TABLE_WORDS];
} in_place;
/* clang-format on */

static const struct fi_ops_domain *real_ops(const struct fid_domain *domain)
{
	if (domain->ops == __atomic_load_n(&in_place.table, __ATOMIC_ACQUIRE))
		return (const void *)in_place.real;
	return REAL_OF(domain).domain.ops;
}

static bool opened_in(const struct fid_domain *domain, int rc)
{
	return opened(rc) && registry_find(&traced_fids, KEY(domain));
}

static int endpoint_opened(int rc, struct fid_domain *domain, const struct fi_info *info, struct fid_ep **ep)
{
	if (!opened_in(domain, rc) || !info)
		return rc;
	struct traced_fid *record = track_endpoint(*ep, fid_record(domain), info->tx_attr, info->rx_attr);

	if (record && info->ep_attr && (info->mode & FI_MSG_PREFIX))
		record->endpoint.prefix_bytes = info->ep_attr->msg_prefix_size;
	return rc;
}

static int hook_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context)
{
	return endpoint_opened(TIMED(fi_endpoint, real_ops(domain)->endpoint(domain, info, ep, context)),
			       domain, info, ep);
}

static int hook_endpoint2(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, uint64_t flags,
			  void *context)
{
	return endpoint_opened(
		TIMED(fi_endpoint2, real_ops(domain)->endpoint2(domain, info, ep, flags, context)), domain,
		info, ep);
}

static int hook_scalable_ep(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep,
			    void *context)
{
	return endpoint_opened(
		TIMED(fi_scalable_ep, real_ops(domain)->scalable_ep(domain, info, ep, context)), domain, info,
		ep);
}

static int hook_srx_context(struct fid_domain *domain, struct fi_rx_attr *attr, struct fid_ep **ep,
			    void *context)
{
	int rc = TIMED(fi_srx_context, real_ops(domain)->srx_ctx(domain, attr, ep, context));
	struct traced_fid *record =
		opened_in(domain, rc) ? track_endpoint(*ep, fid_record(domain), NULL, attr) : NULL;

	if (record)
		record->endpoint.named = NULL; /* it has no address */
	return rc;
}

static int hook_av_remove(struct fid_av *av, fi_addr_t *addresses, size_t count, uint64_t flags)
{
	int rc = TIMED(fi_av_remove, REAL_OF(av).av.ops->remove(av, addresses, count, flags));

	if (!rc)
		peers_remove(av, addresses, count);
	return rc;
}

static int hook_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context)
{
	static const struct fi_ops_av hooks = { .insert = hook_fi_av_insert,
						.insertsvc = hook_fi_av_insertsvc,
						.remove = hook_av_remove };
	static const struct hook_table tables[] = TABLES(TABLE(object_hooks), TABLE(hooks));
	int rc = TIMED(fi_av_open, real_ops(domain)->av_open(domain, attr, av, context));

	if (opened(rc))
		fid_track(&(*av)->fid, tables);
	return rc;
}

static size_t entry_bytes(enum fi_cq_format format)
{
	switch (format) {
	case FI_CQ_FORMAT_MSG:
		return sizeof(struct fi_cq_msg_entry);
	case FI_CQ_FORMAT_DATA:
		return sizeof(struct fi_cq_data_entry);
	case FI_CQ_FORMAT_TAGGED:
		return sizeof(struct fi_cq_tagged_entry);
	default:
		return sizeof(struct fi_cq_entry);
	}
}

static int hook_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context)
{
	static const struct hook_table tables[] = TABLES(TABLE(object_hooks), TABLE(cq_hooks));
	int rc = TIMED(fi_cq_open, real_ops(domain)->cq_open(domain, attr, cq, context));
	struct traced_fid *record = opened_in(domain, rc) ? fid_track(&(*cq)->fid, tables) : NULL;

	if (record) {
		record->entry_bytes = entry_bytes(attr ? attr->format : FI_CQ_FORMAT_UNSPEC);
		record->pending = pending_new();
		memcpy(record->device, fid_record(domain)->device, sizeof record->device);
	}
	return rc;
}

static int hook_cntr_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **counter,
			  void *context)
{
	static const struct hook_table tables[] = TABLES(TABLE(object_hooks), TABLE(counter_hooks));
	int rc = TIMED(fi_cntr_open, real_ops(domain)->cntr_open(domain, attr, counter, context));

	if (opened(rc))
		fid_track(&(*counter)->fid, tables);
	return rc;
}

/* What a fabric opens */

/* An adapter has the name that sysfs gives it. What runs on none is known by its provider. */
static void name_device(struct traced_fid *domain, const struct fi_info *info)
{
	const struct fi_device_attr *device = info->nic ? info->nic->device_attr : NULL;
	const char *provider = info->fabric_attr ? info->fabric_attr->prov_name : NULL;

	if (device && device->name)
		snprintf(domain->device, sizeof domain->device, "%s", device->name);
	else
		snprintf(domain->device, sizeof domain->device, "fi:%s", provider ?: "");
}

static bool is_known_by_its_table(const struct fi_info *info)
{
	return info->domain_attr && info->domain_attr->threading == FI_THREAD_COMPLETION && info->ep_attr &&
	       info->ep_attr->type == FI_EP_RDM && info->fabric_attr && info->fabric_attr->prov_name &&
	       strcmp(info->fabric_attr->prov_name, "tcp") == 0;
}

/* Returns whether the domain's own table has the hooks. */
static bool hook_in_place(struct fid_domain *domain, const struct fi_info *info,
			  const struct hook_table *table)
{
	HOLD_TRACER_LOCK;
	if (!in_place.table && is_known_by_its_table(info)) {
		__atomic_store_n(&in_place.table, domain->ops, __ATOMIC_RELEASE);
		table_hook_in_place(domain->ops, in_place.real, table);
	}
	return domain->ops == in_place.table;
}

static int domain_opened(int rc, const struct fi_info *info, struct fid_domain **domain)
{
	static const struct fi_ops_domain hooks = {
		.av_open = hook_av_open,
		.cq_open = hook_cq_open,
		.endpoint = hook_endpoint,
		.scalable_ep = hook_scalable_ep,
		.cntr_open = hook_cntr_open,
		.srx_ctx = hook_srx_context,
		.endpoint2 = hook_endpoint2,
	};
	static const struct fi_ops_mr mr_hooks = { .reg = hook_fi_mr_reg,
						   .regv = hook_fi_mr_regv,
						   .regattr = hook_fi_mr_regattr };
	static const struct hook_table tables[] = TABLES(TABLE(object_hooks), TABLE(hooks), TABLE(mr_hooks));
	static const struct hook_table other_tables[] =
		TABLES(TABLE(object_hooks), { &hooks, 0 }, TABLE(mr_hooks));

	if (!opened(rc))
		return rc;
	struct traced_fid *record =
		fid_track(&(*domain)->fid, hook_in_place(*domain, info, &tables[1]) ? other_tables : tables);

	if (record)
		name_device(record, info);
	return rc;
}

static int hook_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
		       void *context)
{
	return domain_opened(
		TIMED(fi_domain, REAL_OF(fabric).fabric.ops->domain(fabric, info, domain, context)), info,
		domain);
}

static int hook_domain2(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
			uint64_t flags, void *context)
{
	return domain_opened(
		TIMED(fi_domain2, REAL_OF(fabric).fabric.ops->domain2(fabric, info, domain, flags, context)),
		info, domain);
}

static int hook_passive_ep(struct fid_fabric *fabric, struct fi_info *info, struct fid_pep **pep,
			   void *context)
{
	int rc = TIMED(fi_passive_ep, REAL_OF(fabric).fabric.ops->passive_ep(fabric, info, pep, context));

	if (opened(rc))
		track_passive_endpoint(*pep);
	return rc;
}

static int hook_eq_open(struct fid_fabric *fabric, struct fi_eq_attr *attr, struct fid_eq **eq, void *context)
{
	static const struct fi_ops_eq hooks = { .read = hook_fi_eq_read, .sread = hook_fi_eq_sread };
	static const struct hook_table tables[] = TABLES(TABLE(object_hooks), TABLE(hooks));
	int rc = TIMED(fi_eq_open, REAL_OF(fabric).fabric.ops->eq_open(fabric, attr, eq, context));

	if (opened(rc))
		fid_track(&(*eq)->fid, tables);
	return rc;
}

/* What the library exports */

static int fabric_opened(int rc, struct fid_fabric **fabric)
{
	static const struct fi_ops_fabric hooks = {
		.domain = hook_domain,
		.passive_ep = hook_passive_ep,
		.eq_open = hook_eq_open,
		.domain2 = hook_domain2,
	};
	static const struct hook_table tables[] = TABLES(TABLE(object_hooks), TABLE(hooks));

	if (opened(rc))
		fid_track(&(*fabric)->fid, tables);
	return rc;
}

EXPORT("FABRIC_1.1", fi_fabric, false);

int wrap_fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
	__auto_type real = REAL(fi_fabric);

	return fabric_opened(TIMED(fi_fabric, real ? real(attr, fabric, context) : -FI_ENOSYS), fabric);
}

/* Only libfabric 2 declares it. */
// NOLINTNEXTLINE(readability-redundant-declaration)
int fi_fabric2(struct fi_info *info, struct fid_fabric **fabric, uint64_t flags, void *context);
EXPORT("FABRIC_1.8", fi_fabric2, false);

int wrap_fi_fabric2(struct fi_info *info, struct fid_fabric **fabric, uint64_t flags, void *context)
{
	__auto_type real = REAL(fi_fabric2);

	return fabric_opened(TIMED(fi_fabric2, real ? real(info, fabric, flags, context) : -FI_ENOSYS),
			     fabric);
}

/* Each version takes a struct fi_info of its own, so a call must reach the one that it was meant for. */
#define GETINFO(id, version)                                                                                 \
	EXPORT_VERSION(version, fi_getinfo, id);                                                             \
	int wrap_##id(uint32_t api, const char *node, const char *service, uint64_t flags,                   \
		      const struct fi_info *hints, struct fi_info **info)                                    \
	{                                                                                                    \
		__typeof__(&fi_getinfo) real = symbol_resolve(&symbol_##id);                                 \
		return TIMED(fi_getinfo, real ? real(api, node, service, flags, hints, info) : -FI_ENOSYS);  \
	}

GETINFO(getinfo_1_3, "FABRIC_1.3")
GETINFO(getinfo_1_7, "FABRIC_1.7")
GETINFO(getinfo_1_8, "FABRIC_1.8")
GETINFO(getinfo_1_9, "FABRIC_1.9")
GETINFO(getinfo_1_10, "FABRIC_1.10")
