/* SPDX-License-Identifier: BSD-2-Clause */
/* Hands the links that location has not explained to the judge of matrices. */
#include "fabric/group_findings.h"

#include "fabric/judge.h"
#include "result/result.h"
#include "util/fatal.h"
#include "util/json.h"

#include <string.h>

struct rail_review {
	json_t *result;
	const struct test_matrices *matrices;
	uint32_t nth;
	const char *measured;
};

static const json_t *end_at(const struct rail_review *r, uint32_t nth, uint32_t place)
{
	return json_array_get(json_object_get(r->result, "ends"), r->matrices->rails[nth].ends[place]);
}

static bool has_finding(const struct rail_review *r, const char *kind)
{
	const json_t *finding;
	size_t i;

	json_array_foreach(json_object_get(r->result, "findings"), i, finding)
		if (strcmp(text_at(finding, "kind"), kind) == 0 && integer_at(finding, "rail") == r->nth)
			return true;
	return false;
}

/* Returns whether a slow link is left in it. */
static bool fill_matrix(const struct rail_review *r, struct matrix *matrix)
{
	const struct test_matrices *m = r->matrices;
	const struct evidence *e = &m->evidence;
	bool any_slow = false;

	for (const struct measured_link *link = e->links; link < e->links + e->count; link++) {
		bool bad = link->score < e->limit;

		if (m->fabric->ends[link->from].rail != r->nth || !link->score ||
		    (bad && (link->explained || !link_is_conclusive(e, link))))
			continue;
		*matrix_cell(matrix, m->places[link->from], m->places[link->to]) =
			link->score * m->rails[r->nth].standards[0];
		any_slow |= bad;
	}
	return any_slow;
}

static float best_like_rail(const struct rail_review *r)
{
	const struct test_matrices *m = r->matrices;
	float best = 0;

	for (uint32_t other = 0; other < m->fabric->rail_count; other++)
		if (m->rails[other].row && number_at(end_at(r, other, 0), "line_gbps") ==
						   number_at(end_at(r, r->nth, 0), "line_gbps"))
			best = MAX(best, m->rails[other].standards[0]);
	return best;
}

static void add_findings(const struct rail_review *r, const struct judgement *judgement)
{
	uint32_t size = judgement->stats.matrix->size;
	const char **hosts = new_array(size, const char *);
	struct matrix_labels labels = { hosts, r->matrices->rails[r->nth].ends[0], r->nth,
					.workload = r->measured };
	bool groups_known = has_finding(r, "slow_group"), rail_known = has_finding(r, "slow_rail");

	for (uint32_t place = 0; place < size; place++)
		hosts[place] = text_at(end_at(r, r->nth, place), "host");
	if (r->matrices->fabric->rail_count > 1)
		labels.rail_name = text_at(end_at(r, r->nth, 0), "device");
	for (size_t i = 0; i < judgement->faults.count; i++) {
		const struct link_fault *fault = &judgement->faults.items[i];

		if ((fault->kind == FAULT_GROUP && !groups_known) ||
		    (fault->kind == FAULT_RAIL && !rail_known))
			json_array_append_new(json_object_get(r->result, "findings"),
					      link_fault_to_json(fault, &labels));
	}
	free(hosts);
}

static void review_rail(const struct rail_review *r)
{
	const struct rail_matrix *rail = &r->matrices->rails[r->nth];
	float limit = r->matrices->evidence.limit, best = best_like_rail(r);
	struct judgement judgement;
	struct matrix matrix;

	if (matrix_open(&matrix, rail->size, &(struct error){ 0 }))
		fatal("out of memory");
	if (fill_matrix(r, &matrix) || rail->standards[0] < limit * best) {
		judge_open(&judgement, &matrix, false, 1 - limit);
		judge_matrix(&judgement);
		judge_rail(&judgement, best);
		add_findings(r, &judgement);
		judge_close(&judgement);
	}
	matrix_close(&matrix);
}

/* Latency differs between groups in any fabric of several tiers. */
void group_findings_add(json_t *result, const struct test_matrices *m, const char *measured)
{
	for (uint32_t nth = 0; nth < m->fabric->rail_count && !m->latency; nth++)
		if (m->rails[nth].row && m->rails[nth].standards[0])
			review_rail(&(struct rail_review){ result, m, nth, measured });
}
