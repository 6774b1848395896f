/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a connection's time goes: a table and a picture for each batch, and the batches side by side. */
#include "report/text/connect.h"

#include "config/connect.h"
#include "report/rows.h"
#include "report/text.h"

#include <math.h>

enum { PICTURE_COLUMNS = 32, BATCHES_ACROSS = 7 };

/* clang-format off */
#define STEP_COLUMNS(title) { \
	{ title, -13 }, \
	{ "median", 8, "latency_ns.p50", show_ns }, \
	{ "p99", 8, "latency_ns.p99", show_ns }, \
	{ "max", 8, "latency_ns.max", show_ns }, \
	{ "mean", 8, "latency_ns.mean", show_ns }, \
	{ "share", 5 }, \
	{ 0 }, \
}
/* clang-format on */

static const struct column near_columns[] = STEP_COLUMNS("dialling"),
			   far_columns[] = STEP_COLUMNS("accepting");

/* One end's rows of a batch. */
struct end_steps {
	const json_t *rows[STEP_COUNT];
	enum step order[STEP_COUNT];
	unsigned count;
};

struct connect_batch {
	struct end_steps near, far;
	const json_t *total;
};

/* Reads the batch at or after row *@at. A batch's rows are together, and each end's close with its total. */
static bool next_batch(const json_t *result, size_t *at, struct connect_batch *batch)
{
	const json_t *row;

	*batch = (struct connect_batch){ 0 };
	for (; (row = item_at(result, "results", *at)); ++*at) {
		int step = text_find(step_names, text_at(row, "step"));
		struct end_steps *side = param_at(row, "end") ? &batch->far : &batch->near;

		if (!text_is(row, "test", "connect") || step < 0)
			continue;
		if (side->rows[STEP_TOTAL])
			break;
		if (!side->rows[step])
			side->order[side->count++] = step;
		side->rows[step] = row;
	}
	batch->total = batch->near.rows[STEP_TOTAL];
	return batch->total;
}

static double time_of(const json_t *row, const char *key)
{
	return number_at(json_object_get(row, "latency_ns"), key);
}

static const json_t *facts_of(const struct connect_batch *batch)
{
	return json_object_get(batch->total, "settings") ?: json_object_get(batch->total, "params");
}

/* Means add up, as medians do not, so shares and the slowest step go by them. */
static enum step slowest_step(const struct end_steps *side)
{
	enum step most = STEP_CREATE_ID;

	for (enum step step = 0; step_sets_up(step); step++)
		if (time_of(side->rows[step], "mean") > time_of(side->rows[most], "mean"))
			most = step;
	return most;
}

static double share_of(const struct end_steps *side, enum step step)
{
	return fmin(fmax(time_of(side->rows[step], "mean") / time_of(side->rows[STEP_TOTAL], "mean"), 0), 1);
}

static void print_reasons(FILE *out, const json_t *row, const char *key)
{
	json_auto_t *counts = sorted_copy(json_object_get(row, key));

	for_each_member(reason, count, counts)
		fprintf(out, "%18s %s: %.0f %s\n", "", key, json_number_value(count),
			label_of("%.47s", reason).text);
}

/* A step's bar starts where the one before it ended. */
static void print_step(FILE *out, const struct end_steps *side, enum step step, double *elapsed)
{
	const json_t *row = side->rows[step];

	table_print_row(out, near_columns, row, CELLS(step_names[step]));
	if (step_sets_up(step) && time_of(row, "mean")) {
		double share = share_of(side, step);
		int from = (int)fmin(round(*elapsed * PICTURE_COLUMNS), PICTURE_COLUMNS - 1);
		int length = (int)round(fmin(*elapsed += share, 1) * PICTURE_COLUMNS) - from;

		fprintf(out, " %4.0f%%  %*s%.*s%s", 100 * share, from, "", MAX(length, 1),
			length > 0 ? "################################" : "|",
			step == slowest_step(side) ? " <- slowest" : "");
	}
	fputc('\n', out);
	if (step != STEP_TOTAL)
		print_reasons(out, row, "failures");
	print_reasons(out, row, "retries");
}

static void print_side(FILE *out, const struct column *columns, const struct end_steps *side)
{
	double elapsed = 0;

	if (!side->count)
		return;
	fputc('\n', out);
	table_print_heading(out, columns);
	for (unsigned i = 0; i < side->count; i++)
		if (step_sets_up(side->order[i]))
			print_step(out, side, side->order[i], &elapsed);
	for (enum step step = STEP_TOTAL; step < STEP_COUNT; step++)
		if (side->rows[step])
			print_step(out, side, step, &elapsed);
}

static void print_title(FILE *out, const struct connect_batch *batch)
{
	static const struct remark remarks[] = { { "method", " by %s" }, { "provider", " (%s)" }, { 0 } };
	const json_t *facts = facts_of(batch);
	double at_once = fmax(number_at(facts, "depth"), 1) * fmax(number_at(facts, "threads"), 1);

	fprintf(out, "%.0f connection%s", param_at(batch->total, "count"),
		param_at(batch->total, "count") == 1 ? "" : "s");
	text_remarks(out, facts, remarks);
	fprintf(out, at_once > 1 ? ", %.0f at a time" : ", one at a time", at_once);
	text_row_end(out, batch->total);
}

static struct shown show_kib(double bytes)
{
	return shown_of("%.1f KiB", bytes / KIB);
}

static void print_summary(FILE *out, const struct connect_batch *batch)
{
	static const struct remark counts[] = {
		{ "unfinished", ", %s unfinished", show_whole },
		{ "memory_each_bytes", "; %s of this process's memory each", show_kib },
		{ "connections_per_second",
		  ".\n%s connections a second. With many at once, the times include waiting for the others",
		  show_whole },
		{ 0 },
	};
	const json_t *total = batch->total, *facts = facts_of(batch);

	fprintf(out, "\n%.0f made", number_at(total, "operations"));
	if (number_at(total, "seconds"))
		fprintf(out, " in %s", show_seconds(number_at(total, "seconds")).text);
	fprintf(out, ", %.0f failed", number_at(total, "failed"));
	text_remarks(out, total, counts);
	fputs(".\n", out);
	if (text_is(facts, "qp_states", "rdma_cm"))
		fputs("On iWARP rdma_cm moves the queue pairs itself, inside create_qp and connect.\n", out);
	if (*text_at(facts, "without_cm"))
		fprintf(out, "Not through rdma_cm: %s.\n", label_at(facts, "without_cm").text);
}

static struct shown show_rate(double rate)
{
	return rate ? show_count(round(rate)) : (struct shown){ "-" };
}

/* The table of batches lies on its side, so each of its lines is described as a column is. */
static void add_across(struct table *table, const struct connect_batch *batches, unsigned count,
		       enum step step, struct column line)
{
	bool taken = false;

	for (unsigned i = 0; i < count; i++)
		taken |= batches[i].near.rows[step] != NULL;
	if (!taken)
		return;
	table_add(table, NULL, CELLS(line.title));
	for (unsigned i = 0; i < count; i++)
		table_add_cell(table, show_at(batches[i].near.rows[step], line.path, line.show).text);
}

static void print_across(FILE *out, const struct connect_batch *batches, unsigned count)
{
	static const struct column above[] = {
		{ "count", RIGHT, "params.count", show_whole },
		{ "depth", RIGHT, "settings.depth", show_whole },
		{ "threads", RIGHT, "settings.threads", show_whole },
	}, below[] = {
		{ "a second", RIGHT, "connections_per_second", show_rate },
		{ "failed", RIGHT, "failed", show_whole },
	};
	struct column columns[BATCHES_ACROSS + 2] = { { "method", -13 } };
	struct table table = { NULL, columns };
	struct label methods[BATCHES_ACROSS];

	for (unsigned i = 0; i < count; i++) {
		methods[i] = label_at(facts_of(&batches[i]), "method");
		columns[i + 1] = (struct column){ methods[i].text, 10 };
	}
	for (size_t i = 0; i < ARRAY_SIZE(above); i++)
		add_across(&table, batches, count, STEP_TOTAL, above[i]);
	for (enum step step = 0; step < STEP_COUNT; step++)
		add_across(&table, batches, count, step,
			   (struct column){ step_names[step], RIGHT, "latency_ns.p50", show_ns });
	for (size_t i = 0; i < ARRAY_SIZE(below); i++)
		add_across(&table, batches, count, STEP_TOTAL, below[i]);
	fputs("\nMedians at the dialling end", out);
	table_print(out, &table, &plain_markup);
}

static void print_comparison(FILE *out, const json_t *result)
{
	struct connect_batch batches[BATCHES_ACROSS];
	size_t at = 0;

	for (unsigned count = BATCHES_ACROSS; count == BATCHES_ACROSS;) {
		for (count = 0; count < BATCHES_ACROSS && next_batch(result, &at, &batches[count]);)
			count += batches[count].near.count > 1;
		if (count)
			print_across(out, batches, count);
	}
}

static void connect_closing(FILE *out, const json_t *result)
{
	unsigned measured = 0;
	struct connect_batch batch;

	text_ends(out, result);
	for (size_t at = 0, shown = 0; next_batch(result, &at, &batch);) {
		fputs(shown++ ? "\n\n" : "", out);
		print_title(out, &batch);
		if (batch.near.count == 1)
			continue;
		print_side(out, near_columns, &batch.near);
		print_side(out, far_columns, &batch.far);
		print_summary(out, &batch);
		measured++;
	}
	if (measured > 1)
		print_comparison(out, result);
}

const struct view connect_view = { .closing = connect_closing };

static void print_survey_line(FILE *out, const struct connect_batch *batch, const struct column *columns)
{
	const json_t *facts = facts_of(batch), *params = json_object_get(batch->total, "params");
	enum step step = slowest_step(&batch->near);
	bool measured = time_of(batch->total, "mean");

	table_print_row(out, columns, measured ? batch->total : NULL, CELLS("connect"));
	if (measured)
		fprintf(out, "   to set up by %s%s%s, %.0f%% of it in %s", label_at(facts, "method").text,
			*text_at(facts, "provider") ? " on " : "", label_at(facts, "provider").text,
			100 * share_of(&batch->near, step), step_names[step]);
	if (*text_at(params, "adapter"))
		fprintf(out, ", on %s", label_at(params, "adapter").text);
	text_row_end(out, batch->total);
}

void connect_survey_line(FILE *out, const json_t *result, const struct column *columns)
{
	struct connect_batch batch;

	for (size_t at = 0; next_batch(result, &at, &batch);)
		print_survey_line(out, &batch, columns);
}
