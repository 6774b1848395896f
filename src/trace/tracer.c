/* SPDX-License-Identifier: BSD-2-Clause */
/* Joins the shared memory, gives each thread its counts, and records calls, log lines and the timeline. */
#include "trace/tracer.h"

#include "lib/file_pattern.h"
#include "lib/keep_errno.h"
#include "lib/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

struct tracer tracer;

/* Threads may race to count down here. Whichever wins, the counts stay below zero. */
static struct call_count unclaimed_calls[DATA_CALLS];

/* A post that seems to be open sends ibv_wr_start() the slow way, which gives the thread its counts. */
#define NEW_THREAD                                                                                           \
	{                                                                                                    \
		.calls = unclaimed_calls, .building.tqp = (void *)unclaimed_calls                            \
	}

THREAD_LOCAL struct traced_thread thread = NEW_THREAD;

static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void tracer_lock(void)
{
	pthread_mutex_lock(&lock);
}

void tracer_unlock(void)
{
	pthread_mutex_unlock(&lock);
}

static void forget_thread(void)
{
	/* A thread that was cancelled in a call is no longer in it. */
	if (thread.own && thread.pid == (uint32_t)getpid())
		thread.own->busy_slot = 0;
	thread = (struct traced_thread)NEW_THREAD;
}

static void start(void)
{
	KEEP_ERRNO;
	struct stats_shm *shm = stats_shm_open(false, forget_thread);

	if (shm && shm->extra) {
		struct trace_head *head = shm_at(shm, shm->extra);

		tracer =
			(struct tracer){ shm->clock, shm, head, shm_at(shm, head->tables), job_place().rank };
		tracer.sampled = head->stamp_every > 1;
		tracer.timeline = head->ring_events > 0;
		tracer.log = head->log;
		tracer.plain =
			!tracer.sampled && !tracer.timeline && tracer.clock.source == RDMM_CLOCK_CYCLES;
		__atomic_fetch_add(&head->programs, 1, __ATOMIC_RELAXED);
		pthread_atfork(tracer_lock, tracer_unlock, tracer_unlock);
		rdmm_log_enable(tracer.log ? "trace" : "");
	}
}

bool tracer_start(void)
{
	pthread_once(&once, start);
	return tracer.head;
}

/* Before the program can clear its environment, or change its user or its root. */
__attribute__((constructor)) static void start_early(void)
{
	tracer_start();
}

struct trace_counts *thread_register(void)
{
	if (thread.tid || !tracer_start())
		return NULL;
	KEEP_ERRNO;
	struct thread_stats *thread_stats = stats_shm_thread_stats();

	thread.pid = getpid();
	thread.seed = thread.tid = gettid();
	if (thread_stats && !thread_stats->extra)
		thread_stats->extra =
			stats_shm_allocate(tracer.shm, thread_stats, sizeof(struct trace_counts));
	if (!thread_stats || !thread_stats->extra)
		return NULL;
	thread.counts = thread.own = shm_at(thread_stats, thread_stats->extra);
	thread.calls = thread.own->calls;
	thread.building.tqp = NULL;
	return thread.counts;
}

struct trace_counts *data_claim_slowly(enum data_call call)
{
	/* A call inside another is part of that one. */
	if (thread.own) {
		thread.own->calls[call].left++;
		return NULL;
	}
	struct trace_counts *counts = thread_register();

	return counts && data_due(counts, call) ? counts : NULL;
}

void timeline_add(uint32_t what, uint64_t began, uint64_t ended, bool failed)
{
	timeline_put(tracer.head,
		     (struct trace_event){ 0, began, ended, what, thread.pid, thread.tid, failed });
}

/* One call of each N, chosen at random: a fixed stride would keep step with the program's own. */
void data_choose_next(struct call_count *count)
{
	uint64_t every = tracer.head->stamp_every, made = calls_made(count);

	thread.seed = thread.seed * 1664525 + 1013904223;
	uint64_t last_untimed = roundup(made, every) + (thread.seed * every >> 32);

	count->granted = last_untimed;
	count->left = (int64_t)(last_untimed - made);
}

void error_count(uint32_t what, int cause)
{
	uint64_t key = (uint64_t)what << 32 | (uint32_t)cause;

	for (uint32_t tried = 0; tried < CALL_ERRORS; tried++) {
		struct call_error *error =
			&tracer.tables->errors[(what * 31 + (uint32_t)cause + tried) % CALL_ERRORS];
		uint64_t found = 0;

		if (__atomic_compare_exchange_n(&error->key, &found, key, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED) ||
		    found == key) {
			__atomic_fetch_add(&error->count, 1, __ATOMIC_RELAXED);
			return;
		}
	}
}

int post_failed(enum data_call call, int rc)
{
	struct trace_counts *counts = thread.counts;

	if (counts) {
		counts->calls[call].failed++;
		counts->full_queues += rc == ENOMEM || rc == -ENOMEM;
		error_count(EVENT_DATA_CALL + call, rc == -1 ? errno : abs(rc));
	}
	return rc;
}

static uint32_t slot_of(uint32_t *known, enum slot_kind kind, const char *name)
{
	uint32_t slot = __atomic_load_n(known, __ATOMIC_RELAXED);

	if (!slot)
		__atomic_store_n(known, slot = stats_shm_slot(kind, name), __ATOMIC_RELAXED);
	return slot;
}

void slot_record(uint32_t slot, uint64_t began, uint64_t ended, enum call_outcome outcome)
{
	struct slot_stats *cell = stats_shm_cell(slot);

	if (!cell)
		return;
	tick_hist_record(&cell->ticks, ended - began, false);
	cell->failed += outcome == CALL_FAILED;
	if (tracer.timeline && outcome != CALL_EMPTY)
		timeline_add(slot, began, ended, outcome == CALL_FAILED);
}

static unsigned long long in_us(uint64_t ticks)
{
	return (unsigned long long)((double)ticks * rdmm_clock_tick_ns(&tracer.clock) / 1000);
}

/* An exported name with a leading underscore is called by an inline function of that name without it. */
static const char *name_of(const struct timed_call *timed)
{
	return timed->name + (*timed->name == '_');
}

uint32_t call_slot(struct timed_call *timed, enum call_outcome outcome)
{
	if (outcome == CALL_EMPTY)
		return slot_of(&timed->empty_slot, SLOT_EMPTY_CALL, name_of(timed));
	return slot_of(&timed->slot, SLOT_CALL, name_of(timed));
}

struct call_timer call_enter(struct timed_call *timed)
{
	struct trace_counts *counts = thread_counts();

	if (!counts)
		return (struct call_timer){ 0 };
	if (tracer.log)
		log_start_thread();
	thread.counts = NULL;
	counts->busy_slot = call_slot(timed, CALL_DONE);
	counts->busy_since_ticks = now_ticks();
	return (struct call_timer){ timed, counts, counts->busy_since_ticks };
}

void call_leave(const struct call_timer *timer, enum call_outcome outcome, int cause)
{
	if (!timer->counts || timer->counts != thread.own)
		return;
	uint64_t ended = now_ticks();
	struct timed_call *timed = timer->timed;
	KEEP_ERRNO;

	slot_record(call_slot(timed, outcome), timer->began, ended, outcome);
	if (outcome == CALL_FAILED)
		error_count(call_slot(timed, outcome), cause);
	timer->counts->busy_slot = 0;
	thread.last_call_ticks = ended - timer->began;
	thread.counts = timer->counts;
	errno = cause;
	if (tracer.log && outcome == CALL_FAILED)
		RDMM_LOG("trace", "%s failed after %llu us: %m", name_of(timed), in_us(ended - timer->began));
	else if (tracer.log && outcome == CALL_DONE && !timed->frequent)
		RDMM_LOG("trace", "%s took %llu us", name_of(timed), in_us(ended - timer->began));
}

void step_record(struct timed_call *step, uint64_t began, bool failed, const char *ending)
{
	uint64_t ended = now_ticks();
	KEEP_ERRNO;

	slot_record(slot_of(&step->slot, SLOT_CM_STEP, step->name), began, ended,
		    failed ? CALL_FAILED : CALL_DONE);
	if (tracer.log)
		RDMM_LOG("trace", "step %s: %s after %llu us", step->name, ending, in_us(ended - began));
}
