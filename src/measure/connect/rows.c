/* SPDX-License-Identifier: BSD-2-Clause */
/* The rows of the test connect: one for each step at each end, and one for the total. */
#include "measure/connect/rows.h"

#include "measure/connect/stats.h"
#include "util/text.h"

#include <stdlib.h>

static const struct field settings_fields[] = {
	FIELD(struct conn_facts, provider, .empty = EMPTY_OMITTED),
	FIELD(struct conn_facts, qp_states, .empty = EMPTY_OMITTED),
	FIELD(struct conn_facts, gid_index),
	{ 0 },
};

static const struct field total_fields[] = { FIELD(struct conn_facts, cm_resent), { 0 } };

json_t *connect_steps_to_json(const struct conn_bench *bench)
{
	const struct conn_steps *sequence = &bench->workers->ctx->sequence;
	json_t *steps = json_array();

	for (unsigned i = 0; i <= sequence->length; i++) {
		struct step_stats stats =
			step_stats_collect(bench, i < sequence->length ? sequence->steps[i] : STEP_TOTAL);

		if (stats.step != STEP_FIRST_MESSAGE || stats.failed)
			json_array_append_new(steps, step_stats_to_json(json_object(), &stats));
		free(stats.latency.buckets);
	}
	return steps;
}

/* NULL for a count that is its default, which a row's params leave out. */
static json_t *above(uint64_t count, uint64_t usual)
{
	return count > usual ? json_integer((json_int_t)count) : NULL;
}

static json_t *new_row(const struct conn_outcome *outcome)
{
	const struct conn_batch *batch = outcome->batch;
	json_t *params = json_pack("{sI ss* so* so* so* ss*}", "count", (json_int_t)batch->count, "method",
				   batch->method == METHOD_AUTO ? NULL : method_names[batch->method], "depth",
				   above(batch->depth, 1), "threads", above(outcome->threads, 1), "tclass",
				   above(outcome->settings->tclass, 0), "adapter", outcome->adapter);

	return row_new("connect", params, 0);
}

/* Adds a copy of @pattern with the figures of @stats, which it releases. */
static json_t *add_row(struct trial_results *results, const json_t *pattern, struct step_stats stats,
		       uint64_t count, int end)
{
	json_t *row = step_stats_to_json(json_deep_copy(pattern), &stats);
	struct error why = { 0 };

	if (step_stats_check(&stats, count, end, &why)) {
		row_set_error(row, &why);
		error_adopt(&results->verdict, &why);
	}
	free(stats.latency.buckets);
	json_array_append_new(results->rows, row);
	return row;
}

/* From the first call until the last connection was usable; 0 if there was none. */
static double seconds_to_set_up(const struct conn_bench *bench)
{
	uint64_t began = UINT64_MAX, ended = 0;

	for_each_conn_worker(worker, bench) {
		began = MIN(began, worker->began_ticks ?: UINT64_MAX);
		ended = MAX(ended, worker->set_up_ticks);
	}
	return ended > began ? (double)(ended - began) * rdmm_clock_tick_ns(bench->clock) / SECOND : 0;
}

static void add_totals(json_t *row, const struct conn_bench *bench, double made, double resident_bytes)
{
	double seconds = seconds_to_set_up(bench);

	json_object_set_new(row, "seconds", figure(seconds));
	if (connect_has_rate(&bench->params))
		json_object_set_new(row, "connections_per_second", figure(made / seconds));
	if (resident_bytes > 0)
		json_object_set_new(row, "memory_each_bytes",
				    json_integer((json_int_t)(resident_bytes / made)));
}

static void add_near_rows(struct trial_results *results, json_t *pattern, const struct conn_outcome *outcome,
			  const struct conn_bench *bench)
{
	const struct conn_params *params = &bench->params;
	const struct conn_ctx *ctx = bench->workers->ctx;
	struct conn_facts facts = { 0 };
	json_t *settings = json_pack("{ss si si ss*}", "method", method_names[params->method], "depth",
				     MIN(params->depth, howmany(params->count, params->threads)), "threads",
				     params->threads, "without_cm",
				     error_held(&outcome->without_cm) ? outcome->without_cm.message : NULL);

	if (bench->connector->report)
		bench->connector->report(ctx, &facts);
	json_object_set_new(pattern, "settings", fields_to_json(settings, settings_fields, &facts));
	for (unsigned i = 0; i < ctx->sequence.length; i++)
		add_row(results, pattern, step_stats_collect(bench, ctx->sequence.steps[i]), params->count,
			END_NEAR);
	struct step_stats total = step_stats_collect(bench, STEP_TOTAL);
	json_t *row = add_row(results, pattern, total, params->count, END_NEAR);

	fields_to_json(row, total_fields, &facts);
	if (total.operations)
		add_totals(row, bench, (double)total.operations, outcome->resident_bytes);
	if (facts.cm_resent.value)
		error_set(&results->warning, "cm_resent", "look for lost packets, or lower --depth",
			  "the kernel sent rdma_cm messages again; it does not say for which connections, so "
			  "its waits are among the longest times of connect and disconnect");
}

static void add_far_rows(struct trial_results *results, json_t *pattern, const struct conn_outcome *outcome)
{
	json_object_del(json_object_get(pattern, "settings"), "gid_index");
	json_object_set_new(json_object_get(pattern, "params"), "end", json_integer(END_FAR));
	for (size_t i = 0; i < MIN(json_array_size(outcome->far_steps), STEP_COUNT); i++) {
		struct step_stats stats;

		if (step_stats_from_json(&stats, json_array_get(outcome->far_steps, i)))
			add_row(results, pattern, stats, outcome->batch->count, END_FAR);
	}
}

void connect_add_rows(struct trial_results *results, const struct conn_outcome *outcome,
		      const struct conn_bench *bench, const struct error *err)
{
	json_auto_t *pattern = new_row(outcome);

	if (error_held(err) || !bench)
		row_set_error(pattern, error_held(err) ? err : &outcome->unsupported);
	if (bench) {
		add_near_rows(results, pattern, outcome, bench);
		add_far_rows(results, pattern, outcome);
	} else {
		json_object_set_new(pattern, "step", json_string(step_names[STEP_TOTAL]));
		json_array_append(results->rows, pattern);
	}
}
