/* SPDX-License-Identifier: BSD-2-Clause */
/* A latency distribution as bars in a terminal. */
#include "report/table.h"
#include "report/text/extras.h"

#include <math.h>

enum { BARS = 20, BAR_COLUMNS = 40 };

static const struct column columns[] = {
	{ "up to", 18 }, { "count", 8 }, { "in all", 10 }, { " (log scale)", LEFT }, { 0 }
};

/* Bars have equal width on a log scale of time, and length on a log scale of count, so one outlier shows. */
void text_histogram(FILE *out, const json_t *latency)
{
	double least = fmax(number_at(latency, "min"), 0.1),
	       span = log(fmax(number_at(latency, "max"), least) / least);
	double counts[BARS] = { 0 }, tallest = 0, seen = 0;
	int bars = span > 0 ? BARS : 1;

	for_each_at(bucket, latency, "buckets") {
		double place =
			log(fmax(json_number_value(json_array_get(bucket, 0)), least) / least) / span * BARS;
		int bar = span > 0 ? (int)fmin(place, BARS - 1) : 0;

		counts[bar] += fmax(json_number_value(json_array_get(bucket, 1)), 0);
		tallest = fmax(tallest, counts[bar]);
	}
	if (tallest < 1)
		return;
	fputc('\n', out);
	table_print_heading(out, columns);
	for (int bar = 0; bar < bars; bar++) {
		int length = (int)ceil(log1p(counts[bar]) / log1p(tallest) * BAR_COLUMNS);

		seen += counts[bar];
		table_print_row(out, columns, NULL,
				CELLS(show_ns(least * exp(span * (bar + 1) / bars)).text,
				      show_count(counts[bar]).text,
				      label_of("%.4f%%", 100 * seen / number_at(latency, "count")).text));
		fprintf(out, "%s%.*s\n", length ? "  " : "", length,
			"########################################");
	}
	fputc('\n', out);
}
