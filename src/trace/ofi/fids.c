/* SPDX-License-Identifier: BSD-2-Clause */
/* Hooks libfabric's objects, and times their calls. */
#include "trace/ofi/fids.h"

#include "lib/keep_errno.h"

#include <string.h>

struct object_registry traced_fids;

#define TIMED_CALL(name) { #name, true },

static struct timed_call data_calls[FABRIC_CALLS] = { FABRIC_CALL_LIST(TIMED_CALL) };

/* The pointers to an object's other tables follow fid.ops. */
static void **tables_of(struct fid *fid)
{
	return (void **)((char *)fid + offsetof(struct fid, ops));
}

/* A table is its own size, and then functions. */
static bool copy_table(void **copy, void *const *real, const struct hook_table *table)
{
	size_t bytes = MAX(*(const size_t *)real, table->bytes);
	void *const *hooks = table->hooks;

	if (bytes > TABLE_WORDS * sizeof *copy)
		return false;
	for (size_t i = 0; i < bytes / sizeof *copy; i++) {
		bool hooked = i && i < table->bytes / sizeof *copy && hooks[i] && real[i];

		copy[i] = hooked ? hooks[i] : real[i];
	}
	return true;
}

void table_hook_in_place(void *functions, void *real[TABLE_WORDS], const struct hook_table *table)
{
	void **places = functions, *const *hooks = table->hooks;
	size_t words = MIN(*(const size_t *)functions, table->bytes) / sizeof *places;

	memcpy(real, functions, words * sizeof *places);
	for (size_t i = 1; i < words; i++)
		if (hooks[i] && places[i])
			__atomic_store_n(&places[i], hooks[i], __ATOMIC_RELEASE);
}

void fid_rehook(struct fid *fid)
{
	struct traced_fid *record = fid_record(fid);
	void **places = tables_of(fid);

	for (size_t i = 0; record->tables[i].hooks; i++) {
		if (places[i] == record->copies[i] || !record->tables[i].bytes)
			continue;
		tables_of(&record->real.fid)[i] = places[i];
		if (places[i] && copy_table(record->copies[i], places[i], &record->tables[i]))
			__atomic_store_n(&places[i], record->copies[i], __ATOMIC_RELEASE);
	}
}

void fid_unhook(struct fid *fid)
{
	struct traced_fid *record = fid_record(fid);
	void **places = tables_of(fid);

	for (size_t i = 0; record->tables[i].hooks; i++)
		if (places[i] == record->copies[i])
			__atomic_store_n(&places[i], tables_of(&record->real.fid)[i], __ATOMIC_RELEASE);
}

struct traced_fid *fid_track(struct fid *fid, const struct hook_table *tables)
{
	static uint64_t count;
	HOLD_TRACER_LOCK;
	struct traced_fid *record = registry_add(&traced_fids, KEY(fid), sizeof *record);

	if (record) {
		record->tables = tables;
		record->endpoint = (struct traced_endpoint){ 0 };
		record->number = ++count;
		record->peers = NULL;
		record->pending = NULL;
		fid_rehook(fid);
	}
	return record;
}

struct fabric_timer fabric_enter(struct timed_call *timed)
{
	struct fabric_timer timer = { call_enter(timed), thread.in_libfabric };

	thread.in_libfabric = true;
	return timer;
}

static enum call_outcome outcome_of(ssize_t rc)
{
	if (rc == -FI_EAGAIN)
		return CALL_EMPTY;
	/* That says that a failed completion or event is next, which is counted when it is read. */
	return rc < 0 && rc != -FI_EAVAIL ? CALL_FAILED : CALL_DONE;
}

void fabric_leave(const struct fabric_timer *timer, ssize_t rc)
{
	thread.in_libfabric = timer->was_inside;
	call_leave(&timer->timer, outcome_of(rc), (int)-rc);
}

static bool may_sleep(enum fabric_call call)
{
	return call == CALL_fi_cq_sread || call == CALL_fi_cq_sreadfrom || call == CALL_fi_cntr_wait;
}

struct data_timer fabric_data_enter(enum fabric_call call)
{
	struct trace_counts *counts = thread_counts();

	if (!counts)
		return (struct data_timer){ 0 };
	thread.counts = NULL;
	thread.in_libfabric = true;
	if (may_sleep(call)) {
		counts->busy_slot = call_slot(&data_calls[call], CALL_DONE);
		counts->busy_since_ticks = now_ticks();
	}
	return (struct data_timer){ counts, call, --counts->fabric_calls[call].left < 0 ? now_ticks() : 0 };
}

uint64_t fabric_data_leave(const struct data_timer *timer, ssize_t rc)
{
	uint64_t ended = timer->began ? now_ticks() : 0;

	if (!timer->counts)
		return 0;
	struct call_count *count = &timer->counts->fabric_calls[timer->call];
	enum call_outcome outcome = outcome_of(rc);

	timer->counts->busy_slot = 0;
	thread.counts = timer->counts;
	thread.in_libfabric = false;
	count->empty += outcome == CALL_EMPTY;
	if (outcome == CALL_FAILED) {
		count->failed++;
		error_count(call_slot(&data_calls[timer->call], outcome), (int)-rc);
	}
	if (timer->began) {
		KEEP_ERRNO;

		slot_record(call_slot(&data_calls[timer->call], outcome), timer->began, ended, outcome);
		if (tracer.sampled)
			data_choose_next(count);
	}
	return ended;
}
