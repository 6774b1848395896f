/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs a cluster test: for each flow, the matrices of all rails, and then their verdicts. */
#include "cluster/sweep.h"

#include "cluster/locating.h"
#include "cluster/verdict.h"
#include "result/result.h"
#include "util/fatal.h"

/* Rails that are measured at once, and the links of two turns. */
struct rail_batch {
	struct sweep *sweep;
	struct sweep_pass *first, *end;
	struct hop *hops;
	struct turn_link *links, *next_links;
	struct link_reading *readings;
};

static struct link_turn plan_turn(const struct rail_batch *b, uint32_t turn, struct turn_link *links)
{
	const struct link_schedule *schedule = &b->sweep->schedule;
	size_t count = 0;

	for (const struct sweep_pass *p = b->first; p < b->end && turn < schedule_turns(schedule); p++) {
		size_t planned = schedule_rail_turn(schedule, p->out.rail, turn, b->hops);

		for (size_t i = 0; i < planned; i++)
			if (pass_is_worth_trying(p, b->hops[i]))
				links[count++] = pass_link(p, b->hops[i], 0);
	}
	return (struct link_turn){ b->sweep->flow, links, count };
}

static struct link_turn part_of(const struct link_turn *turn, size_t first, size_t most)
{
	return (struct link_turn){ turn->flow, turn->links + first, MIN(most, turn->count - first) };
}

static size_t links_at_once(const struct cluster_layout *layout, const struct flow *flow)
{
	if (layout->one_host)
		return 1;
	if (flow->test == TEST_LAT && layout->latency_links_at_once)
		return layout->latency_links_at_once;
	return SIZE_MAX;
}

static int measure_turn(const struct rail_batch *b, uint32_t number)
{
	struct sweep *sweep = b->sweep;
	struct link_turn turn = plan_turn(b, number, b->links),
			 after = plan_turn(b, number + 1, b->next_links);
	bool contends = pattern_contends(sweep->schedule.pattern);
	size_t most = contends ? SIZE_MAX : links_at_once(sweep->layout, b->first->out.flow);

	for (size_t done = 0; done < turn.count;) {
		struct link_turn part = part_of(&turn, done, most);
		size_t end = done + part.count;
		struct link_turn next =
			end < turn.count ? part_of(&turn, end, most) : part_of(&after, 0, most);

		part.next = next.count ? &next : NULL;
		if (sweep_measure(sweep, &part, b->readings + done))
			return -1;
		for (; done < end; done++)
			pass_record(&sweep->passes[turn.links[done].rail], turn.links[done].hop,
				    &b->readings[done]);
	}
	if (contends && b->first->out.flow->test == TEST_BW)
		for (struct sweep_pass *p = b->first; p < b->end; p++)
			pass_add_host_totals(p, &turn, b->readings);
	return 0;
}

static void measure_rails(struct sweep *sweep, unsigned first, unsigned count)
{
	size_t width = schedule_width(&sweep->schedule);
	uint32_t turns = schedule_turns(&sweep->schedule);
	struct rail_batch b = { sweep,
				sweep->passes + first,
				sweep->passes + first + count,
				new_array(width, struct hop),
				new_array(width * count, struct turn_link),
				new_array(width * count, struct turn_link),
				new_array(width * count, struct link_reading) };

	for (struct sweep_pass *p = b.first; p < b.end; p++)
		p->started = true;
	for (uint32_t turn = 0; turn < turns; turn++) {
		sweep->runner->progress(sweep->runner->context, b.first->out.row, turn, turns);
		if (measure_turn(&b, turn))
			break;
		sweep_checkpoint(sweep);
	}
	free(b.hops);
	free(b.links);
	free(b.next_links);
	free(b.readings);
}

static int show_rows_from(struct output *output, size_t first, struct error *err)
{
	const json_t *rows = json_object_get(output->result, "results");

	for (size_t i = first; i < json_array_size(rows); i++)
		if (output_row(output, json_array_get(rows, i), err))
			return -1;
	return 0;
}

/* A pass in which nothing worked sets @no_link_works, and the others still run. */
static int run_flow(struct sweep *sweep, struct run_fabric *fabric, struct fault_map *faults,
		    struct error *no_link_works)
{
	struct output *output = &sweep->request->output;
	unsigned rails = sweep->layout->rail_count, at_once = MAX(sweep->layout->rails_at_once, 1),
		 opened = 0;
	size_t first_row = json_array_size(json_object_get(output->result, "results"));

	for (; opened < rails && !error_held(sweep->err); opened++)
		pass_open(&sweep->passes[opened], sweep, opened, &faults[opened]);
	for (unsigned rail = 0; rail < rails && !error_held(sweep->err); rail += at_once)
		measure_rails(sweep, rail, MIN(at_once, rails - rail));
	verdict_reach(sweep, no_link_works);
	for (struct sweep_pass *p = sweep->passes; p < sweep->passes + opened; p++)
		if (p->started)
			cluster_result_add_rows(&p->out, json_incref(p->out.row), sweep->err);
	run_fabric_locate(fabric, sweep);
	sweep->runner->progress(sweep->runner->context, NULL, 0, 0);
	for (struct sweep_pass *p = sweep->passes; p < sweep->passes + opened; p++)
		pass_close(p);
	show_rows_from(output, first_row, sweep->err);
	return error_held(sweep->err) ? -1 : 0;
}

static size_t count_links(const struct link_schedule *schedule)
{
	struct hop *hops = new_array(schedule_width(schedule), struct hop);
	size_t links = 0;

	for (uint32_t turn = 0; turn < schedule_turns(schedule); turn++)
		links += schedule_turn(schedule, turn, hops);
	free(hops);
	return links;
}

static int run_flows(struct cluster_request *request, const struct cluster_layout *layout,
		     const struct link_runner *runner, struct run_fabric *fabric, struct error *err)
{
	struct sweep sweep = { request,
			       layout,
			       runner,
			       { request->pattern, layout->size, request->rounds, request->fan,
				 &fabric->cover },
			       .err = err };

	if (cluster_result_plan(request, layout, count_links(&sweep.schedule), &sweep.packed, err))
		return -1;
	sweep.passes = new_array(layout->rail_count, struct sweep_pass);
	struct fault_map *faults = new_array(layout->rail_count, struct fault_map);
	struct error no_link_works = { 0 };

	for (unsigned rail = 0; rail < layout->rail_count; rail++)
		fault_map_open(&faults[rail], layout->size);
	while (sweep.flow < request->flow_count && run_flow(&sweep, fabric, faults, &no_link_works) == 0)
		sweep.flow++;
	locate_finish(&fabric->locator, err);
	for (unsigned rail = 0; rail < layout->rail_count; rail++)
		fault_map_close(&faults[rail]);
	free(faults);
	free(sweep.passes);
	if (error_held(err))
		return -1;
	return error_held(&no_link_works) ? error_adopt(err, &no_link_works)
					  : result_check_something_ran(request->output.result, err);
}

int sweep_run(struct cluster_request *request, const struct cluster_layout *layout,
	      const struct link_runner *runner, struct error *err)
{
	struct run_fabric fabric = { 0 };

	cluster_result_list_ends(request->output.result, layout);
	int rc = run_fabric_open(&fabric, request, err);

	if (!rc)
		rc = run_flows(request, layout, runner, &fabric, err);
	run_fabric_close(&fabric);
	return rc;
}
