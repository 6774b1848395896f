/* SPDX-License-Identifier: BSD-2-Clause */
/* Closes any of libfabric's objects, and drops what is known of it. */
#include "trace/ofi/control.h"

#include "trace/ofi/peers.h"
#include "trace/ofi/pending.h"

/* Some providers, such as psm3, let a CQ be closed before its endpoints. Its table is then gone. */
static void forget_queues(const struct traced_fid *record)
{
	HOLD_TRACER_LOCK;
	for (enum direction way = TRANSMIT; way <= RECEIVE; way++) {
		const struct fid *bound = record->endpoint.queues[way].cq;
		const struct traced_fid *cq = bound ? registry_find(&traced_fids, KEY(bound)) : NULL;

		if (cq && cq->pending)
			pending_forget(cq->pending, record);
	}
}

int hook_close(struct fid *fid)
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
