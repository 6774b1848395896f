/* SPDX-License-Identifier: BSD-2-Clause */
/* Healthy links and partners to hold suspects against. */
#include "cluster/diagnosis.h"

#include <float.h>
#include <math.h>

struct suspect diagnosis_controls(const struct diagnosis *d)
{
	const struct link_stats *s = &d->judgement.stats;
	struct suspect controls = { .figure = s->standard };

	for (uint32_t from = 0; from < s->matrix->size && controls.hop_count < SLOW_TRIES; from++) {
		for (uint32_t step = 1; step < s->matrix->size; step++) {
			struct hop hop = { from, (from + step) % s->matrix->size };

			if (link_score_against(s, link_stats_figure(s, hop), d->first_standard) >= 1) {
				controls.hops[controls.hop_count++] = hop;
				break;
			}
		}
	}
	return controls;
}

/*
 * What a few healthy links give alone; 0 if none could be measured. For bandwidth it is their median, since
 * the worst would let noise clear a slow link. Latency varies more with a host's state, so there it is the
 * worst.
 */
static float measure_controls(struct diagnosis *d)
{
	const struct link_stats *s = &d->judgement.stats;
	struct suspect controls = diagnosis_controls(d);
	struct retest tests[SLOW_TRIES];
	float never = s->lower_is_better ? FLT_MIN : FLT_MAX, figures[SLOW_TRIES];
	size_t count = 0;

	for (unsigned i = 0; i < controls.hop_count; i++)
		tests[i] = (struct retest){ controls.hops[i], .enough = d->contended ? never : s->standard };
	retest_run(d->pass, tests, controls.hop_count, RETEST_ALONE);
	for (struct retest *test = tests; test < tests + controls.hop_count; test++) {
		struct retest again = *test;

		if (test->outcome != RETEST_MEASURED || test->cell <= 0)
			continue;
		/* One poor run would lower the baseline, and so clear every suspect. */
		if (link_stats_is_slow(s, test->cell) && retest_run(d->pass, &again, 1, RETEST_ALONE) &&
		    link_score_against(s, again.cell, test->cell) > 1)
			test->cell = again.cell;
		figures[count++] = test->cell;
	}
	if (!count)
		return 0;
	return nth_of(figures, count, s->lower_is_better ? count - 1 : (count - 1) / 2);
}

/*
 * A link alone may be slower than among others, as when idle CPUs sleep, and suspects are then held to that.
 * If it is much faster, all the links of the matrix were slowed by each other, and it is the standard.
 */
float diagnosis_baseline(struct diagnosis *d)
{
	const struct link_stats *s = &d->judgement.stats;

	if (d->baseline)
		return d->baseline;
	d->baseline = measure_controls(d) ?: s->standard;
	bool much_faster = !s->lower_is_better && d->baseline * s->limit > s->standard;

	if (!d->contended && !much_faster && link_score(s, d->baseline) > 1)
		d->baseline = s->standard;
	return d->baseline;
}

float diagnosis_figure_at(struct diagnosis *d, double score)
{
	float baseline = diagnosis_baseline(d);

	return (float)(d->judgement.stats.lower_is_better ? baseline / score : baseline * score);
}

/* Higher is better, and NAN will not do. One that it has not met may be on its own switch. */
static double partner_merit(const struct diagnosis *d, uint32_t host, enum link_dir dir, uint32_t partner)
{
	const struct link_stats *s = &d->judgement.stats;
	const struct host_stats *record = &s->hosts[partner][!dir];
	struct hop hop = hop_of(host, dir, partner);
	float figure = link_stats_figure(s, hop);

	if (d->judgement.hosts[partner].level[!dir] < 1 ||
	    link_score_against(s, record->top, d->first_standard) < s->limit ||
	    fault_map_marks(d->pass->faults, hop) &
		    ~fault_map_marks(d->pass->faults, (struct hop){ host, host }))
		return NAN;
	return figure == CELL_UNTRIED ? s->limit : link_score_against(s, figure, d->first_standard);
}

struct suspect diagnosis_partners(const struct diagnosis *d, uint32_t host, enum link_dir dir)
{
	uint32_t size = d->pass->matrix.size;
	struct suspect suspect = { .figure = d->judgement.stats.hosts[host][dir].median };
	double merits[SLOW_TRIES];

	for (uint32_t step = 1; step < size; step++) {
		uint32_t partner = (host + step) % size;
		double merit = partner_merit(d, host, dir, partner);
		unsigned at = suspect.hop_count;

		if (isnan(merit) || (at == SLOW_TRIES && merit <= merits[--at]))
			continue;
		for (; at && merits[at - 1] < merit; at--) {
			merits[at] = merits[at - 1];
			suspect.hops[at] = suspect.hops[at - 1];
		}
		merits[at] = merit;
		suspect.hops[at] = hop_of(host, dir, partner);
		suspect.hop_count = MIN(suspect.hop_count + 1, SLOW_TRIES);
	}
	return suspect;
}

void diagnosis_survey(struct diagnosis *d, struct link_fault *fault, float enough)
{
	uint32_t paths = (uint32_t)d->pass->sweep->request->paths;
	struct retest tests[MOST_PATHS];
	/* Sharing a port slows links, but fails none. */
	struct retest_sharing sharing = fault->unreachable ? RETEST_TO_REACH : RETEST_ALONE;

	if (!pass_link(d->pass, fault->sample, 0).flow_label || paths < 2)
		return;
	for (uint32_t path = 0; path < paths; path++)
		tests[path] =
			(struct retest){ fault->sample, path, .enough = fault->unreachable ? 0 : enough };
	retest_run(d->pass, tests, paths, sharing);
	for (const struct retest *test = tests; test < tests + paths; test++) {
		if (test->outcome != RETEST_MEASURED)
			continue;
		fault->paths.tried++;
		if (!retest_reaches(d->pass, test->cell, test->enough))
			fault->paths.bad_labels[fault->paths.bad++] =
				(uint16_t)flow_label_of(test->hop, test->path);
	}
}

void count_undecided(struct unexplained_links *left, enum suspect_state state)
{
	left->starved += state == SUSPECT_STARVED;
	left->untested += state == SUSPECT_UNTESTED;
}
