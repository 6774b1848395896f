/* SPDX-License-Identifier: BSD-2-Clause */
/* A program that uses librdmameter in known ways. */
#include "check.h"

#include <errno.h>
#include <rdmameter.h>

enum { UNLIKELY_ERRNO = 4321 };

static void spans(long count)
{
	for (long i = 0; i < count; i++) {
		errno = UNLIKELY_ERRNO;
		RDMM_TIME("work", CHECK(errno == UNLIKELY_ERRNO); errno = EDOM);
		CHECK(errno == EDOM);
	}
}

static uint64_t work_count(void)
{
	struct rdmm_stats row;

	return rdmm_stats_read(&row, 1) ? row.count : 0;
}

static void *span_in_thread(void *count)
{
	spans(*(long *)count);
	return NULL;
}

static bool over;

static void *watch(void *resets)
{
	for (uint64_t last = 0; !__atomic_load_n(&over, __ATOMIC_RELAXED);) {
		uint64_t count = work_count();

		CHECK(resets || count >= last);
		last = count;
		if (resets)
			rdmm_stats_reset();
	}
	return NULL;
}

/* One round while another thread resets, and one while it only reads. */
static void threads(long count)
{
	for (int resets = 1; resets >= 0; resets--) {
		pthread_t watcher;

		rdmm_stats_reset();
		over = false;
		CHECK(pthread_create(&watcher, NULL, watch, resets ? &over : NULL) == 0);
		in_threads(THREADS, span_in_thread, &count);
		__atomic_store_n(&over, true, __ATOMIC_RELAXED);
		pthread_join(watcher, NULL);
	}
	CHECK(work_count() == (uint64_t)count * THREADS);
}

static void churn(long count)
{
	for (long i = 0; i < count; i++)
		in_threads(1, span_in_thread, &(long){ 100 });
	CHECK(work_count() == (uint64_t)count * 100);
	print_memory();
}

static void own_spans(long count)
{
	CHECK(work_count() == 0);
	spans(count);
	CHECK(work_count() == (uint64_t)count);
}

static void forks(long count)
{
	own_spans(count);
	in_child(own_spans, 2 * count);
	in_child(own_spans, 3 * count);
	in_child(own_spans, 0);
	CHECK(work_count() == (uint64_t)count);
}

static int leave_early(int how)
{
	for (int i = 0; i < 3; i++)
		RDMM_TIME("left early", if (how == 0) return 10; if (how == 1) break; continue);
	return RDMM_TIME("outer", RDMM_TIME("inner", how + 1));
}

/* Whatever the scheduler does, a span lies between an inner and an outer pair of true readings. */
static void shapes(long sleep_us)
{
	struct rdmm_stats rows[4];

	CHECK(leave_early(0) == 10 && leave_early(1) == 2 && leave_early(2) == 3);
	uint64_t outer = rdmm_monotonic_ns();

	RDMM_BEGIN(nap, "nap");
	uint64_t inner = rdmm_monotonic_ns();

	usleep(sleep_us);
	inner = rdmm_monotonic_ns() - inner;
	RDMM_END(nap);
	outer = rdmm_monotonic_ns() - outer;
	CHECK(rdmm_stats_read(NULL, 0) == 4 && rdmm_stats_read(rows, 4) == 4);
	for (int i = 0; i < 4; i++)
		CHECK(strcmp(rows[i].name, "nap") != 0 ||
		      (rows[i].max_ns > inner * 0.999 && rows[i].max_ns < outer * 1.001));
}

/* More names than there is room for. */
static void crowd(long count)
{
	for (long i = 0; i < count; i++) {
		char name[32];
		struct rdmm_site site = RDMM_SITE(name);

		snprintf(name, sizeof name, "site%ld", i);
		rdmm_span_end(&site, rdmm_span_begin(&site));
	}
}

static void lines(long sleep_us)
{
	int evaluated = 0;

	for (int i = 0; i < 2; i++)
		RDMM_LOG("never", "%d", evaluated++);
	errno = ENOENT;
	RDMM_LOG("cm", "first: %m\n");
	CHECK(errno == ENOENT);
	usleep(sleep_us);
	RDMM_LOG("qp", "second %s", "two\nlines\033");
	RDMM_LOG("cm", "%2000d", evaluated);
}

static void *log_in_thread(void *count)
{
	for (long i = 0; i < *(long *)count; i++)
		RDMM_LOG("cm", "line %ld of a thread", i);
	return NULL;
}

static void chorus(long count)
{
	in_threads(THREADS, log_in_thread, &count);
}

int main(int argc, char **argv)
{
	static const struct mode modes[] = {
		{ "spans", spans }, { "threads", threads }, { "churn", churn },
		{ "forks", forks }, { "shapes", shapes },   { "crowd", crowd },
		{ "lines", lines }, { "chorus", chorus },   { 0 },
	};

	return run_mode(modes, argc, argv);
}
