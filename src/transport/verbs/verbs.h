/* SPDX-License-Identifier: BSD-2-Clause */
/* The verbs transport's own types, shared between its files. */
#pragma once

#include "transport/transport.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

enum {
	UD_QKEY = 0x11111111,
	HOP_LIMIT = 64,
	PSN_MASK = 0xffffff,
	RNR_RETRY_FOREVER = 7,
	RNR_TIMER_10_US = 1,
	CREDITS_PER_WINDOW = 3,
	INTRODUCTION_BYTES = 4
};

enum { VENDOR_BROADCOM = 0x14e4 };

/* A request's wr_id is its queue's address, with one of these added unless it is a measured one. */
enum { TAG_SYNC = 1, TAG_CREDIT = 2, TAG_RECEIVE = 3, TAG_MASK = 3 };

struct verbs_device {
	struct ibv_context *context;
	struct ibv_context **cm_contexts; /* rdma_cm's, which ours is one of if it is used */
	struct ibv_pd *pd;
	struct ibv_device_attr attr;
	uint16_t pkey_index;
	uint32_t mtu; /* of the path */
};

/* A chain of receives, posted again once that many have been used. */
struct receives {
	struct ibv_recv_wr *chain;
	uint32_t used;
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
	struct ibv_qp *qp;
	struct ibv_qp_ex *builder; /* set if it posts through ibv_wr_* */
	struct ibv_send_wr *ring;
	struct receives *receives, own_receives;

	struct credits *credits;
	struct ibv_send_wr credit_request;
	struct ibv_sge credit_entry;
	uint32_t sent; /* against the credits */
	bool crediting;

	struct region *regions; /* its part of the worker's */
	uint64_t remote_memory;
	const uint64_t *remote_keys; /* for each region */
	bool joined;
	uint32_t psn, remote_qpn, remote_qkey;
	struct ibv_ah *ah;
	struct rdma_cm_id *id;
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

	struct ibv_srq *srq;
	struct receives shared_receives;
	struct verbs_queue **by_number; /* with a shared queue, an open hash table on qp_num */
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

	struct rdma_event_channel *cm_channel;
	struct rdma_cm_id *listener;
};

static inline struct verbs_worker *verbs_worker(const struct worker *worker)
{
	return (struct verbs_worker *)worker;
}

static inline struct verbs_queue *verbs_queue(const struct queue *queue)
{
	return (struct verbs_queue *)queue;
}

static inline struct verbs_device *verbs_device(const struct verbs_worker *worker)
{
	return worker->device->own;
}

static inline bool uses_cm(const struct device *device)
{
	return device->settings->cm || device->port.link == LINK_IWARP;
}

static inline bool uses_datagrams(const struct verbs_worker *worker)
{
	return worker->base.cfg.settings->qp_type == QP_UD;
}

/* How long a sender is told to wait when its message finds no receive. */
static inline uint8_t rnr_timer(const struct settings *settings)
{
	return settings->tuning.rnr_timer ?: RNR_TIMER_10_US;
}

/* The queue that a message came to. */
static ALWAYS_INLINE struct verbs_queue *verbs_receiver(const struct verbs_worker *worker,
							const struct ibv_wc *wc)
{
	uint32_t slot = wc->qp_num;

	if (likely(!worker->srq))
		return (struct verbs_queue *)(uintptr_t)(wc->wr_id - TAG_RECEIVE);
	while (worker->by_number[slot & worker->number_mask]->qp->qp_num != wc->qp_num)
		slot++;
	return worker->by_number[slot & worker->number_mask];
}

#define REQUEST_VARIANT(op, inlined, datagram) (4 * (op) + 2 * (inlined) + (datagram))

/* Why a call failed. Providers return an errno value, its negative, or -1 with errno set. */
static inline int verbs_errno(int status)
{
	return status == -1 ? errno : status < 0 ? -status : status;
}

/* Gets and acknowledges a completion event. Returns 1, 0 if there is none, or -1. */
static inline int verbs_take_event(struct ibv_comp_channel *channel, struct error *err)
{
	struct ibv_cq *cq;

	if (ibv_get_cq_event(channel, &cq, &(void *){ NULL }))
		return errno == EAGAIN ? 0 : fail(err, "device", NULL, "cannot get an event: %m");
	ibv_ack_cq_events(cq, 1);
	return 1;
}

static inline int mtu_bytes(enum ibv_mtu mtu)
{
	return 128 << mtu;
}

/* ports.c */
const char *port_state_name(enum ibv_port_state state);
enum link link_of_gid(const struct ibv_context *context, const struct ibv_gid_entry *entry);

/* device.c */
int verbs_open_device(struct device *device, struct error *err);
void verbs_describe_device(const struct device *device, struct device_facts *facts);
int verbs_check_device(struct device *device, struct error *err);
void verbs_explain(struct device *device, char *text, size_t room);
void verbs_close_device(struct device *device);

/* worker.c */
int verbs_open(struct worker *base, struct device *device);
int verbs_describe(struct worker *base, struct address *ours);
void verbs_report(const struct worker *base, struct effective_settings *settings);
void verbs_close(struct worker *base);
/* Fails, for errno, with the locked-memory limit if that can be the cause. */
int verbs_cannot(struct verbs_worker *worker, const char *what);

/* regions.c */
unsigned verbs_remote_access(const struct test_config *cfg);
int verbs_register(struct verbs_worker *worker);
void verbs_deregister(struct verbs_worker *worker);

/* introduce.c */
/* Due as soon as @queue is connected: a stock listener takes no further request until it has this. */
int verbs_introduce(struct verbs_worker *worker, const struct verbs_queue *queue);
int verbs_await_introductions(struct verbs_worker *worker);

/* queue.c */
int verbs_queue_open(struct verbs_worker *worker, struct verbs_queue *queue);
int verbs_queue_aim_datagrams(struct verbs_worker *worker, struct verbs_queue *queue,
			      struct ibv_ah_attr *route);
struct ibv_ah_attr verbs_route(const struct verbs_worker *worker, const struct verbs_queue *queue);
struct ibv_ah_attr verbs_route_of(const struct device *device, const struct settings *settings,
				  uint32_t index);
int verbs_connect(struct worker *base, const struct address *theirs);
void verbs_queue_close(struct verbs_worker *worker, struct verbs_queue *queue);
uint32_t verbs_reads_served(const struct verbs_worker *worker);

/* requests.c */
/* The first post of @chain, to @srq if there is one. A receive with no entries must point at an empty one. */
int verbs_offer_receives(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *chain);
int verbs_stock_receives(struct verbs_worker *worker, struct verbs_queue *queue);
int verbs_arm(struct worker *base, const struct address *theirs);

/* For a configuration that varies: these rewrite requests just before they are posted. */
int verbs_vary_sends(struct verbs_worker *worker, struct verbs_queue *queue, uint32_t count);
void verbs_vary_receives(const struct verbs_worker *worker, struct verbs_queue *queue,
			 struct ibv_recv_wr *chain);

/* cm.c */
int cm_open(struct verbs_worker *worker);
int cm_connect(struct verbs_worker *worker, const struct address *theirs);
void cm_close(struct verbs_worker *worker);
