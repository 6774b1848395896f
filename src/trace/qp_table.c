/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives each QP its figures in the shared memory. Once that is full, closed QPs make room. */
#include "trace/qp_table.h"

#include "lib/keep_errno.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_FOLDS = 128 };

/* The child of a fork starts anew, and leaves its parent's figures alone. */
static struct closed_qps {
	pid_t pid;
	uint32_t count, room, fold_count;
	struct qp_stats **stats, *folds[MOST_FOLDS];
} closed;

static struct qp_stats unread;

static struct qp_stats *take_unused(void)
{
	struct qp_table *table = &tracer.tables->qps;
	uint64_t index = __atomic_fetch_add(&table->taken, 1, __ATOMIC_RELAXED);

	if (index >= MOST_QPS)
		return NULL;
	shm_offset_t *chunk = &table->chunks[index / QPS_IN_CHUNK];
	shm_offset_t offset = __atomic_load_n(chunk, __ATOMIC_ACQUIRE);

	if (!offset) {
		shm_offset_t made = stats_shm_allocate(tracer.shm, tracer.shm, QPS_IN_CHUNK * sizeof unread);

		if (__atomic_compare_exchange_n(chunk, &offset, made, false, __ATOMIC_ACQ_REL,
						__ATOMIC_ACQUIRE))
			offset = made;
	}
	if (!offset || !stats_shm_unprotect(tracer.shm))
		return NULL;
	return (struct qp_stats *)shm_at(tracer.shm, offset) + index % QPS_IN_CHUNK;
}

static struct qp_stats *fold_for(const struct qp_stats *stats)
{
	for (uint32_t i = 0; i < closed.fold_count; i++) {
		struct qp_stats *fold = closed.folds[i];

		if (fold->layer == stats->layer && fold->port == stats->port &&
		    strcmp(fold->device, stats->device) == 0)
			return fold;
	}
	return NULL;
}

static void fold_into(struct qp_stats *fold, const struct qp_stats *stats)
{
	fold->send.posted += requests_in(stats->send.posted);
	fold->send.bytes += stats->send.bytes;
	fold->recv.completed += requests_in(stats->recv.completed);
	fold->recv.bytes += stats->recv.bytes;
	fold->timed += stats->timed;
	fold->timed_ticks += stats->timed_ticks;
	fold->longest_ticks = MAX(fold->longest_ticks, stats->longest_ticks);
	fold->failed += stats->failed;
	fold->flushed += stats->flushed;
}

/* The first closed QP of each port stays, to hold the sum of the later ones. */
static struct qp_stats *take_closed(void)
{
	while (closed.count && closed.pid == getpid()) {
		struct qp_stats *stats = closed.stats[--closed.count], *fold = fold_for(stats);

		if (fold) {
			fold_into(fold, stats);
			return memset(stats, 0, sizeof *stats);
		}
		if (closed.fold_count < MOST_FOLDS) {
			stats->state = QP_FOLDED;
			closed.folds[closed.fold_count++] = stats;
		}
	}
	return NULL;
}

struct qp_stats *qp_stats_open(const char *device, enum qp_layer layer)
{
	KEEP_ERRNO;
	struct qp_stats *stats = take_unused() ?: take_closed();

	if (!stats) {
		__atomic_store_n(&tracer.shm->overflowed, 1, __ATOMIC_RELAXED);
		return &unread;
	}
	snprintf(stats->device, sizeof stats->device, "%s", device);
	stats->layer = layer;
	stats->pid = getpid();
	stats->rank = tracer.rank;
	__atomic_store_n(&stats->state, QP_OPEN, __ATOMIC_RELEASE);
	return stats;
}

static bool make_room_for_closed(void)
{
	if (closed.pid != getpid())
		closed = (struct closed_qps){ .pid = getpid(), .room = closed.room, .stats = closed.stats };
	if (closed.count < closed.room)
		return true;
	struct qp_stats **more = reallocarray(closed.stats, 2 * closed.room + 64, sizeof(struct qp_stats *));

	if (more) {
		closed.stats = more;
		closed.room = 2 * closed.room + 64;
	}
	return more;
}

void qp_stats_close(struct qp_stats *stats)
{
	KEEP_ERRNO;

	if (stats->state != QP_OPEN || stats->pid != (uint32_t)getpid())
		return;
	__atomic_store_n(&stats->state, QP_CLOSED, __ATOMIC_RELEASE);
	/* One that failed is what the user is looking for. */
	if (!stats->failure.at_ticks && make_room_for_closed())
		closed.stats[closed.count++] = stats;
}

void qp_stats_fail(struct qp_stats *stats, const struct qp_failure *failure)
{
	__atomic_fetch_add(&stats->failed, 1, __ATOMIC_RELAXED);
	if (!failure) {
		__atomic_fetch_add(&stats->flushed, 1, __ATOMIC_RELAXED);
		return;
	}
	HOLD_TRACER_LOCK;
	if (!stats->failure.at_ticks) {
		stats->failure = *failure;
		__atomic_store_n(&stats->failure.at_ticks, now_ticks(), __ATOMIC_RELEASE);
	}
}
