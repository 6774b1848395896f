/* SPDX-License-Identifier: BSD-2-Clause */
/* The statistics of each step of a connection benchmark, and their JSON. */
#include "measure/connect/stats.h"

#include "util/text.h"

#include <inttypes.h>
#include <string.h>

#define for_each_reason(name, list)                                                                          \
	for (const struct reason_count *(name) = (list); *(name)->reason; (name)++)

static const struct field step_fields[] = {
	FIELD(struct step_stats, operations),
	FIELD(struct step_stats, failed),
	FIELD(struct step_stats, unfinished),
	{ 0 },
};

static void add_reason(struct reason_count *list, const char *reason, uint64_t count)
{
	struct reason_count *entry = list;

	while (*entry->reason && strcmp(entry->reason, reason) != 0)
		entry++;
	if (entry == list + MAX_REASONS)
		return;
	TEXT_COPY(entry->reason, reason);
	entry->count += count;
}

/* The total counts every failure up to the first message, and any other step only its own. */
static void add_record(struct step_stats *stats, struct rdmm_hist *hist, const struct conn_record *record,
		       const struct conn_steps *sequence)
{
	enum step step = stats->step,
		  failed_in = record->reason ? sequence->steps[record->place] : STEP_COUNT;
	unsigned which = step - STEP_RESOLVE_ADDR;

	if (record->done & 1U << STEP_TOTAL && record->done & 1U << step)
		rdmm_hist_add(hist, record->ticks[step]);
	if (record->reason && (step == STEP_TOTAL ? !step_tears_down(failed_in) : step == failed_in)) {
		add_reason(stats->failures, record->reason, 1);
		stats->failed++;
	}
	if (which < ARRAY_SIZE(record->retries) && record->retries[which])
		add_reason(stats->retries, record->retry_reasons[which], record->retries[which]);
}

struct step_stats step_stats_collect(const struct conn_bench *bench, enum step step)
{
	struct rdmm_hist *hist = rdmm_hist_init(bench->hist, HIST_PRECISION);
	struct step_stats stats = { step };

	for_each_conn_worker(worker, bench)
		for (uint32_t i = 0; i < worker->ctx->count; i++)
			add_record(&stats, hist, &worker->records[i], &worker->ctx->sequence);
	stats.operations = hist->count;
	if (step == STEP_TOTAL)
		stats.unfinished = OPT_COUNT(bench->params.count - stats.operations - stats.failed);
	/* The accepting end only waits for the message, which measures nothing. */
	if (step != STEP_FIRST_MESSAGE || bench->params.dials)
		stats.latency = latency_from_hist(hist, rdmm_clock_tick_ns(bench->clock), true);
	return stats;
}

/* NULL if there are none. */
static json_t *reasons_to_json(const struct reason_count *list)
{
	json_t *object = *list->reason ? json_object() : NULL;

	for_each_reason(entry, list)
		json_object_set_new(object, entry->reason, json_integer((json_int_t)entry->count));
	return object;
}

json_t *step_stats_to_json(json_t *object, const struct step_stats *stats)
{
	json_object_set_new(object, "step", json_string(step_names[stats->step]));
	fields_to_json(object, step_fields, stats);
	object_add(object, "{so* so* so*}", "latency_ns", latency_stats_to_json(&stats->latency), "retries",
		   reasons_to_json(stats->retries), "failures", reasons_to_json(stats->failures));
	return object;
}

static void reasons_from_json(struct reason_count *list, json_t *object)
{
	const char *reason;
	json_t *count;

	json_object_foreach(object, reason, count)
		if (*reason && !json_is_object(count) && !json_is_array(count))
			add_reason(list, reason, MAX(json_integer_value(count), 0));
}

bool step_stats_from_json(struct step_stats *stats, const json_t *json)
{
	int step = text_find(step_names, text_at(json, "step"));

	if (step < 0)
		return false;
	*stats = (struct step_stats){ step,
				      .latency = latency_from_json(json_object_get(json, "latency_ns")) };
	fields_from_json(stats, step_fields, json);
	stats->unfinished.value = MAX(stats->unfinished.value, 0);
	reasons_from_json(stats->failures, json_object_get(json, "failures"));
	reasons_from_json(stats->retries, json_object_get(json, "retries"));
	return true;
}

static const char *remedy_for(const struct reason_count *failures)
{
	static const char *const remedies[][2] = {
		{ "EMFILE", "raise 'ulimit -n', or lower --count" },
		{ "ENOMEM", "check 'ulimit -l' and the device's limit on queue pairs, or lower --count" },
		{ "no_listener", "check the port, and any firewall between the two addresses" },
		{ "timeout", "look for lost packets between the two addresses, or raise --timeout" },
		{ "unreachable", "check that the two addresses can ping each other" },
		{ "rejected", "lower --depth, which may be overflowing the listener's backlog" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(remedies); i++)
		for_each_reason(entry, failures)
			if (strcmp(entry->reason, remedies[i][0]) == 0)
				return remedies[i][1];
	return NULL;
}

int step_stats_check(const struct step_stats *stats, uint64_t count, int end, struct error *err)
{
	char reasons[400] = "";

	if (!stats->failed)
		return 0;
	for_each_reason(entry, stats->failures)
		text_append(reasons, sizeof reasons, "%s%" PRIu64 " %s", *reasons ? ", " : "", entry->count,
			    entry->reason);
	error_set(err, "connections_failed", remedy_for(stats->failures),
		  "%" PRIu64 " of %" PRIu64 " connections failed%s: %s", stats->failed, count,
		  end == END_FAR ? " at the accepting end" : "", reasons);
	err->end = end;
	return error_in_step(err, step_names[stats->step]);
}
