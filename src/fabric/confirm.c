/* SPDX-License-Identifier: BSD-2-Clause */
/* Locates, measures the links that would settle what is open, and locates again. */
#include "fabric/confirm.h"

#include "util/fatal.h"

enum { MOST_PASSES = 8 };

struct wanted_link {
	struct end_pair pair;
	struct measured_link *known; /* among the evidence, or NULL */
};

int end_pair_compare(const void *left, const void *right)
{
	const struct end_pair *a = left, *b = right;

	if (a->from != b->from)
		return a->from < b->from ? -1 : 1;
	return (a->to > b->to) - (a->to < b->to);
}

static struct wanted_link *find_wanted(struct wanted_link *wanted, size_t count, uint32_t from, uint32_t to)
{
	return bsearch(&(struct end_pair){ from, to }, wanted, count, sizeof *wanted, end_pair_compare);
}

/* Leaves in @location's wanted pairs, and puts in @wanted, each once, those not yet measured alone. */
static size_t list_wanted(struct location *location, const struct evidence *e, struct wanted_link *wanted)
{
	size_t count = 0, kept = 0;

	qsort(location->wanted, location->wanted_count, sizeof *location->wanted, end_pair_compare);
	for (size_t i = 0; i < location->wanted_count; i++)
		if (!count || end_pair_compare(&wanted[count - 1], &location->wanted[i]))
			wanted[count++].pair = location->wanted[i];
	for (struct measured_link *link = e->links; link < e->links + e->count; link++) {
		struct wanted_link *same = find_wanted(wanted, count, link->from, link->to);

		if (same)
			same->known = link;
	}
	for (size_t i = 0; i < count; i++) {
		if (!wanted[i].known || !wanted[i].known->alone) {
			location->wanted[kept] = wanted[i].pair;
			wanted[kept++] = wanted[i];
		}
	}
	return location->wanted_count = kept;
}

static int measure_rounds(const struct cover *plan, const struct link_prober *prober, float *scores,
			  struct error *err)
{
	for (size_t i = 0; i < plan->count; i++)
		scores[i] = NO_SCORE;
	for (size_t first = 0, end = 0; first < plan->count; first = end) {
		while (end < plan->count && plan->links[end].round == plan->links[first].round)
			end++;
		if (prober->measure(prober->context, plan->links + first, end - first, scores + first, err))
			return -1;
	}
	return 0;
}

/* Returns whether any link got a score. */
static bool measure_wanted(struct location *location, struct evidence *e, const struct link_prober *prober,
			   struct error *err)
{
	struct wanted_link *wanted = new_array(location->wanted_count, struct wanted_link);
	float *scores = new_array(location->wanted_count, float);
	bool round_trip = e->links[0].round_trip, any = false;
	struct cover plan;

	e->links =
		memory_or_exit(reallocarray(e->links, e->count + location->wanted_count, sizeof *e->links));
	size_t count = list_wanted(location, e, wanted);

	cover_pack(&plan, e->fabric, location->wanted, count, !location->routes_ignored);
	measure_rounds(&plan, prober, scores, err);
	for (size_t i = 0; i < count; i++) {
		uint32_t from = plan.links[i].from, to = plan.links[i].to;

		if (scores[i] == NO_SCORE)
			continue;
		struct measured_link *link =
			find_wanted(wanted, count, from, to)->known ?: &e->links[e->count++];

		*link = (struct measured_link){ from, to, scores[i], .alone = true,
						.round_trip = round_trip };
		any = true;
	}
	cover_close(&plan);
	free(scores);
	free(wanted);
	return any;
}

int locate_and_confirm(struct location *location, struct evidence *e, const struct link_prober *prober,
		       struct error *err)
{
	locate(location, e);
	for (int pass = 0; pass < MOST_PASSES && location->wanted_count && !error_held(err); pass++) {
		if (!measure_wanted(location, e, prober, err))
			break;
		location_close(location);
		locate(location, e);
	}
	return error_held(err) ? -1 : 0;
}
