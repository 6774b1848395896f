/* SPDX-License-Identifier: BSD-2-Clause */
/* What is kept of a run's intervals. */
#include "result/intervals.h"

#include "result/result.h"

#include <math.h>

enum { MAX_KEPT = 1024 };

/* Higher is worse: the least bandwidth, or the highest maximum. An interval with no answer at all is worst.
 */
static double badness(const json_t *interval)
{
	if (json_object_get(interval, "gbps"))
		return -number_at(interval, "gbps");
	return number_at(json_object_get(interval, "latency_ns"), "max") ?: INFINITY;
}

static json_t *worse(json_t *a, json_t *b)
{
	return a && badness(a) >= badness(b) ? a : b;
}

static void keep(struct soak *soak, json_t *interval)
{
	size_t place = soak->count / soak->span;

	if (place == MAX_KEPT) {
		json_t *halved = json_array();

		for (size_t i = 0; i < MAX_KEPT; i += 2)
			json_array_append(halved, worse(json_array_get(soak->kept, i),
							json_array_get(soak->kept, i + 1)));
		json_decref(soak->kept);
		soak->kept = halved;
		soak->span *= 2;
		place /= 2;
	}
	if (place == json_array_size(soak->kept))
		json_array_append(soak->kept, interval);
	else
		json_array_set(soak->kept, place, worse(json_array_get(soak->kept, place), interval));
}

json_t *soak_add(struct soak *soak, const struct test_config *cfg, const struct run_stats *stats)
{
	json_t *interval = json_pack("{sI so}", "interval", (json_int_t)soak->count, "start_seconds",
				     figure(soak->elapsed_seconds));

	stats_fill_interval(interval, cfg, stats);
	if (!soak->kept)
		*soak = (struct soak){ .kept = json_array(), .span = 1 };
	keep(soak, interval);
	json_t *worst = json_incref(worse(soak->worst, interval));

	json_decref(soak->worst);
	soak->worst = worst;
	soak->count++;
	soak->elapsed_seconds += stats->seconds;
	return interval;
}

void soak_fill_row(const struct soak *soak, json_t *row)
{
	if (soak->count)
		json_object_update_new(row,
				       json_pack("{sI sO sO}", "interval_count", (json_int_t)soak->count,
						 "worst_interval", soak->worst, "intervals", soak->kept));
}

void soak_clear(struct soak *soak)
{
	json_decref(soak->kept);
	json_decref(soak->worst);
	*soak = (struct soak){ 0 };
}
