/* SPDX-License-Identifier: BSD-2-Clause */
/* Turns what a traced command recorded into the rows of a result. */
#include "cli/trace.h"

#include "result/result.h"
#include "util/text.h"

#include <stdlib.h>
#include <string.h>

const char *const data_call_names[DATA_CALLS] = {
	[DATA_POST_SEND] = "ibv_post_send",
	[DATA_POST_RECV] = "ibv_post_recv",
	[DATA_POST_SRQ_RECV] = "ibv_post_srq_recv",
	[DATA_WR_COMPLETE] = "ibv_wr_complete",
	[DATA_REQ_NOTIFY] = "ibv_req_notify_cq",
	[DATA_END_POLL] = "ibv_end_poll",
	[DATA_POLL_CQ] = "ibv_poll_cq",
	[DATA_START_POLL] = "ibv_start_poll",
	[DATA_NEXT_POLL] = "ibv_next_poll",
};

const char *const completion_names[DONE_KINDS] = { "send",	"write", "read", "cmp-swap",
						   "fetch-add", "recv",	 "other" };

static const char *const message_names[MESSAGE_KINDS] = {
	"write",     "write-imm", "send",    "send-imm",     "read", "cmp-swap",
	"fetch-add", "local-inv", "bind-mw", "send-inv",     "tso",  "driver",
	"opcode-12", "opcode-13", "flush",   "atomic-write", "recv",
};

struct collector {
	const struct recording *recording;
	struct rdmm_hist *hist; /* scratch */
	json_t *rows;
};

static struct rdmm_hist *emptied(const struct collector *collector)
{
	return rdmm_hist_init(collector->hist, THREAD_HIST_PRECISION);
}

/* Sums, over all threads' stats, the spread that lies where @hist_slot does in @sum. */
static const struct rdmm_hist *sum_thread_hist(const struct collector *collector,
					       const struct trace_counts *sum,
					       const struct thread_hist *hist_slot)
{
	struct rdmm_hist *hist = emptied(collector);

	for (const struct thread_stats *thread_stats = NULL;
	     (thread_stats = stats_shm_next(collector->recording->shm, thread_stats));)
		if (counts_in(thread_stats))
			thread_hist_fold(hist, (const void *)((const char *)counts_in(thread_stats) +
							      ((const char *)hist_slot - (const char *)sum)));
	return hist;
}

/* All but the spreads are counters that simply add. */
static void sum_counters(const struct stats_shm *shm, struct trace_counts *sum)
{
	for (const struct thread_stats *thread_stats = NULL;
	     (thread_stats = stats_shm_next(shm, thread_stats));) {
		const uint64_t *words = (const uint64_t *)counts_in(thread_stats);

		for (size_t i = 0; words && i < offsetof(struct trace_counts, call_ticks) / sizeof *words;
		     i++)
			((uint64_t *)sum)[i] += words[i];
	}
}

static void set_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

static json_t *add_row(const struct collector *collector, const char *kind, const char *step,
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
static void set_times(const struct collector *collector, json_t *object, const struct rdmm_hist *hist,
		      uint64_t count)
{
	double tick_ns = collector->recording->tick_ns;

	if (!hist->count)
		return;
	json_object_set_new(object, "total_ns", figure(rdmm_hist_mean(hist) * (double)count * tick_ns));
	json_object_set_new(object, "latency_ns", latency_to_json(hist, tick_ns));
}

static json_t *empty_part(const struct collector *collector, const struct rdmm_hist *hist, uint64_t count)
{
	json_t *part = json_pack("{sI}", "operations", (json_int_t)count);

	set_times(collector, part, hist, count);
	return part;
}

static void add_data_calls(const struct collector *collector, const struct trace_counts *sum)
{
	for (int call = 0; call < DATA_CALLS; call++) {
		const struct call_count *count = &sum->calls[call];
		uint64_t made = count->granted - count->left;

		if (!made)
			continue;
		json_t *row = add_row(collector, "call", data_call_names[call], made);

		set_count(row, "failed", count->failed);
		set_times(collector, row, sum_thread_hist(collector, sum, &sum->call_ticks[call]),
			  made - count->empty);
		if (call >= DATA_POLL_CQ)
			json_object_set_new(
				row, "empty",
				empty_part(collector,
					   sum_thread_hist(collector, sum,
							   &sum->empty_ticks[call - DATA_POLL_CQ]),
					   count->empty));
	}
}

static const char *slot_name(const struct slot *slot, char name[STATS_SHM_NAME_BYTES])
{
	return text_copy(name, STATS_SHM_NAME_BYTES, slot->name);
}

static void add_slots(const struct collector *collector, enum slot_kind kind, const char *kind_name)
{
	const struct stats_shm *shm = collector->recording->shm;
	char name[STATS_SHM_NAME_BYTES];

	for (uint32_t slot = 1; slot < STATS_SHM_SLOTS; slot++) {
		if (shm->slots[slot].kind != kind)
			continue;
		uint64_t failed = stats_shm_sum(shm, slot, false, emptied(collector)),
			 count = collector->hist->count;

		if (!count)
			continue;
		json_t *row = add_row(collector, kind_name, slot_name(&shm->slots[slot], name), count);

		set_count(row, "failed", failed);
		set_times(collector, row, collector->hist, count);
	}
}

static json_t *call_row(const struct collector *collector, const char *name)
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

/* Asking for an event that is not there is an empty poll too. */
static void add_empty_calls(const struct collector *collector)
{
	const struct stats_shm *shm = collector->recording->shm;
	char name[STATS_SHM_NAME_BYTES];

	for (uint32_t slot = 1; slot < STATS_SHM_SLOTS; slot++) {
		if (shm->slots[slot].kind != SLOT_EMPTY_CALL)
			continue;
		json_t *row = call_row(collector, slot_name(&shm->slots[slot], name));

		stats_shm_sum(shm, slot, false, emptied(collector));
		set_count(row, "operations",
			  json_integer_value(json_object_get(row, "operations")) + collector->hist->count);
		json_object_set_new(row, "empty",
				    empty_part(collector, collector->hist, collector->hist->count));
	}
}

static void add_completions(const struct collector *collector, const struct trace_counts *sum)
{
	for (int kind = 0; kind < DONE_KINDS; kind++) {
		if (!sum->completions[kind])
			continue;
		json_t *row = add_row(collector, "completion", "completion", sum->completions[kind]);

		json_object_set_new(row, "op", json_string(completion_names[kind]));
		set_times(collector, row, sum_thread_hist(collector, sum, &sum->completion_ticks[kind]),
			  sum->completions[kind]);
	}
}

static void add_errors(const struct collector *collector, const struct trace_counts *sum)
{
	json_t *statuses = json_object();
	uint64_t failed = 0;

	for (unsigned status = 0; status < STATUSES; status++) {
		const char *name = status_name(status);

		failed += sum->statuses[status];
		if (sum->statuses[status])
			set_count(statuses, name,
				  json_integer_value(json_object_get(statuses, name)) +
					  sum->statuses[status]);
	}
	if (failed) {
		json_t *row = add_row(collector, "completion_error", "completion_error", failed);

		set_count(row, "failed", failed);
		json_object_set(row, "statuses", statuses);
	}
	json_decref(statuses);
}

static void add_messages(const struct collector *collector, const struct size_class *classes, int kind)
{
	json_t *sizes = json_array();
	uint64_t count = 0, bytes = 0;

	for (int bit = 0; bit < SIZE_CLASSES; bit++) {
		count += classes[bit].count;
		bytes += classes[bit].bytes;
		if (classes[bit].count)
			json_array_append_new(sizes,
					      json_pack("{sI sI sI}", "below_bytes", (json_int_t)2 << bit,
							"count", (json_int_t)classes[bit].count, "bytes",
							(json_int_t)classes[bit].bytes));
	}
	if (count) {
		json_t *row = add_row(collector, "message", "message", count);
		bool sampled = kind != MESSAGE_RECV && collector->recording->head->stamp_every > 1;

		json_object_update_new(row, json_pack("{ss sI sO sb}", "op", message_names[kind], "bytes",
						      (json_int_t)bytes, "sizes", sizes, "sampled", sampled));
	}
	json_decref(sizes);
}

static double cost_ns(const json_t *row)
{
	return number_at(row, "total_ns") + number_at(json_object_get(row, "empty"), "total_ns");
}

/* Moves the rows that have been made to @to, dearest first. */
static void move_rows(const struct collector *collector, json_t *to)
{
	while (json_array_size(collector->rows)) {
		size_t i, dearest = 0;
		json_t *row;

		json_array_foreach(collector->rows, i, row)
			if (cost_ns(row) > cost_ns(json_array_get(collector->rows, dearest)))
				dearest = i;
		json_array_append(to, json_array_get(collector->rows, dearest));
		json_array_remove(collector->rows, dearest);
	}
}

static void collect(const struct collector *collector, struct trace_counts *sum, json_t *result)
{
	json_t *rows = json_object_get(result, "results");

	sum_counters(collector->recording->shm, sum);
	add_slots(collector, SLOT_CALL, "call");
	add_empty_calls(collector);
	add_data_calls(collector, sum);
	move_rows(collector, rows);
	add_slots(collector, SLOT_CM_STEP, "cm_step");
	move_rows(collector, rows);
	add_completions(collector, sum);
	move_rows(collector, rows);
	add_slots(collector, SLOT_SITE, "site");
	move_rows(collector, rows);
	for (int kind = 0; kind < MESSAGE_KINDS; kind++)
		add_messages(collector, sum->sizes[kind], kind);
	add_errors(collector, sum);
	move_rows(collector, rows);
	trace_advise(collector->recording, sum, result);
}

int trace_collect(const struct recording *recording, json_t *result, struct error *err)
{
	struct collector collector = { recording, malloc(rdmm_hist_bytes(THREAD_HIST_PRECISION)),
				       json_array() };
	struct trace_counts *sum = calloc(1, sizeof *sum);
	int rc = sum && collector.hist && collector.rows ? 0 : fail_memory(err);

	if (!rc)
		collect(&collector, sum, result);
	json_decref(collector.rows);
	free(collector.hist);
	free(sum);
	return rc;
}
