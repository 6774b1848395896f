/* SPDX-License-Identifier: BSD-2-Clause */
/* What the tracer counts for each QP, in the memory that it shares with `rdmameter trace`. */
#pragma once

#include "lib/stats_shm.h"

/*
 * One addition counts a request twice. The low 44 bits of a word count every request. The high 20 count
 * those that will complete, and wrap: they number the requests, and no queue is that deep.
 */
enum { NUMBER_SHIFT = 44 };

#define ONE_NUMBER (1ULL << NUMBER_SHIFT)
#define UNSIGNALLED_REQUEST 1ULL
#define SIGNALLED_REQUEST (ONE_NUMBER + 1)

static inline uint64_t requests_in(uint64_t word)
{
	return word & (ONE_NUMBER - 1);
}

struct queue_stats {
	_Alignas(8) uint64_t completed, posted; /* such words; only a receive queue counts all completions */
	uint64_t bytes;				/* posted to a send queue, or received */
};

/* The signalled requests whose completions the program has not had. */
static inline uint32_t queue_outstanding(const struct queue_stats *queue)
{
	uint64_t completed = __atomic_load_n(&queue->completed, __ATOMIC_RELAXED) & -ONE_NUMBER;
	int64_t ahead = (int64_t)(__atomic_load_n(&queue->posted, __ATOMIC_RELAXED) - completed);

	return ahead > 0 ? (uint32_t)(ahead >> NUMBER_SHIFT) : 0;
}

enum request_source {
	REQUEST_UNKNOWN,
	REQUEST_EXACT,
	REQUEST_GUESSED, /* the one that failed left no stamp, so this is the latest that did */
};

/* A QP's first failed completion, other than a flush. */
struct qp_failure {
	_Alignas(8) uint64_t at_ticks; /* 0 if there was none */
	uint64_t bytes;
	uint32_t status, vendor_error; /* for libfabric, an errno and the provider's own */
	uint32_t kind, source;	       /* of message; enum request_source */
};

enum qp_state { QP_UNUSED, QP_OPEN, QP_CLOSED, QP_FOLDED /* the sum of closed ones that had to make room */ };

enum qp_layer {
	LAYER_VERBS,
	LAYER_LIBFABRIC,       /* not a QP, but what an endpoint has sent to one peer */
	LAYER_UNDER_LIBFABRIC, /* a provider's QP, whose traffic an endpoint has counted too */
};

enum { ADDRESS_BYTES = 88 };

struct qp_stats {
	_Alignas(64) struct queue_stats send;
	uint64_t timed, timed_ticks, longest_ticks; /* from post to completion, on the send queue */
	uint64_t failed;			    /* completions, with the flushed ones */
	uint64_t flushed;
	struct queue_stats recv;
	struct qp_failure failure;
	uint32_t state, layer, pid, port, qp_num, peer_qp_num;
	uint32_t unpaired; /* its completions do not say that they are its own */
	int32_t rank;	   /* or -1 */
	char device[64], address[ADDRESS_BYTES], peer[ADDRESS_BYTES]; /* "" if not known */
};

enum { QPS_IN_CHUNK = 64, QP_CHUNKS = 2048, MOST_QPS = QPS_IN_CHUNK * QP_CHUNKS };

struct qp_table {
	_Alignas(8) uint64_t taken; /* may pass MOST_QPS */
	shm_offset_t chunks[QP_CHUNKS];
};
