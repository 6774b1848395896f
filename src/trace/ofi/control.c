/* SPDX-License-Identifier: BSD-2-Clause */
/* libfabric's control calls: the few that it exports, and the hooks for those that open, bind and close. */
#include "trace/ofi/datapath.h"
#include "trace/ofi/peers.h"
#include "trace/ofi/pending.h"
#include "trace/wrap.h"

#include <stdio.h>
#include <string.h>

#define LIBRARY "libfabric.so.1"

/* Times @call, and has its value. */
#define TIMED(name, call)                                                                                    \
	__extension__({                                                                                      \
		static struct timed_call timed = { #name };                                                  \
		struct fabric_timer timer = fabric_enter(&timed);                                            \
		__auto_type result = (call);                                                                 \
		fabric_leave(&timer, result);                                                                \
		result;                                                                                      \
	})

#define REAL_OF(object) (fid_record(object)->real)

/* Whether a call that has just returned @rc has opened something for the program itself. */
static bool opened(int rc)
{
	return !rc && thread.counts;
}

/* Every object */

static void forget_queues(struct traced_fid *record)
{
	for (enum direction way = TRANSMIT; way <= RECEIVE; way++)
		if (record->endpoint.queues[way].pending)
			pending_forget(record->endpoint.queues[way].pending, record);
}

static int hook_close(struct fid *fid)
{
	struct entry_ref ref = registry_ref(&traced_fids, KEY(fid));
	struct traced_fid *record = fid_record(fid);
	struct pending_table *pending = record->pending;

	/* Once it is closed, another thread may have a new object here, and this record. */
	forget_queues(record);
	peers_close(record);
	fid_unhook(fid);
	int rc = TIMED(fi_close, fid->ops->close(fid));

	if (rc) {
		fid_rehook(fid);
		return rc;
	}
	ref_drop(ref);
	pending_free(pending);
	return 0;
}

static void note_binding(struct traced_endpoint *endpoint, struct fid *to, uint64_t flags)
{
	static const uint64_t ways[] = { [TRANSMIT] = FI_TRANSMIT, [RECEIVE] = FI_RECV };
	const struct traced_fid *target = registry_find(&traced_fids, KEY(to));

	if (to->fclass == FI_CLASS_AV)
		endpoint->av = (struct fid_av *)to;
	for (enum direction way = TRANSMIT; way <= RECEIVE; way++) {
		if (to->fclass == FI_CLASS_CQ && target && (flags & ways[way])) {
			endpoint->queues[way].cq = to;
			endpoint->queues[way].pending = target->pending;
			endpoint->queues[way].selective = flags & FI_SELECTIVE_COMPLETION;
		}
	}
}

/* When an endpoint is bound or enabled, efa and opx may give its CQs another table. */
static void rehook_cqs(const struct traced_endpoint *endpoint)
{
	HOLD_TRACER_LOCK;
	for (enum direction way = TRANSMIT; way <= RECEIVE; way++)
		if (endpoint->queues[way].cq && registry_find(&traced_fids, KEY(endpoint->queues[way].cq)))
			fid_rehook(endpoint->queues[way].cq);
}

static int hook_bind(struct fid *fid, struct fid *to, uint64_t flags)
{
	fid_unhook(fid);
	int rc = TIMED(fi_ep_bind, fid->ops->bind(fid, to, flags));

	fid_rehook(fid);
	if (!rc)
		note_binding(&fid_record(fid)->endpoint, to, flags);
	rehook_cqs(&fid_record(fid)->endpoint);
	return rc;
}

static int hook_control(struct fid *fid, int command, void *argument)
{
	struct traced_fid *record = fid_record(fid);
	uint64_t flags = command == FI_SETOPSFLAG && argument ? *(uint64_t *)argument : 0;
	int rc;

	if (command == FI_ENABLE || command == FI_ALIAS)
		fid_unhook(fid);
	if (command == FI_ENABLE)
		rc = TIMED(fi_enable, record->real.fid.ops->control(fid, command, argument));
	else
		rc = TIMED(fi_control, record->real.fid.ops->control(fid, command, argument));
	fid_rehook(fid);
	if (command == FI_ENABLE)
		rehook_cqs(&record->endpoint);
	if (!rc && flags)
		record->endpoint.queues[flags & FI_TRANSMIT ? TRANSMIT : RECEIVE].flags = flags;
	return rc;
}

static const struct fi_ops object_hooks = { .close = hook_close };
static const struct fi_ops endpoint_hooks = { .close = hook_close,
					      .bind = hook_bind,
					      .control = hook_control };

/* clang-format off */
#define TABLE(hooks) { &(hooks), sizeof(hooks) }
#define TABLES(...) { __VA_ARGS__, { 0 } }

/* A call that is only timed. @member leads from the record's real to its function. */
#define ONLY_TIMED(name, type, member, arguments, ...) \
	static type hook_##name(__VA_ARGS__) \
	{ \
		return TIMED(name, REAL_OF(object).member arguments); \
	}

ONLY_TIMED(fi_connect, int, ep.cm->connect, (object, address, data, bytes), struct fid_ep *object,
	   const void *address, const void *data, size_t bytes)
ONLY_TIMED(fi_accept, int, ep.cm->accept, (object, data, bytes), struct fid_ep *object, const void *data,
	   size_t bytes)
ONLY_TIMED(fi_shutdown, int, ep.cm->shutdown, (object, flags), struct fid_ep *object, uint64_t flags)
ONLY_TIMED(fi_listen, int, pep.cm->listen, (object), struct fid_pep *object)
ONLY_TIMED(fi_reject, int, pep.cm->reject, (object, handle, data, bytes), struct fid_pep *object, fid_t handle,
	   const void *data, size_t bytes)
ONLY_TIMED(fi_cancel, ssize_t, ep.ops->cancel, (object, context), fid_t object, void *context)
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

/* Endpoints */

static int hook_tx_context(struct fid_ep *scalable, int index, struct fi_tx_attr *attr, struct fid_ep **ep, void *context);
/* clang-format on */
static int hook_rx_context(struct fid_ep *scalable, int index, struct fi_rx_attr *attr, struct fid_ep **ep,
			   void *context);

static const struct fi_ops_ep ep_hooks = { .cancel = hook_fi_cancel,
					   .tx_ctx = hook_tx_context,
					   .rx_ctx = hook_rx_context };
static const struct fi_ops_cm cm_hooks = {
	.connect = hook_fi_connect,
	.listen = hook_fi_listen,
	.accept = hook_fi_accept,
	.reject = hook_fi_reject,
	.shutdown = hook_fi_shutdown,
};
static const struct hook_table endpoint_tables[] =
	TABLES(TABLE(endpoint_hooks), TABLE(ep_hooks), TABLE(cm_hooks), TABLE(msg_hooks), TABLE(rma_hooks),
	       TABLE(tagged_hooks), TABLE(atomic_hooks));

/* @parent is its domain, or its scalable endpoint. */
static struct traced_fid *track_endpoint(struct fid_ep *ep, const struct traced_fid *parent,
					 const struct fi_tx_attr *tx, const struct fi_rx_attr *rx)
{
	static uint64_t count;
	struct traced_fid *record = fid_track(&ep->fid, endpoint_tables);

	if (!record)
		return NULL;
	struct traced_endpoint *endpoint = &record->endpoint;

	snprintf(record->device, sizeof record->device, "%s", parent->device);
	endpoint->number = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
	endpoint->named = parent->endpoint.named ?: &ep->fid;
	endpoint->av = parent->endpoint.av;
	endpoint->prefix_bytes = parent->endpoint.prefix_bytes;
	endpoint->queues[TRANSMIT].flags = tx ? tx->op_flags : parent->endpoint.queues[TRANSMIT].flags;
	endpoint->queues[RECEIVE].flags = rx ? rx->op_flags : parent->endpoint.queues[RECEIVE].flags;
	return record;
}

static int hook_tx_context(struct fid_ep *scalable, int index, struct fi_tx_attr *attr, struct fid_ep **ep,
			   void *context)
{
	int rc = TIMED(fi_tx_context, REAL_OF(scalable).ep.ops->tx_ctx(scalable, index, attr, ep, context));

	if (opened(rc))
		track_endpoint(*ep, fid_record(scalable), attr, NULL);
	return rc;
}

static int hook_rx_context(struct fid_ep *scalable, int index, struct fi_rx_attr *attr, struct fid_ep **ep,
			   void *context)
{
	int rc = TIMED(fi_rx_context, REAL_OF(scalable).ep.ops->rx_ctx(scalable, index, attr, ep, context));

	if (opened(rc))
		track_endpoint(*ep, fid_record(scalable), NULL, attr);
	return rc;
}

/* What a domain opens */

/*
 * The tcp provider knows a domain with FI_THREAD_COMPLETION by the address of its table. So that table
 * is hooked where it is, and its hooks also get the calls of domains that have no record.
 */
static struct {
	const struct fi_ops_domain *table;
	void *real[TABLE_WORDS];
} in_place;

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
	struct traced_fid *record = opened(rc) ? fid_track(&(*cq)->fid, tables) : NULL;

	if (record) {
		record->entry_bytes = entry_bytes(attr ? attr->format : FI_CQ_FORMAT_UNSPEC);
		record->pending = pending_new();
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
	static const struct fi_ops_ep none;
	static const struct hook_table tables[] = TABLES(TABLE(object_hooks), TABLE(none), TABLE(cm_hooks));
	int rc = TIMED(fi_passive_ep, REAL_OF(fabric).fabric.ops->passive_ep(fabric, info, pep, context));

	if (opened(rc))
		fid_track(&(*pep)->fid, tables);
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
