/* SPDX-License-Identifier: BSD-2-Clause */
/* Sums a job's calls, steps, completions and sites over its ranks. */
#include "lib/histogram.h"
#include "report/job/job.h"

#include <math.h>

#define UNIT_NS_EACH 0.01

static void add_number(json_t *object, const char *key, double more)
{
	json_object_set_new(object, key, figure(number_at(object, key) + more));
}

static void add_integer(json_t *object, const char *key, json_int_t more)
{
	uint64_t sum = (uint64_t)integer_at(object, key) + (uint64_t)more;

	json_object_set_new(object, key, json_integer((json_int_t)sum));
}

/* Until finish_latency(), a sum's "latency_ns" is a list of those of its ranks. */
static void add_times(json_t *sum, const json_t *part, const struct job_rank *rank)
{
	json_t *latency = json_object_get(part, "latency_ns");

	add_integer(sum, "operations", integer_at(part, "operations"));
	if (!json_is_object(latency))
		return;
	add_number(sum, "total_ns", number_at(part, "total_ns"));
	append_at(sum, "latency_ns", json_incref(latency));
	if (number_at(latency, "max") > number_at(sum, "longest"))
		object_add(sum, "{sf sI}", "longest", number_at(latency, "max"), "slowest_rank",
			   rank->number);
}

/* Ranks' clocks tick at different rates, so their buckets do not coincide, and are put into ours. */
static void finish_latency(json_t *sum)
{
	static struct tick_hist scratch;
	struct rdmm_hist *hist = rdmm_hist_init(&scratch, TICK_HIST_PRECISION);

	for_each_at(latency, sum, "latency_ns")
		for_each_at(bucket, latency, "buckets")
			hist_add_times(
				hist,
				(uint64_t)fmin(
					fmax(json_number_value(json_array_get(bucket, 0)) / UNIT_NS_EACH, 0),
					0x1p62),
				(uint64_t)json_integer_value(json_array_get(bucket, 1)));
	json_object_del(sum, "latency_ns");
	if (hist->count) {
		json_t *merged = latency_to_json(hist, UNIT_NS_EACH);

		json_object_set_new(merged, "max",
				    figure(MAX(number_at(sum, "longest"), number_at(merged, "max"))));
		json_object_set_new(sum, "latency_ns", merged);
	}
	json_object_del(sum, "longest");
}

static void add_counts(json_t *sum, const json_t *part, const char *key)
{
	for_each_member(name, count, json_object_get(part, key))
		add_integer(member_at(sum, key, json_object), name, json_integer_value(count));
}

static void add_timed_row(json_t *sums, const json_t *row, const struct job_rank *rank)
{
	const char *key =
		LABELS_FORMAT(1, "%s %s %s", text_at(row, "kind"), text_at(row, "step"), text_at(row, "op"));
	json_t *sum = json_object_get(sums, key);

	if (!sum) {
		sum = row_new("trace", json_object(), 0);
		object_add(sum, "{sO* sO* sO* sO*}", "params", json_object_get(row, "params"), "kind",
			   json_object_get(row, "kind"), "step", json_object_get(row, "step"), "op",
			   json_object_get(row, "op"));
		json_object_set_new_nocheck(sums, key, sum);
	}
	add_times(sum, row, rank);
	add_integer(sum, "failed", integer_at(row, "failed"));
	add_counts(sum, row, "failures");
	add_counts(sum, row, "statuses");
	if (json_object_get(row, "empty"))
		add_times(member_at(sum, "empty", json_object), json_object_get(row, "empty"), rank);
}

static double cost_ns(const json_t *row)
{
	return number_at(row, "total_ns") + number_at(json_object_get(row, "empty"), "total_ns");
}

static int by_cost(const void *one, const void *other)
{
	double a = cost_ns(*(json_t *const *)one), b = cost_ns(*(json_t *const *)other);

	return (a < b) - (a > b);
}

void job_sum_calls(const struct traced_job *job)
{
	static const char *const kinds[] = {
		"call", "cm_step", "completion", "site", "completion_error", NULL
	};
	json_auto_t *sums = json_object();
	double run_ns = 0;
	size_t count = 0;

	for (const struct job_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
		run_ns += (rank->ended - rank->began) * 1e9;
		for_each_row(row, rank->result)
			if (text_find(kinds, text_at(row, "kind")) >= 0)
				add_timed_row(sums, row, rank);
	}
	json_t **rows = new_array(json_object_size(sums), json_t *);

	for_each_member(key, row, sums)
		rows[count++] = row;
	qsort(rows, count, sizeof(json_t *), by_cost);
	for (size_t i = 0; i < count; i++) {
		json_t *parts[] = { rows[i], json_object_get(rows[i], "empty") };
		bool has_share = text_is(rows[i], "kind", "call") || text_is(rows[i], "kind", "site");

		finish_latency(parts[0]);
		finish_latency(parts[1]);
		for (size_t part = 0; has_share && part < ARRAY_SIZE(parts); part++)
			json_object_set_new(parts[part], "share",
					    figure(number_at(parts[part], "total_ns") / run_ns));
		append_at(job->merged, "results", json_incref(rows[i]));
	}
	free(rows);
}
