/* SPDX-License-Identifier: BSD-2-Clause */
/* What the loops do off their fast path: stopping, idling and marking time. */
#include "loop/worker.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <time.h>

enum { POLLS_PER_CLOCK_READ = 256 };
#define NAP_NS (50 * MICROSECOND)

int lane_on_note(struct lane *lane, struct queue *queue, uint32_t word)
{
	queue->notes++;
	if (lane->shape.blank)
		word = queue->heard + 1;
	if (word & NOTE_CHECK)
		return lane->after_check_note ? lane->after_check_note(lane, queue, word) : 0;
	lane_advance(lane, word > queue->heard);
	queue->repeated |= word <= queue->heard;
	queue->heard = MAX(queue->heard, word);
	lane->noted = queue;
	return 0;
}

int lane_try_note(struct lane *lane, struct queue *queue, uint32_t word)
{
	int sent = queue->noting ? 0 : lane->loops->note(lane, queue, word);

	queue->noting |= sent > 0;
	return sent;
}

static int send_owed_notes(struct lane *lane)
{
	lane->flags &= ~LANE_OWES;
	for_each_queue(queue, lane) {
		int sent = queue->owed_note ? lane_try_note(lane, queue, queue->owed_note) : 1;

		if (sent < 0)
			return -1;
		if (sent)
			queue->owed_note = 0;
		else
			lane->flags |= LANE_OWES;
	}
	return 0;
}

void lane_give_each(struct lane *lane, uint64_t count)
{
	for_each_queue(queue, lane) {
		queue->left = count;
		if (lane->shape.test == TEST_BW)
			lane_enlist(lane, queue);
	}
}

/* The clock is read only as a wait begins and ends, when there is nothing else to do. */
static void time_stall(struct lane *lane, bool waiting)
{
	if (waiting == (lane->stalled_since_ticks != 0))
		return;
	uint64_t now = rdmm_clock_read(&lane->clock);

	if (!waiting)
		lane->longest_stall_ticks = MAX(lane->longest_stall_ticks, now - lane->stalled_since_ticks);
	lane->stalled_since_ticks = waiting ? now : 0;
}

/* Each queue posts at most one more request, whose completion accounts for any unsignalled ones. */
static void wind_down(struct lane *lane)
{
	if (lane->winding_down)
		return;
	lane->winding_down = true;
	for_each_queue(queue, lane) {
		bool settled = lane->shape.test == TEST_BW && queue->left &&
			       queue->cursor % lane->shape.signal_every == 0;

		queue->left = settled ? 0 : MIN(queue->left, 1);
	}
}

void lane_set_patience(struct lane *lane, uint64_t ns)
{
	lane->patience_ns = ns;
	lane->waiting_since_ns = 0;
	if (ns == UNSET)
		lane->flags &= ~LANE_IMPATIENT;
	else
		lane->flags |= LANE_IMPATIENT;
}

static bool patience_is_over(struct lane *lane, unsigned flags)
{
	bool spinning = !(flags & (LANE_SLEEPS | LANE_YIELDS | LANE_NAPS));

	if (spinning && ++lane->idle_polls % POLLS_PER_CLOCK_READ)
		return false;
	uint64_t now_ns = rdmm_monotonic_ns();

	if (!lane->waiting_since_ns)
		lane->waiting_since_ns = now_ns;
	return now_ns - lane->waiting_since_ns > lane->patience_ns;
}

int lane_heed(struct lane *lane, enum lane_state state)
{
	unsigned flags = lane_flags(lane);

	if (flags & LANE_QUIT)
		return LANE_ENDED;
	if (flags & LANE_STOP_WARMUP)
		lane->flags &= ~LANE_STOP_WARMUP;
	if (flags & LANE_STOP || (flags & LANE_STOP_WARMUP && lane->warming))
		wind_down(lane);
	if (flags & LANE_READ) {
		lane_update_off_cpu(lane);
		lane_take_reading(lane, rdmm_clock_read(&lane->clock));
	}
	if (flags & LANE_OWES)
		return send_owed_notes(lane);
	if (flags & LANE_TIMES_STALLS)
		time_stall(lane,
			   state != LANE_BUSY && (lane->first_ready || lane->completed != lane->posted));
	if (state == LANE_BUSY) {
		lane->waiting_since_ns = 0;
		return 0;
	}
	if (state == LANE_IDLE && flags & LANE_IMPATIENT && patience_is_over(lane, flags))
		return LANE_GAVE_UP;
	if (flags & (LANE_SLEEPS | LANE_YIELDS) && lane->shape.test == TEST_BW)
		lane_on_wait(lane);
	if (flags & LANE_NAPS)
		nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
	else if (flags & LANE_SLEEPS && state == LANE_IDLE)
		return lane->loops->sleep(lane, flags & (LANE_IMPATIENT | LANE_DOZES) ? 1 : -1);
	else if (flags & (LANE_YIELDS | LANE_SLEEPS))
		sched_yield();
	return 0;
}

int lane_tick_over(struct lane *lane)
{
	return lane->loops->poll(lane) < 0 ? -1 : lane_heed(lane, LANE_BLOCKED);
}

int lane_wait_for(struct lane *lane, int fd, int timeout_ms)
{
	struct pollfd fds[] = { { fd, POLLIN, 0 }, { lane->wake_fd, POLLIN, 0 } };

	if (poll(fds, ARRAY_SIZE(fds), timeout_ms) < 0 && errno != EINTR)
		return fail(&lane->error, "system", NULL, "cannot wait for an event: %m");
	return fds[0].revents != 0;
}
