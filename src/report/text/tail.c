/* SPDX-License-Identifier: BSD-2-Clause */
/* The slowest samples of lat, as text. */
#include "report/rows.h"
#include "report/show.h"
#include "report/text/extras.h"

enum { MOST_ROWS = 3, MOST_SAMPLES = 3 };

static double slowness(const json_t *row)
{
	return number_at(item_at(json_object_get(row, "tail"), "slowest", 0), "ns") /
	       json_number_value(value_at(row, "latency_ns.p50"));
}

static void print_causes(FILE *out, const json_t *tail)
{
	struct shown off_cpu = show_ns(number_at(tail, "off_cpu_seconds") * SECOND);

	fprintf(out, "  the %.0f slowest lost %s", number_at(tail, "count"),
		show_ns(number_at(tail, "extra_seconds") * SECOND).text);
	if (flag_at(tail, "off_cpu"))
		fprintf(out, "; a thread was off its CPU for %s, which can explain them", off_cpu.text);
	else if (json_object_get(tail, "off_cpu"))
		fprintf(out, "; time off the CPU (%s) does not explain them", off_cpu.text);
	if (number_at(tail, "retries"))
		fprintf(out, "; retry counters rose by %.0f", number_at(tail, "retries"));
	else if (json_object_get(tail, "retries"))
		fputs("; no retry counter moved", out);
	fputc('\n', out);
}

static void print_tail(FILE *out, const json_t *row)
{
	const json_t *tail = json_object_get(row, "tail");

	fprintf(out, "Slowest of %s:", row_name(row, WITHOUT_TEST).text);
	for_each_at(sample, tail, "slowest")
		if (index_of(sample) < MOST_SAMPLES)
			fprintf(out, "%s %s at %.3f s", index_of(sample) ? "," : "",
				show_ns(number_at(sample, "ns")).text, number_at(sample, "at_seconds"));
	fputc('\n', out);
	if (number_at(tail, "period_ns"))
		fprintf(out, "  periodic: %.0f of about %s came every %s\n",
			number_at(tail, "periodic_count"), show_ns(number_at(tail, "periodic_ns")).text,
			show_ns(number_at(tail, "period_ns")).text);
	print_causes(out, tail);
}

/* Of a long sweep, only the rows whose slowest sample is furthest from their median. */
void text_tails(FILE *out, const json_t *result)
{
	const json_t *shown[MOST_ROWS + 1] = { 0 };

	for_each_row(row, result) {
		size_t at = MOST_ROWS;

		if (!json_object_get(row, "tail"))
			continue;
		for (; at && (!shown[at - 1] || slowness(shown[at - 1]) < slowness(row)); at--)
			shown[at] = shown[at - 1];
		shown[at] = row;
	}
	for (size_t i = 0; i < MOST_ROWS && shown[i]; i++)
		print_tail(out, shown[i]);
}
