/* SPDX-License-Identifier: BSD-2-Clause */
/* Names the ranks that held a job up. */
#include "report/job/job.h"

#include "util/values.h"

#define OUTLIER_FACTOR 3.0
#define LEAST_POLLING_SHARE 0.1

enum { FEWEST_RANKS = 3, FEWEST_TIMED = 20, MOST_NAMED = 8 };

/* Ranks that left no file */

static void find_missing(const struct traced_job *job)
{
	json_auto_t *missing = json_array();
	json_int_t count = job->size;
	size_t next = 0;

	for (size_t i = 0; i < job->count; i++)
		count -= job->ranks[i].number < job->size;
	for (json_int_t number = 0; number < job->size && json_array_size(missing) < MOST_NAMED; number++) {
		if (next < job->count && job->ranks[next].number == number)
			next++;
		else
			json_array_append_new(missing, json_integer(number));
	}
	if (count > 0)
		json_object_set(
			job_finding(job, "missing_rank", NULL,
				    "it was killed outright or is frozen, or its file is elsewhere",
				    sentence("%lld of %lld ranks left no trace: %s%s", (long long)count,
					     (long long)job->size, list_label(missing, ", ").text,
					     count > MOST_NAMED ? ", ..." : "")),
			"ranks", missing);
}

/* Ranks that others waited for */

/* The times at which ranks began and ceased to wait, each in order. */
struct waits {
	double *starts, *ends;
	size_t count;
};

static struct waits list_waits(const struct traced_job *job)
{
	size_t most = 0;

	for (size_t i = 0; i < job->count; i++)
		most += count_at(job->ranks[i].facts, "pauses");
	struct waits waits = { new_array(most, double), new_array(most, double) };

	for (const struct job_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
		for_each_at(pause, rank->facts, "pauses") {
			if (!text_is(pause, "kind", "waiting"))
				continue;
			waits.starts[waits.count] = rank->began + number_at(pause, "at_seconds");
			waits.ends[waits.count] =
				waits.starts[waits.count] + MAX(number_at(pause, "seconds"), 0);
			waits.count++;
		}
	}
	sort_values(waits.starts, waits.count);
	sort_values(waits.ends, waits.count);
	return waits;
}

static size_t count_before(const double *sorted, size_t count, double time)
{
	size_t low = 0, high = count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (sorted[middle] < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Others may go on for a while before they need the rank, so its pause is tried in the middle and near the
 * end. */
static size_t waiting_during(const struct waits *waits, const struct job_rank *rank, const json_t *pause)
{
	static const double parts[] = { 0.5, 0.75 };
	size_t most = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		double time =
			rank->began + number_at(pause, "at_seconds") + parts[i] * number_at(pause, "seconds");

		most = MAX(most, count_before(waits->starts, waits->count, time) -
					 count_before(waits->ends, waits->count, time));
	}
	return most;
}

static const json_t *longest_pause(const struct waits *waits, const struct job_rank *rank, const char *kind,
				   size_t least_waiting)
{
	const json_t *longest = NULL;

	for_each_at(pause, rank->facts, "pauses")
		if (text_is(pause, "kind", kind) &&
		    number_at(pause, "seconds") > number_at(longest, "seconds") &&
		    waiting_during(waits, rank, pause) >= least_waiting)
			longest = pause;
	return longest;
}

/* Names none if that would be every rank, as in a job that was suspended. Returns whether it has named any.
 */
static bool name_paused(const struct traced_job *job, const struct waits *waits, const char *kind,
			size_t least_waiting)
{
	bool stopped = strcmp(kind, "stopped") == 0;
	size_t count = 0;

	for (size_t i = 0; i < job->count; i++)
		count += longest_pause(waits, &job->ranks[i], kind, least_waiting) != NULL;
	for (size_t i = 0; i < job->count && count < job->count; i++) {
		const struct job_rank *rank = &job->ranks[i];
		const json_t *pause = longest_pause(waits, rank, kind, least_waiting);

		/* One whose QP has failed has cause to give up polling. */
		if (!pause || (!stopped && number_at(rank->row, "failed")))
			continue;
		size_t waiting = waiting_during(waits, rank, pause);

		job_finding(job, stopped ? "stopped_rank" : "idle_rank", rank,
			    stopped ? "a signal or a debugger stopped it"
				    : "look at its stack: it is computing, or blocked on something other "
				      "than RDMA",
			    sentence("%s %s for %s%s", rank_name(rank).text,
				     stopped ? "was stopped" : "neither posted nor polled",
				     show_ns(number_at(pause, "seconds") * 1e9).text,
				     waiting ? FORMAT(", while %zu other rank(s) waited", waiting) : ""));
	}
	return count && count < job->count;
}

static void find_paused(const struct traced_job *job)
{
	struct waits waits = list_waits(job);

	if (!name_paused(job, &waits, "stopped", 0) && !name_paused(job, &waits, "stopped", 1))
		name_paused(job, &waits, "idle", 1);
	free(waits.starts);
	free(waits.ends);
}

/* Ranks that stand out in a job that ran */

static double polling_share(const json_t *row)
{
	return number_at(row, "empty_share");
}

static double completion_ns(const json_t *row)
{
	const json_t *times = json_object_get(row, "completion_ns");

	return number_at(times, "count") < FEWEST_TIMED ? 0 : number_at(times, "mean");
}

/* With NCCL, only some of a host's ranks may. */
static bool uses_network(const json_t *row)
{
	return number_at(row, "operations") || number_at(row, "received");
}

/* Of the ranks that use the network, or 0 if they are too few. */
static double median_of(const struct traced_job *job, double (*value)(const json_t *row))
{
	double *values = new_array(job->count, double);
	size_t count = 0;

	for (size_t i = 0; i < job->count; i++)
		if (uses_network(job->ranks[i].row))
			values[count++] = value(job->ranks[i].row);
	sort_values(values, count);
	double median = count < FEWEST_RANKS ? 0 : values[count / 2];

	free(values);
	return median;
}

static double mean_bytes(const json_t *row)
{
	return number_at(row, "bytes") / MAX(number_at(row, "operations"), 1);
}

static void find_outliers(const struct traced_job *job)
{
	double polling = median_of(job, polling_share), ns = median_of(job, completion_ns),
	       bytes = median_of(job, mean_bytes);

	for (const struct job_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
		/* Larger messages take longer. */
		double allowed_ns = OUTLIER_FACTOR * ns * MAX(mean_bytes(rank->row) / MAX(bytes, 1), 1);

		if (!uses_network(rank->row))
			continue;
		if (polling >= LEAST_POLLING_SHARE && polling_share(rank->row) * OUTLIER_FACTOR < polling)
			job_finding(job, "late_rank", rank, "it has more to do, or a slower CPU or GPU",
				    sentence("others wait for %s: it spent %.0f%% of its time in empty "
					     "polls, and the median rank %.0f%%",
					     rank_name(rank).text, 100 * polling_share(rank->row),
					     100 * polling));
		else if (ns && completion_ns(rank->row) > allowed_ns)
			job_finding(job, "slow_rank", rank,
				    "check its adapter and link, and how often it polls",
				    sentence("%s took %s from post to completion, and the median rank %s",
					     rank_name(rank).text, show_ns(completion_ns(rank->row)).text,
					     show_ns(ns).text));
	}
}

void job_diagnose(const struct traced_job *job)
{
	find_paused(job);
	job_find_links(job);
	if (!count_at(job->merged, "findings"))
		find_outliers(job);
	find_missing(job);
}
