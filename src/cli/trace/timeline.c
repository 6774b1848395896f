/* SPDX-License-Identifier: BSD-2-Clause */
/* A trace's latest events, in the Trace Event format that Perfetto reads. */
#include "cli/trace/timeline.h"

#include "util/text.h"

#include <inttypes.h>

/* The event of that @number, unless it has been written over or its writer was killed half-way. */
static const struct trace_event *event_at(const struct trace_head *head, uint64_t number)
{
	const struct trace_event *event = &head->ring[(number - 1) % head->ring_events];

	return event->number == number && event->what < EVENT_COMPLETION + DONE_KINDS ? event : NULL;
}

static uint64_t oldest(const struct trace_head *head, uint64_t latest)
{
	return latest - MIN(latest, head->ring_events) + 1;
}

uint64_t timeline_kept(const struct recording *recording)
{
	uint64_t latest = recording->head->events, kept = 0;

	for (uint64_t number = oldest(recording->head, latest); number <= latest; number++)
		kept += event_at(recording->head, number) != NULL;
	return kept;
}

static void write_head(FILE *out, const json_t *name, const char *category, char phase, double at_us,
		       const struct trace_event *event)
{
	fputs("{\"name\":", out);
	json_dumpf(name, out, JSON_ENCODE_ANY);
	fprintf(out, ",\"cat\":\"%s\",\"ph\":\"%c\",\"pid\":%" PRIu32 ",\"tid\":%" PRIu32 ",\"ts\":%.3f%s",
		category, phase, event->pid, event->tid, at_us,
		event->failed ? ",\"args\":{\"failed\":true}" : "");
}

static const char *event_name(const struct recording *recording, uint32_t what)
{
	if (what >= EVENT_COMPLETION)
		return completion_names[what - EVENT_COMPLETION];
	if (what >= EVENT_DATA_CALL)
		return data_call_names[what - EVENT_DATA_CALL];
	return recording->shm->slots[what].name;
}

/* A call is a slice of its thread. Steps and operations overlap, so each is a pair of asynchronous events. */
static void write_event(FILE *out, const struct recording *recording, const struct trace_event *event)
{
	bool completion = event->what >= EVENT_COMPLETION;
	bool step = event->what < STATS_SHM_SLOTS && recording->shm->slots[event->what].kind == SLOT_CM_STEP;
	bool site = event->what < STATS_SHM_SLOTS && slot_is_site(recording->shm, event->what);
	double tick_us = recording->tick_ns / 1000;
	double at_us = (double)(int64_t)(event->began_ticks - recording->began_ticks) * tick_us;
	double for_us = (double)MAX((int64_t)(event->ended_ticks - event->began_ticks), 0) * tick_us;
	char text[STATS_SHM_NAME_BYTES];
	json_auto_t *name = json_string(TEXT_COPY(text, event_name(recording, event->what)));

	if (completion || step) {
		write_head(out, name, step ? "cm_step" : "completion", 'b', at_us, event);
		fprintf(out, ",\"id\":%" PRIu64 "},\n", event->number);
		write_head(out, name, step ? "cm_step" : "completion", 'e', at_us + for_us, event);
		fprintf(out, ",\"id\":%" PRIu64 "}", event->number);
	} else {
		write_head(out, name, site ? "site" : "call", 'X', at_us, event);
		fprintf(out, ",\"dur\":%.3f}", for_us);
	}
}

int timeline_write(FILE *out, const void *content)
{
	const struct recording *recording = content;
	uint64_t latest = recording->head->events, kept = 0;

	json_auto_t *origin =
		json_pack("{ss so sI}", "host", recording->host, "rank",
			  recording->place.rank < 0 ? json_null() : json_integer(recording->place.rank),
			  "began_unix_us", (json_int_t)recording->began_unix_us);

	fputs(TIMELINE_OPENING ":\"ns\",\"rdmameter\":", out);
	json_dumpf(origin, out, JSON_COMPACT);
	fputs(",\"traceEvents\":[", out);
	for (uint64_t number = oldest(recording->head, latest); number <= latest; number++) {
		const struct trace_event *event = event_at(recording->head, number);

		if (event) {
			fputs(kept++ ? ",\n" : "\n", out);
			write_event(out, recording, event);
		}
	}
	fprintf(out, "\n],\"otherData\":{\"events\":%" PRIu64 ",\"dropped\":%" PRIu64 "}}\n", kept,
		latest - kept);
	return 0;
}
