/* SPDX-License-Identifier: BSD-2-Clause */
/* Where timed sites and traced calls keep their figures. */
#include "lib/stats_shm.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

/* A program may carry another release's library. Raise the 2 with any change to a shared struct. */
#define LAYOUT (0x72646d6d00000000ULL | 2 << 8 | sizeof(long))
#define MOST_BYTES (sizeof(long) == 8 ? 4ULL << 30 : 256ULL << 20)

enum { LINE_BYTES = 128, HELD = 1 };

static struct {
	struct stats_shm *shm;
	uint64_t owner; /* the pid, above a number that no other program or copy of this library has */
	pthread_key_t key;
	void (*forget)(void);
} self;

static THREAD_LOCAL struct thread_stats *held;
static THREAD_LOCAL bool refused;

/* Only the part in use is opened up, or a program that calls mlockall() would fill the rest. */
static struct stats_shm *map(int fd, uint64_t bytes)
{
	int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
	struct stats_shm *shm = mmap(NULL, bytes, PROT_NONE, flags, fd, 0);

	if (shm == MAP_FAILED)
		return NULL;
	madvise(shm, bytes, MADV_DONTDUMP);
	madvise(shm, bytes, MADV_NOHUGEPAGE);
	if (mprotect(shm, sizeof *shm, PROT_READ | PROT_WRITE) == 0)
		return shm;
	munmap(shm, bytes);
	return NULL;
}

bool stats_shm_unprotect(const struct stats_shm *shm)
{
	uint64_t used = __atomic_load_n(&shm->used_bytes, __ATOMIC_RELAXED);

	return mprotect((void *)shm, MIN(used, shm->bytes), PROT_READ | PROT_WRITE) == 0;
}

static uint64_t limit_of(int resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

struct stats_shm *stats_shm_create(int fd, const struct rdmm_clock *clock)
{
	uint64_t bytes = MIN(MOST_BYTES, limit_of(RLIMIT_AS) / 8);

	if (fd >= 0)
		bytes = MIN(bytes, limit_of(RLIMIT_FSIZE));
	errno = ENOMEM;
	if (bytes < 2 * sizeof(struct stats_shm) || (fd >= 0 && ftruncate(fd, (off_t)bytes)))
		return NULL;
	struct stats_shm *shm = map(fd, bytes);

	if (shm) {
		shm->layout = LAYOUT;
		shm->bytes = bytes;
		shm->used_bytes = roundup(sizeof *shm, LINE_BYTES);
		shm->clock = *clock;
	}
	return shm;
}

shm_offset_t stats_shm_allocate(struct stats_shm *shm, const void *holder, size_t bytes)
{
	uint64_t at = __atomic_fetch_add(&shm->used_bytes, roundup(bytes, LINE_BYTES), __ATOMIC_RELAXED);

	if (at + bytes <= shm->bytes && stats_shm_unprotect(shm))
		return (shm_offset_t)(((char *)shm + at - (const char *)holder) / 8);
	__atomic_store_n(&shm->overflowed, 1, __ATOMIC_RELAXED);
	return 0;
}

struct thread_stats *stats_shm_next(const struct stats_shm *shm, const struct thread_stats *stats)
{
	shm_offset_t next = __atomic_load_n(stats ? &stats->next : &shm->first_thread, __ATOMIC_ACQUIRE);

	return next && (stats || stats_shm_unprotect(shm)) ? shm_at(shm, next) : NULL;
}

static pid_t pid_if_alive(uint64_t owner)
{
	pid_t pid = (pid_t)(owner >> 32);

	return kill(pid, 0) == 0 || errno != ESRCH ? pid : 0;
}

pid_t thread_stats_process(const struct thread_stats *stats)
{
	return pid_if_alive(__atomic_load_n(&stats->owner, __ATOMIC_RELAXED));
}

static bool is_mine(const struct thread_stats *stats)
{
	return (__atomic_load_n(&stats->owner, __ATOMIC_ACQUIRE) | HELD) == (self.owner | HELD);
}

uint64_t stats_shm_sum(const struct stats_shm *shm, uint32_t slot, bool mine, struct rdmm_hist *into)
{
	uint64_t failed = 0;

	for_each_thread(stats, shm) {
		if (mine && !is_mine(stats))
			continue;
		shm_offset_t live = __atomic_load_n(&stats->live[slot], __ATOMIC_ACQUIRE);
		shm_offset_t past = mine ? 0 : __atomic_load_n(&stats->past[slot], __ATOMIC_ACQUIRE);
		const struct slot_stats *cell = shm_at(stats, live);

		if ((!live && !past) || (!mine && !stats_shm_unprotect(shm)))
			continue;
		if (live) {
			hist_merge(into, &cell->ticks.hist);
			failed += cell->failed;
		}
		if (past)
			hist_merge(into, shm_at(stats, past));
	}
	return failed;
}

/* The path is a descriptor of the tracing process. Once that has gone, it may name anything. */
static struct stats_shm *join(const char *path)
{
	static const char expected[] = "/memfd:" STATS_SHM_FILE " ";
	char target[sizeof expected] = "";
	struct stats_shm *shm = NULL;
	uint64_t head[2]; /* the layout and the length */

	if (!path || readlink(path, target, sizeof target - 1) < 0 || strcmp(target, expected) != 0)
		return NULL;
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	if (pread(fd, head, sizeof head, 0) == sizeof head && head[0] == LAYOUT && !(shm = map(fd, head[1])))
		(void)!pwrite(fd, &(uint32_t){ 1 }, sizeof(uint32_t), offsetof(struct stats_shm, overflowed));
	close(fd);
	return shm && stats_shm_unprotect(shm) ? shm : NULL;
}

static void release_thread_stats(void *unused)
{
	(void)unused;
	self.forget();
	if (held)
		__atomic_store_n(&held->owner, self.owner, __ATOMIC_RELEASE);
	held = NULL;
}

static void init_owner(void)
{
	uint32_t number = __atomic_add_fetch(&self.shm->owners, 2, __ATOMIC_RELAXED);

	self.owner = (uint64_t)getpid() << 32 | number;
	self.forget();
	held = NULL;
}

struct stats_shm *stats_shm_open(bool if_alone, void (*forget)(void))
{
	struct stats_shm *shm = join(secure_getenv(STATS_SHM_VARIABLE));
	struct rdmm_clock clock;

	if (!shm && if_alone && rdmm_clock_init(&clock, RDMM_CLOCK_AUTO) == 0)
		shm = stats_shm_create(-1, &clock);
	if (!shm || pthread_key_create(&self.key, release_thread_stats))
		return NULL;
	self.shm = shm;
	self.forget = forget;
	init_owner();
	pthread_atfork(NULL, NULL, init_owner);
	return shm;
}

/* This code may be part of a plug-in that is unloaded while threads still hold their stats. */
__attribute__((destructor)) static void unload(void)
{
	if (self.shm)
		pthread_key_delete(self.key);
}

static uint64_t name_hash(enum slot_kind kind, const char *name)
{
	uint64_t hash = 0xcbf29ce484222325ULL + kind;

	do
		hash = (hash ^ (unsigned char)*name) * 0x100000001b3ULL;
	while (*name++);
	return hash ?: 1;
}

uint32_t stats_shm_slot(enum slot_kind kind, const char *name)
{
	uint64_t hash = name_hash(kind, name);

	for (uint32_t tried = 0; tried < STATS_SHM_SLOTS - 1; tried++) {
		uint32_t number = 1 + (hash % (STATS_SHM_SLOTS - 1) + tried) % (STATS_SHM_SLOTS - 1);
		struct shm_slot *slot = &self.shm->slots[number];
		uint64_t found = 0;

		if (__atomic_compare_exchange_n(&slot->hash, &found, hash, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED)) {
			memcpy(slot->name, name, strnlen(name, sizeof slot->name - 1));
			__atomic_store_n(&slot->kind, kind, __ATOMIC_RELEASE);
		}
		if (!found || found == hash)
			return number;
	}
	__atomic_store_n(&self.shm->overflowed, 1, __ATOMIC_RELAXED);
	return 0;
}

/* A program that reads its sites must not see those of the process that had @stats before. */
static void archive_sites(struct thread_stats *stats)
{
	for (uint32_t slot = 1; slot < STATS_SHM_SLOTS; slot++) {
		if (!stats->live[slot] || !slot_is_site(self.shm, slot))
			continue;
		const struct slot_stats *cell = shm_at(stats, stats->live[slot]);
		shm_offset_t past =
			stats->past[slot] ?: stats_shm_allocate(self.shm, stats, sizeof(struct tick_hist));

		__atomic_store_n(&stats->live[slot], 0, __ATOMIC_RELAXED);
		if (!past)
			continue;
		if (!stats->past[slot])
			rdmm_hist_init(shm_at(stats, past), TICK_HIST_PRECISION);
		__atomic_store_n(&stats->past[slot], past, __ATOMIC_RELEASE);
		hist_merge(shm_at(stats, past), &cell->ticks.hist);
	}
}

static bool take(struct thread_stats *stats, uint64_t from, uint64_t to)
{
	return __atomic_compare_exchange_n(&stats->owner, &from, to, false, __ATOMIC_ACQ_REL,
					   __ATOMIC_RELAXED);
}

static struct thread_stats *reuse_thread_stats(void)
{
	for_each_thread(stats, self.shm)
		if (take(stats, self.owner, self.owner | HELD))
			return stats;
	for_each_thread(stats, self.shm) {
		uint64_t owner = __atomic_load_n(&stats->owner, __ATOMIC_RELAXED);

		/* Under the bare pid it is taken, but not yet among this process's own. */
		if (is_mine(stats) || pid_if_alive(owner) || !take(stats, owner, self.owner >> 32 << 32))
			continue;
		if (!stats_shm_unprotect(self.shm))
			return NULL;
		archive_sites(stats);
		__atomic_store_n(&stats->owner, self.owner | HELD, __ATOMIC_RELEASE);
		return stats;
	}
	return NULL;
}

static struct thread_stats *add_thread_stats(void)
{
	struct stats_shm *shm = self.shm;
	shm_offset_t offset = stats_shm_allocate(shm, shm, sizeof(struct thread_stats));
	struct thread_stats *stats = shm_at(shm, offset);

	if (!offset)
		return NULL;
	stats->owner = self.owner | HELD;
	while (!__atomic_compare_exchange_n(&shm->first_thread, &stats->next, offset, false, __ATOMIC_ACQ_REL,
					    __ATOMIC_ACQUIRE))
		;
	return stats;
}

struct thread_stats *stats_shm_thread_stats(void)
{
	if (!held && !refused && self.shm) {
		held = reuse_thread_stats() ?: add_thread_stats();
		refused = !held;
		pthread_setspecific(self.key, held);
	}
	return held;
}

struct slot_stats *stats_shm_cell(uint32_t slot)
{
	struct thread_stats *stats = slot ? stats_shm_thread_stats() : NULL;

	if (!stats)
		return NULL;
	if (!stats->cells[slot])
		stats->cells[slot] = stats_shm_allocate(self.shm, stats, sizeof(struct slot_stats));
	if (!stats->cells[slot])
		return NULL;
	struct slot_stats *cell = shm_at(stats, stats->cells[slot]);

	if (!__atomic_load_n(&stats->live[slot], __ATOMIC_RELAXED)) {
		tick_hist_clear(&cell->ticks);
		__atomic_store_n(&stats->live[slot], stats->cells[slot], __ATOMIC_RELEASE);
	}
	return cell;
}

/* A cell is only hidden here. Its own thread empties it, so recording needs no lock. */
void stats_shm_reset_sites(void)
{
	for_each_thread(stats, self.shm)
		for (uint32_t slot = 1; is_mine(stats) && slot < STATS_SHM_SLOTS; slot++)
			if (slot_is_site(self.shm, slot))
				__atomic_store_n(&stats->live[slot], 0, __ATOMIC_RELAXED);
}
