/* SPDX-License-Identifier: BSD-2-Clause */
/* What a worker records as it runs: marks for the peak, readings, samples, and time off its CPU. */
#include "loop/records.h"

#include "host/cpus.h"
#include "loop/walk.h"

enum { FIRST_MARK_DEPTHS = 4 };
#define OFF_CPU_CHECK_NS (10 * MILLISECOND)

static void add_mark(struct worker *worker, uint64_t ticks)
{
	worker->marks.at[worker->marks.count++] =
		(struct stream_mark){ ticks, worker->posted, worker->completed };
}

static struct window totals(const struct worker *worker, uint64_t ticks)
{
	const struct test_config *cfg = &worker->cfg;
	uint64_t streamed = cfg->sends ? worker->completed : worker->received;

	return (struct window){
		.closed_ticks = ticks,
		.sent = cfg->test == TEST_LAT ? worker->exchanges : streamed,
		.received = worker->received,
		.lost = worker->lost,
		.bytes = walk_bytes_completed(worker),
		.off_cpu_ns = worker->off_cpu.total_ns,
	};
}

/* At first it looks more often than it keeps a mark, so that even a slow stream knows its last delivery. */
static void plan_next_mark(struct worker *worker)
{
	uint64_t kept = worker->marks.at[worker->marks.count - 1].completed + worker->mark_every;
	uint64_t soon = worker->completed + 1;

	if (worker->log_count == worker->log_room)
		soon += (worker->completed - worker->opened.completed) / 4;
	worker->next_mark = MIN(soon, kept);
}

void worker_start_records(struct worker *worker, uint64_t ticks)
{
	worker->marks.count = worker->log_count = 0;
	worker->turns = worker->waits = worker->longest_stall_ticks = worker->stalled_since_ticks = 0;
	worker->mark_every = (uint64_t)FIRST_MARK_DEPTHS * worker->cfg.depth * worker->cfg.queues;
	add_mark(worker, ticks);
	worker->opened = worker->logged = worker->delivered = worker->marks.at[0];
	plan_next_mark(worker);
	worker->read_at = totals(worker, ticks);
}

/* Completions that one poll found came, as far as anyone can tell, together. */
static void log_completions(struct worker *worker, uint64_t ticks)
{
	for (; worker->logged.completed < worker->completed; worker->logged.completed++) {
		worker_log(worker, ticks - worker->logged.ticks);
		worker->logged.ticks = ticks;
	}
}

/* When the marks run out, every other one goes and they come half as often, so any run fits. */
void worker_mark(struct worker *worker)
{
	uint64_t ticks = rdmm_clock_read(&worker->clock);

	worker->delivered = (struct stream_mark){ ticks, worker->posted, worker->completed };
	if (worker->log_count < worker->log_room)
		log_completions(worker, ticks);
	if (worker->marks.count == MAX_MARKS) {
		for (size_t i = 1; i < MAX_MARKS / 2; i++)
			worker->marks.at[i] = worker->marks.at[2 * i];
		worker->marks.count = MAX_MARKS / 2;
		worker->mark_every *= 2;
	}
	if (worker->completed >= worker->marks.at[worker->marks.count - 1].completed + worker->mark_every)
		add_mark(worker, ticks);
	plan_next_mark(worker);
}

void worker_take_reading(struct worker *worker, uint64_t ticks)
{
	struct window now = totals(worker, MAX(ticks, worker->read_at.closed_ticks));
	struct rdmm_hist *full = worker->hist;

	worker->reading = (struct window){
		.opened_ticks = worker->read_at.closed_ticks,
		.closed_ticks = now.closed_ticks,
		.sent = now.sent - worker->read_at.sent,
		.received = now.received - worker->read_at.received,
		.lost = now.lost - worker->read_at.lost,
		.in_flight = worker->posted - worker->completed,
		.bytes = now.bytes - worker->read_at.bytes,
		.off_cpu_ns = now.off_cpu_ns - worker->read_at.off_cpu_ns,
		.longest_off_cpu_ns = worker->off_cpu.longest_ns,
		.whole = true,
	};
	worker->read_at = now;
	worker->read_marks = worker->marks;
	worker->marks.count = 0;
	add_mark(worker, now.closed_ticks);
	worker->hist = worker->read_hist;
	worker->read_hist = full;
	worker->flags &= ~WORKER_READ;
}

void worker_forget_samples(struct worker *worker)
{
	worker->exchanges = worker->lost = 0;
	if (!worker->hist || !worker->hist->count)
		return;
	rdmm_hist_init(worker->hist, HIST_PRECISION);
	*worker->slowest = (struct slowest){ 0 };
}

void worker_start_off_cpu(struct worker *worker)
{
	struct off_cpu *off = &worker->off_cpu;

	off->began_ns = off->checked_ns = cpu_lost_ns(off->may_sleep);
	off->checked_ticks = rdmm_clock_read(&worker->clock);
	off->total_ns = off->longest_ns = 0;
}

void worker_update_off_cpu(struct worker *worker)
{
	struct off_cpu *off = &worker->off_cpu;
	int64_t lost_ns = cpu_lost_ns(off->may_sleep);

	off->total_ns = lost_ns - off->began_ns;
	off->longest_ns = MAX(off->longest_ns, lost_ns - off->checked_ns);
	off->checked_ns = lost_ns;
}

/* Many kernels charge interrupts, and some of a hypervisor's pauses, to the thread that they held up. */
void worker_on_pause(struct worker *worker, uint64_t ticks)
{
	struct off_cpu *off = &worker->off_cpu;
	int64_t known_ns = off->total_ns;

	worker_update_off_cpu(worker);
	int64_t missed_ns = (int64_t)((double)ticks * worker->tick_ns) - (off->total_ns - known_ns);

	if (missed_ns <= 0)
		return;
	off->began_ns -= missed_ns;
	off->total_ns += missed_ns;
}

/* Asking the kernel takes a system call, so it is done seldom. */
void worker_on_wait(struct worker *worker)
{
	uint64_t now = rdmm_clock_read(&worker->clock);

	if ((double)(now - worker->off_cpu.checked_ticks) * worker->tick_ns < OFF_CPU_CHECK_NS)
		return;
	worker->off_cpu.checked_ticks = now;
	worker_update_off_cpu(worker);
}
