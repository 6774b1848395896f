/* SPDX-License-Identifier: BSD-2-Clause */
/* A latency distribution as bars in a terminal. */
#include "report/text.h"
#include "result/result.h"
#include "util/quantity.h"

#include <math.h>

enum { BARS = 20, BAR_COLUMNS = 40 };

/* Bars have equal width on a log scale of time, and length on a log scale of count, so one outlier shows. */
void text_histogram(FILE *out, const json_t *latency)
{
	double least = fmax(number_at(latency, "min"), 0.1),
	       span = log(fmax(number_at(latency, "max"), least) / least);
	double counts[BARS] = { 0 }, tallest = 0, seen = 0;
	int bars = span > 0 ? BARS : 1;
	json_t *bucket;
	size_t i;

	json_array_foreach(json_object_get(latency, "buckets"), i, bucket) {
		double place =
			log(fmax(json_number_value(json_array_get(bucket, 0)), least) / least) / span * BARS;
		int bar = span > 0 ? (int)fmin(place, BARS - 1) : 0;

		counts[bar] += fmax(json_number_value(json_array_get(bucket, 1)), 0);
		tallest = fmax(tallest, counts[bar]);
	}
	if (tallest < 1)
		return;
	fprintf(out, "\n%18s %8s %10s  (log scale)\n", "up to", "count", "in all");
	for (int bar = 0; bar < bars; bar++) {
		int length = (int)ceil(log1p(counts[bar]) / log1p(tallest) * BAR_COLUMNS);

		seen += counts[bar];
		fprintf(out, "%18s %8s %9.4f%%%s%.*s\n", show_ns(least * exp(span * (bar + 1) / bars)).text,
			show_count(counts[bar]).text, 100 * seen / number_at(latency, "count"),
			length ? "  " : "", length, "########################################");
	}
	fputc('\n', out);
}
