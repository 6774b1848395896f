/* SPDX-License-Identifier: BSD-2-Clause */
/* What a lane notes down as it runs: marks for the peak, readings for a sampler, and a log of samples. */
#include "host/cpus.h"
#include "loop/walk.h"

enum { FIRST_MARK_DEPTHS = 4 };
#define OFF_CPU_CHECK_NS (10 * MILLISECOND)

static void add_mark(struct lane *lane, uint64_t ticks)
{
	lane->marks.at[lane->marks.count++] = (struct mark){ ticks, lane->posted, lane->completed };
}

static struct window totals(const struct lane *lane, uint64_t ticks)
{
	const struct shape *shape = &lane->shape;

	return (struct window){
		.closed_ticks = ticks,
		.sent = shape->test == TEST_LAT ? lane->exchanges
			: shape->sends		? lane->completed
						: lane->received,
		.received = lane->received,
		.lost = lane->lost,
		.bytes = walk_bytes_completed(lane),
		.off_cpu_ns = lane->off_cpu.total_ns,
	};
}

/* At first it looks more often than it keeps a mark, so that even a slow stream knows its last delivery. */
static void plan_next_mark(struct lane *lane)
{
	uint64_t kept = lane->marks.at[lane->marks.count - 1].completed + lane->mark_every;
	uint64_t soon = lane->completed + 1;

	if (lane->log_count == lane->log_room)
		soon += (lane->completed - lane->opened.completed) / 4;
	lane->next_mark = MIN(soon, kept);
}

void lane_start_records(struct lane *lane, uint64_t ticks)
{
	lane->marks.count = lane->log_count = 0;
	lane->turns = lane->waits = lane->longest_stall_ticks = lane->stalled_since_ticks = 0;
	lane->mark_every = (uint64_t)FIRST_MARK_DEPTHS * lane->shape.depth * lane->shape.queues;
	add_mark(lane, ticks);
	lane->opened = lane->logged = lane->delivered = lane->marks.at[0];
	plan_next_mark(lane);
	lane->read_at = totals(lane, ticks);
}

/* Completions that one poll found came, as far as anyone can tell, together. */
static void log_completions(struct lane *lane, uint64_t ticks)
{
	for (; lane->logged.completed < lane->completed; lane->logged.completed++) {
		lane_log(lane, ticks - lane->logged.ticks);
		lane->logged.ticks = ticks;
	}
}

/* When the marks run out, every other one goes and they come half as often, so any run fits. */
void lane_mark(struct lane *lane)
{
	uint64_t ticks = rdmm_clock_read(&lane->clock);

	lane->delivered = (struct mark){ ticks, lane->posted, lane->completed };
	if (lane->log_count < lane->log_room)
		log_completions(lane, ticks);
	if (lane->marks.count == MAX_MARKS) {
		for (size_t i = 1; i < MAX_MARKS / 2; i++)
			lane->marks.at[i] = lane->marks.at[2 * i];
		lane->marks.count = MAX_MARKS / 2;
		lane->mark_every *= 2;
	}
	if (lane->completed >= lane->marks.at[lane->marks.count - 1].completed + lane->mark_every)
		add_mark(lane, ticks);
	plan_next_mark(lane);
}

/* A stretch counts only what was posted after it began and complete before it ended. */
double marks_peak(const struct marks *marks)
{
	const struct mark *end = marks->at + marks->count;
	double best = 0;

	for (const struct mark *from = marks->at; from < end; from++)
		for (const struct mark *to = from + 1; to < end; to++)
			if (to->completed > from->posted && to->ticks > from->ticks)
				best = MAX(best, (double)(to->completed - from->posted) /
							 (double)(to->ticks - from->ticks));
	return best;
}

void lane_take_reading(struct lane *lane, uint64_t ticks)
{
	struct window now = totals(lane, MAX(ticks, lane->read_at.closed_ticks));
	struct rdmm_hist *full = lane->hist;

	lane->reading = (struct window){
		.opened_ticks = lane->read_at.closed_ticks,
		.closed_ticks = now.closed_ticks,
		.sent = now.sent - lane->read_at.sent,
		.received = now.received - lane->read_at.received,
		.lost = now.lost - lane->read_at.lost,
		.in_flight = lane->posted - lane->completed,
		.bytes = now.bytes - lane->read_at.bytes,
		.off_cpu_ns = now.off_cpu_ns - lane->read_at.off_cpu_ns,
		.longest_off_cpu_ns = lane->off_cpu.longest_ns,
		.whole = true,
	};
	lane->read_at = now;
	lane->read_marks = lane->marks;
	lane->marks.count = 0;
	add_mark(lane, now.closed_ticks);
	lane->hist = lane->read_hist;
	lane->read_hist = full;
	lane->flags &= ~LANE_READ;
}

void lane_forget_samples(struct lane *lane)
{
	lane->exchanges = lane->lost = 0;
	if (lane->hist && lane->hist->count)
		rdmm_hist_init(lane->hist, HIST_PRECISION);
}

void lane_start_off_cpu(struct lane *lane)
{
	struct off_cpu *off = &lane->off_cpu;

	off->began_ns = off->checked_ns = cpu_lost_ns(off->may_sleep);
	off->checked_ticks = rdmm_clock_read(&lane->clock);
	off->total_ns = off->longest_ns = 0;
}

void lane_update_off_cpu(struct lane *lane)
{
	struct off_cpu *off = &lane->off_cpu;
	int64_t lost_ns = cpu_lost_ns(off->may_sleep);

	off->total_ns = lost_ns - off->began_ns;
	off->longest_ns = MAX(off->longest_ns, lost_ns - off->checked_ns);
	off->checked_ns = lost_ns;
}

/* Asking the kernel takes a system call, so it is done seldom. */
void lane_on_wait(struct lane *lane)
{
	uint64_t now = rdmm_clock_read(&lane->clock);

	if ((double)(now - lane->off_cpu.checked_ticks) * lane->tick_ns < OFF_CPU_CHECK_NS)
		return;
	lane->off_cpu.checked_ticks = now;
	lane_update_off_cpu(lane);
}
