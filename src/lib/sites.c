/* SPDX-License-Identifier: BSD-2-Clause */
/* Timed sites: recording them, reading them, and the table at exit. */
#include "lib/file_pattern.h"
#include "lib/keep_errno.h"
#include "lib/timeline.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define NO_SLOT UINT32_MAX

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct stats_shm *opened;
static struct trace_head *timeline; /* under `rdmameter trace --timeline` */
static pid_t first_process;

/* A thread starts with stats that have no cells, which spares every span a test. */
static struct thread_stats blank;
static THREAD_LOCAL struct thread_stats *thread_stats = &blank;
static THREAD_LOCAL uint32_t own_pid, own_tid;

static void forget_thread_stats(void)
{
	thread_stats = &blank;
	own_tid = 0;
}

static void start(void)
{
	struct stats_shm *shm = stats_shm_open(true, forget_thread_stats);
	struct trace_head *head = shm && shm->extra ? shm_at(shm, shm->extra) : NULL;

	if (head && head->ring_events)
		timeline = head;
	__atomic_store_n(&opened, shm, __ATOMIC_RELEASE);
}

/* NULL until a site has been reached. */
static struct stats_shm *current_stats_shm(void)
{
	return __atomic_load_n(&opened, __ATOMIC_ACQUIRE);
}

uint64_t rdmm_site_open(struct rdmm_site *site)
{
	if (!__atomic_load_n(&site->slot, __ATOMIC_ACQUIRE)) {
		KEEP_ERRNO;

		pthread_once(&once, start);
		uint32_t slot = opened ? stats_shm_slot(SLOT_SITE, site->name) : 0;

		__atomic_store_n(&site->slot, slot ?: NO_SLOT, __ATOMIC_RELEASE);
		if (slot && opened->clock.source == RDMM_CLOCK_CYCLES && !timeline)
			__atomic_store_n(&site->cycle_slot, slot, __ATOMIC_RELEASE);
	}
	return opened ? rdmm_clock_read(&opened->clock) : 0;
}

static void add_to_timeline(uint32_t slot, uint64_t began, uint64_t ticks)
{
	if (!own_tid) {
		own_pid = getpid();
		own_tid = gettid();
	}
	timeline_put(timeline, (struct trace_event){ 0, began, began + ticks, slot, own_pid, own_tid });
}

/* A thread's first span at a site or since a reset; and every span on the monotonic clock or a timeline. */
static __attribute__((noinline)) void end_slowly(struct rdmm_site *site, uint64_t began)
{
	uint64_t ticks = rdmm_site_open(site) - began;
	uint32_t slot = __atomic_load_n(&site->slot, __ATOMIC_RELAXED);
	KEEP_ERRNO;
	struct slot_stats *cell = slot == NO_SLOT ? NULL : stats_shm_cell(slot);

	if (cell) {
		thread_stats = stats_shm_thread_stats();
		tick_hist_record(&cell->ticks, ticks, true);
	}
	if (cell && timeline)
		add_to_timeline(slot, began, ticks);
}

void rdmm_span_end(struct rdmm_site *site, uint64_t began)
{
	const struct rdmm_clock cycles = { .source = RDMM_CLOCK_CYCLES };
	size_t slot = __atomic_load_n(&site->cycle_slot, __ATOMIC_RELAXED);
	shm_offset_t offset = __atomic_load_n(thread_stats->live + slot, __ATOMIC_RELAXED);
	struct slot_stats *cell = shm_at(thread_stats, offset);

	if (__builtin_expect(offset != 0, 1))
		tick_hist_record(&cell->ticks, rdmm_clock_read(&cycles) - began, true);
	else
		end_slowly(site, began);
}

static struct rdmm_stats summarize(const char *name, const struct rdmm_hist *hist, double tick_ns)
{
	return (struct rdmm_stats){ name,
				    hist->count,
				    rdmm_hist_mean(hist) * (double)hist->count * tick_ns,
				    (double)hist->min * tick_ns,
				    (double)rdmm_hist_quantile(hist, 0.5) * tick_ns,
				    (double)rdmm_hist_quantile(hist, 0.9) * tick_ns,
				    (double)rdmm_hist_quantile(hist, 0.99) * tick_ns,
				    (double)rdmm_hist_quantile(hist, 0.999) * tick_ns,
				    (double)hist->max * tick_ns };
}

static int by_total(const void *one, const void *other)
{
	const struct rdmm_stats *a = one, *b = other;

	return (a->total_ns < b->total_ns) - (a->total_ns > b->total_ns);
}

/* Returns how many rows there are, or -ENOMEM. The caller frees *@rows. */
static int gather(struct rdmm_stats **rows)
{
	const struct stats_shm *shm = current_stats_shm();
	int count = 0;

	*rows = NULL;
	if (!shm)
		return 0;
	*rows = malloc(STATS_SHM_SLOTS * sizeof **rows + rdmm_hist_bytes(TICK_HIST_PRECISION));
	if (!*rows)
		return -ENOMEM;
	double tick_ns = rdmm_clock_tick_ns(&shm->clock);

	for (uint32_t slot = 1; slot < STATS_SHM_SLOTS; slot++) {
		if (!slot_is_site(shm, slot))
			continue;
		struct rdmm_hist *hist = rdmm_hist_init(*rows + STATS_SHM_SLOTS, TICK_HIST_PRECISION);

		stats_shm_sum(shm, slot, true, hist);
		if (hist->count)
			(*rows)[count++] = summarize(shm->slots[slot].name, hist, tick_ns);
	}
	qsort(*rows, count, sizeof **rows, by_total);
	return count;
}

int rdmm_stats_read(struct rdmm_stats *rows, size_t room)
{
	struct rdmm_stats *all;
	KEEP_ERRNO;
	int count = gather(&all);

	for (int i = 0; i < count && (size_t)i < room; i++)
		rows[i] = all[i];
	free(all);
	return count;
}

/* Whole nanoseconds, so that the program's locale cannot change the table; and a name is one word. */
static void print_row(FILE *out, const struct rdmm_stats *row)
{
	char name[STATS_SHM_NAME_BYTES];

	snprintf(name, sizeof name, "%s", *row->name ? row->name : "_");
	for (char *at = name; *at; at++)
		if ((unsigned char)*at <= ' ' || *at == '\177')
			*at = '_';
	fprintf(out, "%-28s %12" PRIu64 " %15.0f %11.0f %11.0f %11.0f %11.0f\n", name, row->count,
		row->total_ns, row->p50_ns, row->p99_ns, row->p99_9_ns, row->max_ns);
}

int rdmm_stats_print(FILE *out)
{
	struct rdmm_stats *rows;
	KEEP_ERRNO;
	int count = gather(&rows);

	fprintf(out, "%-28s %12s %15s %11s %11s %11s %11s\n", "site", "count", "total_ns", "p50_ns", "p99_ns",
		"p99_9_ns", "max_ns");
	for (int i = 0; i < count; i++)
		print_row(out, &rows[i]);
	if (current_stats_shm() && __atomic_load_n(&opened->overflowed, __ATOMIC_RELAXED))
		fputs("# Some spans are missing: there was no room for their site or thread.\n", out);
	int rc = MIN(count, 0);

	if (fflush(out) || ferror(out))
		rc = -(errno ?: EIO);
	free(rows);
	return rc;
}

void rdmm_stats_reset(void)
{
	KEEP_ERRNO;

	if (current_stats_shm())
		stats_shm_reset_sites();
}

__attribute__((constructor)) static void remember_first_process(void)
{
	first_process = getpid();
}

/* The child of a fork must not write over its parent's file. */
static void save_table(const char *pattern)
{
	char path[PATH_MAX];

	pattern_expand(path, sizeof path, pattern);
	size_t used = strlen(path);

	if (getpid() != first_process && !strstr(pattern, "%p") && strncmp(path, "/dev/std", 8) != 0)
		snprintf(path + used, sizeof path - used, ".%d", getpid());
	FILE *out = fopen(path, strncmp(path, "/dev/std", 8) == 0 ? "ae" : "we");
	int rc = out ? rdmm_stats_print(out) : -errno;

	if (out)
		fclose(out);
	if (rc)
		fprintf(stderr, "librdmameter: cannot write the file that RDMAMETER_STATS names: %s\n",
			strerror(-rc));
}

__attribute__((destructor)) static void save_at_exit(void)
{
	const char *pattern = secure_getenv("RDMAMETER_STATS");
	KEEP_ERRNO;

	if (pattern && *pattern && current_stats_shm() &&
	    (getpid() == first_process || rdmm_stats_read(NULL, 0)))
		save_table(pattern);
}
