/* SPDX-License-Identifier: BSD-2-Clause */
/* Adds up what an end's threads measured, during a run or after it, and turns ticks into time. */
#include "engine/collect.h"

#include "result/result.h"

#define ANSWER_NS (200 * MICROSECOND)

json_t *end_settings(const struct end *end)
{
	const struct shape *shape = &end->shape;
	json_t *settings =
		json_pack("{si si si ss sb}", "queues", shape->queues, "threads", end_measuring_strands(end),
			  "cpu", end->strands[0].last_cpu, "memory", memory_names[shape->settings->memory],
			  "events", shape->settings->events);

	if (shape->sends && !shape_pings(shape))
		json_object_set_new(settings, "depth", json_integer(shape->depth));
	if (shape_receives(shape))
		json_object_set_new(settings, "recv_depth", json_integer(shape->recv_depth));
	end->station->device.transport->report(end->strands[0].lane, settings);
	return settings;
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

static struct tally tally_of(const struct end *end, const struct window *sum, const struct rdmm_hist *hist,
			     double peak_per_tick)
{
	struct tally tally = { sum->sent, sum->received, sum->lost, .whole = sum->whole,
			       .bytes = sum->bytes };
	double tick_ns = rdmm_clock_tick_ns(&end->station->clock);
	double trips = (double)end->strands[0].lane->stamp_every * (shape_halves(&end->shape) ? 2 : 1);

	tally.off_cpu_seconds = (double)sum->off_cpu_ns / SECOND;
	tally.longest_off_cpu_seconds = (double)sum->longest_off_cpu_ns / SECOND;
	if (sum->opened_ticks && sum->closed_ticks > sum->opened_ticks) {
		tally.seconds = (double)(sum->closed_ticks - sum->opened_ticks) * tick_ns / SECOND;
		tally.latency = hist ? latency_to_json(hist, tick_ns / trips) : NULL;
		/* Threads' best stretches need not overlap, so only a single thread has a peak. */
		if (end->shape.test == TEST_BW && end->shape.sends && end_measuring_strands(end) == 1)
			tally.peak_per_second =
				MAX(peak_per_tick / tick_ns * SECOND, (double)tally.sent / tally.seconds);
	}
	return tally;
}

/* From one message to the next, of all queues together; 0 unless they are evenly paced. */
static double pace_period_ticks(const struct end *end)
{
	const struct shape *shape = &end->shape;

	if (!shape->per_second || !shape->sends || shape->settings->pace == PACE_POISSON)
		return 0;
	return SECOND / (shape->per_second * shape->queues) / end->strands[0].lane->tick_ns;
}

static void move_samples(struct rdmm_hist *into, struct rdmm_hist *from)
{
	if (!from || !from->count)
		return;
	rdmm_hist_merge(into, from);
	rdmm_hist_init(from, HIST_PRECISION);
}

/* A lane that has finished cannot answer, and nothing else touches it any more. */
static bool readings_are_in(struct end *end)
{
	bool all = true;

	for (unsigned i = 0; i < end_measuring_strands(end); i++) {
		struct lane *lane = end->strands[i].lane;

		if (end->strands[i].finished && lane->flags & LANE_READ)
			lane_take_reading(lane, end->strands[i].window.closed_ticks);
		all &= !(lane->flags & LANE_READ);
	}
	return all;
}

static double window_bytes(const struct end *end, const struct window *window)
{
	return window->bytes ?: (double)window->sent * end->shape.size_bytes;
}

/* As for the peak, a stretch counts only what was posted after it began and complete before it ended. */
static void prove_rate(struct end *end, const struct window *reading, uint64_t first_ticks)
{
	struct readings *all = &end->readings;
	double completed_bytes = window_bytes(end, &all->sum) + window_bytes(end, reading);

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
			completed_bytes + (double)reading->in_flight * end->shape.size_bytes;
	}
}

/*
 * Completions come in lumps, so those that a reading finds may have taken longer to send than the time since
 * the last. It is then made as long as they need at the best rate proved so far, and the next begins later.
 * While a stream keeps its pace, a reading ends with the period of its last message.
 */
static void fit_reading(struct end *end, struct window *reading, uint64_t first_ticks)
{
	const struct window *before = &end->readings.sum;
	uint64_t began_ticks = MIN(before->opened_ticks, reading->opened_ticks);
	double period = pace_period_ticks(end);

	prove_rate(end, reading, first_ticks);
	reading->opened_ticks = MAX(began_ticks, before->closed_ticks);
	uint64_t paced_ticks = began_ticks + (uint64_t)((double)(before->sent + reading->sent) * period);
	uint64_t needed_ticks = 0;

	if (period && reading->closed_ticks < paced_ticks + (uint64_t)(period * end->shape.burst))
		reading->closed_ticks = paced_ticks;
	if (reading->sent)
		needed_ticks = (uint64_t)(window_bytes(end, reading) / end->readings.best_bytes_per_tick);
	reading->closed_ticks = MAX(reading->closed_ticks, reading->opened_ticks + needed_ticks);
}

static struct window sum_readings(struct end *end)
{
	struct window sum = { UINT64_MAX, .whole = true };
	uint64_t first_ticks = UINT64_MAX;

	for (unsigned i = 0; i < end_measuring_strands(end); i++) {
		const struct window *reading = &end->strands[i].lane->reading;

		add_window(&sum, reading);
		first_ticks = MIN(first_ticks, reading->closed_ticks);
	}
	if (end->shape.test == TEST_BW && end->shape.sends)
		fit_reading(end, &sum, first_ticks);
	int64_t off_cpu_ns = end->readings.sum.off_cpu_ns + sum.off_cpu_ns;

	add_window(&end->readings.sum, &sum);
	end->readings.sum.off_cpu_ns = off_cpu_ns;
	return sum;
}

/* Hands the lanes' readings to the sampler, unless they span under @least_ns, and returns its answer. */
static uint64_t give_readings(struct end *end, double least_ns)
{
	struct window sum = sum_readings(end);
	struct rdmm_hist *hist = end->strands[0].lane->read_hist;

	for (unsigned i = 1; i < end_measuring_strands(end); i++)
		move_samples(hist, end->strands[i].lane->read_hist);
	double peak_per_tick = marks_peak(&end->strands[0].lane->read_marks);
	struct tally interval = tally_of(end, &sum, hist, peak_per_tick);
	uint64_t next_ns;

	if (interval.seconds * SECOND >= least_ns && (interval.seconds || end->sampler.takes_empty))
		next_ns = end->sampler.take(end->sampler.context, &interval);
	else
		next_ns =
			roundup(rdmm_monotonic_ns() - end->run.opened_ns + 1, MAX(end->sampler.first_ns, 1));
	end->peak_per_tick = MAX(end->peak_per_tick, peak_per_tick);
	tally_clear(&interval);
	move_samples(end->hist, hist);
	return next_ns;
}

/* A reading that a lane gave as the run ended goes first, so that none is written over. */
static void give_rest(struct end *end)
{
	if (end->reading_asked && readings_are_in(end))
		give_readings(end, 0);
	for (unsigned i = 0; i < end_measuring_strands(end); i++)
		lane_take_reading(end->strands[i].lane, end->strands[i].window.closed_ticks);
	give_readings(end, (double)end->sampler.first_ns / 10);
}

bool collect_reading(struct end *end)
{

	/* The lanes answer within a turn of their loops. Asking again later spares them a system call. */
	if (!end->reading_asked)
		for (unsigned i = 0; i < end_measuring_strands(end); i++)
			end->strands[i].lane->flags |= LANE_READ;
	end->reading_asked = !readings_are_in(end);
	if (end->reading_asked) {
		run_set_timer(&end->run, TIMER_READING, ANSWER_NS);
		return true;
	}
	uint64_t next_ns = give_readings(end, 0), passed_ns = rdmm_monotonic_ns() - end->run.opened_ns;

	if (next_ns && next_ns != UNSET)
		run_set_timer(&end->run, TIMER_READING, next_ns > passed_ns ? next_ns - passed_ns : 1);
	return next_ns;
}

static json_t *queue_shares(const struct end *end)
{
	json_t *shares =
		end->shape.queues > 1 && end->shape.test == TEST_BW && end->shape.sends ? json_array() : NULL;

	for (unsigned i = 0; shares && i < end_measuring_strands(end); i++)
		for_each_queue(queue, end->strands[i].lane)
			json_array_append_new(shares, json_integer((json_int_t)(queue->completed -
										queue->completed_before)));
	return shares;
}

/* A stream that hardly ever found its queues full was held back by its processor, not by the path. */
static bool never_waited(const struct end *end)
{
	enum { FEW_TURNS = 1000, TURNS_PER_WAIT = 50 };
	const struct lane *lane = end->strands[0].lane;

	return end->shape.test == TEST_BW && !end->shape.per_second && !end->shape.verifies &&
	       lane->turns > FEW_TURNS && lane->waits < lane->turns / TURNS_PER_WAIT;
}

static json_t *costs(const struct end *end, const struct tally *tally)
{
	const struct lane *lane = end->strands[0].lane;
	int node = buffer_node(lane->source.base ? &lane->source : &lane->target);

	if (end->costs)
		json_object_update_new(end->costs,
				       json_pack("{so sb so}", "memory_node",
						 node < 0 ? json_null() : json_integer(node), "never_waited",
						 never_waited(end), "off_cpu_seconds",
						 figure(tally->off_cpu_seconds)));
	return json_incref(end->costs);
}

static double longest_stall_ns(const struct end *end, const struct tally *tally)
{
	uint64_t ticks = 0;

	if (!end_has_intervals(end))
		return 0;
	if (tally->latency)
		return number_at(tally->latency, "max") * (shape_halves(&end->shape) ? 2 : 1);
	for (unsigned i = 0; i < end_measuring_strands(end); i++)
		ticks = MAX(ticks, end->strands[i].lane->longest_stall_ticks);
	return (double)ticks * rdmm_clock_tick_ns(&end->station->clock);
}

static double load_gbps(const struct end *end)
{
	const struct window *window =
		end->shape.loaded ? &end->strands[end_measuring_strands(end)].window : NULL;

	if (!window || !window->whole || window->closed_ticks <= window->opened_ticks)
		return 0;
	return (double)window->sent * end->load_shape.size_bytes * 8 /
	       ((double)(window->closed_ticks - window->opened_ticks) *
		rdmm_clock_tick_ns(&end->station->clock));
}

void end_collect(struct end *end, struct tally *tally)
{
	struct window sum = { UINT64_MAX, .whole = true };
	const struct lane *first = end->strands[0].lane;

	if (end->sampler.takes_rest && end->strands[0].window.whole)
		give_rest(end);
	double last_peak_per_tick = marks_peak(&first->marks);

	for (unsigned i = 0; i < end_measuring_strands(end); i++) {
		add_window(&sum, &end->strands[i].window);
		move_samples(end->hist, end->strands[i].lane->hist);
		move_samples(end->hist, end->strands[i].lane->read_hist);
	}
	*tally = tally_of(end, &sum, end->hist, MAX(end->peak_per_tick, last_peak_per_tick));
	end->peak_per_tick = 0;
	tally->settings = end_settings(end);
	tally->shares = queue_shares(end);
	tally->costs = costs(end, tally);
	tally->longest_stall_ns = longest_stall_ns(end, tally);
	tally->load_gbps = load_gbps(end);
	if (end->shape.leads)
		json_object_set_new(tally->settings, "warmup", json_integer((json_int_t)sum.warmup));
	if (end->hist) {
		json_object_set_new(tally->settings, "stamp_every",
				    json_integer((json_int_t)first->stamp_every));
		rdmm_hist_init(end->hist, HIST_PRECISION);
	}
}

void end_collect_so_far(const struct end *end, struct tally *tally)
{
	*tally = tally_of(end, &end->readings.sum, end->hist, end->peak_per_tick);
}

size_t end_samples(const struct end *end, const uint64_t **ticks)
{
	*ticks = end->strands[0].lane->log;
	return end->strands[0].lane->log_count;
}
