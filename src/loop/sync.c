/* SPDX-License-Identifier: BSD-2-Clause */
/* Notes: how the two ends keep in step without leaving the data path. */
#include "loop/sync.h"

#include <sys/random.h>

#define FIRST_REPEAT_NS (250 * MICROSECOND)
#define LONGEST_REPEAT_NS (100 * MILLISECOND)

static int tell(struct lane *lane, struct queue *queue, uint32_t number)
{
	for (;;) {
		int sent = lane_try_note(lane, queue, number);

		if (sent) {
			queue->told = number;
			queue->repeated = false;
			return sent < 0 ? -1 : 0;
		}
		int rc = lane_tick_over(lane);

		if (rc)
			return rc;
	}
}

int notes_tell(struct lane *lane, struct queues queues, uint32_t number)
{
	int rc = 0;

	for (struct queue *queue = queues.first; queues.count-- && !rc; queue = queue->neighbour)
		rc = tell(lane, queue, number);
	return rc;
}

/* Waits for a note. A stream's receives are replaced on the way; a late answer to a ping is dropped. */
static int next_note(struct lane *lane)
{
	int rc = lane->loops->sink(lane);

	lane->noted = lane->arrival = NULL;
	return rc;
}

static int answer_repeats(struct lane *lane)
{
	int rc = 0;

	if (!lane->shape.lossy)
		return 0;
	for_each_queue(queue, lane)
		if (!rc && queue->repeated && queue->told)
			rc = tell(lane, queue, queue->told);
	return rc;
}

/* Drops the leading queues that have heard @number. Returns whether any are left. */
static bool still_waiting(struct queues *queues, uint32_t number)
{
	for (; queues->count && queues->first->heard >= number; queues->count--)
		queues->first = queues->first->neighbour;
	return queues->count;
}

int notes_await(struct lane *lane, struct queues queues, uint32_t number)
{
	int rc = 0;

	while (!rc && still_waiting(&queues, number))
		rc = next_note(lane) ?: answer_repeats(lane);
	return rc;
}

int notes_linger(struct lane *lane)
{
	int rc = 0;

	while (!rc)
		rc = next_note(lane) ?: answer_repeats(lane);
	return rc;
}

static int tell_again(struct lane *lane, struct queues queues, uint32_t number)
{
	int rc = 0;

	for (struct queue *queue = queues.first; queues.count-- && !rc; queue = queue->neighbour)
		if (queue->heard < number)
			rc = tell(lane, queue, number);
	return rc;
}

int notes_ask(struct lane *lane, struct queues queues, uint32_t number)
{
	uint64_t usual_ns = lane->patience_ns, wait_ns = FIRST_REPEAT_NS;
	int rc = notes_tell(lane, queues, number);

	while (!rc && still_waiting(&queues, number)) {
		lane_set_patience(lane, lane->shape.lossy ? wait_ns : UNSET);
		rc = next_note(lane);
		if (rc == LANE_GAVE_UP) {
			wait_ns = MIN(2 * wait_ns, LONGEST_REPEAT_NS);
			rc = tell_again(lane, queues, number);
		}
	}
	lane_set_patience(lane, usual_ns);
	lane->noted = NULL;
	return rc;
}

static int challenge(struct lane *lane, struct queues greeted)
{
	uint32_t word = 0;

	if (!lane->shape.blank && getrandom(&word, sizeof word, 0) != sizeof word)
		return fail(&lane->error, "system", NULL, "cannot get a random word: %m");
	/* Later notes count up from it, so it leaves them half the range. */
	lane->notes = (word & NOTE_NUMBER) + 1;
	int rc = notes_ask(lane, greeted, lane->notes);

	if (!rc && lane->queues->heard != lane->notes)
		return fail(&lane->error, "protocol", NULL, "the peer echoed the wrong word");
	return rc;
}

int notes_greet(struct lane *lane)
{
	struct queues greeted = { lane->queues, lane->shape.greets_every_queue ? lane->shape.queues : 1 };

	if (shape_challenges(&lane->shape))
		return challenge(lane, greeted);
	int rc = notes_await(lane, greeted, 1);

	lane->notes = lane->queues->heard;
	return rc ?: notes_tell(lane, greeted, lane->notes) ?: notes_linger(lane);
}
