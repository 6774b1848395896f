/* SPDX-License-Identifier: BSD-2-Clause */
/* Where a connection's time goes: a table and a picture for each batch, and the batches side by side. */
#include "report/connect.h"

#include "config/connect.h"
#include "report/rows.h"
#include "result/result.h"
#include "util/text.h"

#include <math.h>
#include <string.h>

enum { PICTURE_COLUMNS = 32, BATCHES_ACROSS = 7 };

/* One end's rows of a batch. */
struct side {
	const json_t *rows[STEP_COUNT];
	enum step order[STEP_COUNT];
	unsigned count;
};

struct batch {
	struct side near, far;
	const json_t *total;
};

/* Reads the batch at or after row *@at. A batch's rows are together, and each end's close with its total. */
static bool next_batch(const json_t *result, size_t *at, struct batch *batch)
{
	const json_t *row;

	*batch = (struct batch){ 0 };
	for (; (row = json_array_get(json_object_get(result, "results"), *at)); ++*at) {
		int step = text_find(step_names, text_at(row, "step"));
		struct side *side =
			number_at(json_object_get(row, "params"), "end") ? &batch->far : &batch->near;

		if (strcmp(text_at(row, "test"), "connect") != 0 || step < 0)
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

static struct shown show_time(const json_t *row, const char *key)
{
	return json_object_get(row, "latency_ns") ? show_ns(time_of(row, key)) : (struct shown){ "-" };
}

static const json_t *facts_of(const struct batch *batch)
{
	return json_object_get(batch->total, "settings") ?: json_object_get(batch->total, "params");
}

static double count_of(const struct batch *batch)
{
	return number_at(json_object_get(batch->total, "params"), "count");
}

/* Means add up, as medians do not, so shares and the dearest step go by them. */
static enum step dearest(const struct side *side)
{
	enum step most = STEP_CREATE_ID;

	for (enum step step = 0; step_sets_up(step); step++)
		if (time_of(side->rows[step], "mean") > time_of(side->rows[most], "mean"))
			most = step;
	return most;
}

static double share_of(const struct side *side, enum step step)
{
	return fmin(fmax(time_of(side->rows[step], "mean") / time_of(side->rows[STEP_TOTAL], "mean"), 0), 1);
}

static void print_reasons(FILE *out, const json_t *row, const char *key)
{
	const char *reason;
	json_t *counts = sorted_copy(json_object_get(row, key)), *count;
	char word[48];

	json_object_foreach(counts, reason, count)
		fprintf(out, "%18s %s: %.0f %s\n", "", key, json_number_value(count),
			TEXT_COPY(word, reason));
	json_decref(counts);
}

/* A step's bar starts where the one before it ended. */
static void print_step(FILE *out, const struct side *side, enum step step, double *elapsed)
{
	static const char *const keys[] = { "p50", "p99", "max", "mean" };
	const json_t *row = side->rows[step];

	fprintf(out, "%-13s", step_names[step]);
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		fprintf(out, " %8s", show_time(row, keys[i]).text);
	if (step_sets_up(step) && time_of(row, "mean")) {
		double share = share_of(side, step);
		int from = (int)fmin(round(*elapsed * PICTURE_COLUMNS), PICTURE_COLUMNS - 1);
		int length = (int)round(fmin(*elapsed += share, 1) * PICTURE_COLUMNS) - from;

		fprintf(out, " %4.0f%%  %*s%.*s%s", 100 * share, from, "", MAX(length, 1),
			length > 0 ? "################################" : "|",
			step == dearest(side) ? " <- dearest" : "");
	}
	fputc('\n', out);
	if (step != STEP_TOTAL)
		print_reasons(out, row, "failures");
	print_reasons(out, row, "retries");
}

static void print_side(FILE *out, const char *title, const struct side *side)
{
	double elapsed = 0;

	if (!side->count)
		return;
	fprintf(out, "\n%-13s %8s %8s %8s %8s %5s\n", title, "median", "p99", "max", "mean", "share");
	for (unsigned i = 0; i < side->count; i++)
		if (step_sets_up(side->order[i]))
			print_step(out, side, side->order[i], &elapsed);
	for (enum step step = STEP_TOTAL; step < STEP_COUNT; step++)
		if (side->rows[step])
			print_step(out, side, step, &elapsed);
}

static void print_title(FILE *out, const struct batch *batch)
{
	const json_t *facts = facts_of(batch);
	double at_once = fmax(number_at(facts, "depth"), 1) * fmax(number_at(facts, "threads"), 1);

	fprintf(out, "%.0f connection%s", count_of(batch), count_of(batch) == 1 ? "" : "s");
	if (*text_at(facts, "method"))
		fprintf(out, " by %s", label_at(facts, "method").text);
	if (*text_at(facts, "provider"))
		fprintf(out, " (%s)", label_at(facts, "provider").text);
	fprintf(out, at_once > 1 ? ", %.0f at a time" : ", one at a time", at_once);
	text_row_end(out, batch->total);
}

static void print_summary(FILE *out, const struct batch *batch)
{
	const json_t *total = batch->total, *facts = facts_of(batch);

	fprintf(out, "\n%.0f made", number_at(total, "operations"));
	if (number_at(total, "seconds"))
		fprintf(out, " in %s", show_ns(number_at(total, "seconds") * SECOND).text);
	fprintf(out, ", %.0f failed", number_at(total, "failed"));
	if (number_at(total, "unfinished"))
		fprintf(out, ", %.0f unfinished", number_at(total, "unfinished"));
	if (number_at(total, "memory_each_bytes"))
		fprintf(out, "; %.1f KiB of this process's memory each",
			number_at(total, "memory_each_bytes") / KIB);
	fputs(".\n", out);
	if (number_at(total, "connections_per_second"))
		fprintf(out,
			"%.0f connections a second. In a storm, the times include waiting for the others.\n",
			number_at(total, "connections_per_second"));
	if (strcmp(text_at(facts, "qp_states"), "rdma_cm") == 0)
		fputs("On iWARP rdma_cm moves the queue pairs itself, inside create_qp and connect.\n", out);
	if (*text_at(facts, "without_cm"))
		fprintf(out, "Not through rdma_cm: %s.\n", label_at(facts, "without_cm").text);
}

static void print_facts(FILE *out, const struct batch *batches, unsigned count)
{
	static const char *const keys[] = { "depth", "threads" };

	fprintf(out, "%-13s", "method");
	for (unsigned i = 0; i < count; i++)
		fprintf(out, " %11.11s", label_at(facts_of(&batches[i]), "method").text);
	fprintf(out, "\n%-13s", "count");
	for (unsigned i = 0; i < count; i++)
		fprintf(out, " %11.0f", count_of(&batches[i]));
	for (size_t key = 0; key < ARRAY_SIZE(keys); key++) {
		fprintf(out, "\n%-13s", keys[key]);
		for (unsigned i = 0; i < count; i++)
			fprintf(out, " %11.0f", number_at(facts_of(&batches[i]), keys[key]));
	}
	fputc('\n', out);
}

static void print_across(FILE *out, const struct batch *batches, unsigned count)
{
	fputs("Medians at the dialling end\n", out);
	print_facts(out, batches, count);
	for (enum step step = 0; step < STEP_COUNT; step++) {
		char line[160] = "";
		bool taken = false;

		for (unsigned i = 0; i < count; i++) {
			taken |= batches[i].near.rows[step] != NULL;
			text_append(line, sizeof line, " %11s",
				    show_time(batches[i].near.rows[step], "p50").text);
		}
		if (taken)
			fprintf(out, "%-13s%s\n", step_names[step], line);
	}
	fprintf(out, "%-13s", "a second");
	for (unsigned i = 0; i < count; i++) {
		double rate = number_at(batches[i].total, "connections_per_second");

		fprintf(out, " %11s", rate ? show_count(round(rate)).text : "-");
	}
	fprintf(out, "\n%-13s", "failed");
	for (unsigned i = 0; i < count; i++)
		fprintf(out, " %11.0f", number_at(batches[i].total, "failed"));
	fputc('\n', out);
}

static void print_comparison(FILE *out, const json_t *result)
{
	struct batch batches[BATCHES_ACROSS];
	size_t at = 0;

	for (unsigned count = BATCHES_ACROSS; count == BATCHES_ACROSS;) {
		for (count = 0; count < BATCHES_ACROSS && next_batch(result, &at, &batches[count]);)
			count += batches[count].near.count > 1;
		if (count) {
			fputc('\n', out);
			print_across(out, batches, count);
		}
	}
}

static void connect_closing(FILE *out, const json_t *result)
{
	unsigned measured = 0;
	struct batch batch;

	text_ends(out, result);
	for (size_t at = 0, shown = 0; next_batch(result, &at, &batch);) {
		fputs(shown++ ? "\n\n" : "", out);
		print_title(out, &batch);
		if (batch.near.count == 1)
			continue;
		print_side(out, "dialling", &batch.near);
		print_side(out, "accepting", &batch.far);
		print_summary(out, &batch);
		measured++;
	}
	if (measured > 1)
		print_comparison(out, result);
}

const struct view connect_view = { .closing = connect_closing };

void connect_survey_line(FILE *out, const json_t *result)
{
	struct batch batch;

	if (!next_batch(result, &(size_t){ 0 }, &batch))
		return;
	const json_t *facts = facts_of(&batch);
	enum step step = dearest(&batch.near);

	fprintf(out, "%-10s", "connect");
	if (time_of(batch.total, "mean"))
		fprintf(out, " %9s %9s %9s   to set up by %s%s%s, %.0f%% of it in %s",
			show_time(batch.total, "p50").text, show_time(batch.total, "p99").text,
			show_time(batch.total, "max").text, label_at(facts, "method").text,
			*text_at(facts, "provider") ? " on " : "", label_at(facts, "provider").text,
			100 * share_of(&batch.near, step), step_names[step]);
	text_row_end(out, batch.total);
}
