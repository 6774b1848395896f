/* SPDX-License-Identifier: BSD-2-Clause */
/* The hooks for an endpoint's control calls: those that bind, enable and connect it, and open its contexts.
 */
#include "trace/ofi/endpoints.h"

#include "trace/ofi/control.h"
#include "trace/ofi/datapath.h"

#include <string.h>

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

static const struct fi_ops endpoint_hooks = { .close = hook_close,
					      .bind = hook_bind,
					      .control = hook_control };

/* clang-format off */
ONLY_TIMED(fi_connect, int, ep.cm->connect, (object, address, data, bytes), struct fid_ep *object,
	   const void *address, const void *data, size_t bytes)
ONLY_TIMED(fi_accept, int, ep.cm->accept, (object, data, bytes), struct fid_ep *object, const void *data,
	   size_t bytes)
ONLY_TIMED(fi_shutdown, int, ep.cm->shutdown, (object, flags), struct fid_ep *object, uint64_t flags)
ONLY_TIMED(fi_listen, int, pep.cm->listen, (object), struct fid_pep *object)
ONLY_TIMED(fi_reject, int, pep.cm->reject, (object, handle, data, bytes), struct fid_pep *object, fid_t handle,
	   const void *data, size_t bytes)
ONLY_TIMED(fi_cancel, ssize_t, ep.ops->cancel, (object, context), fid_t object, void *context)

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

struct traced_fid *track_endpoint(struct fid_ep *ep, const struct traced_fid *parent,
				  const struct fi_tx_attr *tx, const struct fi_rx_attr *rx)
{
	struct traced_fid *record = fid_track(&ep->fid, endpoint_tables);

	if (!record)
		return NULL;
	struct traced_endpoint *endpoint = &record->endpoint;

	memcpy(record->device, parent->device, sizeof record->device);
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

void track_passive_endpoint(struct fid_pep *pep)
{
	static const struct fi_ops object_hooks = { .close = hook_close };
	static const struct fi_ops_ep none;
	static const struct hook_table tables[] = TABLES(TABLE(object_hooks), TABLE(none), TABLE(cm_hooks));

	fid_track(&pep->fid, tables);
}
