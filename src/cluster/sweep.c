/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a cluster test. */
#include "cluster/sweep.h"

#include "cluster/result.h"
#include "cluster/schedule.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/text.h"

#include <stdlib.h>

#define CHECKPOINT_NS SECOND

enum { TIME_PER_CHECKPOINT_TIME = 20 };

/* A host that has never worked is left out after this many failures, or each round costs a time-out. */
enum { MAX_FAILURES = 3 };

/* If more than one link in so many is starved, the median may be too. */
enum { STARVED_ONE_IN = 3 };

struct host_progress {
	uint32_t failures;
	bool worked;
	double gigabits, seconds; /* what it received in this turn */
};

/* One flow on one rail. */
struct sweep_pass {
	struct cluster_request *request;
	const struct link_runner *runner;
	struct cluster_result out;
	struct link_schedule schedule;
	struct fault_map *faults;
	struct link_turn turn;
	bool wants_rows;
	struct matrix matrix;
	bool *starved; /* for each cell */
	size_t starved_count;
	struct host_progress *hosts;
	struct hop *hops;
	struct link_reading *readings;
	float *totals; /* of what a host received in one turn */
	size_t total_count;
	bool anything_worked;
	uint32_t retests;
	uint64_t retest_until_ns, checkpoint_ns;
	struct error *err;
};

static int pass_open(struct sweep_pass *p, struct error *err)
{
	uint32_t size = p->schedule.hosts;
	size_t width = schedule_width(&p->schedule);
	size_t totals = p->schedule.pattern == PATTERN_ALL_TO_ALL ? schedule_turns(&p->schedule) : 1;

	p->hosts = calloc(size, sizeof *p->hosts);
	p->hops = calloc(width, sizeof *p->hops);
	p->readings = calloc(width, sizeof *p->readings);
	p->totals = calloc(size * totals, sizeof *p->totals);
	p->starved = calloc((size_t)size * size, sizeof *p->starved);
	if (!p->starved || !p->hosts || !p->hops || !p->readings || !p->totals)
		return fail_memory(err);
	return matrix_open(&p->matrix, size, err);
}

static void pass_close(struct sweep_pass *p)
{
	matrix_close(&p->matrix);
	free(p->starved);
	free(p->hosts);
	free(p->hops);
	free(p->readings);
	json_decref(p->out.row);
	free(p->totals);
}

static bool is_left_out(const struct host_progress *host)
{
	return !host->worked && host->failures >= MAX_FAILURES;
}

static bool is_worth_trying(const struct sweep_pass *p, struct hop hop)
{
	return !is_left_out(&p->hosts[hop.from]) && !is_left_out(&p->hosts[hop.to]) &&
	       *matrix_cell(&p->matrix, hop.to, hop.from) != CELL_FAILED &&
	       !fault_map_unreachable(p->faults, hop);
}

static void count_outcome(struct sweep_pass *p, struct hop hop, bool worked)
{
	struct host_progress *from = &p->hosts[hop.from], *to = &p->hosts[hop.to];

	if (worked) {
		p->anything_worked = from->worked = to->worked = true;
		return;
	}
	from->failures += to->worked || !p->anything_worked;
	to->failures += from->worked || !p->anything_worked;
}

static void record(struct sweep_pass *p, struct hop hop, const struct link_reading *reading)
{
	bool *starved = &p->starved[(size_t)hop.from * p->matrix.size + hop.to];
	bool invalid = reading->starved && reading->cell == CELL_FAILED;

	*matrix_cell(&p->matrix, hop.from, hop.to) = invalid ? CELL_UNTRIED : reading->cell;
	p->starved_count += reading->starved - *starved;
	*starved = reading->starved;
	if (!invalid && !reading->lost)
		count_outcome(p, hop, reading->cell > 0);
}

/* Its silence is known to be its own, so no retest is needed, and no partner can be blamed for it. */
static void add_fault_lost(struct sweep_pass *p, const struct cluster_host *lost)
{
	uint32_t host = (uint32_t)(lost - p->out.layout->hosts);

	if (fault_map_add_lost(p->faults, host))
		cluster_result_add_fault(&p->out, (struct retested_fault){ true, host, NO_HOST });
}

static int measure(struct sweep_pass *p, const struct hop *hops, size_t count, struct link_reading *readings)
{
	struct turn_link *links = new_array(count, struct turn_link);

	for (size_t i = 0; i < count; i++)
		links[i] = (struct turn_link){ hops[i], p->out.rail, .wants_row = p->wants_rows };
	p->turn.links = links;
	p->turn.count = count;
	int rc = p->runner->measure(p->runner->context, &p->turn, readings, p->err);

	free(links);
	if (rc)
		return -1;
	for (size_t i = 0; i < count; i++) {
		cluster_result_add_reading(&p->out, hops[i], &readings[i]);
		if (readings[i].lost)
			add_fault_lost(p, readings[i].lost);
	}
	return 0;
}

/* Links end at different times, so a host's total is over the longest of their windows. */
static void add_host_totals(struct sweep_pass *p, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct host_progress *host = &p->hosts[p->hops[i].to];

		host->gigabits += MAX(p->readings[i].cell, 0) * p->readings[i].seconds;
		host->seconds = MAX(host->seconds, p->readings[i].seconds);
	}
	for (struct host_progress *host = p->hosts; host < p->hosts + p->matrix.size; host++) {
		if (host->gigabits)
			p->totals[p->total_count++] = (float)(host->gigabits / host->seconds);
		host->gigabits = host->seconds = 0;
	}
}

static int measure_turn(struct sweep_pass *p, uint32_t turn)
{
	size_t planned = schedule_turn(&p->schedule, turn, p->hops), count = 0;
	bool contends = pattern_contends(p->schedule.pattern);

	for (size_t i = 0; i < planned; i++)
		if (is_worth_trying(p, p->hops[i]))
			p->hops[count++] = p->hops[i];
	size_t stride = p->out.layout->one_host && !contends ? 1 : count;

	for (size_t done = 0; done < count; done += stride) {
		if (measure(p, p->hops + done, stride, p->readings + done))
			return -1;
		for (size_t i = done; i < done + stride; i++)
			record(p, p->hops[i], &p->readings[i]);
	}
	if (contends && p->out.flow->test == TEST_BW)
		add_host_totals(p, count);
	return 0;
}

static void open_link_stats(const struct sweep_pass *p, struct link_stats *link_stats)
{
	link_stats_open(link_stats, &p->matrix, p->out.flow->test == TEST_LAT,
			p->out.threshold_percent / 100);
}

static void fill_row(struct sweep_pass *p, json_t *row, const struct link_stats *link_stats)
{
	cluster_result_fill_row(&p->out, row, link_stats);
	if (p->starved_count)
		cluster_result_list_starved(&p->out, row, p->starved);
	if (p->total_count)
		json_object_set_new(row, "host_gbps", figure(median_of(p->totals, p->total_count, false)));
}

/* A launcher may give no time to save a large result when it ends the job. */
static void checkpoint(struct sweep_pass *p)
{
	uint64_t began_ns = rdmm_monotonic_ns();
	struct link_stats link_stats;

	if (!output_has_checkpoints(&p->request->output) || began_ns < p->checkpoint_ns)
		return;
	json_auto_t *row = json_copy(p->out.row);

	open_link_stats(p, &link_stats);
	fill_row(p, row, &link_stats);
	link_stats_close(&link_stats);
	output_checkpoint(&p->request->output, row);
	p->checkpoint_ns =
		began_ns + MAX(CHECKPOINT_NS, (rdmm_monotonic_ns() - began_ns) * TIME_PER_CHECKPOINT_TIME);
}

static int measure_all(struct sweep_pass *p)
{
	uint32_t turns = schedule_turns(&p->schedule);

	for (uint32_t turn = 0; turn < turns; turn++) {
		p->runner->progress(p->runner->context, p->out.row, turn, turns);
		if (measure_turn(p, turn))
			return -1;
		checkpoint(p);
	}
	return 0;
}

/* Fails if the time for retests is up, or the whole test must end. */
static int measure_alone(struct sweep_pass *p, struct hop hop, struct link_reading *reading)
{
	uint32_t turns = schedule_turns(&p->schedule);

	if (rdmm_monotonic_ns() >= p->retest_until_ns)
		return -1;
	checkpoint(p);
	p->runner->progress(p->runner->context, p->out.row, turns + p->retests++, turns);
	return measure(p, &hop, 1, reading);
}

static bool median_is_starved(const struct sweep_pass *p, const struct link_stats *link_stats)
{
	return p->starved_count * STARVED_ONE_IN > link_stats->measured;
}

/* Gives each starved link one more run, alone, if its figure is short or the median needs it. */
static void measure_starved_again(struct sweep_pass *p)
{
	struct link_stats link_stats;
	struct link_reading reading;

	open_link_stats(p, &link_stats);
	bool all = median_is_starved(p, &link_stats);

	p->retest_until_ns = rdmm_monotonic_ns() + p->request->retest_ns;
	for (size_t i = 0; i < (size_t)p->matrix.size * p->matrix.size; i++) {
		struct hop hop = { i / p->matrix.size, i % p->matrix.size };
		float first = p->matrix.cells[i];

		if (!p->starved[i] || fault_map_unreachable(p->faults, hop))
			continue;
		if (first > 0 && !link_stats_is_slow(&link_stats, first) && !all)
			continue;
		if (measure_alone(p, hop, &reading))
			break;
		if (!reading.starved ||
		    link_score(&link_stats, reading.cell) > link_score(&link_stats, first))
			record(p, hop, &reading);
	}
	link_stats_close(&link_stats);
}

static float retest(void *context, struct hop hop, bool suspect, bool *starved)
{
	struct sweep_pass *p = context;
	struct link_reading reading;

	p->wants_rows = suspect;
	p->turn.retest = true;
	if (measure_alone(p, hop, &reading))
		return CELL_UNTRIED;
	/* A rank that is lost says as little of its partner as a starved run does. */
	*starved = reading.starved || reading.lost;
	return reading.cell;
}

static void add_fault(void *context, struct retested_fault fault)
{
	cluster_result_add_fault(&((struct sweep_pass *)context)->out, fault);
}

/* If nothing works, no link is worse than another. But between two hosts, the path is the one link. */
static bool can_be_judged(const struct sweep_pass *p, const struct link_stats *link_stats)
{
	static const char *const on_the_path[] = { "connect", "greet", "arm", "run", NULL };

	return link_stats->measured ||
	       (p->matrix.size == 2 && text_find(on_the_path, p->out.first_failure.step) >= 0);
}

/* Counts the links that the pattern has and that were left out, unless a finding says why. */
static void check_coverage(struct sweep_pass *p, const struct link_stats *link_stats)
{
	size_t links = 0;
	struct hop first = { 0 };

	for (uint32_t turn = 0; turn < schedule_turns(&p->schedule); turn++) {
		size_t count = schedule_turn(&p->schedule, turn, p->hops);

		for (const struct hop *hop = p->hops; hop < p->hops + count; hop++)
			if (link_stats_figure(link_stats, *hop) == CELL_UNTRIED &&
			    !fault_map_unreachable(p->faults, *hop) && !links++)
				first = *hop;
	}
	if (links) {
		cluster_result_not_judged(&p->out, "unmeasured", "run the test again",
					  FORMAT("links that were not measured: %zu, such as %s to %s", links,
						 p->out.layout->hosts[first.from].name,
						 p->out.layout->hosts[first.to].name));
		return;
	}
	for (uint32_t host = 0; host < p->matrix.size; host++) {
		const struct host_stats *out = &link_stats->hosts[host][DIR_SEND],
					*in = &link_stats->hosts[host][DIR_RECV];

		if (!out->measured && !out->failed && !in->measured && !in->failed &&
		    !fault_map_unreachable(p->faults, (struct hop){ host, host }))
			cluster_result_not_judged(
				&p->out, "unmeasured", "raise --rounds, or use --pattern pairs",
				FORMAT("%s had no link to measure", p->out.layout->hosts[host].name));
	}
}

static void judge(struct sweep_pass *p, const struct link_stats *link_stats)
{
	struct diagnosis diagnosis = { link_stats, p->faults, pattern_contends(p->schedule.pattern),
				       retest,	   add_fault, p };
	struct unexplained_links unexplained = { 0 };

	p->retest_until_ns = rdmm_monotonic_ns() + p->request->retest_ns;
	if (diagnose(&diagnosis, &unexplained, p->err) || error_held(p->err))
		return;
	cluster_result_add_unexplained(&p->out, &unexplained);
	check_coverage(p, link_stats);
	if (p->starved_count && median_is_starved(p, link_stats))
		cluster_result_not_judged(
			&p->out, "starved", STARVED_REMEDY,
			FORMAT("%zu links were starved of CPU time, too many to trust the median",
			       p->starved_count));
}

/* A pass in which nothing worked sets @no_link_works, and the others still run. */
static int run_pass(struct sweep_pass *p, struct error *no_link_works)
{
	json_t *row = p->out.row;
	struct link_stats link_stats;

	if (pass_open(p, p->err))
		return -1;
	/* Under contention a link's figure is its share, which it cannot give alone. */
	if (measure_all(p) == 0 && p->starved_count && !pattern_contends(p->schedule.pattern))
		measure_starved_again(p);
	open_link_stats(p, &link_stats);
	fill_row(p, row, &link_stats);
	if (!error_held(p->err) && can_be_judged(p, &link_stats))
		judge(p, &link_stats);
	else if (!error_held(p->err))
		cluster_result_give_up(&p->out, no_link_works);
	if (error_held(p->err)) {
		row_set_error(row, p->err);
		json_object_set_new(row, "cut_short", json_true());
	}
	json_array_insert(json_object_get(p->out.result, "results"), p->out.first_row, row);
	link_stats_close(&link_stats);
	return error_held(p->err) ? -1 : 0;
}

static int show_rows_from(struct output *output, size_t first, struct error *err)
{
	const json_t *rows = json_object_get(output->result, "results");

	for (size_t i = first; i < json_array_size(rows); i++)
		if (output_row(output, json_array_get(rows, i), err))
			return -1;
	return 0;
}

static int run_rail(struct cluster_request *request, const struct cluster_layout *layout,
		    const struct link_runner *runner, unsigned rail, struct error *no_link_works,
		    struct error *err)
{
	struct fault_map faults;
	int rc = fault_map_open(&faults, layout->size, err);

	for (unsigned flow = 0; !rc && flow < request->flow_count; flow++) {
		struct sweep_pass pass = {
			request,
			runner,
			.schedule = { request->pattern, layout->size, request->rounds, request->fan },
			&faults,
			{ flow },
			.err = err
		};

		cluster_result_open(&pass.out, request, layout, rail, &request->flows[flow]);
		rc = run_pass(&pass, no_link_works);
		runner->progress(runner->context, NULL, 0, 0);
		rc |= show_rows_from(&request->output, pass.out.first_row, err);
		pass_close(&pass);
	}
	fault_map_close(&faults);
	return rc;
}

int sweep_run(struct cluster_request *request, const struct cluster_layout *layout,
	      const struct link_runner *runner, struct error *err)
{
	struct error no_link_works = { 0 };

	cluster_result_list_ends(request->output.result, layout);
	for (unsigned rail = 0; rail < layout->rail_count; rail++)
		if (run_rail(request, layout, runner, rail, &no_link_works, err))
			return -1;
	return error_held(&no_link_works) ? error_adopt(err, &no_link_works)
					  : result_check_something_ran(request->output.result, err);
}
