/* SPDX-License-Identifier: BSD-2-Clause */
/* A verbs worker and its QPs, for the files that set them up and drive them. */
#pragma once

#include "transport/verbs/cm.h"

enum { CREDITS_PER_WINDOW = 3, FIRST_DATAGRAM_BYTES = 4 };

/*
 * A request's wr_id is its verbs_queue's address, with one of these added unless it is a measured one. With
 * config_tracks_receives(), a receive has the offset of its slot in place of that address.
 */
enum { TAG_SYNC = 1, TAG_CREDIT = 2, TAG_RECEIVE = 3, TAG_MASK = 3 };

/* What each request must say of where it goes. */
enum addressing { TO_PEER, TO_AH, TO_SRQ };

/* The private data of an rdma_cm request, big-endian. */
struct request_data {
	uint32_t ordinal; /* the QP's index plus one, since requests can overtake each other */
	uint32_t qpn;	  /* which the listener of a datagram QP learns in no other way */
};

/* A chain of receives, posted again once that many have been used. */
struct receives {
	struct ibv_recv_wr *chain;
	struct ibv_srq *srq; /* where to, if not to the QP */
	uint64_t used, batch;
	uint64_t posted; /* counted only for a configuration that varies */
};

/* The receiver writes its count of messages into the sender's @granted, from its own @announced. */
struct credits {
	_Alignas(CACHE_LINE) uint32_t granted;
	uint32_t announced;
};

/* The registrations of the same part of both buffers. */
struct region {
	struct ibv_mr *source, *target;
};

struct verbs_queue {
	struct queue base;
	struct verbs_conn conn;
	struct ibv_qp_ex *builder; /* set if it posts through ibv_wr_* */
	struct ibv_send_wr *ring;
	struct receives *receives, own_receives;
	struct receives *data_receives; /* the same, unless the measured messages take none */
	uint32_t receiver_qpn;		/* of the QP that receives */
	struct verbs_conn target;	/* with XRC, that QP */

	struct credits *credits;
	struct ibv_send_wr credit_request;
	struct ibv_sge credit_entry;
	uint32_t sent; /* against the credits */
	bool crediting;

	struct region *regions; /* its part of the worker's */
	uint64_t remote_memory;
	const uint64_t *remote_keys; /* for each region */
	bool joined;
	uint32_t psn, remote_qpn, remote_qkey, remote_srqn;
	struct ibv_ah *ah;
};

struct verbs_worker {
	struct worker base;
	struct ibv_cq *cq;
	struct ibv_cq_ex *cq_ex; /* the same CQ, if it is polled through ibv_start_poll() */
	struct ibv_wc *completions;
	int poll_batch;
	uint32_t variant;     /* which ibv_wr_* calls a request takes */
	uint32_t empty_bytes; /* the length that a receive of no payload reports */
	uint32_t credit_window, credit_step;

	struct ibv_xrcd *xrcd;
	struct ibv_srq *srq; /* that all QPs share */
	struct receives shared_receives, no_receives;
	struct verbs_queue **by_number; /* where a wr_id cannot tell the QP, an open hash table on qp_num */
	uint32_t number_mask;

	struct ibv_comp_channel *channel;
	bool armed;

	struct device *device;
	struct ibv_td *thread_domain;
	struct ibv_pd *parent_domain;
	struct region *regions;
	size_t region_count;
	const char *gpu_registration; /* how, if the buffers are a GPU's */
	struct ibv_mr *credit_mr, *null_mr;
	struct buffer credit_buffer;
	bool builds, relaxed;
	uint32_t granted_inline_bytes, reads, opened_queues;
	struct ibv_send_wr *requests;
	struct ibv_recv_wr *receive_requests;
	struct ibv_sge *entries, *receive_entries;

	union ibv_gid group; /* of multicast */
	struct cm cm;
	struct request_data request;
};

static inline struct verbs_worker *verbs_worker(const struct worker *worker)
{
	return (struct verbs_worker *)worker;
}

static inline struct verbs_queue *verbs_queue(const struct queue *queue)
{
	return (struct verbs_queue *)queue;
}

static inline struct verbs_queue *verbs_queue_at(const struct verbs_worker *worker, size_t index)
{
	return verbs_queue(worker_queue(&worker->base, index));
}

static inline struct verbs_device *verbs_device(const struct verbs_worker *worker)
{
	return worker->device->own;
}

static inline bool uses_datagrams(const struct verbs_worker *worker)
{
	return settings_qp(worker->base.cfg.settings)->datagram;
}

/* The reads and atomics that each QP takes from its peer at once. */
static inline uint32_t verbs_reads_served(const struct verbs_worker *worker)
{
	const struct test_config *cfg = &worker->base.cfg;

	return MIN(op_fetches(cfg->op) ? cfg->settings->reads : 1, worker->device->caps.max_reads);
}

/* The QP that a message came to. */
static ALWAYS_INLINE struct verbs_queue *verbs_receiver(const struct verbs_worker *worker,
							const struct ibv_wc *wc)
{
	uint32_t slot = wc->qp_num;

	if (likely(!worker->by_number))
		return (struct verbs_queue *)(uintptr_t)(wc->wr_id - TAG_RECEIVE);
	while (worker->by_number[slot & worker->number_mask]->receiver_qpn != wc->qp_num)
		slot++;
	return worker->by_number[slot & worker->number_mask];
}

#define REQUEST_VARIANT(op, inlined, addressing) (2 * OP_COUNT * (addressing) + 2 * (op) + (inlined))

/* worker.c */
int verbs_open(struct worker *base, struct device *device);
int verbs_describe(struct worker *base, struct address *ours);
int verbs_connect(struct worker *base, const struct address *theirs);
void verbs_report(const struct worker *base, struct effective_settings *settings);
void verbs_close(struct worker *base);

/* worker_cm.c */
int verbs_cm_open(struct verbs_worker *worker);
int verbs_cm_connect(struct verbs_worker *worker, const struct address *theirs);

/* queue.c */
int verbs_create_srq(struct verbs_worker *worker, struct ibv_srq **srq);
int verbs_queue_open(struct verbs_worker *worker, struct verbs_queue *queue);
struct ibv_qp_attr verbs_queue_attributes(const struct verbs_worker *worker, const struct verbs_queue *queue);
void verbs_queue_index_by_number(struct verbs_worker *worker, struct verbs_queue *queue);
int verbs_queue_create_ah(struct verbs_worker *worker, struct verbs_queue *queue, struct ibv_ah_attr *route,
			  uint32_t qpn, uint32_t qkey);
int verbs_queue_connect(struct verbs_worker *worker, struct verbs_queue *queue,
			const struct queue_address *theirs);
void verbs_queue_close(struct verbs_worker *worker, struct verbs_queue *queue);

/* mr.c */
struct ibv_mr *mr_register(struct ibv_pd *pd, void *base, size_t bytes, unsigned access);
/* Returns 0 or an errno value. Takes NULL. */
int mr_deregister(struct ibv_mr *mr);
unsigned verbs_remote_access(const struct test_config *cfg);
int verbs_register(struct verbs_worker *worker);
void verbs_deregister(struct verbs_worker *worker);
/* Fails, for errno, with the locked-memory limit if that can be the cause. */
int verbs_cannot(struct verbs_worker *worker, const char *what);

/* requests.c */
int verbs_fill_receives(struct verbs_worker *worker, struct verbs_queue *queue);
int verbs_arm(struct worker *base, const struct address *theirs);

/* For a configuration that varies: these rewrite requests just before they are posted. */
int verbs_vary_sends(struct verbs_worker *worker, struct verbs_queue *queue, uint32_t count);
void verbs_vary_receives(const struct verbs_worker *worker, struct verbs_queue *queue,
			 struct ibv_recv_wr *chain);
