/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes one thread's connections through their steps, and keeps their times. */
#include "measure/connect/worker.h"

#include "host/cpus.h"

#include <stdlib.h>
#include <string.h>

enum { WAKES_PER_TIMEOUT = 8, TIMEOUTS_TO_GIVE_UP = 2, LONGEST_WAIT_MS = 1000 };

/* To look for events after each start would slow a storm down. */
enum { STARTS_PER_LOOK = 32 };

static struct connection *connection_at(const struct crew *crew, uint32_t index)
{
	return (struct connection *)(crew->connections + index * crew->storm->connector->connection_bytes);
}

static uint64_t now(const struct crew *crew)
{
	return rdmm_clock_read(crew->storm->clock);
}

static enum step step_at(const struct crew *crew, unsigned place)
{
	return place < crew->hub->course.length ? crew->hub->course.steps[place] : STEP_COUNT;
}

static struct connection *bring_forth(struct crew *crew, uint32_t index)
{
	struct connection *connection = connection_at(crew, index);

	*connection = (struct connection){ crew->hub, index };
	crew->records[index] = (struct record){ .fate = FATE_HELD };
	return connection;
}

static void settle(struct crew *crew, uint32_t index, enum fate fate)
{
	struct record *record = &crew->records[index];

	crew->moving -= record->fate == FATE_MOVING;
	record->fate = fate;
	if (fate == FATE_OVER) {
		record->next_free = crew->first_free;
		crew->first_free = index + 1;
	}
}

static void give_up(struct crew *crew, uint32_t index, const char *reason)
{
	struct record *record = &crew->records[index];

	RDMM_LOG("connect", "connection %u failed in %s: %s", crew->hub->first + index,
		 step_names[step_at(crew, record->place)], reason);
	record->reason = reason;
	crew->finished += step_sets_up(step_at(crew, record->place));
	crew->storm->connector->release(connection_at(crew, index));
	settle(crew, index, FATE_OVER);
}

/* The total has stamps of its own, so it includes whatever we do between the steps. */
static void finish_step(struct crew *crew, struct record *record, uint64_t ticks)
{
	enum step step = step_at(crew, record->place), next = step_at(crew, ++record->place);

	record->ticks[step] = ticks - record->step_began;
	record->done |= 1U << step;
	if (step_sets_up(step) && (!step_sets_up(next) || record->place == crew->until))
		record->ticks[STEP_TOTAL] += ticks - record->span_began;
	if (!step_tears_down(step) && step_tears_down(next))
		record->done |= 1U << STEP_TOTAL;
	if (step_sets_up(step) && !step_sets_up(next)) {
		crew->set_up_ticks = ticks;
		crew->finished++;
	}
	crew->heard_ticks = ticks;
}

/* Takes steps until one must wait for its event, or fails, or the connection is to be held. */
static void proceed(struct crew *crew, uint32_t index, unsigned until)
{
	const struct course *course = &crew->hub->course;
	struct record *record = &crew->records[index];

	while (record->place < until) {
		enum step step = course->steps[record->place];

		record->step_began = now(crew);
		const char *reason = crew->storm->connector->take(connection_at(crew, index), step);

		if (reason) {
			if (crew->hub->terms->call_failed)
				crew->hub->terms->call_failed(step, reason);
			give_up(crew, index, reason);
			return;
		}
		if (course->awaited & ~record->arrived & 1U << step)
			return;
		finish_step(crew, record, now(crew));
	}
	crew->succeeded_ticks = crew->heard_ticks;
	settle(crew, index, record->place == course->length ? FATE_OVER : FATE_HELD);
}

static void resume(struct crew *crew, uint32_t index, unsigned until)
{
	struct record *record = &crew->records[index];

	record->fate = FATE_MOVING;
	crew->moving++;
	crew->heard_ticks = record->span_began = now(crew);
	crew->began_ticks = crew->began_ticks ?: record->span_began;
	proceed(crew, index, until);
}

/* The try that failed is left out of the step's time and out of the total. */
static bool retry(struct crew *crew, uint32_t index, const char *reason)
{
	struct record *record = &crew->records[index];
	unsigned which = step_at(crew, record->place) - STEP_RESOLVE_ADDR;

	if (record->fate != FATE_MOVING || which >= ARRAY_SIZE(record->retries) ||
	    record->retries[which] >= crew->hub->terms->resolve_retries)
		return false;
	record->retries[which]++;
	record->retry_reasons[which] = reason;
	record->span_began += now(crew) - record->step_began;
	proceed(crew, index, crew->until);
	return true;
}

static void heard(struct connection *connection, enum step step, const char *reason)
{
	struct crew *crew = connection->hub->crew;
	uint64_t ticks = now(crew);
	uint32_t index = connection->index;
	struct record *record = &crew->records[index];
	enum step due = step_at(crew, record->place);

	if (record->fate == FATE_OVER)
		return;
	crew->progress++;
	crew->heard_ticks = ticks;
	if (reason) {
		if (!retry(crew, index, reason))
			give_up(crew, index, reason);
	} else if (step == due && record->fate == FATE_MOVING) {
		finish_step(crew, record, ticks);
		proceed(crew, index, crew->until);
	} else if (step != STEP_DISCONNECT) {
		record->arrived |= 1U << step;
	} else if (due == STEP_DISCONNECT && !crew->hub->terms->dials) {
		resume(crew, index, crew->hub->course.length);
	} else {
		give_up(crew, index, "disconnected");
	}
}

static struct connection *admit_anyone(struct crew *crew)
{
	uint32_t index = crew->first_free ? crew->first_free - 1 : crew->used;

	if (index == crew->hub->count)
		return NULL;
	if (crew->first_free)
		crew->first_free = crew->records[index].next_free;
	else
		crew->used++;
	return bring_forth(crew, index);
}

static struct connection *admit(struct hub *hub, const void *data, size_t bytes)
{
	struct crew *crew = hub->crew;
	struct calling_card card;

	if (!hub->terms->device)
		return admit_anyone(crew);
	if (bytes < sizeof card || crew->storm->phase != STORM_ANSWER)
		return NULL;
	memcpy(&card, data, sizeof card);
	uint32_t index = be32toh(card.index);

	if (be32toh(card.token) != hub->terms->token || index >= hub->count ||
	    crew->records[index].fate != FATE_UNBORN)
		return NULL;
	return bring_forth(crew, index);
}

static void begin(struct connection *connection)
{
	struct crew *crew = connection->hub->crew;

	resume(crew, connection->index, crew->until);
}

int crew_init(struct crew *crew, struct storm *storm, unsigned index, struct error *err)
{
	const struct terms *terms = &storm->terms;
	uint32_t first = (uint64_t)terms->count * index / terms->threads;
	uint32_t count = (uint64_t)terms->count * (index + 1) / terms->threads - first;
	uint32_t described = terms->method == METHOD_MANUAL ? count : 0;

	crew->storm = storm;
	crew->cpu = storm->cpus ? storm->cpus->item[index] : UNSET;
	crew->hub = calloc(1, storm->connector->hub_bytes);
	crew->records = calloc(count, sizeof *crew->records);
	crew->connections = calloc(count, storm->connector->connection_bytes);
	if (!crew->hub || !crew->records || !crew->connections)
		return fail_memory(err);
	*crew->hub = (struct hub){ .terms = terms,
				   .first = first,
				   .count = count,
				   .wake_fd = storm->wake_fd,
				   .ours = address_new(described, 0),
				   .theirs = address_new(described, 0),
				   .crew = crew,
				   .heard = heard,
				   .admit = admit,
				   .begin = begin };
	return crew->hub->ours && crew->hub->theirs ? 0 : fail_memory(err);
}

void crew_free(struct crew *crew)
{
	if (crew->hub) {
		free(crew->hub->ours);
		free(crew->hub->theirs);
	}
	free(crew->hub);
	free(crew->records);
	free(crew->connections);
}

/* The place after @last or, if the course has no such step, after all that would come before it. */
static unsigned place_after(const struct course *course, enum step last)
{
	unsigned place = 0;

	for (unsigned i = 0; i < course->length; i++) {
		if (course->steps[i] == last)
			return i + 1;
		place = course->steps[i] < last ? i + 1 : place;
	}
	return place;
}

static void give_up_waiting(struct crew *crew, const char *reason)
{
	for (uint32_t index = 0; crew->moving && index < crew->hub->count; index++, crew->progress++)
		if (crew->records[index].fate == FATE_MOVING)
			give_up(crew, index, reason);
}

/* Resumes connection @index if it has somewhere to go. */
static void start(struct crew *crew, uint32_t index)
{
	const struct record *record = &crew->records[index];

	/* One that was never proved has nothing to show by being torn down. */
	if (record->fate == FATE_HELD && record->place < crew->until &&
	    (!step_tears_down(crew->storm->last) || record->done & 1U << STEP_TOTAL))
		resume(crew, index, crew->until);
}

static int wait_ms(const struct crew *crew, uint64_t most_ns)
{
	uint64_t ns = MIN(most_ns, crew->hub->terms->timeout_ns / WAKES_PER_TIMEOUT);

	return (int)clamp(howmany(ns, MILLISECOND), 1, LONGEST_WAIT_MS);
}

/*
 * In a storm a connection may wait long for its turn, so none has a deadline of its own: all that
 * are waiting fail when nothing has been heard for the time-out. The rest are tried, until none has
 * succeeded for twice that.
 */
static int advance(struct crew *crew)
{
	const struct storm *storm = crew->storm;
	const struct terms *terms = &storm->terms;
	double tick_ns = rdmm_clock_tick_ns(storm->clock);
	uint64_t patience = (uint64_t)((double)terms->timeout_ns / tick_ns);
	/* The first phase brings connections forth, except those that must wait for a request. */
	bool breeds = !crew->began_ticks && (terms->dials || terms->method == METHOD_MANUAL);
	uint32_t next = 0;

	if (!terms->dials && !storm->stopping)
		give_up_waiting(crew, "abandoned");
	crew->succeeded_ticks = crew->heard_ticks = now(crew);
	for (; !storm->quitting && (next < crew->hub->count || (crew->moving && terms->dials));
	     crew->progress++) {
		uint64_t ticks = now(crew), quiet = ticks - crew->heard_ticks;

		if (storm->stopping || (ticks - crew->succeeded_ticks) / TIMEOUTS_TO_GIVE_UP >= patience)
			next = crew->hub->count;
		if (crew->moving && quiet >= patience) {
			give_up_waiting(crew, "timeout");
		} else if (next < crew->hub->count && crew->moving < terms->depth) {
			if (breeds)
				bring_forth(crew, next);
			start(crew, next++);
			if (next % STARTS_PER_LOOK == 0 && crew->moving && crew->moving < terms->depth &&
			    storm->connector->listen(crew->hub, 0))
				return -1;
		} else if (crew->moving &&
			   storm->connector->listen(
				   crew->hub,
				   wait_ms(crew, (uint64_t)((double)(patience - quiet) * tick_ns)))) {
			return -1;
		}
	}
	return 0;
}

/* The dialling end keeps the time. What it did before it spoke is heard before this returns. */
static int answer(struct crew *crew)
{
	const struct storm *storm = crew->storm;
	uint64_t heard_ticks;

	for (uint32_t index = 0; storm->terms.method == METHOD_MANUAL && index < crew->hub->count; index++)
		start(crew, index);
	for (; !storm->quitting; crew->progress++)
		if (storm->connector->listen(crew->hub, wait_ms(crew, UNSET)))
			return -1;
	do {
		heard_ticks = crew->heard_ticks;
		if (storm->connector->listen(crew->hub, 0))
			return -1;
	} while (storm->terms.device && crew->heard_ticks != heard_ticks);
	return 0;
}

static void close_hub(struct crew *crew)
{
	for (uint32_t index = 0; index < crew->hub->count; index++, crew->progress++)
		if (crew->records[index].fate == FATE_HELD || crew->records[index].fate == FATE_MOVING)
			crew->storm->connector->release(connection_at(crew, index));
	if (crew->opened)
		crew->storm->connector->close(crew->hub);
	crew->opened = false;
}

int crew_work(struct crew *crew)
{
	const struct storm *storm = crew->storm;

	if (storm->phase == STORM_CLOSE) {
		close_hub(crew);
		return 0;
	}
	if (crew->cpu != UNSET && cpu_pin(crew->cpu, &crew->hub->error))
		return -1;
	if (storm->phase == STORM_OPEN) {
		crew->opened = true;
		return storm->connector->open(crew->hub);
	}
	crew->until = place_after(&crew->hub->course, storm->last);
	return storm->phase == STORM_ADVANCE ? advance(crew) : answer(crew);
}
