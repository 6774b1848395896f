/* SPDX-License-Identifier: BSD-2-Clause */
/* Merges the traces of a job's ranks into one result, in time that follows their size. */
#include "report/job/merge.h"

#include "report/job/job.h"
#include "report/read/check.h"

static int by_number(const void *one, const void *other)
{
	const struct job_rank *a = one, *b = other;

	return (a->number > b->number) - (a->number < b->number);
}

static bool list_ranks(struct traced_job *job, const json_t *results)
{
	const json_t *first = json_object_get(json_array_get(results, 0), "trace");
	double origin_us = number_at(first, "began_unix_us");

	for_each_json(result, results) {
		const json_t *facts = json_object_get(result, "trace");

		if (!json_is_integer(json_object_get(facts, "rank")) || integer_at(facts, "rank") < 0 ||
		    !text_is(facts, "job", text_at(first, "job")))
			return false;
		job->ranks[job->count++] =
			(struct job_rank){ result, facts, text_at(item_at(result, "ends", 0), "host"),
					   integer_at(facts, "rank") };
		job->size = MAX(job->size, integer_at(facts, "ranks"));
		origin_us = MIN(origin_us, number_at(facts, "began_unix_us"));
	}
	qsort(job->ranks, job->count, sizeof *job->ranks, by_number);
	for (struct job_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
		if (rank > job->ranks && rank->number == rank[-1].number)
			return false;
		rank->began = (number_at(rank->facts, "began_unix_us") - origin_us) / 1e6;
		rank->ended = rank->began + number_at(rank->facts, "seconds");
	}
	return job->count > 1;
}

/* Ranks */

static json_t *rank_row(const struct job_rank *rank)
{
	json_t *row = sum_row_new("rank", json_pack("{sI}", "rank", rank->number));
	double busy = 0, polling = 0;

	for_each_row(part, rank->result) {
		struct traffic traffic = traffic_from_json(part);

		if (text_is(part, "kind", "adapter"))
			row_add_traffic(row, &traffic);
		if (text_is(part, "kind", "call")) {
			busy += number_at(part, "share");
			polling += number_at(json_object_get(part, "empty"), "share");
		}
	}
	return object_add(
		row, "{sI so so so so sO? sb}", "rank", rank->number, "host", text_to_json(rank->host),
		"seconds", figure(MAX(number_at(rank->facts, "seconds"), 0)), "share", figure(busy),
		"empty_share", figure(polling), "exit_status", json_object_get(rank->facts, "exit_status"),
		"running", flag_at(rank->facts, "running"));
}

/* Adapters and QPs */

/* Ranks that share a port each saw all of its counters. */
static void add_adapter(json_t *sums, const json_t *row, const struct job_rank *rank)
{
	json_t *sum = sum_row(
		sums, label_of("%s %s:%.0f", rank->host, text_at(row, "device"), number_at(row, "port")).text,
		"adapter");
	struct traffic traffic = traffic_from_json(row);

	object_add(sum, "{so sO* sO*}", "host", text_to_json(rank->host), "device",
		   json_object_get(row, "device"), "port", json_object_get(row, "port"));
	row_add_traffic(sum, &traffic);
	for_each_member(name, rise, json_object_get(row, "counters"))
		if (json_number_value(rise) > number_at(json_object_get(sum, "counters"), name))
			json_object_set(member_at(sum, "counters", json_object), name, rise);
}

static json_t *troubled_qp_row(const struct traced_job *job, json_t *row, const struct job_rank *rank)
{
	struct qp_path path = { text_at(row, "address"), text_at(row, "peer"), integer_at(row, "qp_num"),
				integer_at(row, "peer_qp_num") };
	json_int_t peer = job_peer(job, path);
	json_t *copy = object_add(json_copy(row), "{sI so s{sI sO*} sI}", "rank", rank->number, "host",
				  text_to_json(rank->host), "params", "rank", rank->number, "qp",
				  value_at(row, "params.qp"), "end", (json_int_t)(rank - job->ranks));

	json_object_del(copy, "peer_end");
	if (peer != NO_RANK)
		object_add(copy, "{sI sI}", "peer_rank", job->ranks[peer].number, "peer_end", peer);
	return copy;
}

static void add_adapters_and_qps(const struct traced_job *job)
{
	json_auto_t *adapters = json_object();

	for (const struct job_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
		for_each_row(row, rank->result) {
			if (text_is(row, "kind", "adapter"))
				add_adapter(adapters, row, rank);
			if (text_is(row, "kind", "queue_pair") &&
			    (json_object_get(row, "failure") || json_object_get(row, "stall")))
				append_at(job->merged, "results", troubled_qp_row(job, row, rank));
		}
	}
	for_each_member(name, row, adapters)
		append_at(job->merged, "results", json_incref(row));
}

/* Traffic */

static struct qp_path path_of(const json_t *connection)
{
	return (struct qp_path){ json_string_value(json_array_get(connection, 0)) ?: "",
				 json_string_value(json_array_get(connection, 2)) ?: "",
				 json_integer_value(json_array_get(connection, 1)),
				 json_integer_value(json_array_get(connection, 3)) };
}

struct link_sum {
	uint64_t operations, bytes;
};

/* @sums has one for each rank, and is left zeroed. The last is for peers that are not known. */
static void add_links(const struct traced_job *job, const struct job_rank *rank, struct link_sum *sums,
		      json_t *links)
{
	size_t *peers = new_array(count_at(rank->facts, "connections"), size_t), count = 0;

	for_each_at(connection, rank->facts, "connections") {
		json_int_t found = job_peer(job, path_of(connection));
		size_t peer = found == NO_RANK ? job->count : (size_t)found;
		uint64_t operations = (uint64_t)json_integer_value(json_array_get(connection, 4));

		if (!operations)
			continue;
		if (!sums[peer].operations)
			peers[count++] = peer;
		sums[peer].operations += operations;
		sums[peer].bytes += (uint64_t)json_integer_value(json_array_get(connection, 5));
	}
	for (size_t i = 0; i < count; i++) {
		struct link_sum *sum = &sums[peers[i]];

		json_array_append_new(links, json_pack("[IoII]", rank->number,
						       peers[i] < job->count
							       ? json_integer(job->ranks[peers[i]].number)
							       : json_null(),
						       (json_int_t)sum->operations, (json_int_t)sum->bytes));
		*sum = (struct link_sum){ 0 };
	}
	free(peers);
}

static json_t *traffic_between_ranks(struct traced_job *job)
{
	struct link_sum *sums = new_array(job->count, struct link_sum);
	json_t *links = json_array();

	for (size_t i = 0; i < job->count; i++)
		for_each_at(connection, job->ranks[i].facts, "connections")
			job_own(job, path_of(connection), i);
	for (size_t i = 0; i < job->count; i++)
		add_links(job, &job->ranks[i], sums, links);
	free(sums);
	return links;
}

/* Warnings */

/* A thousand ranks may say the same, so each code is given once, with the ranks that have it. */
static void add_warnings(const struct traced_job *job)
{
	json_auto_t *by_code = json_object();

	for (const struct job_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
		json_auto_t *problems = json_copy(json_object_get(rank->result, "warnings"));

		if (json_is_object(json_object_get(rank->result, "error")) &&
		    !flag_at(rank->facts, "running"))
			json_array_append(problems, json_object_get(rank->result, "error"));
		for_each_json(warning, problems) {
			const char *code = text_at(warning, "code");

			if (!json_object_get(by_code, code))
				json_object_set_new(by_code, code,
						    object_add(json_copy(warning), "{s[] sI}", "ranks", "end",
							       (json_int_t)(rank - job->ranks)));
			json_t *ranks = json_object_get(json_object_get(by_code, code), "ranks");
			json_t *last = json_array_get(ranks, json_array_size(ranks) - 1);

			if (!last || json_integer_value(last) != rank->number)
				json_array_append_new(ranks, json_integer(rank->number));
		}
	}
	for_each_member(code, warning, by_code) {
		size_t others = count_at(warning, "ranks") - 1;

		json_object_set_new(warning, "message",
				    sentence("rank %lld%s: %s",
					     (long long)json_integer_value(item_at(warning, "ranks", 0)),
					     others ? FORMAT(" (and %zu more)", others) : "",
					     text_at(warning, "message")));
		append_at(job->merged, "warnings", json_incref(warning));
	}
}

static void merge(struct traced_job *job)
{
	double seconds = 0;

	job->merged = result_of_rows("trace");
	for (struct job_rank *rank = job->ranks; rank < job->ranks + job->count; rank++) {
		json_t *end = json_copy(item_at(rank->result, "ends", 0)) ?: json_object();

		append_at(job->merged, "ends",
			  object_add(end, "{ss sI}", "host", rank->host, "rank", rank->number));
		rank->row = rank_row(rank);
		append_at(job->merged, "results", rank->row);
		seconds = MAX(seconds, rank->ended);
	}
	object_add(job->merged, "{s{sn sn so sO? sI sO? so}}", "trace", "exit_status", "signal", "seconds",
		   figure(seconds), "stamp_every", json_object_get(job->ranks->facts, "stamp_every"), "ranks",
		   MAX(job->size, (json_int_t)job->count), "job", json_object_get(job->ranks->facts, "job"),
		   "traffic", traffic_between_ranks(job));
	add_adapters_and_qps(job);
	job_sum_calls(job);
	add_warnings(job);
	job_diagnose(job);
}

void job_merge(struct sources *sources)
{
	struct traced_job job = { new_array(json_array_size(sources->results), struct job_rank),
				  .owners = json_object() };

	if (list_ranks(&job, sources->results)) {
		merge(&job);
		sources_free(sources);
		*sources = (struct sources){ json_pack("[s]", "job"), json_pack("[o]", job.merged) };
	}
	json_decref(job.owners);
	free(job.ranks);
}
