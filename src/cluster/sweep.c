/* SPDX-License-Identifier: BSD-2-Clause */
/* The course of a cluster test. */
#include "cluster/sweep.h"

#include "cluster/result.h"
#include "cluster/schedule.h"
#include "result/result.h"
#include "util/text.h"

#include <stdlib.h>

#define CHECKPOINT_NS SECOND

enum { TIME_PER_CHECKPOINT_TIME = 20 };

/* A host that has never worked is left out after this many failures, or each round costs a time-out. */
enum { STRIKES = 3 };

/* If more than one link in so many is starved, the median may be too. */
enum { STARVED_ONE_IN = 3 };

struct form {
	uint32_t strikes;
	bool worked;
};

/* One flow on one rail. */
struct pass {
	struct cluster_request *request;
	const struct link_runner *runner;
	struct cluster_result cluster_result;
	struct link_schedule schedule;
	struct blame *blame;
	struct turn turn;
	struct matrix matrix;
	bool *starved; /* for each cell */
	size_t starved_count;
	struct form *forms;
	struct hop *hops;
	struct link_reading *readings;
	struct intake {
		double gigabits, seconds;
	} * intakes;
	float *totals; /* of what a host received in one turn */
	size_t total_count;
	bool anything_worked;
	uint32_t retests;
	uint64_t adjourn_ns, checkpoint_ns;
	struct error *err;
};

static int pass_open(struct pass *p, struct error *err)
{
	uint32_t size = p->schedule.hosts;
	size_t width = schedule_width(&p->schedule);
	size_t totals = p->schedule.pattern == PATTERN_ALL_TO_ALL ? schedule_turns(&p->schedule) : 1;

	p->forms = calloc(size, sizeof *p->forms);
	p->hops = calloc(width, sizeof *p->hops);
	p->readings = calloc(width, sizeof *p->readings);
	p->intakes = calloc(size, sizeof *p->intakes);
	p->totals = calloc(size * totals, sizeof *p->totals);
	p->starved = calloc((size_t)size * size, sizeof *p->starved);
	if (!p->starved || !p->forms || !p->hops || !p->readings || !p->intakes || !p->totals)
		return fail_memory(err);
	return matrix_open(&p->matrix, size, err);
}

static void pass_close(struct pass *p)
{
	matrix_close(&p->matrix);
	free(p->starved);
	free(p->forms);
	free(p->hops);
	free(p->readings);
	free(p->intakes);
	free(p->totals);
}

static bool is_benched(const struct form *form)
{
	return !form->worked && form->strikes >= STRIKES;
}

static bool is_worth_trying(const struct pass *p, struct hop hop)
{
	return !is_benched(&p->forms[hop.from]) && !is_benched(&p->forms[hop.to]) &&
	       *matrix_cell(&p->matrix, hop.to, hop.from) != CELL_FAILED && !blame_rules_out(p->blame, hop);
}

static void note_form(struct pass *p, struct hop hop, bool worked)
{
	struct form *from = &p->forms[hop.from], *to = &p->forms[hop.to];

	if (worked) {
		p->anything_worked = from->worked = to->worked = true;
		return;
	}
	from->strikes += to->worked || !p->anything_worked;
	to->strikes += from->worked || !p->anything_worked;
}

static bool *starved_at(const struct pass *p, struct hop hop)
{
	return &p->starved[(size_t)hop.from * p->matrix.size + hop.to];
}

static void record(struct pass *p, struct hop hop, const struct link_reading *reading)
{
	bool spoilt = reading->starved && reading->cell == CELL_FAILED;

	*matrix_cell(&p->matrix, hop.from, hop.to) = spoilt ? CELL_UNTRIED : reading->cell;
	if (reading->starved != *starved_at(p, hop)) {
		p->starved_count += reading->starved ? 1 : -1;
		*starved_at(p, hop) = reading->starved;
	}
	if (!spoilt && !reading->lost)
		note_form(p, hop, reading->cell > 0);
}

/* Its silence is known to be its own, so no retest is needed, and no partner can be blamed for it. */
static void add_fault_lost(struct pass *p, const struct member *lost)
{
	uint32_t host = (uint32_t)(lost - p->cluster_result.roster->members);

	if (blame_lost_host(p->blame, host))
		cluster_result_add_fault(&p->cluster_result, &(struct cause){ true, host, NOBODY });
}

static int measure(struct pass *p, const struct hop *hops, size_t count, struct link_reading *readings)
{
	p->turn.hops = hops;
	p->turn.count = count;
	if (p->runner->measure(p->runner->context, &p->turn, readings, p->err))
		return -1;
	for (size_t i = 0; i < count; i++) {
		cluster_result_take(&p->cluster_result, hops[i], &readings[i]);
		if (readings[i].lost)
			add_fault_lost(p, readings[i].lost);
	}
	return 0;
}

/* Links end at different times, so a host's total is over the longest of their windows. */
static void add_up_intakes(struct pass *p, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct intake *intake = &p->intakes[p->hops[i].to];

		intake->gigabits += MAX(p->readings[i].cell, 0) * p->readings[i].seconds;
		intake->seconds = MAX(intake->seconds, p->readings[i].seconds);
	}
	for (struct intake *intake = p->intakes; intake < p->intakes + p->matrix.size; intake++) {
		if (intake->gigabits)
			p->totals[p->total_count++] = (float)(intake->gigabits / intake->seconds);
		*intake = (struct intake){ 0 };
	}
}

static int take_turn(struct pass *p, uint32_t turn)
{
	size_t planned = schedule_turn(&p->schedule, turn, p->hops), count = 0;
	bool contends = pattern_contends(p->schedule.pattern);

	for (size_t i = 0; i < planned; i++)
		if (is_worth_trying(p, p->hops[i]))
			p->hops[count++] = p->hops[i];
	size_t stride = p->cluster_result.roster->one_host && !contends ? 1 : count;

	for (size_t done = 0; done < count; done += stride) {
		if (measure(p, p->hops + done, stride, p->readings + done))
			return -1;
		for (size_t i = done; i < done + stride; i++)
			record(p, p->hops[i], &p->readings[i]);
	}
	if (contends && p->cluster_result.flow->test == TEST_BW)
		add_up_intakes(p, count);
	return 0;
}

static int open_link_stats(const struct pass *p, struct link_stats *link_stats)
{
	bool latency = p->cluster_result.flow->test == TEST_LAT;
	uint64_t threshold = latency ? p->request->latency_threshold : p->request->threshold;

	return link_stats_open(link_stats, &p->matrix, latency, (double)threshold / PERCENT / 100, p->err);
}

static void fill_row(struct pass *p, json_t *row, const struct link_stats *link_stats)
{
	cluster_result_fill_row(&p->cluster_result, row, link_stats);
	if (p->starved_count)
		cluster_result_list_starved(&p->cluster_result, row, p->starved);
	if (p->total_count)
		json_object_set_new(row, "host_gbps", figure(median_of(p->totals, p->total_count, false)));
}

/* A launcher may give no time to save a large result when it ends the job. */
static void checkpoint(struct pass *p)
{
	uint64_t began_ns = rdmm_monotonic_ns();
	struct link_stats link_stats;

	if (!output_has_checkpoints(&p->request->output) || began_ns < p->checkpoint_ns)
		return;
	json_t *row = json_copy(p->cluster_result.row);

	if (open_link_stats(p, &link_stats) == 0)
		fill_row(p, row, &link_stats);
	link_stats_close(&link_stats);
	output_checkpoint(&p->request->output, row);
	json_decref(row);
	p->checkpoint_ns =
		began_ns + MAX(CHECKPOINT_NS, (rdmm_monotonic_ns() - began_ns) * TIME_PER_CHECKPOINT_TIME);
}

static int survey(struct pass *p)
{
	uint32_t turns = schedule_turns(&p->schedule);

	for (uint32_t turn = 0; turn < turns; turn++) {
		p->runner->progress(p->runner->context, p->cluster_result.row, turn, turns);
		if (take_turn(p, turn))
			return -1;
		checkpoint(p);
	}
	return 0;
}

/* Fails if the time for retests is up, or the whole test must end. */
static int measure_alone(struct pass *p, struct hop hop, struct link_reading *reading)
{
	uint32_t turns = schedule_turns(&p->schedule);

	if (rdmm_monotonic_ns() >= p->adjourn_ns)
		return -1;
	checkpoint(p);
	p->runner->progress(p->runner->context, p->cluster_result.row, turns + p->retests++, turns);
	return measure(p, &hop, 1, reading);
}

static bool median_is_starved(const struct pass *p, const struct link_stats *link_stats)
{
	return p->starved_count * STARVED_ONE_IN > link_stats->measured;
}

/* Gives each starved link one more run, alone, if its figure is short or the median needs it. */
static void measure_starved_again(struct pass *p)
{
	struct link_stats link_stats;
	struct link_reading reading;
	int rc = open_link_stats(p, &link_stats);

	bool all = !rc && median_is_starved(p, &link_stats);

	p->adjourn_ns = rdmm_monotonic_ns() + p->request->retest_ns;
	for (size_t i = 0; !rc && i < (size_t)p->matrix.size * p->matrix.size; i++) {
		struct hop hop = { i / p->matrix.size, i % p->matrix.size };
		float first = p->matrix.cells[i];

		if (!p->starved[i] || blame_rules_out(p->blame, hop))
			continue;
		if (first > 0 && !link_stats_is_slow(&link_stats, first) && !all)
			continue;
		rc = measure_alone(p, hop, &reading);
		if (!rc &&
		    (!reading.starved || merit_of(&link_stats, reading.cell) > merit_of(&link_stats, first)))
			record(p, hop, &reading);
	}
	link_stats_close(&link_stats);
}

static float retest(void *context, struct hop hop, bool suspect, bool *starved)
{
	struct pass *p = context;
	struct link_reading reading;

	p->turn.whole = suspect;
	if (measure_alone(p, hop, &reading))
		return CELL_UNTRIED;
	/* A rank that is lost says as little of its partner as a starved run does. */
	*starved = reading.starved || reading.lost;
	return reading.cell;
}

static void add_fault(void *context, const struct cause *cause)
{
	cluster_result_add_fault(&((struct pass *)context)->cluster_result, cause);
}

/* If nothing works, no link is worse than another. But between two hosts, the path is the one link. */
static bool can_be_judged(const struct pass *p, const struct link_stats *link_stats)
{
	static const char *const on_the_path[] = { "connect", "greet", "arm", "run", NULL };

	return link_stats->measured ||
	       (p->matrix.size == 2 && text_find(on_the_path, p->cluster_result.first_failure.step) >= 0);
}

/* Counts the links that the pattern has and that were left out, unless a finding says why. */
static void check_coverage(struct pass *p, const struct link_stats *link_stats)
{
	size_t links = 0;
	struct hop first = { 0 };

	for (uint32_t turn = 0; turn < schedule_turns(&p->schedule); turn++) {
		size_t count = schedule_turn(&p->schedule, turn, p->hops);

		for (const struct hop *hop = p->hops; hop < p->hops + count; hop++)
			if (link_stats_figure(link_stats, *hop) == CELL_UNTRIED &&
			    !blame_rules_out(p->blame, *hop) && !links++)
				first = *hop;
	}
	if (links) {
		cluster_result_not_judged(&p->cluster_result, "unmeasured", "run the test again",
					  "links that were not measured: %zu, such as %s to %s", links,
					  p->cluster_result.roster->members[first.from].name,
					  p->cluster_result.roster->members[first.to].name);
		return;
	}
	for (uint32_t host = 0; host < p->matrix.size; host++) {
		const struct host_stats *out = &link_stats->records[host][WAY_SENDING],
					*in = &link_stats->records[host][WAY_RECEIVING];

		if (!out->measured && !out->failed && !in->measured && !in->failed &&
		    !blame_rules_out(p->blame, (struct hop){ host, host }))
			cluster_result_not_judged(
				&p->cluster_result, "unmeasured", "raise --rounds, or use --pattern pairs",
				"%s had no link to measure", p->cluster_result.roster->members[host].name);
	}
}

static void judge(struct pass *p, const struct link_stats *link_stats)
{
	struct diagnosis diagnosis = { link_stats, p->blame,  pattern_contends(p->schedule.pattern),
				       retest,	   add_fault, p };
	struct leftovers leftovers;

	p->adjourn_ns = rdmm_monotonic_ns() + p->request->retest_ns;
	if (diagnose(&diagnosis, &leftovers, p->err) || error_held(p->err))
		return;
	cluster_result_account_for(&p->cluster_result, &leftovers);
	check_coverage(p, link_stats);
	if (p->starved_count && median_is_starved(p, link_stats))
		cluster_result_not_judged(&p->cluster_result, "starved", STARVED_REMEDY,
					  "%zu links were starved of CPU time, too many to trust the median",
					  p->starved_count);
}

/* A pass in which nothing worked sets @hopeless, and the others still run. */
static int run_pass(struct pass *p, struct error *hopeless)
{
	json_t *row = p->cluster_result.row;
	struct link_stats link_stats = { 0 };

	if (pass_open(p, p->err))
		return -1;
	/* Under contention a link's figure is its share, which it cannot give alone. */
	if (survey(p) == 0 && p->starved_count && !pattern_contends(p->schedule.pattern))
		measure_starved_again(p);
	if (open_link_stats(p, &link_stats) == 0)
		fill_row(p, row, &link_stats);
	if (!error_held(p->err) && can_be_judged(p, &link_stats))
		judge(p, &link_stats);
	else if (!error_held(p->err))
		cluster_result_give_up(&p->cluster_result, hopeless);
	if (error_held(p->err)) {
		row_spoil(row, p->err);
		json_object_set_new(row, "cut_short", json_true());
	}
	json_array_insert(json_object_get(p->cluster_result.result, "results"), p->cluster_result.first_row,
			  row);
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

static int run_rail(struct cluster_request *request, const struct roster *roster,
		    const struct link_runner *runner, unsigned rail, struct error *hopeless,
		    struct error *err)
{
	struct blame blame;
	int rc = blame_open(&blame, roster->size, err);

	for (unsigned flow = 0; !rc && flow < request->flow_count; flow++) {
		struct pass pass = {
			request,
			runner,
			.schedule = { request->pattern, roster->size, request->rounds, request->fan },
			&blame,
			{ rail, flow },
			.err = err
		};

		cluster_result_open(&pass.cluster_result, request, roster, rail, &request->flows[flow]);
		rc = run_pass(&pass, hopeless);
		runner->progress(runner->context, NULL, 0, 0);
		rc |= show_rows_from(&request->output, pass.cluster_result.first_row, err);
		cluster_result_close(&pass.cluster_result);
		pass_close(&pass);
	}
	blame_close(&blame);
	return rc;
}

int sweep_run(struct cluster_request *request, const struct roster *roster, const struct link_runner *runner,
	      struct error *err)
{
	struct error hopeless = { 0 };

	cluster_result_list_ends(request->output.result, roster);
	for (unsigned rail = 0; rail < roster->rail_count; rail++)
		if (run_rail(request, roster, runner, rail, &hopeless, err))
			return -1;
	return error_held(&hopeless) ? error_adopt(err, &hopeless)
				     : result_check_something_ran(request->output.result, err);
}
