/* SPDX-License-Identifier: BSD-2-Clause */
/* Runs location on each test of a cluster's result. */
#include "fabric/in_result.h"

#include "fabric/confirm.h"
#include "fabric/describe.h"
#include "fabric/group_findings.h"
#include "fabric/link_fault.h"
#include "fabric/revise.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/quantity.h"
#include "util/text.h"

struct live_test {
	const struct link_meter *meter;
	const json_t *row;
	struct test_matrices *matrices;
};

static void mark_route(bool *used, const struct fabric *f, uint32_t from, uint32_t to)
{
	struct route route;

	route_find(f->topology, f->ends[from].adapter, f->ends[to].adapter, &route);
	for (uint32_t i = 0; i < route.port_count; i++)
		used[route.ports[i]] = true;
}

static void mark_used_ports(struct result_locator *l, const struct evidence *e)
{
	l->used = l->used ?: new_array(l->fabric->topology->port_count, bool);
	for (const struct measured_link *link = e->links; link < e->links + e->count; link++) {
		mark_route(l->used, l->fabric, link->from, link->to);
		if (link->round_trip)
			mark_route(l->used, l->fabric, link->to, link->from);
	}
}

static bool passes(const json_t *result)
{
	return !json_array_size(json_object_get(result, "findings")) &&
	       !json_array_size(json_object_get(result, "not_judged"));
}

static int measure_scores(void *context, const struct cover_link *links, size_t count, float *scores,
			  struct error *err)
{
	const struct live_test *test = context;

	for (size_t i = 0; i < count; i++)
		scores[i] = CELL_UNTRIED;
	int rc = test->meter->measure(test->meter->context, test->row, links, count, scores, err);

	for (size_t i = 0; i < count; i++) {
		struct end_pair pair = { links[i].from, links[i].to };
		float cell = scores[i];

		scores[i] = NO_SCORE;
		if (cell == CELL_UNTRIED ||
		    !test->matrices->rails[test->matrices->fabric->ends[pair.from].rail].row)
			continue;
		test_matrices_record(test->matrices, pair, cell);
		scores[i] = test_matrices_score(test->matrices, pair, cell);
	}
	return rc;
}

/* A live run can test again, so it takes no slow link of a matrix on trust. */
static void locate_in_matrices(struct result_locator *l, struct live_test *test, struct error *err)
{
	json_t *result = l->result;
	const char *measured = FORMAT("%.40s of %s", text_at(test->row, "op"),
				      show_bytes((uint64_t)number_at(test->row, "size_bytes")).text);
	struct evidence *evidence = &test->matrices->evidence;
	struct location location;

	l->counts.links += evidence->count;
	for (size_t i = 0; i < evidence->count; i++)
		l->counts.bad += evidence->links[i].score < evidence->limit;
	findings_hide_blamed_links(result, evidence);
	evidence->on_bad_path = findings_list_bad_paths(result, evidence);
	if (test->meter) {
		evidence->crowded = true;
		locate_and_confirm(&location, evidence, &(struct link_prober){ measure_scores, test }, err);
	} else {
		locate(&location, evidence);
	}
	findings_revise(result, evidence, &location, measured);
	if (!test->meter) {
		group_findings_add(result, test->matrices, measured);
		findings_add_pairs(result, evidence, measured);
	}
	location_close(&location);
	free(evidence->on_bad_path);
	if (l->fabric->topology->has_routes && passes(result))
		mark_used_ports(l, evidence);
}

int locate_in_test(struct result_locator *l, const json_t *row, const struct link_meter *meter,
		   struct error *err)
{
	struct test_matrices matrices;

	if (!test_matrices_open(&matrices, l->result, l->fabric, row, err))
		locate_in_matrices(l, &(struct live_test){ meter, row, &matrices }, err);
	test_matrices_close(&matrices);
	return error_held(err) ? -1 : 0;
}

void locate_finish(struct result_locator *l, const struct error *err)
{
	if (l->used && passes(l->result) && !error_held(err))
		unused_cables_to_result(l->result, l->fabric, l->used,
					"run 'rdmameter cluster --pattern cover' on all hosts");
	free(l->used);
	l->used = NULL;
	result_list_drain(l->result);
}

int locate_in_result(json_t *result, const struct fabric *fabric, const struct link_meter *meter,
		     struct link_counts *counts, struct error *err)
{
	const json_t *rows = json_object_get(result, "results");
	struct result_locator locator = { result, fabric };
	json_auto_t *done = json_object();

	for (size_t i = 0; i < json_array_size(rows) && !error_held(err); i++) {
		const json_t *row = json_array_get(rows, i);
		const char *key = FORMAT("%.100s %.100s %f", text_at(row, "step"), text_at(row, "op"),
					 number_at(row, "size_bytes"));

		if (!row_has_pairs(row) || json_object_get(done, key))
			continue;
		json_object_set_new_nocheck(done, key, json_true());
		locate_in_test(&locator, row, meter, err);
	}
	locate_finish(&locator, err);
	*counts = locator.counts;
	return error_held(err) ? -1 : 0;
}
