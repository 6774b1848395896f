/* SPDX-License-Identifier: BSD-2-Clause */
/* The plots of figures against size, load and time, and of latency's distribution. */
#include "report/page/plot.h"
#include "report/rows.h"
#include "report/sweep.h"
#include "result/latency.h"

#include <math.h>
#include <stdlib.h>

enum { POINTS_IN_A_NINE = 10, MOST_NINES = 12, SURVEY_SMALL_BYTES = 8 };

/* A survey has a small size for the message rate, and a large one for the bandwidth. */
enum survey_sizes { ANY_SIZE, SURVEY_SMALL, SURVEY_LARGE };

static const struct chart {
	const char *title, *y_title, *test, *figure;
	enum axis_unit unit;
	double scale;
	enum survey_sizes sizes;
} charts[] = {
	{ "Bandwidth", "Payload delivered", "bw", "gbps", AXIS_GBPS, 1, SURVEY_LARGE },
	{ "Message rate", "Messages a second", "bw", "mpps", AXIS_RATE, 1e6, SURVEY_SMALL },
	{ "Latency", "Median", "lat", "p50", AXIS_NS, 1 },
	{ "Tail latency", "99th percentile", "lat", "p99", AXIS_NS, 1 },
	{ "Registering memory", "Median time", "register", "p50", AXIS_NS, 1 },
	{ "Connection rate", "Connections a second", "connect", "connections_per_second", AXIS_RATE, 1 },
};

static bool is_in_chart(const struct page_item *item, const struct chart *chart)
{
	bool small = number_at(item->row, "size_bytes") <= SURVEY_SMALL_BYTES;

	return text_is(item->row, "test", chart->test) &&
	       (!chart->sizes || !text_is(item->result, "command", "survey") ||
		small == (chart->sizes == SURVEY_SMALL));
}

static const char *basis_caption(const struct page *page)
{
	bool half = false, whole = false;

	for_each_item(item, page) {
		half |= text_is(item->row, "basis", "half_round_trip");
		whole |= text_is(item->row, "basis", "round_trip");
	}
	if (half && whole)
		return "Half a round trip for ping-pongs of sends and writes, and otherwise a whole one";
	if (half)
		return "Half a round trip";
	return whole ? "A whole round trip" : NULL;
}

/* Against the number at @x_key; or as bars, if that is NULL. The line rate is drawn if all rows share one. */
static struct plot gather(const struct page *page, const struct chart *chart, const char *x_key,
			  unsigned without)
{
	struct plot plot = { page,
			     chart->title,
			     strcmp(chart->test, "lat") == 0 ? basis_caption(page) : NULL,
			     .y_title = chart->y_title,
			     .y_unit = chart->unit,
			     .reference_title = "line rate" };
	double lowest_line = INFINITY, highest_line = 0;

	for_each_item(item, page) {
		if (!is_in_chart(item, chart) || (x_key && !json_object_get(item->row, x_key)))
			continue;
		struct estimate e = rows_estimate(item->rows, figure_named(chart->figure));
		struct mark mark = { x_key ? number_at(item->row, x_key) : 0, e.value * chart->scale,
				     e.least * chart->scale, e.most * chart->scale };
		double line = number_at(item->row, "gbps") / number_at(item->row, "line_share");

		if (!e.count)
			continue;
		mark_remark(&mark, item->rows,
			    (const char *const[]){ "achieved_per_second", "load_gbps", "lost", NULL });
		plot_add(&plot, item->file, row_name(item->row, WITHOUT_TEST | without).text, mark);
		if (line < 1e9) {
			lowest_line = fmin(lowest_line, line);
			highest_line = fmax(highest_line, line);
		}
	}
	if (chart->unit == AXIS_GBPS && highest_line < lowest_line * 1.001)
		plot.reference =
			highest_line * (1 - 1e-7); /* so that rounding cannot push the axis a step higher */
	return plot;
}

static bool draw_against(const struct page *page, const struct chart *chart, bool load)
{
	struct plot plot = gather(page, chart, load ? "offered_per_second" : "size_bytes",
				  load ? WITHOUT_RATE : WITHOUT_SIZE);
	bool drawn = plot_has_curve(&plot);
	struct label title = label_of("%s against %s", chart->title, load ? "load" : "size");

	plot.title = title.text;
	plot.x_title = load ? "Messages offered a second" : "Size";
	plot.x_unit = load ? AXIS_RATE : AXIS_BYTES;
	(drawn ? plot_curves : plot_free)(&plot);
	return drawn;
}

/* A curve for each combination of the other options. */
static bool draw_against_option(const struct page *page, const struct chart *chart, const char *key)
{
	struct label title = label_of("%s against %s", chart->title, key);
	struct plot plot = { page, title.text, NULL, key, chart->y_title, AXIS_DOUBLING, chart->unit };

	for_each_item(item, page) {
		json_auto_t *others = json_copy(json_object_get(item->row, "sweep"));
		struct estimate e = rows_estimate(item->rows, figure_named(chart->figure));

		if (!is_in_chart(item, chart) || !e.count || !json_is_number(json_object_get(others, key)))
			continue;
		struct mark mark = { number_at(others, key), e.value * chart->scale, e.least * chart->scale,
				     e.most * chart->scale };
		json_auto_t *subject = sweep_subject(item->row);
		struct label name = row_name(subject, WITHOUT_TEST);

		json_object_del(others, key);
		label_join(&name, ", ", sweep_label(others).text);
		mark_remark(&mark, item->rows, (const char *const[]){ "lost", NULL });
		plot_add(&plot, item->file, name.text, mark);
	}
	bool drawn = plot_has_curve(&plot);

	(drawn ? plot_curves : plot_free)(&plot);
	return drawn;
}

static bool draw_against_options(const struct page *page, const struct chart *chart)
{
	json_auto_t *swept = json_object();
	bool drawn = false;

	for_each_item(item, page)
		json_object_update(swept, json_object_get(item->row, "sweep"));
	json_auto_t *sorted = sweep_in_order(swept);

	for_each_member(key, value, sorted)
		drawn |= draw_against_option(page, chart, key);
	return drawn;
}

static bool has_intervals(const struct page *page)
{
	for_each_item(item, page)
		if (count_at(item->row, "intervals"))
			return true;
	return false;
}

static void draw_chart(const struct page *page, const struct chart *chart)
{
	bool by_size = draw_against(page, chart, false), by_load = draw_against(page, chart, true);

	if (draw_against_options(page, chart) || by_size || by_load)
		return;
	struct plot plot = gather(page, chart, NULL, NAME_WHOLE);

	/* One bar says no more than the headline, so it is drawn only where nothing else would be. */
	(plot.count > 1 || (chart->unit != AXIS_NS && !has_intervals(page)) ? plot_bars : plot_free)(&plot);
}

static int compare_buckets(const void *a, const void *b)
{
	double left = ((const struct latency_bucket *)a)->ns, right = ((const struct latency_bucket *)b)->ns;

	return (left > right) - (left < right);
}

/* The curve runs to where one sample is left, which is the maximum. Three tenths of a nine is the median. */
static void add_buckets(struct plot *plot, const struct page_item *item, const char *name,
			const struct latency_bucket *buckets, size_t count)
{
	double total = 0, below = 0;
	size_t at = 0;

	for (size_t i = 0; i < count; i++)
		total += (double)buckets[i].count;
	double end = fmin(log10(fmax(total, 2)), MOST_NINES);

	for (int step = 0; step < end * POINTS_IN_A_NINE - 0.1; step++) {
		struct mark mark = { step == 3 ? log10(2) : (double)step / POINTS_IN_A_NINE,
				     .quiet = step != 3 && step % POINTS_IN_A_NINE };

		while (at + 1 < count &&
		       below + (double)buckets[at].count < total * (1 - pow(10, -mark.x)) * (1 - 1e-12))
			below += (double)buckets[at++].count;
		mark.y = buckets[at].ns;
		TEXT_COPY(mark.where, step ? "" : "the minimum");
		plot_add(plot, item->file, name, mark);
	}
	struct mark last = { end, fmax(buckets[count - 1].ns, rows_figure(item->rows, figure_named("max"))),
			     .where = "the maximum" };

	snprintf(last.remark, sizeof last.remark, "of %s samples", show_count(total).text);
	plot_add(plot, item->file, name, last);
}

/* perftest keeps only a few percentiles. */
static void add_percentiles(struct plot *plot, const struct page_item *item, const char *name)
{
	const double end = fmin(log10(fmax(number_at(item->row, "operations"), 1)), MOST_NINES);
	const struct {
		const char *figure;
		struct mark mark;
	} points[] = { { "min", { 0, .where = "the minimum" } },
		       { "p50", { log10(2) } },
		       { "p90", { 1 } },
		       { "p99", { 2 } },
		       { "p99.9", { 3 } },
		       { "p99.99", { 4 } },
		       { "max", { end, .where = "the maximum" } } };

	for (size_t i = 0; i < ARRAY_SIZE(points); i++) {
		struct mark mark = points[i].mark;

		mark.y = rows_figure(item->rows, figure_named(points[i].figure));
		if (!isnan(mark.y) && (i == ARRAY_SIZE(points) - 1 ? end > 0 : mark.x < end || !end))
			plot_add(plot, item->file, name, mark);
	}
}

static void add_distribution(struct plot *plot, const struct page_item *item)
{
	struct label name = row_name(
		item->row, WITHOUT_TEST | (text_is(item->row, "test", "connect") ? WITHOUT_STEP : 0));
	json_auto_t *pairs = json_array();

	for_each_json(row, item->rows)
		json_array_extend(pairs, json_object_get(json_object_get(row, "latency_ns"), "buckets"));
	size_t count = json_array_size(pairs);
	struct latency_bucket *buckets = new_array(count, struct latency_bucket);

	for_each_json(pair, pairs)
		buckets[index_of(pair)] =
			(struct latency_bucket){ json_number_value(json_array_get(pair, 0)),
						 (uint64_t)json_number_value(json_array_get(pair, 1)) };
	qsort(buckets, count, sizeof *buckets, compare_buckets);
	if (count)
		add_buckets(plot, item, name.text, buckets, count);
	else
		add_percentiles(plot, item, name.text);
	free(buckets);
}

static struct plot distribution_plot(const struct page *page, const char *title, const char *caption)
{
	return (struct plot){ page,   title,	  caption, "Share of samples at or below",
			      "Time", AXIS_NINES, AXIS_NS };
}

/* Of a long sweep, only the two ends. */
static void draw_latency_distribution(const struct page *page)
{
	struct plot plot = distribution_plot(page, "Latency distribution", "Out to the slowest sample");
	double least = INFINITY, most = 0;
	size_t count = 0;

	for_each_item(item, page) {
		if (!text_is(item->row, "test", "lat"))
			continue;
		least = fmin(least, number_at(item->row, "size_bytes"));
		most = fmax(most, number_at(item->row, "size_bytes"));
		count++;
	}
	for_each_item(item, page) {
		double size = number_at(item->row, "size_bytes");

		if (text_is(item->row, "test", "lat") &&
		    (count <= PAGE_COLOURS || size == least || size == most))
			add_distribution(&plot, item);
	}
	plot_curves(&plot);
}

/* A trace has its slowest calls first. */
static void draw_other_distributions(const struct page *page)
{
	struct plot calls =
		distribution_plot(page, "Distribution of the slowest calls", "Out to the slowest call");
	struct plot setups = distribution_plot(page, "Distribution of the time to connect",
					       "Out to the slowest connection");
	size_t taken[SOURCES_MAX] = { 0 };

	for_each_item(item, page) {
		if (text_is(item->row, "test", "trace") && text_is(item->row, "kind", "call") &&
		    taken[item->file]++ < PAGE_COLOURS / 2)
			add_distribution(&calls, item);
		else if (text_is(item->row, "step", "total") && text_is(item->result, "command", "connect"))
			add_distribution(&setups, item);
	}
	plot_curves(&calls);
	plot_curves(&setups);
}

static void add_intervals(struct plot *plot, const struct page_item *item, const char *figure_name)
{
	const struct figure *figure = figure_named(figure_name);

	for_each_json(row, item->rows) {
		struct label name = row_name(row, WITHOUT_TEST);

		if (json_array_size(item->rows) > 1)
			label_add(&name, ", run %zu", index_of(row) + 1);
		if (figure->in_latency)
			label_add(&name, ": %s", figure->title);
		for_each_at(interval, row, "intervals")
			plot_add(plot, item->file, name.text,
				 (struct mark){ number_at(interval, "start_seconds"),
						figure_in(figure, interval) });
		if (number_at(row, "interval_count") > (double)count_at(row, "intervals"))
			plot->caption = "Each point is the worst of several intervals";
	}
}

static void draw_intervals(const struct page *page)
{
	struct plot bandwidth = { page,
				  "Bandwidth over time",
				  NULL,
				  "Start of the interval",
				  "Payload delivered",
				  AXIS_ELAPSED,
				  AXIS_GBPS };
	struct plot latency = { page,
				"Latency over time",
				"A gap is an interval with no answer",
				"Start of the interval",
				"Time",
				AXIS_ELAPSED,
				AXIS_NS };

	for_each_item(item, page) {
		if (text_is(item->row, "test", "bw"))
			add_intervals(&bandwidth, item, "gbps");
		for (const char *const *name = (const char *const[]){ "p50", "p99", "max", NULL };
		     *name && text_is(item->row, "test", "lat"); name++)
			add_intervals(&latency, item, *name);
	}
	plot_curves(&bandwidth);
	plot_curves(&latency);
}

void page_charts(const struct page *page)
{
	draw_intervals(page);
	for (size_t i = 0; i < ARRAY_SIZE(charts); i++)
		draw_chart(page, &charts[i]);
	draw_latency_distribution(page);
	page_calls(page, "call", "Time in RDMA calls");
	draw_other_distributions(page);
	page_connections(page);
	page_calls(page, "cm_step", "rdma_cm, from call to event");
	page_calls(page, "completion", "From post to completion");
	page_calls(page, "site", "Timed sites");
	page_message_sizes(page);
}
