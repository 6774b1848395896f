/* SPDX-License-Identifier: BSD-2-Clause */
/* What the loops do off their fast path: stopping, idling and taking readings. */
#include "loop/flags.h"

#include "loop/records.h"

#include <sched.h>
#include <time.h>

enum { POLLS_PER_CLOCK_READ = 256 };
#define NAP_NS (50 * MICROSECOND)

static int send_pending_syncs(struct worker *worker)
{
	worker->flags &= ~WORKER_SYNC_PENDING;
	for_each_queue(queue, worker) {
		int sent = queue->pending_sync ? worker_try_sync(worker, queue, queue->pending_sync) : 1;

		if (sent < 0)
			return -1;
		if (sent)
			queue->pending_sync = 0;
		else
			worker->flags |= WORKER_SYNC_PENDING;
	}
	return 0;
}

/* The clock is read only as a wait begins and ends, when there is nothing else to do. */
static void time_stall(struct worker *worker, bool waiting)
{
	if (waiting == (worker->stalled_since_ticks != 0))
		return;
	uint64_t now = rdmm_clock_read(&worker->clock);

	if (!waiting)
		worker->longest_stall_ticks =
			MAX(worker->longest_stall_ticks, now - worker->stalled_since_ticks);
	worker->stalled_since_ticks = waiting ? now : 0;
}

/* Each QP posts at most one more request, whose completion accounts for any unsignalled ones. */
static void wind_down(struct worker *worker)
{
	if (worker->winding_down)
		return;
	worker->winding_down = true;
	for_each_queue(queue, worker) {
		bool settled = worker->cfg.test == TEST_BW && queue->left &&
			       queue->cursor % worker->cfg.signal_every == 0;

		queue->left = settled ? 0 : MIN(queue->left, 1);
	}
}

static bool wait_is_over(struct worker *worker, unsigned flags)
{
	bool spinning = !(flags & (WORKER_SLEEPS | WORKER_YIELDS | WORKER_NAPS));

	if (spinning && ++worker->idle_polls % POLLS_PER_CLOCK_READ)
		return false;
	uint64_t now_ns = rdmm_monotonic_ns();

	if (!worker->waiting_since_ns)
		worker->waiting_since_ns = now_ns;
	return now_ns - worker->waiting_since_ns > worker->wait_limit_ns;
}

int worker_check_flags(struct worker *worker, enum worker_state state)
{
	unsigned flags = worker_flags(worker);

	if (flags & WORKER_QUIT)
		return -1;
	if (flags & WORKER_STOP_WARMUP)
		worker->flags &= ~WORKER_STOP_WARMUP;
	if (flags & WORKER_STOP || (flags & WORKER_STOP_WARMUP && worker->warming))
		wind_down(worker);
	if (flags & WORKER_READ) {
		worker_update_off_cpu(worker);
		worker_take_reading(worker, rdmm_clock_read(&worker->clock));
	}
	if (flags & WORKER_SYNC_PENDING)
		return send_pending_syncs(worker);
	if (flags & WORKER_TIMES_STALLS)
		time_stall(worker, state != WORKER_BUSY &&
					   (worker->first_ready || worker->completed != worker->posted));
	if (state == WORKER_BUSY) {
		worker->waiting_since_ns = 0;
		return 0;
	}
	worker->timed_out =
		state == WORKER_IDLE && flags & WORKER_LIMITS_WAITS && wait_is_over(worker, flags);
	if (worker->timed_out)
		return -1;
	if (flags & (WORKER_SLEEPS | WORKER_YIELDS) && worker->cfg.test == TEST_BW)
		worker_on_wait(worker);
	if (flags & WORKER_NAPS)
		nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
	else if (flags & WORKER_SLEEPS && state == WORKER_IDLE)
		return worker->loops->sleep(worker,
					    flags & (WORKER_LIMITS_WAITS | WORKER_SLEEPS_BRIEFLY) ? 1 : -1);
	else if (flags & (WORKER_YIELDS | WORKER_SLEEPS))
		sched_yield();
	return 0;
}

int worker_poll_once(struct worker *worker)
{
	return worker->loops->poll(worker) < 0 ? -1 : worker_check_flags(worker, WORKER_BLOCKED);
}

int worker_drain(struct worker *worker)
{
	while (worker->completed != worker->posted)
		if (worker_poll_once(worker))
			return -1;
	return 0;
}

int worker_send_sync(struct worker *worker, struct queue *queue, uint32_t word)
{
	int sent;

	while (!(sent = worker_try_sync(worker, queue, word)))
		if (worker_poll_once(worker))
			return -1;
	return sent < 0 ? -1 : 0;
}
