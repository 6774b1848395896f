/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a period in the slowest samples, and holds the time that they lost against its possible causes. */
#include "result/tail.h"

#include "result/result.h"
#include "util/fatal.h"
#include "util/values.h"

#include <math.h>
#include <string.h>

enum {
	LEAST_PERIODIC = 8,
	GAPS_TRIED = 16,
	NEIGHBOURS = 3,	     /* later samples in which the next of a period is looked for */
	MOST_PERIODS = 32,   /* between two kept samples; a long run keeps only some */
	LEAST_SPACINGS = 32, /* in a period, or the test's own pace would count as one */
};
#define TOLERANCE 0.015 /* of a period. By chance, under a tenth of samples have a neighbour that near. */
#define PERIODIC_SHARE 0.6
#define CAUSE_SHARE 0.5

static int by_time(const void *a, const void *b)
{
	double left = ((const struct tail_sample *)a)->at_seconds,
	       right = ((const struct tail_sample *)b)->at_seconds;

	return (left > right) - (left < right);
}

static int slowest_first(const void *a, const void *b)
{
	double left = ((const struct tail_sample *)a)->ns, right = ((const struct tail_sample *)b)->ns;

	return (left < right) - (left > right);
}

struct period_fit {
	unsigned samples; /* that have a neighbour a whole number of periods later */
	unsigned pairs;
	double seconds, periods; /* summed over those pairs */
};

static struct period_fit fit_period(const struct tail_sample *samples, size_t count, double period)
{
	struct period_fit fit = { 0 };

	for (size_t i = 0; i < count; i++) {
		unsigned before = fit.pairs;

		for (size_t j = i + 1; j < count && j <= i + NEIGHBOURS; j++) {
			double gap = samples[j].at_seconds - samples[i].at_seconds,
			       periods = round(gap / period);

			if (periods < 1 || periods > MOST_PERIODS ||
			    fabs(gap - periods * period) > TOLERANCE * period)
				continue;
			fit.pairs++;
			fit.seconds += gap;
			fit.periods += periods;
		}
		fit.samples += fit.pairs > before;
	}
	return fit;
}

/*
 * Some of the gaps are tried, more of the short than of the long. A fraction of the period fits as well as
 * the period does, so the longer wins a near tie.
 */
static struct period_fit best_period(const struct tail_sample *samples, size_t count, double least_seconds)
{
	double *gaps = new_array(count, double), best_gap = 0;
	struct period_fit best = { 0 };
	size_t gap_count = 0;

	for (size_t i = 1; i < count; i++) {
		gaps[gap_count] = samples[i].at_seconds - samples[i - 1].at_seconds;
		gap_count += gaps[gap_count] >= least_seconds;
	}
	sort_values(gaps, gap_count);
	for (size_t i = 0; gap_count && i < GAPS_TRIED; i++) {
		double gap = gaps[gap_count * i * i / GAPS_TRIED / GAPS_TRIED];
		struct period_fit fit = fit_period(samples, count, gap);
		double needed = best.pairs;

		if (gap > 1.5 * best_gap)
			needed *= 0.9;
		else if (gap < best_gap / 1.5)
			needed /= 0.9;
		if (fit.pairs > needed) {
			best = fit;
			best_gap = gap;
		}
	}
	free(gaps);
	return best;
}

/* Looks among the few slowest, and then among ever more for as long as they keep that period. */
static void find_period(struct tail *tail, const struct tail_sample *slowest, double least_ns)
{
	struct tail_sample *timed = new_array(tail->count, struct tail_sample);

	for (size_t count = LEAST_PERIODIC + 1; count <= tail->count;
	     count = MIN(count + count / 4, tail->count)) {
		memcpy(timed, slowest, count * sizeof *timed);
		qsort(timed, count, sizeof *timed, by_time);
		struct period_fit fit = best_period(timed, count, least_ns / SECOND);
		double period_ns = fit.seconds / fit.periods * SECOND;

		if (fit.samples >= LEAST_PERIODIC && fit.samples >= PERIODIC_SHARE * (double)count) {
			/* The slowest may show a multiple of it, but far faster ones have their own. */
			if (tail->period_ns && slowest[count / 2].ns < tail->periodic_ns / 2)
				break;
			tail->period_ns = period_ns;
			tail->periodic_count = fit.samples + 1;
			tail->periodic_ns = slowest[count / 2].ns;
		}
		if (count == tail->count)
			break;
	}
	free(timed);
}

struct tail tail_from_samples(struct tail_sample *samples, size_t count, double median_ns, double trips,
			      double spacing_ns)
{
	struct tail tail = { 0 };

	qsort(samples, count, sizeof *samples, slowest_first);
	for (; tail.count < count && samples[tail.count].ns > 2 * median_ns; tail.count++)
		tail.extra_seconds += (samples[tail.count].ns - median_ns) * trips / SECOND;
	memcpy(tail.slowest, samples, MIN(tail.count, TAIL_LISTED) * sizeof *samples);
	find_period(&tail, samples, LEAST_SPACINGS * spacing_ns);
	return tail;
}

#define TAIL(member) FIELD(struct tail, member, .empty = EMPTY_OMITTED, .rounded = true)
#define SAMPLE(member) FIELD(struct tail_sample, member, .rounded = true)

/* clang-format off */
static const struct field fields[] = {
	TAIL(count), TAIL(extra_seconds), TAIL(period_ns), TAIL(periodic_count), TAIL(periodic_ns), { 0 },
};
static const struct field sample_fields[] = { SAMPLE(at_seconds), SAMPLE(ns), { 0 } };
/* clang-format on */

json_t *tail_to_json(const struct tail *tail)
{
	if (!tail->count)
		return NULL;
	json_t *slowest = json_array();

	for (size_t i = 0; i < MIN(tail->count, TAIL_LISTED); i++)
		json_array_append_new(slowest,
				      fields_to_json(json_object(), sample_fields, &tail->slowest[i]));
	return object_add(fields_to_json(json_object(), fields, tail), "{so}", "slowest", slowest);
}

struct tail tail_from_json(const json_t *json)
{
	struct tail tail = { 0 };

	fields_from_json(&tail, fields, json);
	for (size_t i = 0; i < TAIL_LISTED; i++)
		fields_from_json(&tail.slowest[i], sample_fields,
				 json_array_get(json_object_get(json, "slowest"), i));
	return tail;
}

json_t *tail_explain(const struct tail *tail, const struct usage *near, const struct usage *far)
{
	json_t *json = tail_to_json(tail);
	double off_cpu_seconds = near->off_cpu_seconds + far->off_cpu_seconds;
	uint64_t retries = usage_count_retries(near) + usage_count_retries(far);

	if (!json || !near->measured || !far->measured || isnan(off_cpu_seconds))
		return json;
	object_add(json, "{so sb}", "off_cpu_seconds", figure(off_cpu_seconds), "off_cpu",
		   off_cpu_seconds >= CAUSE_SHARE * tail->extra_seconds);
	if (near->counters || far->counters)
		json_object_set_new(json, "retries", json_integer((json_int_t)retries));
	return json;
}
