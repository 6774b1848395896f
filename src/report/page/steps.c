/* SPDX-License-Identifier: BSD-2-Clause */
/* Where the time goes: the steps of a connection, and the calls of a traced program. */
#include "config/connect.h"
#include "report/page/plot.h"
#include "report/rows.h"

#include <math.h>

enum { MOST_BATCHES = 16, MOST_CALLS = 10 };

static void add_time(struct plot *plot, const struct page_item *item, const char *name, const json_t *rows,
		     double start, double length)
{
	struct mark mark = { start, length };

	mark_remark(&mark, rows, (const char *const[]){ "operations", "p50", "p99", "max", "failed", NULL });
	if (!isnan(length))
		plot_add(plot, item->file, name, mark);
}

/* Means add up, as medians do not, so each bar can start where the one before it ended. */
static void draw_batch(const struct page *page, const json_t *params)
{
	bool accepting = number_at(params, "end");
	json_auto_t *others = json_copy((json_t *)params);
	double elapsed[SOURCES_MAX] = { 0 };

	json_object_del(others, "end");
	struct label caption = value_label(others);
	struct plot setup = { page,
			      accepting ? "Steps of a connection: accepting"
					: "Steps of a connection: dialling",
			      caption.text, .y_title = "Mean time", .y_unit = AXIS_NS },
		    after = setup;

	after.title = "First message and teardown";
	for_each_item(item, page) {
		if (!text_is(item->row, "test", "connect") ||
		    !json_equal(json_object_get(item->row, "params") ?: json_null(), params))
			continue;
		const char *name = text_at(item->row, "step");
		int step = text_find(step_names, name);
		double mean = rows_figure(item->rows, figure_named("mean"));

		if (step <= STEP_TOTAL || !accepting)
			add_time(step > STEP_TOTAL ? &after : &setup, item, name, item->rows,
				 step < STEP_TOTAL ? elapsed[item->file] : 0, mean);
		elapsed[item->file] += step < STEP_TOTAL && mean > 0 ? mean : 0;
	}
	plot_bars(&setup);
	plot_bars(&after);
}

void page_connections(const struct page *page)
{
	json_auto_t *seen = json_object();

	for_each_item(item, page) {
		if (!text_is(item->row, "test", "connect"))
			continue;
		const json_t *params = json_object_get(item->row, "params") ?: json_null();
		struct label batch = value_label(params);

		if (!json_object_get(seen, batch.text) && json_object_size(seen) < MOST_BATCHES)
			draw_batch(page, params);
		json_object_set_new(seen, batch.text, json_true());
	}
	if (json_object_size(seen) > MOST_BATCHES)
		fprintf(page->out, "<p class=\"more\">The steps of %zu more are only in the table.</p>\n",
			json_object_size(seen) - MOST_BATCHES);
}

void page_calls(const struct page *page, const char *kind, const char *title)
{
	struct plot plot = { page, title, .y_title = "Time in all", .y_unit = AXIS_NS,
			     .most_bars = MOST_CALLS };
	const struct figure *total = figure_named("total");

	for_each_item(item, page) {
		if (!text_is(item->row, "test", "trace") || !text_is(item->row, "kind", kind))
			continue;
		struct label name = label_at(item->row, *text_at(item->row, "op") ? "op" : "step");
		json_auto_t *empty = json_pack("[O*]", json_object_get(item->row, "empty"));

		add_time(&plot, item, name.text, item->rows, 0, rows_figure(item->rows, total));
		label_add(&name, " (empty)");
		add_time(&plot, item, name.text, empty, 0, rows_figure(empty, total));
	}
	plot_bars(&plot);
}

void page_message_sizes(const struct page *page)
{
	struct plot plot = { page, "Messages by size", .y_title = "Messages", .y_unit = AXIS_COUNT };

	for_each_item(item, page)
		for_each_at(class, item->row, "sizes")
			plot_add(&plot, item->file, row_size_name(item->row, class, 0).text,
				 (struct mark){ .y = number_at(class, "count") });
	plot_bars(&plot);
}
