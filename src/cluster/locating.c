/* SPDX-License-Identifier: BSD-2-Clause */
/* Gives location a run's topology, and measures the links that it asks for. */
#include "cluster/locating.h"

#include "cluster/retest.h"
#include "fabric/describe.h"
#include "fabric/read/read.h"
#include "fabric/read/slurm.h"
#include "result/result.h"
#include "util/fatal.h"

enum { MOST_RUNS = 6, SLOW_RUNS = 2 };

/* A link is run until it is good, has failed, or has been slow twice when it was not starved. */
struct deciding_link {
	struct turn_link link;
	float *cell;
	float best;
	unsigned slow_runs;
};

struct deciding_runs {
	struct sweep *sweep;
	uint64_t deadline_ns;
};

int run_fabric_open(struct run_fabric *f, const struct cluster_request *request, struct error *err)
{
	json_t *result = request->output.result, *ends = json_object_get(result, "ends");

	if (topology_read(&f->topology, request->files.topology, request->files.routes, err))
		return -1;
	if (!request->files.topology && topology_from_ends(&f->topology, ends, err))
		return -1;
	fabric_join(&f->fabric, &f->topology, ends);
	fabric_to_result(result, &f->fabric);
	f->locator = (struct result_locator){ result, &f->fabric };
	if (request->pattern != PATTERN_COVER)
		return 0;
	if (!f->topology.switch_count)
		return fail(err, "usage", NULL, "--pattern cover needs --topology, or a topology in Slurm");
	cover_plan(&f->cover, &f->fabric);
	cover_to_result(result, &f->fabric, &f->cover);
	return 0;
}

void run_fabric_close(struct run_fabric *f)
{
	cover_close(&f->cover);
	fabric_close(&f->fabric);
	topology_close(&f->topology);
}

static float least_good(const struct sweep_pass *p)
{
	double standard = number_at(p->out.row, "standard"), threshold = p->out.threshold_percent / 100;

	return (float)(standard * (p->out.flow->test == TEST_LAT ? 1 + threshold : 1 - threshold));
}

static void take_reading(const struct sweep_pass *p, struct deciding_link *d,
			 const struct link_reading *reading)
{
	if (retest_reaches(p, reading->cell, d->best))
		d->best = reading->cell;
	if (retest_reaches(p, reading->cell, least_good(p)))
		*d->cell = reading->cell;
	else if (reading->starved || reading->lost)
		return;
	else if (reading->cell == CELL_FAILED)
		*d->cell = d->best ?: CELL_FAILED;
	else if (++d->slow_runs == SLOW_RUNS)
		*d->cell = d->best;
}

/* Runs each open link once, in as few turns as the hosts' CPUs allow. */
static void run_open_links(const struct deciding_runs *runs, struct deciding_link *all, size_t count)
{
	struct sweep *sweep = runs->sweep;
	unsigned at_once = MAX(sweep->layout->rails_at_once, 1), turns = schedule_turns(&sweep->schedule);
	struct turn_link *links = new_array(count, struct turn_link);
	struct link_reading *readings = new_array(count, struct link_reading);

	for (size_t first = 0, end; first < count && rdmm_monotonic_ns() < runs->deadline_ns; first = end) {
		struct sweep_pass *p = &sweep->passes[all[first].link.rail];
		struct link_turn turn = { sweep->flow, links, .retest = true };

		for (end = first; end < count && all[end].link.rail < p->out.rail + at_once; end++) {
			if (turn.count && sweep->layout->one_host)
				break;
			links[turn.count++] = all[end].link;
		}
		sweep->runner->progress(sweep->runner->context, p->out.row, turns + p->retests++, turns);
		if (sweep_measure(sweep, &turn, readings))
			break;
		for (size_t i = first; i < end; i++)
			take_reading(&sweep->passes[all[i].link.rail], &all[i], &readings[i - first]);
	}
	free(links);
	free(readings);
}

static size_t keep_open(struct deciding_link *all, size_t count)
{
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		if (*all[i].cell == CELL_UNTRIED)
			all[kept++] = all[i];
	return kept;
}

static int compare_rails(const void *left, const void *right)
{
	return (int)((const struct deciding_link *)left)->link.rail -
	       (int)((const struct deciding_link *)right)->link.rail;
}

static int measure(void *context, const json_t *row UNUSED, const struct cover_link *links, size_t count,
		   float *cells, struct error *err)
{
	const struct deciding_runs *runs = context;
	struct deciding_link *all = new_array(count, struct deciding_link);
	uint32_t hosts = runs->sweep->layout->size;

	for (size_t i = 0; i < count; i++) {
		struct hop hop = { links[i].from % hosts, links[i].to % hosts };

		all[i] = (struct deciding_link){
			pass_link(&runs->sweep->passes[links[i].from / hosts], hop, 0), &cells[i]
		};
	}
	qsort(all, count, sizeof *all, compare_rails);
	for (int run = 0; run < MOST_RUNS && !error_held(err); run++) {
		run_open_links(runs, all, count);
		count = keep_open(all, count);
	}
	free(all);
	return error_held(err) ? -1 : 0;
}

void run_fabric_locate(struct run_fabric *f, struct sweep *sweep)
{
	struct deciding_runs runs = { sweep, rdmm_monotonic_ns() + sweep->request->retest_ns };
	const struct sweep_pass *p = sweep->passes, *end = p + sweep->layout->rail_count;

	if (!f->topology.switch_count || pattern_contends(sweep->schedule.pattern) || error_held(sweep->err))
		return;
	while (p < end && !number_at(p->out.row, "standard"))
		p++;
	if (p < end)
		locate_in_test(&f->locator, p->out.row, &(struct link_meter){ measure, &runs }, sweep->err);
}
