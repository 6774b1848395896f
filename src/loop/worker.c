/* SPDX-License-Identifier: BSD-2-Clause */
/* Small operations on a worker's state. */
#include "loop/worker.h"

#include <errno.h>
#include <poll.h>

int worker_on_sync(struct worker *worker, struct queue *queue, uint32_t word)
{
	queue->syncs_received++;
	if (worker->cfg.counts_syncs)
		word = queue->sync_seen + 1;
	if (word & SYNC_CHECK)
		return worker->after_check_sync ? worker->after_check_sync(worker, queue, word) : 0;
	worker_advance(worker, word > queue->sync_seen);
	queue->repeated |= word <= queue->sync_seen;
	queue->sync_seen = MAX(queue->sync_seen, word);
	worker->sync_arrival = queue;
	return 0;
}

int worker_try_sync(struct worker *worker, struct queue *queue, uint32_t word)
{
	int sent = queue->sync_inflight ? 0 : worker->loops->send_sync(worker, queue, word);

	queue->sync_inflight |= sent > 0;
	return sent;
}

void worker_give_each(struct worker *worker, uint64_t count)
{
	for_each_queue(queue, worker) {
		queue->left = count;
		if (worker->cfg.test == TEST_BW)
			worker_make_ready(worker, queue);
	}
}

void worker_limit_waits(struct worker *worker, uint64_t ns)
{
	worker->wait_limit_ns = ns;
	worker->waiting_since_ns = 0;
	if (ns == UNSET)
		worker->flags &= ~WORKER_LIMITS_WAITS;
	else
		worker->flags |= WORKER_LIMITS_WAITS;
}

int worker_wait_for(struct worker *worker, int fd, int timeout_ms)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { worker->wake_fd, POLLIN, 0 } };

	if (poll(fds, ARRAY_SIZE(fds), timeout_ms) < 0 && errno != EINTR)
		return fail(&worker->error, "system", NULL, "cannot wait for an event: %m");
	return fds[0].revents != 0;
}

/* A stretch counts only what was posted after it began and complete before it ended. */
double marks_peak(const struct marks *marks)
{
	const struct stream_mark *end = marks->at + marks->count;
	double best = 0;

	for (const struct stream_mark *from = marks->at; from < end; from++)
		for (const struct stream_mark *to = from + 1; to < end; to++)
			if (to->completed > from->posted && to->ticks > from->ticks)
				best = MAX(best, (double)(to->completed - from->posted) /
							 (double)(to->ticks - from->ticks));
	return best;
}
