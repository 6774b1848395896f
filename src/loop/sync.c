/* SPDX-License-Identifier: BSD-2-Clause */
/* Sync messages: how the two ends keep in step without leaving the data path. */
#include "loop/sync.h"

#include "loop/flags.h"

#include <sys/random.h>

#define FIRST_REPEAT_NS (250 * MICROSECOND)
#define LONGEST_REPEAT_NS (100 * MILLISECOND)

static int send_one(struct worker *worker, struct queue *queue, uint32_t number)
{
	queue->sync_sent = number;
	if (worker_send_sync(worker, queue, number))
		return -1;
	queue->repeated = false;
	return 0;
}

/* On the QPs whose highest sync message from the peer is at most @most_received. */
static int send_some(struct worker *worker, struct queues queues, uint32_t number, uint32_t most_received)
{
	for (struct queue *queue = queues.first; queues.count--; queue = queue->neighbour)
		if (queue->sync_seen <= most_received && send_one(worker, queue, number))
			return -1;
	return 0;
}

int sync_send(struct worker *worker, struct queues queues, uint32_t number)
{
	return send_some(worker, queues, number, UINT32_MAX);
}

/* A stream's receives are replaced on the way. A late answer to a ping is dropped. */
static int await_sync(struct worker *worker)
{
	int rc = worker->loops->sink(worker);

	worker->sync_arrival = worker->arrival = NULL;
	return rc;
}

static int answer_repeats(struct worker *worker)
{
	for_each_queue(queue, worker)
		if (queue->repeated && queue->sync_sent && send_one(worker, queue, queue->sync_sent))
			return -1;
	return 0;
}

/* Drops the leading QPs that have received @number. Returns whether any are left. */
static bool still_waiting(struct queues *queues, uint32_t number)
{
	for (; queues->count && queues->first->sync_seen >= number; queues->count--)
		queues->first = queues->first->neighbour;
	return queues->count;
}

int sync_wait(struct worker *worker, struct queues queues, uint32_t number)
{
	while (still_waiting(&queues, number))
		if (await_sync(worker) || (worker->cfg.lossy && answer_repeats(worker)))
			return -1;
	return 0;
}

int sync_exchange(struct worker *worker, struct queues queues, uint32_t number)
{
	uint64_t usual_ns = worker->wait_limit_ns, wait_ns = FIRST_REPEAT_NS;
	int rc = sync_send(worker, queues, number);

	while (!rc && still_waiting(&queues, number)) {
		worker_limit_waits(worker, worker->cfg.lossy ? wait_ns : UNSET);
		rc = await_sync(worker);
		if (worker_timed_out(worker)) {
			wait_ns = MIN(2 * wait_ns, LONGEST_REPEAT_NS);
			rc = send_some(worker, queues, number, number - 1);
		}
	}
	worker_limit_waits(worker, usual_ns);
	worker->sync_arrival = NULL;
	return rc;
}

static int challenge(struct worker *worker, struct queues queues)
{
	uint32_t word = 0;

	if (!worker->cfg.counts_syncs && getrandom(&word, sizeof word, 0) != sizeof word)
		return fail(&worker->error, "system", NULL, "cannot get a random word: %m");
	/* Later sync messages count up from it, so it leaves them half the range. */
	worker->sync_number = (word & SYNC_NUMBER) + 1;
	if (sync_exchange(worker, queues, worker->sync_number))
		return -1;
	if (worker->queues->sync_seen != worker->sync_number)
		return fail(&worker->error, "protocol", NULL, "the peer echoed the wrong word");
	return 0;
}

static int echo(struct worker *worker, struct queues queues)
{
	if (sync_wait(worker, queues, 1))
		return -1;
	worker->sync_number = worker->queues->sync_seen;
	return sync_send(worker, queues, worker->sync_number) ? -1 : sync_idle(worker);
}

int sync_handshake(struct worker *worker)
{
	struct queues queues = { worker->queues,
				 worker->cfg.handshakes_on_every_queue ? worker->cfg.queues : 1 };
	int rc = config_challenges(&worker->cfg) ? challenge(worker, queues) : echo(worker, queues);

	return error_held(&worker->error) ? rc : 0;
}
