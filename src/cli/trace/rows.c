/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns what a traced command recorded into the rows of a result. */
#include "cli/trace/rows.h"

#include "cli/trace/advice.h"
#include "cli/trace/qps.h"
#include "result/latency.h"
#include "result/result.h"

#include <string.h>

struct trace_collector {
	const struct recording *recording;
	json_t *rows; /* of the group that is being made */
};

static void add_counts(struct trace_counts *sum, const struct trace_counts *counts)
{
	/* All before the histograms are counters that simply add. */
	for (size_t i = 0; i < offsetof(struct trace_counts, ticks) / sizeof(uint64_t); i++)
		((uint64_t *)sum)[i] += ((const uint64_t *)counts)[i];
	for (size_t i = 0; i < ARRAY_SIZE(sum->ticks); i++)
		hist_merge(&sum->ticks[i].hist, &counts->ticks[i].hist);
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static void add_count(json_t *object, const char *key, uint64_t count)
{
	set_count(object, key, integer_at(object, key) + count);
}

static json_t *add_row(const struct trace_collector *collector, const char *kind, const char *step,
		       uint64_t operations)
{
	/* A site may have the name of a call or a step, and must not be taken for it. */
	json_t *params = strcmp(kind, "site") == 0 ? json_pack("{sb}", "site", true) : json_object();
	json_t *row = row_new("trace", params, 0);

	json_object_set_new(row, "kind", json_string(kind));
	json_object_set_new(row, "step", *step ? text_to_json(step) : json_string(""));
	set_count(row, "operations", operations);
	json_array_append_new(collector->rows, row);
	return row;
}

/* Where only some of @count were timed, the total is their mean times the count. */
static void set_times(const struct trace_collector *collector, json_t *object, const struct rdmm_hist *hist,
		      uint64_t count)
{
	double tick_ns = collector->recording->tick_ns;

	if (!hist->count)
		return;
	json_object_set_new(object, "total_ns", figure(rdmm_hist_mean(hist) * (double)count * tick_ns));
	json_object_set_new(object, "latency_ns", latency_to_json(hist, tick_ns));
}

static json_t *empty_part(const struct trace_collector *collector, const struct rdmm_hist *hist,
			  uint64_t count)
{
	json_t *part = json_pack("{sI}", "operations", (json_int_t)count);

	set_times(collector, part, hist, count);
	return part;
}

/* @what is as for an event. */
static void set_failures(const struct trace_collector *collector, json_t *row, uint32_t what, uint64_t failed)
{
	const struct call_error *errors = collector->recording->tables->errors;

	set_count(row, "failed", failed);
	for (size_t i = 0; failed && i < CALL_ERRORS; i++)
		if (errors[i].key >> 32 == what)
			add_count(member_at(row, "failures", json_object),
				  errno_name((uint32_t)errors[i].key).text, errors[i].count);
}

static void add_data_calls(const struct trace_collector *collector, const struct trace_counts *sum)
{
	for (int call = 0; call < DATA_CALLS; call++) {
		const struct call_count *count = &sum->calls[call];
		uint64_t made = calls_made(count);

		if (!made)
			continue;
		json_t *row = add_row(collector, "call", data_call_names[call], made);

		set_failures(collector, row, EVENT_DATA_CALL + call, count->failed);
		set_times(collector, row, &sum->ticks[call].hist, made - count->empty);
		if (call >= DATA_POLL_CQ)
			json_object_set_new(
				row, "empty",
				empty_part(collector,
					   &sum->ticks[TICKS_OF_EMPTY_POLL + call - DATA_POLL_CQ].hist,
					   count->empty));
	}
}

/* The row of that name among those being made, or a new one. */
static json_t *call_row(const struct trace_collector *collector, const char *name)
{
	json_t *row;
	size_t i;

	json_array_foreach(collector->rows, i, row)
		if (strcmp(text_at(row, "step"), name) == 0)
			return row;
	row = add_row(collector, "call", name, 0);
	set_count(row, "failed", 0);
	return row;
}

static void add_slots(const struct trace_collector *collector, enum slot_kind kind, const char *kind_name)
{
	const struct stats_shm *shm = collector->recording->shm;
	static struct tick_hist scratch;
	char name[STATS_SHM_NAME_BYTES];

	for (uint32_t slot = 1; slot < STATS_SHM_SLOTS; slot++) {
		if (shm->slots[slot].kind != kind)
			continue;
		struct rdmm_hist *hist = rdmm_hist_init(&scratch, TICK_HIST_PRECISION);
		uint64_t failed = stats_shm_sum(shm, slot, false, hist);

		TEXT_COPY(name, shm->slots[slot].name);
		/* Asking for an event that is not there is an empty poll too. */
		if (kind == SLOT_EMPTY_CALL) {
			json_t *row = call_row(collector, name);

			add_count(row, "operations", hist->count);
			json_object_set_new(row, "empty", empty_part(collector, hist, hist->count));
		} else if (hist->count) {
			json_t *row = add_row(collector, kind_name, name, hist->count);

			set_failures(collector, row, slot, failed);
			set_times(collector, row, hist, hist->count);
		}
	}
}

/* Where only some of @part were timed, makes it stand for @count. */
static void scale_to(json_t *part, uint64_t count)
{
	const json_t *latency = json_object_get(part, "latency_ns");

	if (latency)
		json_object_set_new(part, "total_ns", figure(number_at(latency, "mean") * (double)count));
}

/* Their slots have the calls that were timed, and their counts have them all. */
static void add_fabric_calls(const struct trace_collector *collector, const struct trace_counts *sum)
{
	const struct stats_shm *shm = collector->recording->shm;

	for (int call = 0; call < FABRIC_CALLS; call++) {
		const struct call_count *count = &sum->fabric_calls[call];

		if (!calls_made(count))
			continue;
		json_t *row = call_row(collector, fabric_call_names[call]);

		set_count(row, "operations", calls_made(count));
		scale_to(row, calls_made(count) - count->empty);
		json_object_del(row, "failures");
		for (uint32_t slot = 1; count->failed && slot < STATS_SHM_SLOTS; slot++)
			if (shm->slots[slot].kind == SLOT_CALL &&
			    strcmp(shm->slots[slot].name, fabric_call_names[call]) == 0)
				set_failures(collector, row, slot, count->failed);
		if (count->empty) {
			set_count(member_at(row, "empty", json_object), "operations", count->empty);
			scale_to(json_object_get(row, "empty"), count->empty);
		}
	}
}

/* Threads add up, so a share may pass 1. */
static void set_shares(const struct trace_collector *collector)
{
	double run_ns = recording_seconds(collector->recording, collector->recording->ended_ticks) * 1e9;

	for_each_json(row, collector->rows) {
		json_t *parts[] = { row, json_object_get(row, "empty") };

		for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
			if (json_object_get(parts[i], "total_ns"))
				json_object_set_new(parts[i], "share",
						    figure(number_at(parts[i], "total_ns") / run_ns));
	}
}

static void add_completions(const struct trace_collector *collector, const struct trace_counts *sum)
{
	for (int kind = 0; kind < DONE_KINDS; kind++) {
		if (!sum->completions[kind])
			continue;
		json_t *row = add_row(collector, "completion", "completion", sum->completions[kind]);

		json_object_set_new(row, "op", json_string(completion_names[kind]));
		set_times(collector, row, &sum->ticks[TICKS_OF_COMPLETION + kind].hist,
			  sum->completions[kind]);
	}
}

static void add_errors(const struct trace_collector *collector, const struct trace_counts *sum)
{
	json_auto_t *statuses = json_object();
	uint64_t failed = 0;

	for (unsigned status = 0; status < STATUSES; status++) {
		failed += sum->statuses[status];
		if (sum->statuses[status])
			add_count(statuses, status_name(status), sum->statuses[status]);
	}
	for (unsigned cause = 0; cause < ERRORS; cause++) {
		failed += sum->fabric_errors[cause];
		if (sum->fabric_errors[cause])
			add_count(statuses, errno_name(cause).text, sum->fabric_errors[cause]);
	}
	if (failed) {
		json_t *row = add_row(collector, "completion_error", "completion_error", failed);

		object_add(row, "{sI sO}", "failed", (json_int_t)failed, "statuses", statuses);
	}
}

static void add_messages(const struct trace_collector *collector, const struct trace_counts *sum, int kind)
{
	const uint64_t *messages = sum->messages[kind], *message_bytes = sum->message_bytes[kind];
	json_auto_t *sizes = json_array();
	uint64_t count = 0, bytes = 0;

	for (int bit = 0; bit < SIZE_CLASSES; bit++) {
		count += messages[bit];
		bytes += message_bytes[bit];
		if (messages[bit])
			json_array_append_new(sizes,
					      json_pack("{sI sI sI}", "below_bytes", (json_int_t)2 << bit,
							"count", (json_int_t)messages[bit], "bytes",
							(json_int_t)message_bytes[bit]));
	}
	if (count) {
		json_t *row = add_row(collector, "message", "message", count);
		bool sampled = kind != MESSAGE_RECV && collector->recording->head->stamp_every > 1;

		object_add(row, "{ss sI sO sb}", "op", message_names[kind], "bytes", (json_int_t)bytes,
			   "sizes", sizes, "sampled", sampled);
	}
}

static double cost_ns(const json_t *row)
{
	return number_at(row, "total_ns") + number_at(json_object_get(row, "empty"), "total_ns");
}

/* Moves the rows that have been made to @to, slowest first. */
static void move_rows(const struct trace_collector *collector, json_t *to)
{
	while (json_array_size(collector->rows)) {
		size_t i, slowest = 0;
		json_t *row;

		json_array_foreach(collector->rows, i, row)
			if (cost_ns(row) > cost_ns(json_array_get(collector->rows, slowest)))
				slowest = i;
		json_array_append(to, json_array_get(collector->rows, slowest));
		json_array_remove(collector->rows, slowest);
	}
}

void trace_collect(const struct recording *recording, const struct hang_watch *watch, const json_t *ports,
		   json_t *result)
{
	struct trace_counts *sum = new_array(0, struct trace_counts);
	struct trace_collector collector = { recording, json_array() };
	json_t *rows = json_object_get(result, "results");

	for (size_t i = 0; i < ARRAY_SIZE(sum->ticks); i++)
		rdmm_hist_init(&sum->ticks[i], TICK_HIST_PRECISION);
	for_each_thread(stats, recording->shm)
		if (counts_in(stats))
			add_counts(sum, counts_in(stats));
	for (int bit = 0; bit < SIZE_CLASSES; bit++)
		sum->completions[DONE_RECV] += sum->messages[MESSAGE_RECV][bit];
	add_slots(&collector, SLOT_CALL, "call");
	add_slots(&collector, SLOT_EMPTY_CALL, "call");
	add_data_calls(&collector, sum);
	add_fabric_calls(&collector, sum);
	set_shares(&collector);
	move_rows(&collector, rows);
	add_slots(&collector, SLOT_CM_STEP, "cm_step");
	move_rows(&collector, rows);
	add_completions(&collector, sum);
	move_rows(&collector, rows);
	add_slots(&collector, SLOT_SITE, "site");
	set_shares(&collector);
	move_rows(&collector, rows);
	for (int kind = 0; kind < MESSAGE_KINDS; kind++)
		add_messages(&collector, sum, kind);
	add_errors(&collector, sum);
	move_rows(&collector, rows);
	json_decref(collector.rows);
	qps_collect(recording, watch, ports, result);
	trace_advise(recording, sum, result);
	free(sum);
}
