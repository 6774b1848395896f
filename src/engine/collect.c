/* SPDX-License-Identifier: BSD-2-Clause */
/* Adds up what a side's threads measured, during a run or after it, and turns ticks into time. */
#include "engine/collect.h"

#include "host/process.h"
#include "loop/slowest.h"
#include "util/text.h"

#include <stdlib.h>

#define ANSWER_NS (200 * MICROSECOND)
#define EMPTY_WINDOW ((struct window){ .opened_ticks = UINT64_MAX, .whole = true })

static struct effective_settings thread_settings(const struct worker_thread *thread)
{
	const struct test_side *side = thread->side;
	const struct test_config *cfg = &side->cfg;
	struct effective_settings settings = {
		.queues = cfg->queues,
		.threads = side_measuring_threads(side),
		.cpu = OPT_COUNT(side->threads[0].last_cpu), /* format 1 has room for one */
		.events = OPT_FLAG(cfg->settings->events),
		.depth = { cfg->sends && !config_pings(cfg), cfg->depth },
		.recv_depth = { config_receives(cfg), cfg->recv_depth },
	};

	TEXT_COPY(settings.memory, memory_names[thread->rail->memory]);
	thread->rail->device.transport->report(thread->worker, &settings);
	return settings;
}

struct effective_settings side_settings(const struct test_side *side)
{
	struct effective_settings common = thread_settings(side->threads);

	for_each_measuring_thread(thread, side) {
		struct effective_settings own = thread_settings(thread);

		fields_keep_common(&common, effective_settings_fields, &own);
	}
	return common;
}

static void add_window(struct window *sum, const struct window *window)
{
	sum->opened_ticks = MIN(sum->opened_ticks, window->opened_ticks);
	sum->closed_ticks = MAX(sum->closed_ticks, window->closed_ticks);
	sum->warmup += window->warmup;
	sum->sent += window->sent;
	sum->received += window->received;
	sum->lost += window->lost;
	sum->in_flight += window->in_flight;
	sum->bytes += window->bytes;
	sum->off_cpu_ns = MAX(sum->off_cpu_ns, window->off_cpu_ns);
	sum->longest_off_cpu_ns = MAX(sum->longest_off_cpu_ns, window->longest_off_cpu_ns);
	sum->whole &= window->whole;
}

static bool streams(const struct test_side *side)
{
	return side->cfg.test == TEST_BW && side->cfg.sends;
}

static double trips_in_sample(const struct test_side *side)
{
	return (double)side->threads[0].worker->stamp_every * (config_halves(&side->cfg) ? 2 : 1);
}

/* Only the samples of the whole run, in side->hist, keep their buckets. */
static struct run_stats stats_of(const struct test_side *side, const struct window *sum,
				 const struct rdmm_hist *hist, double peak_per_tick)
{
	struct run_stats stats = {
		.sent = sum->sent,
		.received = sum->received,
		.lost = sum->lost,
		.whole = sum->whole,
		.bytes = sum->bytes,
		.off_cpu_seconds = (double)sum->off_cpu_ns / SECOND,
		.longest_off_cpu_seconds = (double)sum->longest_off_cpu_ns / SECOND,
	};
	double tick_ns = rdmm_clock_tick_ns(&side->node->clock);

	if (!sum->opened_ticks || sum->closed_ticks <= sum->opened_ticks)
		return stats;
	stats.seconds = (double)(sum->closed_ticks - sum->opened_ticks) * tick_ns / SECOND;
	if (hist)
		stats.latency = latency_from_hist(hist, tick_ns / trips_in_sample(side), hist == side->hist);
	/* Threads' best stretches need not overlap, so only a single thread has a peak. */
	if (streams(side) && side_measuring_threads(side) == 1)
		stats.peak_per_second =
			MAX(peak_per_tick / tick_ns * SECOND, (double)stats.sent / stats.seconds);
	return stats;
}

/* From one message to the next, of all QPs together; 0 unless they are evenly paced. */
static double pace_period_ticks(const struct test_side *side)
{
	const struct test_config *cfg = &side->cfg;

	if (!cfg->per_second || !cfg->sends || cfg->settings->pace == PACE_POISSON)
		return 0;
	return SECOND / (cfg->per_second * cfg->queues) / side->threads[0].worker->tick_ns;
}

static void move_samples(struct rdmm_hist *into, struct rdmm_hist *from)
{
	if (!from || !from->count)
		return;
	rdmm_hist_merge(into, from);
	rdmm_hist_init(from, HIST_PRECISION);
}

static void copy_to_rail(const struct worker_thread *thread, const struct rdmm_hist *samples)
{
	struct rdmm_hist *hist = thread->side->rail_hists[thread->rail - thread->side->rails];

	if (hist && samples && samples->count)
		rdmm_hist_merge(hist, samples);
}

/* A worker that has finished cannot answer, and nothing else touches it any more. */
static bool readings_are_in(struct test_side *side)
{
	bool all = true;

	for_each_measuring_thread(thread, side) {
		if (thread->finished && thread->worker->flags & WORKER_READ)
			worker_take_reading(thread->worker, thread->window.closed_ticks);
		all &= !(thread->worker->flags & WORKER_READ);
	}
	return all;
}

static double window_bytes(const struct test_side *side, const struct window *window)
{
	return window->bytes ?: (double)window->sent * side->cfg.size_bytes;
}

/* As for the peak, a stretch counts only what was posted after it began and complete before it ended. */
static void update_best_rate(struct test_side *side, const struct window *reading, uint64_t first_ticks)
{
	struct readings *all = &side->readings;
	double completed_bytes = window_bytes(side, &all->sum) + window_bytes(side, reading);

	all->count++;
	for (unsigned i = 0; i < READING_MARKS; i++) {
		if (all->count == 1)
			all->marks[i].ticks = reading->opened_ticks;
		double bytes = completed_bytes - all->marks[i].posted_bytes;
		double ticks = (double)(reading->closed_ticks - all->marks[i].ticks);

		all->best_bytes_per_tick = MAX(all->best_bytes_per_tick, bytes / MAX(ticks, 1));
		if (all->count % (1ULL << i))
			continue;
		all->marks[i].ticks = first_ticks;
		all->marks[i].posted_bytes =
			completed_bytes + (double)reading->in_flight * side->cfg.size_bytes;
	}
}

/*
 * Completions come in lumps, so those that a reading finds may have taken longer to send than the time since
 * the last. It is then made as long as they need at the best rate proved so far, and the next begins later.
 * While a stream keeps its pace, a reading ends with the period of its last message.
 */
static void fit_reading(struct test_side *side, struct window *reading, uint64_t first_ticks)
{
	const struct window *before = &side->readings.sum;
	uint64_t began_ticks = MIN(before->opened_ticks, reading->opened_ticks);
	double period = pace_period_ticks(side);

	update_best_rate(side, reading, first_ticks);
	reading->opened_ticks = MAX(began_ticks, before->closed_ticks);
	uint64_t paced_ticks = began_ticks + (uint64_t)((double)(before->sent + reading->sent) * period);
	uint64_t needed_ticks = 0;

	if (period && reading->closed_ticks < paced_ticks + (uint64_t)(period * side->cfg.burst))
		reading->closed_ticks = paced_ticks;
	if (reading->sent)
		needed_ticks = (uint64_t)(window_bytes(side, reading) / side->readings.best_bytes_per_tick);
	reading->closed_ticks = MAX(reading->closed_ticks, reading->opened_ticks + needed_ticks);
}

static struct window sum_readings(struct test_side *side)
{
	struct window sum = EMPTY_WINDOW;
	uint64_t first_ticks = UINT64_MAX;

	for_each_measuring_thread(thread, side) {
		add_window(&sum, &thread->worker->reading);
		first_ticks = MIN(first_ticks, thread->worker->reading.closed_ticks);
	}
	if (streams(side))
		fit_reading(side, &sum, first_ticks);
	int64_t off_cpu_ns = side->readings.sum.off_cpu_ns + sum.off_cpu_ns;

	add_window(&side->readings.sum, &sum);
	side->readings.sum.off_cpu_ns = off_cpu_ns;
	return sum;
}

/* Hands the workers' readings to the sampler, unless they span under @least_ns, and returns its answer. */
static uint64_t give_readings(struct test_side *side, double least_ns)
{
	struct window sum = sum_readings(side);
	struct rdmm_hist *hist = side->threads[0].worker->read_hist;

	for_each_measuring_thread(thread, side)
		copy_to_rail(thread, thread->worker->read_hist);
	for (unsigned i = 1; i < side_measuring_threads(side); i++)
		move_samples(hist, side->threads[i].worker->read_hist);
	double peak_per_tick = marks_peak(&side->threads[0].worker->read_marks);
	struct run_stats interval = stats_of(side, &sum, hist, peak_per_tick);
	uint64_t next_ns;

	if (interval.seconds * SECOND >= least_ns && (interval.seconds || side->sampler.takes_empty))
		next_ns = side->sampler.take(side->sampler.context, &interval);
	else
		next_ns = roundup(rdmm_monotonic_ns() - side->run.opened_ns + 1,
				  MAX(side->sampler.first_ns, 1));
	side->readings.peak_per_tick = MAX(side->readings.peak_per_tick, peak_per_tick);
	move_samples(side->hist, hist);
	return next_ns;
}

/* A reading that a worker gave as the run ended goes first, so that none is written over. */
static void give_rest(struct test_side *side)
{
	if (side->reading_asked && readings_are_in(side))
		give_readings(side, 0);
	for_each_measuring_thread(thread, side)
		worker_take_reading(thread->worker, thread->window.closed_ticks);
	give_readings(side, (double)side->sampler.first_ns / 10);
}

bool side_take_reading(struct test_side *side)
{
	/* The workers answer within a turn of their loops. Asking again later spares them a system call. */
	if (!side->reading_asked)
		for_each_measuring_thread(thread, side)
			thread->worker->flags |= WORKER_READ;
	side->reading_asked = !readings_are_in(side);
	if (side->reading_asked) {
		run_set_timer(&side->run, TIMER_READING, ANSWER_NS);
		return true;
	}
	uint64_t next_ns = give_readings(side, 0), passed_ns = rdmm_monotonic_ns() - side->run.opened_ns;

	if (next_ns && next_ns != UNSET)
		run_set_timer(&side->run, TIMER_READING, next_ns > passed_ns ? next_ns - passed_ns : 1);
	return next_ns;
}

static void collect_shares(const struct test_side *side, struct run_stats *stats)
{
	if (side->cfg.queues == 1 || !streams(side))
		return;
	stats->shares = new_array(side->cfg.queues, uint64_t);
	for_each_measuring_thread(thread, side)
		for_each_queue(queue, thread->worker)
			stats->shares[stats->share_count++] = queue->completed - queue->completed_before;
}

/* A thread that hardly ever found its QPs full was held back by its CPU, not by the path. */
static bool never_waited(const struct test_side *side, const struct rail *only)
{
	enum { FEW_TURNS = 1000, TURNS_PER_WAIT = 50 };

	if (side->cfg.test != TEST_BW || side->cfg.per_second || side->cfg.verifies)
		return false;
	for_each_measuring_thread(thread, side)
		if ((!only || thread->rail == only) && thread->worker->turns > FEW_TURNS &&
		    thread->worker->waits < thread->worker->turns / TURNS_PER_WAIT)
			return true;
	return false;
}

static double longest_stall_ns(const struct test_side *side, const struct run_stats *stats)
{
	uint64_t ticks = 0;

	if (!side_has_intervals(side))
		return 0;
	if (stats->latency.count)
		return stats->latency.max * (config_halves(&side->cfg) ? 2 : 1);
	for_each_measuring_thread(thread, side)
		ticks = MAX(ticks, thread->worker->longest_stall_ticks);
	return (double)ticks * rdmm_clock_tick_ns(&side->node->clock);
}

/* Threads stall apart, and would blur each other's periods. So it is that of the thread with the slowest
 * sample. */
static struct tail collect_tail(const struct test_side *side, const struct run_stats *stats,
				uint64_t opened_ticks)
{
	const struct worker *worst = NULL;
	struct tail_sample samples[TAIL_SAMPLES];
	uint64_t most_ticks = 0;

	for_each_measuring_thread(thread, side) {
		worker_finish_slowest(thread->worker);
		for (size_t i = 0; i < TAIL_SAMPLES; i++) {
			if (thread->worker->slowest->kept[i].ticks > most_ticks) {
				most_ticks = thread->worker->slowest->kept[i].ticks;
				worst = thread->worker;
			}
		}
	}
	if (!worst)
		return (struct tail){ 0 };
	double tick_ns = rdmm_clock_tick_ns(&side->node->clock), trips = trips_in_sample(side);

	for (size_t i = 0; i < TAIL_SAMPLES; i++) {
		struct slow_sample kept = worst->slowest->kept[i];

		samples[i].at_seconds =
			(double)(MAX(kept.began_ticks, opened_ticks) - opened_ticks) * tick_ns / SECOND;
		samples[i].ns = (double)kept.ticks * tick_ns / trips;
	}
	double spacing_ns =
		stats->seconds * SECOND * side_measuring_threads(side) / (double)stats->latency.count;

	return tail_from_samples(samples, TAIL_SAMPLES, stats->latency.p50, trips, spacing_ns);
}

static double load_gbps(const struct test_side *side)
{
	struct window sum = EMPTY_WINDOW;

	for_each_load_thread(load, side)
		add_window(&sum, &load->window);
	if (!sum.whole || sum.closed_ticks <= sum.opened_ticks)
		return 0;
	double ns = (double)(sum.closed_ticks - sum.opened_ticks) * rdmm_clock_tick_ns(&side->node->clock);

	return (double)sum.sent * side->load_cfg.size_bytes * 8 / ns;
}

static int memory_node(const struct worker *worker)
{
	return buffer_node(worker->source.base ? &worker->source : &worker->target);
}

static void collect_rails(struct test_side *side, struct run_stats *stats)
{
	stats->rails = new_array(side->rail_count, struct run_stats);
	for_each_rail(rail, side) {
		struct rdmm_hist *hist = side->rail_hists[stats->rail_count];
		struct run_stats *own = &stats->rails[stats->rail_count];

		*own = stats_of(side, &rail->window, hist, 0);
		own->usage = (struct usage){
			.measured = true,
			.never_waited = never_waited(side, rail),
			.memory_node = OPT_COUNT(memory_node(side->threads[stats->rail_count++].worker)),
			.counters = json_incref(rail->counters),
		};
		if (hist)
			rdmm_hist_init(hist, HIST_PRECISION);
	}
}

void side_collect(struct test_side *side, struct run_stats *stats)
{
	struct window sum = EMPTY_WINDOW;
	const struct worker *first = side->threads[0].worker;

	if (side->sampler.takes_rest && side->threads[0].window.whole)
		give_rest(side);
	for_each_rail(rail, side)
		rail->window = EMPTY_WINDOW;
	for_each_measuring_thread(thread, side) {
		add_window(&thread->rail->window, &thread->window);
		copy_to_rail(thread, thread->worker->hist);
		copy_to_rail(thread, thread->worker->read_hist);
		move_samples(side->hist, thread->worker->hist);
		move_samples(side->hist, thread->worker->read_hist);
	}
	for_each_rail(rail, side)
		add_window(&sum, &rail->window);
	*stats = stats_of(side, &sum, side->hist,
			  MAX(side->readings.peak_per_tick, marks_peak(&first->marks)));
	collect_shares(side, stats);
	if (node_lists_rails(side->node))
		collect_rails(side, stats);
	if (stats->latency.count)
		stats->tail = collect_tail(side, stats, sum.opened_ticks);
	stats->longest_stall_ns = longest_stall_ns(side, stats);
	stats->load_gbps = load_gbps(side);
	stats->settings = side_settings(side);
	stats->settings.warmup = (struct opt_count){ side->cfg.leads, (int64_t)sum.warmup };
	stats->settings.stamp_every = (struct opt_count){ side->hist != NULL, (int64_t)first->stamp_every };
	stats->usage = side->usage;
	json_incref(stats->usage.counters);
	stats->usage.memory_node = OPT_COUNT(memory_node(first));
	stats->usage.never_waited = never_waited(side, NULL);
	stats->usage.off_cpu_seconds = stats->off_cpu_seconds;
	if (side->hist)
		rdmm_hist_init(side->hist, HIST_PRECISION);
}

void side_collect_so_far(const struct test_side *side, struct run_stats *stats)
{
	*stats = stats_of(side, &side->readings.sum, side->hist, side->readings.peak_per_tick);
}

size_t side_samples(const struct test_side *side, const uint64_t **ticks)
{
	*ticks = side->threads[0].worker->log;
	return side->threads[0].worker->log_count;
}
