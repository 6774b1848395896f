/* SPDX-License-Identifier: BSD-2-Clause */
/* Warnings drawn from a row's counters, its waiting, and where its memory was. */
#include "result/warnings.h"

#include "result/result.h"
#include "util/quantity.h"
#include "util/text.h"

#include <string.h>

#define NEAR_LINE_RATE 0.9

/* Drivers name their counters as they like, so each kind is known by parts of names. The first match wins. */
static const struct symptom {
	const char *code, *meaning, *remedy;
	const char *parts[8];
} symptoms[] = {
	{ "link_errors",
	  "the link had errors",
	  "check the cable, the transceivers and the switch's port",
	  { "symbol_error", "link_downed", "link_error_recovery", "link_integrity_errors", "port_rcv_errors",
	    "port_xmit_discards", "buffer_overrun_errors" } },
	{ "receiver_not_ready",
	  "messages found no receive posted",
	  "raise --recv-depth, or use --credits",
	  { "rnr", "out_of_buffer" } },
	{ "retransmitting",
	  "the link was retransmitting",
	  "look for drops and errors on the switch ports along the path",
	  { "retrans", "retry", "seq_err", "out_of_seq", "duplicate", "dup_req", "ack_timeout" } },
	{ "congested",
	  "the path was congested",
	  "look for other traffic, or an oversubscribed link",
	  { "cnp", "ecn" } },
	{ "paused",
	  "pause frames held the link back",
	  "look for a slow receiver, or other traffic in this priority",
	  { "pause", "xoff", "pfc" } },
};

static const struct symptom *symptom_of(const char *counter)
{
	for (size_t i = 0; i < ARRAY_SIZE(symptoms); i++)
		for (const char *const *part = symptoms[i].parts; *part; part++)
			if (strcasestr(counter, *part))
				return &symptoms[i];
	return NULL;
}

/* A sweep would otherwise repeat itself for every row; the rows themselves keep the figures. */
static void warn_once(json_t *result, const struct error *warning)
{
	json_t *old;
	size_t i;

	json_array_foreach(json_object_get(result, "warnings"), i, old)
		if (error_is(warning, text_at(old, "code")) && number_at(old, "end") == warning->end)
			return;
	result_warn(result, warning);
}

static const json_t *end_of(const json_t *holder, int end)
{
	return json_array_get(json_object_get(holder, "ends"), end);
}

static void advise_on_counters(json_t *result, const json_t *row, int end, const char *name)
{
	for (const struct symptom *symptom = symptoms; symptom < symptoms + ARRAY_SIZE(symptoms); symptom++) {
		struct error warning = { .end = end };
		char counted[512] = "";
		const char *counter;
		json_t *change;

		json_object_foreach(json_object_get(end_of(row, end), "counters"), counter, change)
			if (symptom_of(counter) == symptom)
				text_append(counted, sizeof counted, "%s%s +%.0f", *counted ? ", " : "",
					    counter, json_number_value(change));
		if (!*counted)
			continue;
		error_set(&warning, symptom->code, symptom->remedy, "%s during %s: %s counted %s",
			  symptom->meaning, name, text_at(end_of(result, end), "host"), counted);
		warn_once(result, &warning);
	}
}

static void advise_on_memory(json_t *result, const json_t *row, int end)
{
	const json_t *adapter = json_object_get(end_of(result, end), "numa_node");
	const json_t *memory = json_object_get(end_of(row, end), "memory_node");
	struct error warning = { .end = end };

	if (!json_is_integer(adapter) || !json_is_integer(memory) || json_equal(adapter, memory))
		return;
	error_set(&warning, "far_memory", "free some memory on the adapter's node, or check numactl's policy",
		  "on %s the buffer was on NUMA node %.0f, and the adapter is on node %.0f",
		  text_at(end_of(result, end), "host"), json_number_value(memory),
		  json_number_value(adapter));
	warn_once(result, &warning);
}

static void advise_on_processor(json_t *result, const json_t *row, int end, const char *name)
{
	struct error warning = { .end = end };

	if (!json_is_true(json_object_get(end_of(row, end), "never_waited")) ||
	    !json_is_true(json_object_get(end_of(result, end), "rdma")) ||
	    number_at(row, "line_share") >= NEAR_LINE_RATE)
		return;
	error_set(&warning, "processor_bound", "try --batch, or more --threads",
		  "the processor of %s was the limit during %s: it hardly ever had to wait for the adapter",
		  text_at(end_of(result, end), "host"), name);
	warn_once(result, &warning);
}

static void advise_on_starvation(json_t *result, const json_t *row, const char *name)
{
	struct error warning = { 0 };

	if (!json_is_true(json_object_get(row, "starved")))
		return;
	error_set(&warning, "starved",
		  "measure when the host is idle, or give --cpu and --peer-cpu idle CPUs",
		  "a measuring thread was kept off its CPU during %s, so rows marked starved understate the "
		  "fabric",
		  name);
	warn_once(result, &warning);
}

void advise(json_t *result, json_t *row)
{
	double line_gbps = MIN(number_at(end_of(result, END_NEAR), "line_gbps"),
			       number_at(end_of(result, END_FAR), "line_gbps"));
	char name[96] = "";

	if (line_gbps && number_at(row, "gbps"))
		json_object_set_new(row, "line_share",
				    figure(number_at(row, "gbps") / line_gbps /
					   (json_object_get(row, "directions") ? 2 : 1)));
	text_append(name, sizeof name, "%s of %s", text_at(row, "op"),
		    show_bytes((uint64_t)number_at(row, "size_bytes")).text);
	advise_on_starvation(result, row, name);
	for (int end = END_NEAR; end <= END_FAR; end++) {
		advise_on_counters(result, row, end, name);
		advise_on_memory(result, row, end);
		advise_on_processor(result, row, end, name);
	}
}
