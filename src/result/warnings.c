/* SPDX-License-Identifier: BSD-2-Clause */
/* Warnings drawn from a row's counters, its waiting, and where its memory was. */
#include "result/warnings.h"

#include "result/facts.h"
#include "result/result.h"
#include "util/json.h"
#include "util/quantity.h"

#include <string.h>

#define NEAR_LINE_RATE 0.9

/* What the warnings about one end are drawn from. */
struct end_summary {
	int end;
	const char *host, *row_name;
	struct device_facts device;
	const struct usage *usage;
	char adapter[200]; /* "mlx5_3:1 of node1" if it is of one rail, or else the host */
};

/* Once for each code and subject, or a sweep would repeat itself for every row; the rows keep the figures. */
static void warn_once(json_t *result, int end, const char *subject, const char *code, const char *remedy,
		      const char *message)
{
	struct error warning = { .end = end };
	json_t *old;
	size_t i;

	json_array_foreach(json_object_get(result, "warnings"), i, old)
		if (strcmp(code, text_at(old, "code")) == 0 && number_at(old, "end") == end &&
		    strstr(text_at(old, "message"), subject))
			return;
	error_set(&warning, code, remedy, "%s", message);
	result_warn(result, &warning);
}

/* "rnr_nak_retry_err +3, out_of_buffer +7" */
static char *list_rises(char *text, size_t room, json_t *counters, const struct counter_kind *kind)
{
	const char *name;
	json_t *rise;

	*text = '\0';
	json_object_foreach(counters, name, rise)
		if (counter_kind_of(name) == kind)
			text_append(text, room, "%s%s +%.0f", *text ? ", " : "", name,
				    json_number_value(rise));
	return text;
}

static void warn_of_counters(json_t *result, const struct end_summary *summary,
			     const struct counter_kind *kind)
{
	char counted[512], message[1024];

	if (*list_rises(counted, sizeof counted, summary->usage->counters, kind))
		warn_once(result, summary->end, summary->adapter, kind->code, kind->remedy,
			  text_format(message, sizeof message, "%s during %s: %s counted %s", kind->meaning,
				      summary->row_name, summary->adapter, counted));
}

static void warn_of_end(json_t *result, const struct end_summary *summary, double line_share)
{
	struct opt_count adapter = summary->device.numa_node, memory = summary->usage->memory_node;

	for (const struct counter_kind *kind = counter_kinds; kind->code; kind++)
		warn_of_counters(result, summary, kind);
	if (adapter.set && memory.set && MIN(adapter.value, memory.value) >= 0 &&
	    adapter.value != memory.value)
		warn_once(result, summary->end, summary->adapter, "far_memory",
			  "free some memory on the adapter's node, or check numactl's policy",
			  FORMAT("on %s the buffer was on NUMA node %d, and the adapter is on node %d",
				 summary->adapter, (int)memory.value, (int)adapter.value));
	if (summary->usage->never_waited && summary->device.rdma && line_share < NEAR_LINE_RATE)
		warn_once(result, summary->end, "", "processor_bound", "try --batch, or more --threads",
			  FORMAT("the CPU of %s was the limit during %s: it hardly ever had to wait for the "
				 "adapter",
				 summary->host, summary->row_name));
}

/* An end that has statistics for each rail is taken rail by rail. */
static void warn_of_rails(json_t *result, const json_t *ends, int end, const char *row_name,
			  const struct run_stats *stats, double line_share)
{
	const json_t *facts = json_array_get(ends, end);
	struct end_summary summary = { end, text_at(facts, "host"), row_name, device_facts_from_json(facts),
				       &stats->usage };

	TEXT_COPY(summary.adapter, summary.host);
	if (!stats->rail_count)
		warn_of_end(result, &summary, line_share);
	for (size_t i = 0; i < stats->rail_count; i++) {
		summary.device = device_facts_of_rail(facts, i);
		summary.usage = &stats->rails[i].usage;
		text_format(summary.adapter, sizeof summary.adapter, "%s%s of %s", summary.device.device,
			    summary.device.port.set ? FORMAT(":%d", (int)summary.device.port.value) : "",
			    summary.host);
		warn_of_end(result, &summary, line_share);
	}
}

void warnings_add(json_t *result, const json_t *ends, json_t *row, const struct run_stats *near,
		  const struct run_stats *far)
{
	const char *name = FORMAT("%s of %s", text_at(row, "op"),
				  show_bytes((uint64_t)number_at(row, "size_bytes")).text);
	double line_gbps = MIN(number_at(json_array_get(ends, END_NEAR), "line_gbps"),
			       number_at(json_array_get(ends, END_FAR), "line_gbps"));
	double directions = json_object_get(row, "directions") ? 2 : 1;
	double line_share = line_gbps ? number_at(row, "gbps") / line_gbps / directions : 0;

	if (line_share)
		json_object_set_new(row, "line_share", figure(line_share));
	if (flag_at(row, "starved"))
		warn_once(result, END_NEAR, "", "starved",
			  "measure when the host is idle, or give --cpu and --peer-cpu idle CPUs",
			  FORMAT("a measuring thread was kept off its CPU during %s, so rows marked starved "
				 "understate the fabric",
				 name));
	for (int end = END_NEAR; end <= END_FAR && json_object_get(row, "ends"); end++)
		warn_of_rails(result, ends, end, name, end == END_NEAR ? near : far, line_share);
	if (number_at(row, "lost"))
		result_warn_of(
			result, "lost",
			"lower --depth, raise --recv-depth, or look for drops in the switches' counters",
			"messages were lost; the figures count only those that arrived");
}

void warnings_of_port(json_t *result, json_t *counters, const char *named)
{
	for (const struct counter_kind *kind = counter_kinds; kind->code; kind++) {
		bool is_rnr = strcmp(kind->code, "receiver_not_ready") ==
			      0; /* whose usual remedy is an option of ours */
		char counted[512];

		if (*list_rises(counted, sizeof counted, counters, kind))
			result_warn_of(result, kind->code,
				       is_rnr ? "post more receives, and sooner" : kind->remedy,
				       "%s: %s counted %s", kind->meaning, named, counted);
	}
}
