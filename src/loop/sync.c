/* SPDX-License-Identifier: BSD-2-Clause */
/* Sync messages: how the two ends keep in step without leaving the data path. */
#include "loop/sync.h"

#include <sys/random.h>

#define FIRST_REPEAT_NS (250 * MICROSECOND)
#define LONGEST_REPEAT_NS (100 * MILLISECOND)

static int tell(struct worker *worker, struct queue *queue, uint32_t number)
{
	for (;;) {
		int sent = worker_try_sync(worker, queue, number);

		if (sent) {
			queue->told = number;
			queue->repeated = false;
			return sent < 0 ? -1 : 0;
		}
		int rc = worker_tick_over(worker);

		if (rc)
			return rc;
	}
}

int sync_send(struct worker *worker, struct queues queues, uint32_t number)
{
	int rc = 0;

	for (struct queue *queue = queues.first; queues.count-- && !rc; queue = queue->neighbour)
		rc = tell(worker, queue, number);
	return rc;
}

/* Waits for a sync message. A stream's receives are replaced on the way; a late answer to a ping is dropped.
 */
static int next_sync(struct worker *worker)
{
	int rc = worker->loops->sink(worker);

	worker->sync_arrival = worker->arrival = NULL;
	return rc;
}

static int answer_repeats(struct worker *worker)
{
	int rc = 0;

	if (!worker->cfg.lossy)
		return 0;
	for_each_queue(queue, worker)
		if (!rc && queue->repeated && queue->told)
			rc = tell(worker, queue, queue->told);
	return rc;
}

/* Drops the leading queues that have heard @number. Returns whether any are left. */
static bool still_waiting(struct queues *queues, uint32_t number)
{
	for (; queues->count && queues->first->heard >= number; queues->count--)
		queues->first = queues->first->neighbour;
	return queues->count;
}

int sync_wait(struct worker *worker, struct queues queues, uint32_t number)
{
	int rc = 0;

	while (!rc && still_waiting(&queues, number))
		rc = next_sync(worker) ?: answer_repeats(worker);
	return rc;
}

int sync_idle(struct worker *worker)
{
	int rc = 0;

	while (!rc)
		rc = next_sync(worker) ?: answer_repeats(worker);
	return rc;
}

static int tell_again(struct worker *worker, struct queues queues, uint32_t number)
{
	int rc = 0;

	for (struct queue *queue = queues.first; queues.count-- && !rc; queue = queue->neighbour)
		if (queue->heard < number)
			rc = tell(worker, queue, number);
	return rc;
}

int sync_exchange(struct worker *worker, struct queues queues, uint32_t number)
{
	uint64_t usual_ns = worker->patience_ns, wait_ns = FIRST_REPEAT_NS;
	int rc = sync_send(worker, queues, number);

	while (!rc && still_waiting(&queues, number)) {
		worker_set_patience(worker, worker->cfg.lossy ? wait_ns : UNSET);
		rc = next_sync(worker);
		if (rc == WORKER_GAVE_UP) {
			wait_ns = MIN(2 * wait_ns, LONGEST_REPEAT_NS);
			rc = tell_again(worker, queues, number);
		}
	}
	worker_set_patience(worker, usual_ns);
	worker->sync_arrival = NULL;
	return rc;
}

static int challenge(struct worker *worker, struct queues handshake_done)
{
	uint32_t word = 0;

	if (!worker->cfg.blank && getrandom(&word, sizeof word, 0) != sizeof word)
		return fail(&worker->error, "system", NULL, "cannot get a random word: %m");
	/* Later sync messages count up from it, so it leaves them half the range. */
	worker->sync_number = (word & SYNC_NUMBER) + 1;
	int rc = sync_exchange(worker, handshake_done, worker->sync_number);

	if (!rc && worker->queues->heard != worker->sync_number)
		return fail(&worker->error, "protocol", NULL, "the peer echoed the wrong word");
	return rc;
}

int sync_handshake(struct worker *worker)
{
	struct queues handshake_done = { worker->queues,
					 worker->cfg.handshakes_on_every_queue ? worker->cfg.queues : 1 };

	if (config_challenges(&worker->cfg))
		return challenge(worker, handshake_done);
	int rc = sync_wait(worker, handshake_done, 1);

	worker->sync_number = worker->queues->heard;
	return rc ?: sync_send(worker, handshake_done, worker->sync_number) ?: sync_idle(worker);
}
