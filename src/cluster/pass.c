/* SPDX-License-Identifier: BSD-2-Clause */
/* One flow on one rail. */
#include "cluster/pass.h"

#include "result/result.h"
#include "util/fatal.h"
#include "util/json.h"

#include <string.h>

#define CHECKPOINT_NS SECOND

enum { TIME_PER_CHECKPOINT_TIME = 20 };

/* A host that has never worked is left out after this many failures, or each round costs a time-out. */
enum { MAX_FAILURES = 3 };

int pass_open(struct sweep_pass *p, struct sweep *sweep, unsigned rail, struct fault_map *faults)
{
	uint32_t size = sweep->layout->size;
	size_t totals = sweep->schedule.pattern == PATTERN_ALL_TO_ALL ? schedule_turns(&sweep->schedule) : 1;

	*p = (struct sweep_pass){ sweep, .faults = faults };
	cluster_result_open(&p->out, sweep->request, sweep->layout, rail,
			    &sweep->request->flows[sweep->flow]);
	p->out.packed = sweep->packed;
	if (matrix_open(&p->matrix, size, sweep->err))
		return -1;
	p->hosts = new_array(size, struct host_progress);
	p->totals = new_array(size * totals, float);
	p->starved = calloc((size_t)size * size, sizeof *p->starved);
	p->give_ups = calloc((size_t)size * size, sizeof *p->give_ups);
	return p->starved && p->give_ups ? 0 : fail_memory(sweep->err);
}

void pass_close(struct sweep_pass *p)
{
	cluster_result_close(&p->out);
	matrix_close(&p->matrix);
	free(p->starved);
	free(p->give_ups);
	free(p->hosts);
	free(p->totals);
	*p = (struct sweep_pass){ 0 };
}

struct turn_link pass_link(const struct sweep_pass *p, struct hop hop, uint32_t path)
{
	bool labelled = p->out.layout->rails[p->out.rail].has_flow_labels;

	return (struct turn_link){ hop, p->out.rail, labelled ? flow_label_of(hop, path) : 0 };
}

static bool is_left_out(const struct host_progress *host)
{
	return !host->worked && host->failures >= MAX_FAILURES;
}

bool pass_is_worth_trying(const struct sweep_pass *p, struct hop hop)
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

void pass_record(struct sweep_pass *p, struct hop hop, const struct link_reading *reading)
{
	bool *starved = &p->starved[(size_t)hop.from * p->matrix.size + hop.to];
	bool invalid = reading->starved && reading->cell == CELL_FAILED;

	*matrix_cell(&p->matrix, hop.from, hop.to) = invalid ? CELL_UNTRIED : reading->cell;
	if (reading->starved || p->starved_count) {
		p->starved_count += reading->starved - *starved;
		*starved = reading->starved;
	}
	if (reading->given_up && !invalid) {
		*pass_give_up(p, hop) = GIVEN_UP;
		p->any_given_up = true;
	}
	if (!invalid && !reading->lost)
		count_outcome(p, hop, reading->cell > 0);
}

/* Links end at different times, so a host's total is over the longest of their windows. */
void pass_add_host_totals(struct sweep_pass *p, const struct link_turn *turn,
			  const struct link_reading *readings)
{
	for (size_t i = 0; i < turn->count; i++) {
		struct host_progress *host = &p->hosts[turn->links[i].hop.to];

		if (turn->links[i].rail != p->out.rail)
			continue;
		host->gigabits += MAX(readings[i].cell, 0) * readings[i].seconds;
		host->seconds = MAX(host->seconds, readings[i].seconds);
	}
	for (struct host_progress *host = p->hosts; host < p->hosts + p->matrix.size; host++) {
		if (host->gigabits)
			p->totals[p->total_count++] = (float)(host->gigabits / host->seconds);
		host->gigabits = host->seconds = 0;
	}
}

void pass_open_stats(const struct sweep_pass *p, struct link_stats *stats)
{
	link_stats_open(stats, &p->matrix, p->out.flow->test == TEST_LAT, p->out.threshold_percent / 100);
}

void pass_fill_row(struct sweep_pass *p, json_t *row, const struct link_stats *stats)
{
	cluster_result_fill_row(&p->out, row, stats);
	if (p->starved_count)
		cluster_result_list_starved(&p->out, row, p->starved, stats);
	if (p->total_count)
		json_object_set_new(row, "host_gbps", figure(median_of(p->totals, p->total_count, false)));
}

/* Its silence is known to be its own, so no retest is needed, and no partner can be blamed for it. */
static void blame_lost(struct sweep_pass *p, const struct cluster_host *lost)
{
	uint32_t host = (uint32_t)(lost - p->out.layout->hosts);

	if (fault_map_add(p->faults, (struct hop){ host, host }, MARK_DEAD))
		cluster_result_add_fault(&p->out, &(struct link_fault){ FAULT_HOST, true, &host, 1 });
}

static bool is_corrupt(const struct link_reading *reading)
{
	return reading->cell == CELL_FAILED &&
	       strcmp(text_at(json_object_get(reading->details, "error"), "code"), "corrupt") == 0;
}

int sweep_measure(struct sweep *sweep, const struct link_turn *turn, struct link_reading *readings)
{
	if (sweep->runner->measure(sweep->runner->context, turn, readings, sweep->err))
		return -1;
	for (size_t i = 0; i < turn->count; i++) {
		const struct turn_link *link = &turn->links[i];
		struct sweep_pass *p = &sweep->passes[link->rail];
		bool corrupt = is_corrupt(&readings[i]);

		cluster_result_add_reading(&p->out, link, &readings[i]);
		if (readings[i].lost)
			blame_lost(p, readings[i].lost);
		/* Wrong data is a fault even if it never comes again. */
		if (corrupt && fault_map_add(p->faults, link->hop, MARK_DEAD))
			cluster_result_add_corrupt(&p->out, link->hop);
	}
	return 0;
}

static json_t *row_so_far(struct sweep_pass *p)
{
	json_t *row = json_copy(p->out.row);
	struct link_stats stats;

	if (!p->in_row) {
		pass_open_stats(p, &stats);
		pass_fill_row(p, row, &stats);
		link_stats_close(&stats);
	}
	return row;
}

/* A launcher may give no time to save a large result when it ends the job. */
void sweep_checkpoint(struct sweep *sweep)
{
	struct output *output = &sweep->request->output;
	uint64_t began_ns = rdmm_monotonic_ns();

	if (!output_has_checkpoints(output) || began_ns < sweep->checkpoint_ns)
		return;
	json_t *rows = json_object_get(output->result, "results");
	size_t finished = json_array_size(rows);
	struct error cut = { 0 };

	error_set(&cut, "interrupted", NULL, "the test was still running when this was saved");
	for (struct sweep_pass *p = sweep->passes; p < sweep->passes + sweep->layout->rail_count; p++)
		if (p->started)
			cluster_result_add_rows(&p->out, row_so_far(p), &cut);
	output_checkpoint(output, NULL);
	while (json_array_size(rows) > finished)
		json_array_remove(rows, json_array_size(rows) - 1);
	uint64_t now_ns = rdmm_monotonic_ns();

	sweep->checkpoint_ns = began_ns + MAX(CHECKPOINT_NS, (now_ns - began_ns) * TIME_PER_CHECKPOINT_TIME);
}
