/* SPDX-License-Identifier: BSD-2-Clause */
/* Opens, connects and closes a worker, with what its QPs share: domains, the CQ and the SRQ. */
#include "transport/verbs/cq.h"
#include "transport/verbs/verbs.h"
#include "util/text.h"

#include <fcntl.h>

enum { POLL_BATCH = 32 };

/* A thread domain lets the provider drop its locks. A device that has none works without. */
static void try_thread_domain(struct verbs_worker *worker)
{
	const struct verbs_device *device = verbs_device(worker);

	worker->thread_domain = ibv_alloc_td(device->context, &(struct ibv_td_init_attr){ 0 });
	if (worker->thread_domain)
		worker->parent_domain = ibv_alloc_parent_domain(
			device->context, &(struct ibv_parent_domain_init_attr){
						 .pd = device->pd, .td = worker->thread_domain });
}

/* libmlx5 locks in ibv_poll_cq() whatever the CQ's domain. Only a single-threaded extended CQ has no lock. */
static struct ibv_cq_ex *try_lock_free_cq(const struct verbs_worker *worker, uint32_t entries,
					  uint32_t vector)
{
	struct ibv_cq_init_attr_ex attr = {
		.cqe = entries,
		.channel = worker->channel,
		.comp_vector = vector,
		.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM,
		.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD,
		.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED,
		.parent_domain = worker->parent_domain,
	};

	/* Its poll knows a receive by the wr_id, which an unsolicited write lacks. */
	if (worker->base.cfg.unsolicited)
		return NULL;
	return worker->parent_domain ? ibv_create_cq_ex(verbs_device(worker)->context, &attr) : NULL;
}

static int open_cq(struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;
	struct ibv_context *context = verbs_device(worker)->context;
	int vector = (int)cfg->settings->comp_vector;
	/* A QP that fails flushes every request, signalled or not. The signalled ones are known to fit. */
	uint64_t entries = MIN((uint64_t)cfg->queues * (cfg->depth + SPARE_REQUESTS) +
				       (uint64_t)cfg->recv_depth * (cfg->settings->srq ? 1 : cfg->queues),
			       worker->device->caps.max_completions);

	/* No lack of receives holds back the sender of unsolicited writes. */
	if (cfg->unsolicited && cfg->peer_sends && !config_pings(cfg))
		entries = worker->device->caps.max_completions;
	if (cfg->settings->events && !(worker->channel = cq_open_channel(context)))
		return verbs_cannot(worker, "raise completion events");
	if (vector && vector >= context->num_comp_vectors)
		return fail(&worker->base.error, "device", NULL, "%s has %d completion vectors",
			    worker->device->port.device, context->num_comp_vectors);
	worker->cq_ex = try_lock_free_cq(worker, entries, vector);
	if (worker->cq_ex)
		worker->cq = ibv_cq_ex_to_cq(worker->cq_ex);
	else
		worker->cq = ibv_create_cq(context, (int)entries, NULL, worker->channel, vector);
	return worker->cq ? 0 : verbs_cannot(worker, "make a completion queue");
}

static int open_xrcd(struct verbs_worker *worker)
{
	struct ibv_xrcd_init_attr attr = { .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
					   .fd = -1,
					   .oflags = O_CREAT };

	if (!settings_qp(worker->base.cfg.settings)->one_way)
		return 0;
	worker->xrcd = ibv_open_xrcd(verbs_device(worker)->context, &attr);
	return worker->xrcd ? 0 : verbs_cannot(worker, "open an XRC domain");
}

/* With XRC, even a read or a write names an SRQ. */
static int open_srq(struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;

	if (!cfg->settings->srq || (!cfg->recv_depth && !worker->xrcd))
		return 0;
	return verbs_create_srq(worker, &worker->srq);
}

static int allocate_index(struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;

	if (!worker->srq && !cfg->unsolicited && !config_tracks_receives(cfg))
		return 0;
	worker->number_mask = (4U << (31 - __builtin_clz(cfg->queues))) - 1;
	worker->by_number = calloc(worker->number_mask + 1, sizeof(struct verbs_queue *));
	return worker->by_number ? 0 : fail_memory(&worker->base.error);
}

static int allocate_receives(struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;
	size_t receives = (size_t)cfg->queues * cfg->recv_batch;

	worker->receive_requests = calloc(receives, sizeof *worker->receive_requests);
	worker->receive_entries = calloc(receives, sizeof *worker->receive_entries);
	worker->poll_batch = (int)cfg->settings->poll_batch ?: POLL_BATCH;
	worker->completions = calloc(worker->poll_batch, sizeof *worker->completions);
	if (!worker->completions || !worker->receive_requests || !worker->receive_entries)
		return fail_memory(&worker->base.error);
	return 0;
}

/* bnxt_re's ibv_wr_* finishes only a batch's last request, and ORs a datagram's length into an old one. */
static bool should_build(const struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;

	if (!cfg->sends || cfg->settings->sge > 1)
		return false;
	if (cfg->settings->post_api != POST_AUTO)
		return cfg->settings->post_api == POST_WR;
	return verbs_device(worker)->attr.vendor_id != VENDOR_BROADCOM;
}

int verbs_open(struct worker *base, struct device *device)
{
	struct verbs_worker *worker = verbs_worker(base);

	worker->device = device;
	worker->empty_bytes = config_header_bytes(&base->cfg);
	worker->builds = should_build(worker);
	worker->granted_inline_bytes = base->cfg.inline_bytes;
	try_thread_domain(worker);
	if (allocate_receives(worker) || verbs_register(worker) || open_cq(worker))
		return -1;
	if (open_xrcd(worker) || open_srq(worker) || allocate_index(worker))
		return -1;
	if (uses_cm(device))
		return verbs_cm_open(worker);
	for_each_queue(queue, base)
		if (verbs_queue_open(worker, verbs_queue(queue)))
			return -1;
	return 0;
}

int verbs_describe(struct worker *base, struct address *ours)
{
	struct verbs_worker *worker = verbs_worker(base);
	const struct test_config *cfg = &base->cfg;
	uint32_t receives = cfg->recv_depth / (worker->srq ? cfg->queues : 1);

	ours->reads = verbs_reads_served(worker);
	/* Some receives wait to be posted again as a chain, and two may be taken by sync messages. */
	ours->receives = receives - MIN(receives, cfg->recv_batch + 1);
	worker->credit_step = MAX(ours->receives / CREDITS_PER_WINDOW, 1);
	ours->cm_port = worker->cm.listener ? be16toh(rdma_get_src_port(worker->cm.listener)) : 0;
	for (size_t i = 0; i < cfg->queues; i++) {
		const struct verbs_queue *queue = verbs_queue_at(worker, i);
		struct queue_address *address = &ours->queues[i];

		*address = (struct queue_address){ .number = queue->conn.qp ? queue->conn.qp->qp_num : 0,
						   .psn = queue->psn };
		if (worker->xrcd) {
			address->target_number = queue->target.qp->qp_num;
			errno = ibv_get_srq_num(queue->receives->srq, &address->srq_number);
			if (errno)
				return verbs_cannot(worker, "tell the number of an SRQ");
		}
		if (cfg->credited) {
			address->memory = (uintptr_t)worker->credit_buffer.base + i * sizeof(struct credits);
			address->key = worker->credit_mr->rkey;
		} else if (verbs_remote_access(cfg)) {
			address->memory = (uintptr_t)queue->base.target;
			address->key = queue->regions->target->rkey;
		}
	}
	for (size_t i = 0; i < ours->key_count && !op_is_send(cfg->op) && verbs_remote_access(cfg); i++)
		ours->keys[i] = worker->regions[i].target->rkey;
	return 0;
}

/* rdma_cm may have lowered the number, and mlx5 rounds it up to a power of two. */
static void learn_reads(struct verbs_worker *worker)
{
	struct ibv_qp_attr attr = { 0 };

	if (ibv_query_qp(verbs_queue_at(worker, 0)->conn.qp, &attr, IBV_QP_MAX_QP_RD_ATOMIC,
			 &(struct ibv_qp_init_attr){ 0 }) == 0)
		worker->reads = attr.max_rd_atomic ?: worker->reads;
}

static int connect_queues(struct verbs_worker *worker, const struct address *theirs)
{
	for (size_t i = 0; i < worker->base.cfg.queues; i++)
		if (worker_flags(&worker->base) & WORKER_QUIT ||
		    verbs_queue_connect(worker, verbs_queue_at(worker, i), &theirs->queues[i]))
			return -1;
	return 0;
}

int verbs_connect(struct worker *base, const struct address *theirs)
{
	struct verbs_worker *worker = verbs_worker(base);

	/* Through rdma_cm, an anonymous peer states its limit only as it connects. */
	worker->reads = MIN(MIN(theirs->reads ?: verbs_reads_served(worker), base->cfg.settings->reads),
			    (uint64_t)MIN(verbs_device(worker)->attr.max_qp_init_rd_atom, UINT8_MAX));
	if (uses_cm(worker->device) ? verbs_cm_connect(worker, theirs) : connect_queues(worker, theirs))
		return -1;
	if (op_fetches(base->cfg.op) && !uses_datagrams(worker))
		learn_reads(worker);
	return 0;
}

void verbs_report(const struct worker *base, struct effective_settings *settings)
{
	const struct verbs_worker *worker = verbs_worker(base);
	const struct test_config *cfg = &base->cfg;
	const struct settings *asked = cfg->settings;

	TEXT_COPY(settings->qp_type, qp_type_names[asked->qp_type]);
	TEXT_COPY(settings->gpu_registration, worker->gpu_registration ?: "");
	settings->mtu = OPT_COUNT(given_or(worker->device->settings->mtu, verbs_device(worker)->mtu));
	settings->cm = OPT_FLAG(uses_cm(worker->device));
	settings->srq = OPT_FLAG(worker->srq != NULL);
	settings->credits = OPT_FLAG(cfg->credited);
	settings->thread_domain = OPT_FLAG(worker->parent_domain != NULL);
	settings->relaxed_ordering = OPT_FLAG(worker->relaxed);
	if (!cfg->sends)
		return;
	bool retries = !cfg->lossy && !uses_datagrams(worker) && worker->device->port.link != LINK_IWARP;

	TEXT_COPY(settings->post_api, post_api_names[worker->builds ? POST_WR : POST_CLASSIC]);
	settings->inlined = OPT_FLAG(cfg->size_bytes <= worker->granted_inline_bytes);
	settings->batch = OPT_COUNT(cfg->batch);
	settings->signal_every = OPT_COUNT(cfg->signal_every);
	settings->inline_bytes = (struct opt_count){ cfg->resizes, worker->granted_inline_bytes };
	if (op_fetches(cfg->op) && !uses_datagrams(worker))
		settings->reads = OPT_COUNT(worker->reads);
	settings->qp_timeout = (struct opt_count){ retries, (int64_t)asked->qp_timeout };
	settings->retries = (struct opt_count){ retries, (int64_t)asked->retries };
}

void verbs_close(struct worker *base)
{
	struct verbs_worker *worker = verbs_worker(base);

	for_each_queue(queue, base) {
		verbs_queue_close(worker, verbs_queue(queue));
		worker_advance(base, 1);
	}
	cm_close(&worker->cm);
	if (worker->srq)
		ibv_destroy_srq(worker->srq);
	if (worker->xrcd)
		ibv_close_xrcd(worker->xrcd);
	cq_close(worker->cq, worker->channel);
	verbs_deregister(worker);
	if (worker->parent_domain)
		ibv_dealloc_pd(worker->parent_domain);
	if (worker->thread_domain)
		ibv_dealloc_td(worker->thread_domain);
	free(worker->completions);
	free(worker->by_number);
	free(worker->requests);
	free(worker->entries);
	free(worker->receive_requests);
	free(worker->receive_entries);
}
