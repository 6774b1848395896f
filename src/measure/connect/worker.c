/* SPDX-License-Identifier: BSD-2-Clause */
/* Takes one thread's connections through their steps, and keeps their times. */
#include "measure/connect/worker.h"

#include "host/cpus.h"

#include <stdlib.h>
#include <string.h>

enum { WAKES_PER_TIMEOUT = 8, TIMEOUTS_TO_GIVE_UP = 2, LONGEST_WAIT_MS = 1000 };

/* To poll for events after each start would slow the benchmark down. */
enum { STARTS_PER_POLL = 32 };

static struct connection *connection_at(const struct conn_worker *worker, uint32_t index)
{
	return (struct connection *)(worker->connections +
				     index * worker->bench->connector->connection_bytes);
}

static uint64_t now(const struct conn_worker *worker)
{
	return rdmm_clock_read(worker->bench->clock);
}

static enum step step_at(const struct conn_worker *worker, unsigned place)
{
	return place < worker->ctx->sequence.length ? worker->ctx->sequence.steps[place] : STEP_COUNT;
}

static struct connection *new_connection(struct conn_worker *worker, uint32_t index)
{
	struct connection *connection = connection_at(worker, index);

	*connection = (struct connection){ worker->ctx, index };
	worker->records[index] = (struct conn_record){ .state = CONN_PAUSED };
	return connection;
}

static void set_state(struct conn_worker *worker, uint32_t index, enum conn_state state)
{
	struct conn_record *record = &worker->records[index];

	worker->active -= record->state == CONN_ACTIVE;
	record->state = state;
	if (state == CONN_DONE) {
		record->next_free = worker->first_free;
		worker->first_free = index + 1;
	}
}

static void fail_connection(struct conn_worker *worker, uint32_t index, const char *reason)
{
	struct conn_record *record = &worker->records[index];

	RDMM_LOG("connect", "connection %u failed in %s: %s", worker->ctx->first + index,
		 step_names[step_at(worker, record->place)], reason);
	record->reason = reason;
	worker->finished += step_sets_up(step_at(worker, record->place));
	worker->bench->connector->release(connection_at(worker, index));
	set_state(worker, index, CONN_DONE);
}

/* The total has stamps of its own, so it includes whatever we do between the steps. */
static void finish_step(struct conn_worker *worker, struct conn_record *record, uint64_t ticks)
{
	enum step step = step_at(worker, record->place), next = step_at(worker, ++record->place);

	record->ticks[step] = ticks - record->step_began;
	record->done |= 1U << step;
	if (step_sets_up(step) && (!step_sets_up(next) || record->place == worker->until))
		record->ticks[STEP_TOTAL] += ticks - record->span_began;
	if (!step_tears_down(step) && step_tears_down(next))
		record->done |= 1U << STEP_TOTAL;
	if (step_sets_up(step) && !step_sets_up(next)) {
		worker->set_up_ticks = ticks;
		worker->finished++;
	}
	worker->event_ticks = ticks;
}

/* Takes steps until one must wait for its event, or fails, or the connection is to pause. */
static void proceed(struct conn_worker *worker, uint32_t index, unsigned until)
{
	const struct conn_steps *sequence = &worker->ctx->sequence;
	struct conn_record *record = &worker->records[index];

	while (record->place < until) {
		enum step step = sequence->steps[record->place];

		record->step_began = now(worker);
		const char *reason = worker->bench->connector->start_step(connection_at(worker, index), step);

		if (reason) {
			if (worker->ctx->params->call_failed)
				worker->ctx->params->call_failed(step, reason);
			fail_connection(worker, index, reason);
			return;
		}
		if (sequence->awaited & ~record->arrived & 1U << step)
			return;
		finish_step(worker, record, now(worker));
	}
	worker->succeeded_ticks = worker->event_ticks;
	set_state(worker, index, record->place == sequence->length ? CONN_DONE : CONN_PAUSED);
}

static void resume(struct conn_worker *worker, uint32_t index, unsigned until)
{
	struct conn_record *record = &worker->records[index];

	record->state = CONN_ACTIVE;
	worker->active++;
	worker->event_ticks = record->span_began = now(worker);
	worker->began_ticks = worker->began_ticks ?: record->span_began;
	proceed(worker, index, until);
}

/* The try that failed is left out of the step's time and out of the total. */
static bool retry(struct conn_worker *worker, uint32_t index, const char *reason)
{
	struct conn_record *record = &worker->records[index];
	unsigned which = step_at(worker, record->place) - STEP_RESOLVE_ADDR;

	if (record->state != CONN_ACTIVE || which >= ARRAY_SIZE(record->retries) ||
	    record->retries[which] >= worker->ctx->params->resolve_retries)
		return false;
	record->retries[which]++;
	record->retry_reasons[which] = reason;
	record->span_began += now(worker) - record->step_began;
	proceed(worker, index, worker->until);
	return true;
}

static void on_event(struct connection *connection, enum step step, const char *reason)
{
	struct conn_worker *worker = connection->ctx->worker;
	uint64_t ticks = now(worker);
	uint32_t index = connection->index;
	struct conn_record *record = &worker->records[index];
	enum step due = step_at(worker, record->place);

	if (record->state == CONN_DONE)
		return;
	worker->progress++;
	worker->event_ticks = ticks;
	if (reason) {
		if (!retry(worker, index, reason))
			fail_connection(worker, index, reason);
	} else if (step == due && record->state == CONN_ACTIVE) {
		finish_step(worker, record, ticks);
		proceed(worker, index, worker->until);
	} else if (step != STEP_DISCONNECT) {
		record->arrived |= 1U << step;
	} else if (due == STEP_DISCONNECT && !worker->ctx->params->dials) {
		resume(worker, index, worker->ctx->sequence.length);
	} else {
		fail_connection(worker, index, "disconnected");
	}
}

static struct connection *admit_anyone(struct conn_worker *worker)
{
	uint32_t index = worker->first_free ? worker->first_free - 1 : worker->used;

	if (index == worker->ctx->count)
		return NULL;
	if (worker->first_free)
		worker->first_free = worker->records[index].next_free;
	else
		worker->used++;
	return new_connection(worker, index);
}

static struct connection *admit(struct conn_ctx *ctx, const void *data, size_t bytes)
{
	struct conn_worker *worker = ctx->worker;
	struct conn_private_data private_data;

	if (!ctx->params->device)
		return admit_anyone(worker);
	if (bytes < sizeof private_data || !worker->bench->answering)
		return NULL;
	memcpy(&private_data, data, sizeof private_data);
	uint32_t index = be32toh(private_data.index);

	if (be32toh(private_data.token) != ctx->params->token || index >= ctx->count ||
	    worker->records[index].state != CONN_UNUSED)
		return NULL;
	return new_connection(worker, index);
}

static void begin(struct connection *connection)
{
	struct conn_worker *worker = connection->ctx->worker;

	resume(worker, connection->index, worker->until);
}

static int pin(const struct conn_worker *worker, struct error *err)
{
	const struct conn_bench *bench = worker->bench;

	return bench->cpus ? cpu_pin(bench->cpus->item[worker - bench->workers], err) : 0;
}

int conn_worker_open(struct conn_worker *worker, struct error *err)
{
	const struct conn_bench *bench = worker->bench;
	const struct conn_params *params = &bench->params;
	uint64_t index = worker - bench->workers;
	uint32_t first = params->count * index / params->threads;
	uint32_t count = params->count * (index + 1) / params->threads - first;
	uint32_t described = params->method == METHOD_MANUAL ? count : 0;

	worker->ctx = calloc(1, bench->connector->ctx_bytes);
	worker->records = calloc(count, sizeof *worker->records);
	worker->connections = calloc(count, bench->connector->connection_bytes);
	if (!worker->ctx || !worker->records || !worker->connections)
		return fail_memory(err);
	*worker->ctx = (struct conn_ctx){ .params = params,
					  .first = first,
					  .count = count,
					  .wake_fd = bench->wake_fd,
					  .ours = address_new(described, 0),
					  .theirs = address_new(described, 0),
					  .worker = worker,
					  .on_event = on_event,
					  .admit = admit,
					  .begin = begin };
	if (!worker->ctx->ours || !worker->ctx->theirs)
		return fail_memory(err);
	if (pin(worker, err))
		return -1;
	worker->opened = true;
	return bench->connector->open(worker->ctx) ? error_adopt(err, &worker->ctx->error) : 0;
}

/* The place after @last or, if the sequence has no such step, after all that would come before it. */
static unsigned place_after(const struct conn_steps *sequence, enum step last)
{
	unsigned place = 0;

	for (unsigned i = 0; i < sequence->length; i++) {
		if (sequence->steps[i] == last)
			return i + 1;
		place = sequence->steps[i] < last ? i + 1 : place;
	}
	return place;
}

static void fail_active(struct conn_worker *worker, const char *reason)
{
	for (uint32_t index = 0; worker->active && index < worker->ctx->count; index++, worker->progress++)
		if (worker->records[index].state == CONN_ACTIVE)
			fail_connection(worker, index, reason);
}

/* Resumes connection @index if it has somewhere to go. */
static void start(struct conn_worker *worker, uint32_t index)
{
	const struct conn_record *record = &worker->records[index];

	/* One that never carried a message has nothing to show by being torn down. */
	if (record->state == CONN_PAUSED && record->place < worker->until &&
	    (!step_tears_down(worker->bench->last) || record->done & 1U << STEP_TOTAL))
		resume(worker, index, worker->until);
}

/* Waits for events, for a part of the time-out at most. */
static int wait_for_events(struct conn_worker *worker, uint64_t most_ns)
{
	uint64_t ns = MIN(most_ns, worker->ctx->params->timeout_ns / WAKES_PER_TIMEOUT);

	return worker->bench->connector->wait_events(
		worker->ctx, (int)clamp(howmany(ns, MILLISECOND), 1, LONGEST_WAIT_MS));
}

/*
 * A connection may wait long for its turn, so none has a deadline of its own: all that
 * are waiting fail when no event has come for the time-out. The rest are tried, until none has
 * succeeded for twice that.
 */
static int advance(struct conn_worker *worker)
{
	const struct conn_bench *bench = worker->bench;
	const struct conn_params *params = &bench->params;
	double tick_ns = rdmm_clock_tick_ns(bench->clock);
	uint64_t timeout_ticks = (uint64_t)((double)params->timeout_ns / tick_ns);
	/* The first phase creates the connections, except those that must wait for a request. */
	bool creates = !worker->began_ticks && (params->dials || params->method == METHOD_MANUAL);
	uint32_t next = 0;

	if (!params->dials && !bench->stopping)
		fail_active(worker, "abandoned");
	worker->succeeded_ticks = worker->event_ticks = now(worker);
	for (; !bench->quitting && (next < worker->ctx->count || (worker->active && params->dials));
	     worker->progress++) {
		uint64_t ticks = now(worker), quiet = ticks - worker->event_ticks;

		if (bench->stopping ||
		    (ticks - worker->succeeded_ticks) / TIMEOUTS_TO_GIVE_UP >= timeout_ticks)
			next = worker->ctx->count;
		if (worker->active && quiet >= timeout_ticks) {
			fail_active(worker, "timeout");
		} else if (next < worker->ctx->count && worker->active < params->depth) {
			if (creates)
				new_connection(worker, next);
			start(worker, next++);
			if (next % STARTS_PER_POLL == 0 && worker->active && worker->active < params->depth &&
			    bench->connector->wait_events(worker->ctx, 0))
				return -1;
		} else if (worker->active &&
			   wait_for_events(worker, (uint64_t)((double)(timeout_ticks - quiet) * tick_ns))) {
			return -1;
		}
	}
	return 0;
}

/* The dialling end keeps the time. What it did before it spoke is seen before this returns. */
static int answer(struct conn_worker *worker)
{
	const struct conn_bench *bench = worker->bench;
	uint64_t event_ticks;

	for (uint32_t index = 0; bench->params.method == METHOD_MANUAL && index < worker->ctx->count; index++)
		start(worker, index);
	for (; !bench->quitting; worker->progress++)
		if (wait_for_events(worker, UNSET))
			return -1;
	do {
		event_ticks = worker->event_ticks;
		if (bench->connector->wait_events(worker->ctx, 0))
			return -1;
	} while (bench->params.device && worker->event_ticks != event_ticks);
	return 0;
}

int conn_worker_run(struct conn_worker *worker)
{
	if (pin(worker, &worker->ctx->error))
		return -1;
	worker->until = place_after(&worker->ctx->sequence, worker->bench->last);
	return worker->bench->answering ? answer(worker) : advance(worker);
}

void conn_worker_close(struct conn_worker *worker)
{
	for (uint32_t index = 0; worker->opened && index < worker->ctx->count; index++, worker->progress++)
		if (worker->records[index].state == CONN_PAUSED ||
		    worker->records[index].state == CONN_ACTIVE)
			worker->bench->connector->release(connection_at(worker, index));
	if (worker->opened)
		worker->bench->connector->close(worker->ctx);
	if (worker->ctx) {
		free(worker->ctx->ours);
		free(worker->ctx->theirs);
	}
	free(worker->ctx);
	free(worker->records);
	free(worker->connections);
}
