/* SPDX-License-Identifier: BSD-2-Clause */
/* Names the ranks and the links that held a job up. */
#include "report/job/job.h"

#include "util/values.h"

#include <math.h>

#define OUTLIER_FACTOR 3.0
#define LEAST_POLLING_SHARE 0.1

enum { FEWEST_RANKS = 3, FEWEST_TIMED = 20, MOST_NAMED = 8 };

/* What is held against a rank. */
struct rank_suspect {
	double since, until; /* a finding explains why it did not answer then; in the job's seconds */
	size_t links;	     /* to other ranks, that failed or stalled */
};

struct job_diagnosis {
	const struct traced_job *job;
	struct rank_suspect *suspects;
};

static struct label name_of(const struct job_rank *rank)
{
	return label_of("rank %lld on %s", (long long)rank->number, rank->host);
}

static void add_rank_to(json_t *finding, const struct traced_job *job, const struct job_rank *rank)
{
	append_at(finding, "ranks", json_integer(rank->number));
	append_at(finding, "ends", json_integer(rank - job->ranks));
	append_at(finding, "hosts", json_string(rank->host));
}

/* Takes over @message. */
static json_t *add_finding(const struct traced_job *job, const char *kind, const struct job_rank *rank,
			   const char *remedy, json_t *message)
{
	json_t *finding = json_pack("{ss so ss?}", "kind", kind, "message", message, "remedy", remedy);

	if (rank)
		add_rank_to(finding, job, rank);
	append_at(job->merged, "findings", finding);
	return finding;
}

static struct shown show_duration(double seconds)
{
	return show_ns(seconds * 1e9);
}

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
			add_finding(job, "missing_rank", NULL,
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

/* A job that is suspended has every rank stopped, and none is to blame. Returns how many it has named. */
static size_t name_paused(const struct job_diagnosis *diagnosis, const struct waits *waits, bool stopped)
{
	const struct traced_job *job = diagnosis->job;
	const char *kind = stopped ? "stopped" : "idle";
	size_t least_waiting = stopped ? 0 : 1, count = 0;

	for (size_t i = 0; i < job->count; i++)
		count += longest_pause(waits, &job->ranks[i], kind, least_waiting) != NULL;
	for (size_t i = 0; i < job->count && count < job->count; i++) {
		const struct job_rank *rank = &job->ranks[i];
		const json_t *pause = longest_pause(waits, rank, kind, least_waiting);

		if (!pause)
			continue;
		size_t waiting = waiting_during(waits, rank, pause);

		diagnosis->suspects[i].since = rank->began + number_at(pause, "at_seconds");
		diagnosis->suspects[i].until = diagnosis->suspects[i].since + number_at(pause, "seconds");
		add_finding(job, stopped ? "stopped_rank" : "idle_rank", rank,
			    stopped ? "a signal or a debugger stopped it"
				    : "look at its stack: it is computing, or blocked on something other "
				      "than RDMA",
			    sentence("%s %s for %s%s", name_of(rank).text,
				     stopped ? "was stopped" : "neither posted nor polled",
				     show_duration(number_at(pause, "seconds")).text,
				     waiting ? FORMAT(", while %zu other rank(s) waited", waiting) : ""));
	}
	return count < job->count ? count : 0;
}

static void find_paused(const struct job_diagnosis *diagnosis)
{
	struct waits waits = list_waits(diagnosis->job);

	if (!name_paused(diagnosis, &waits, true))
		name_paused(diagnosis, &waits, false);
	free(waits.starts);
	free(waits.ends);
}

/* QPs that failed or stalled */

static const struct job_rank *rank_at(const struct traced_job *job, const json_t *row, const char *key)
{
	return json_object_get(row, key) ? &job->ranks[integer_at(row, key)] : NULL;
}

static double trouble_began(const struct traced_job *job, const json_t *row)
{
	const json_t *trouble = json_object_get(row, "stall") ?: json_object_get(row, "failure");

	return rank_at(job, row, "end")->began + number_at(trouble, "at_seconds");
}

/* Whether the trouble of @row met a time at which the rank at @index is known not to have answered. */
static bool is_explained(const struct job_diagnosis *diagnosis, const json_t *row, json_int_t index)
{
	const struct rank_suspect *suspect = index == NO_RANK ? NULL : &diagnosis->suspects[index];
	double began = trouble_began(diagnosis->job, row);
	double ended = began + json_number_value(value_at(row, "stall.seconds"));

	return suspect && suspect->until && began <= suspect->until && ended >= suspect->since;
}

static struct label trouble_label(const json_t *row)
{
	struct label label = label_of("on %s", text_at(row, "device"));

	if (json_object_get(row, "qp_num"))
		label_add(&label, " QP %.0f", number_at(row, "qp_num"));
	if (json_object_get(row, "failure"))
		label_add(&label, " %s", failure_label(json_object_get(row, "failure")).text);
	else
		label_add(&label, " work was outstanding for %s",
			  show_duration(json_number_value(value_at(row, "stall.seconds"))).text);
	return label;
}

/* Whether the peer did not answer, rather than refused the request. */
static bool is_silence(const json_t *row)
{
	static const char *const silences[] = { "retry_exc_err", "resp_timeout_err",
						"ETIMEDOUT",	 "EHOSTUNREACH",
						"ECONNABORTED",	 "ECONNRESET",
						"ENOTCONN",	 NULL };
	const json_t *failure = json_object_get(row, "failure");

	return !failure || text_find(silences, text_at(failure, "status")) >= 0;
}

/* Work that has completed stays outstanding for as long as its rank does not poll. */
static bool was_only_unpolled(const struct traced_job *job, const json_t *row)
{
	const json_t *stall = json_object_get(row, "stall");
	double middle = number_at(stall, "at_seconds") + number_at(stall, "seconds") / 2;

	for_each_at(pause, rank_at(job, row, "end")->facts, "pauses") {
		double into = middle - number_at(pause, "at_seconds");

		if (!text_is(pause, "kind", "waiting") && into >= 0 && into <= number_at(pause, "seconds"))
			return !json_object_get(row, "failure");
	}
	return false;
}

static void find_ended(const struct job_diagnosis *diagnosis, const json_t *rows)
{
	const struct traced_job *job = diagnosis->job;

	for_each_json(row, rows) {
		const struct job_rank *peer = rank_at(job, row, "peer_end");

		if (!peer || isinf(diagnosis->suspects[peer - job->ranks].until) ||
		    flag_at(peer->facts, "running") || peer->ended > trouble_began(job, row))
			continue;
		diagnosis->suspects[peer - job->ranks] = (struct rank_suspect){ peer->ended, INFINITY };
		add_finding(job, "ended_rank", peer, "its own output says why",
			    sentence("%s ended with status %.0f after %s, and then %s could not reach it: %s",
				     name_of(peer).text, number_at(peer->facts, "exit_status"),
				     show_duration(peer->ended - peer->began).text,
				     name_of(rank_at(job, row, "end")).text, trouble_label(row).text));
	}
}

/* The first row for each pair of ranks that nothing explains yet. */
static json_t *unexplained_links(const struct job_diagnosis *diagnosis, const json_t *rows)
{
	json_t *links = json_object();

	for_each_json(row, rows) {
		json_int_t from = integer_at(row, "end");
		json_int_t to = json_object_get(row, "peer_end") ? integer_at(row, "peer_end") : NO_RANK;
		const char *key = FORMAT("%lld %lld", (long long)MIN(from, to), (long long)MAX(from, to));

		if (is_silence(row) &&
		    (is_explained(diagnosis, row, from) || is_explained(diagnosis, row, to)))
			continue;
		const json_t *earlier = json_object_get(links, key);

		if (!earlier && to != NO_RANK) {
			diagnosis->suspects[from].links += is_silence(row);
			diagnosis->suspects[to].links += is_silence(row);
		}
		if (!earlier || (!json_object_get(earlier, "failure") && json_object_get(row, "failure")))
			json_object_set(links, key, row);
	}
	return links;
}

static void name_link(const struct traced_job *job, const json_t *row)
{
	const struct job_rank *from = rank_at(job, row, "end"), *to = rank_at(job, row, "peer_end");
	struct label peer =
		to ? name_of(to) : label_from(*text_at(row, "peer") ? text_at(row, "peer") : "a peer");
	const char *remedy = is_silence(row) ? "check the ports, cables and switches between them, and that "
					       "the peer posts receives"
					     : NULL;
	json_t *finding = add_finding(
		job, json_object_get(row, "failure") ? "failed_link" : "stalled_link", from, remedy,
		sentence("from %s to %s: %s", name_of(from).text, peer.text, trouble_label(row).text));

	if (to)
		add_rank_to(finding, job, to);
}

static void find_links(const struct job_diagnosis *diagnosis)
{
	const struct traced_job *job = diagnosis->job;
	json_auto_t *rows = json_array();

	for_each_row(row, job->merged)
		if (text_is(row, "kind", "queue_pair") && !was_only_unpolled(job, row))
			json_array_append(rows, row);
	find_ended(diagnosis, rows);
	json_auto_t *links = unexplained_links(diagnosis, rows);
	size_t count = json_object_size(links);

	for (size_t i = 0; i < job->count; i++)
		if (count > 1 && diagnosis->suspects[i].links == count)
			add_finding(job, "unreachable_rank", &job->ranks[i],
				    "check its adapter, its cable and that it posts receives",
				    sentence("%s is at one end of all %zu links that failed or stalled",
					     name_of(&job->ranks[i]).text, count));
	for_each_member(key, row, links)
		name_link(job, row);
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

static double median_of(const struct traced_job *job, double (*value)(const json_t *row))
{
	double *values = new_array(job->count, double);

	for (size_t i = 0; i < job->count; i++)
		values[i] = value(job->ranks[i].row);
	sort_values(values, job->count);
	double median = values[job->count / 2];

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

		if (polling >= LEAST_POLLING_SHARE && polling_share(rank->row) * OUTLIER_FACTOR < polling)
			add_finding(job, "late_rank", rank, "it has more to do, or a slower CPU or GPU",
				    sentence("others wait for %s: it spent %.0f%% of its time in empty "
					     "polls, and the median rank %.0f%%",
					     name_of(rank).text, 100 * polling_share(rank->row),
					     100 * polling));
		else if (ns && completion_ns(rank->row) > allowed_ns)
			add_finding(job, "slow_rank", rank,
				    "check its adapter and link, and how often it polls",
				    sentence("%s took %s from post to completion, and the median rank %s",
					     name_of(rank).text, show_ns(completion_ns(rank->row)).text,
					     show_ns(ns).text));
	}
}

void job_diagnose(const struct traced_job *job)
{
	struct job_diagnosis diagnosis = { job, new_array(job->count, struct rank_suspect) };

	find_paused(&diagnosis);
	find_links(&diagnosis);
	if (!count_at(job->merged, "findings") && job->count >= FEWEST_RANKS)
		find_outliers(job);
	find_missing(job);
	free(diagnosis.suspects);
}
