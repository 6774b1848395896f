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

/* A program may carry another release's library. Raise the 1 with any change to ledger.h or traced.h. */
#define LAYOUT (0x72646d6d00000000ULL | 1 << 8 | sizeof(long))
#define MOST_BYTES (sizeof(long) == 8 ? 4ULL << 30 : 256ULL << 20)

enum { LINE_BYTES = 128, HELD = 1 };

static struct {
	struct ledger *ledger;
	uint64_t owner; /* the pid, above a number that no other program or copy of this library has */
	pthread_key_t key;
	void (*forget)(void);
} self;

static THREAD_LOCAL struct sheet *held;
static THREAD_LOCAL bool refused;

/* Only the part in use is opened up, or a program that calls mlockall() would fill the rest. */
static struct ledger *map(int fd, uint64_t bytes)
{
	int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE : MAP_SHARED;
	struct ledger *ledger = mmap(NULL, bytes, PROT_NONE, flags, fd, 0);

	if (ledger == MAP_FAILED)
		return NULL;
	madvise(ledger, bytes, MADV_DONTDUMP);
	madvise(ledger, bytes, MADV_NOHUGEPAGE);
	if (mprotect(ledger, sizeof *ledger, PROT_READ | PROT_WRITE) == 0)
		return ledger;
	munmap(ledger, bytes);
	return NULL;
}

static bool reach_what_is_used(const struct ledger *ledger)
{
	uint64_t used = __atomic_load_n(&ledger->used_bytes, __ATOMIC_RELAXED);

	return mprotect((void *)ledger, MIN(used, ledger->bytes), PROT_READ | PROT_WRITE) == 0;
}

static uint64_t limit_of(int resource)
{
	struct rlimit limit = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(resource, &limit);
	return limit.rlim_cur;
}

struct ledger *ledger_create(int fd, const struct rdmm_clock *clock)
{
	uint64_t bytes = MIN(MOST_BYTES, limit_of(RLIMIT_AS) / 8);

	if (fd >= 0)
		bytes = MIN(bytes, limit_of(RLIMIT_FSIZE));
	errno = ENOMEM;
	if (bytes < 2 * sizeof(struct ledger) || (fd >= 0 && ftruncate(fd, (off_t)bytes)))
		return NULL;
	struct ledger *ledger = map(fd, bytes);

	if (ledger) {
		ledger->layout = LAYOUT;
		ledger->bytes = bytes;
		ledger->used_bytes = roundup(sizeof *ledger, LINE_BYTES);
		ledger->clock = *clock;
	}
	return ledger;
}

place_t ledger_allocate(struct ledger *ledger, const void *holder, size_t bytes)
{
	uint64_t at = __atomic_fetch_add(&ledger->used_bytes, roundup(bytes, LINE_BYTES), __ATOMIC_RELAXED);

	if (at + bytes <= ledger->bytes && reach_what_is_used(ledger))
		return (place_t)(((char *)ledger + at - (const char *)holder) / 8);
	__atomic_store_n(&ledger->overflowed, 1, __ATOMIC_RELAXED);
	return 0;
}

struct sheet *ledger_next(const struct ledger *ledger, const struct sheet *sheet)
{
	place_t next = __atomic_load_n(sheet ? &sheet->next : &ledger->sheets, __ATOMIC_ACQUIRE);

	return next && (sheet || reach_what_is_used(ledger)) ? at_place(ledger, next) : NULL;
}

static pid_t living(uint64_t owner)
{
	pid_t pid = (pid_t)(owner >> 32);

	return kill(pid, 0) == 0 || errno != ESRCH ? pid : 0;
}

pid_t sheet_process(const struct sheet *sheet)
{
	return living(__atomic_load_n(&sheet->owner, __ATOMIC_RELAXED));
}

static bool is_mine(const struct sheet *sheet)
{
	return (__atomic_load_n(&sheet->owner, __ATOMIC_ACQUIRE) | HELD) == (self.owner | HELD);
}

uint64_t ledger_sum(const struct ledger *ledger, uint32_t slot, bool mine, struct rdmm_hist *into)
{
	uint64_t failed = 0;

	for (const struct sheet *sheet = NULL; (sheet = ledger_next(ledger, sheet));) {
		if (mine && !is_mine(sheet))
			continue;
		place_t live = __atomic_load_n(&sheet->live[slot], __ATOMIC_ACQUIRE);
		place_t past = mine ? 0 : __atomic_load_n(&sheet->past[slot], __ATOMIC_ACQUIRE);
		const struct cell *cell = at_place(sheet, live);

		if ((!live && !past) || (!mine && !reach_what_is_used(ledger)))
			continue;
		if (live) {
			spread_fold(into, &cell->ticks);
			failed += cell->failed;
		}
		if (past)
			rdmm_hist_merge(into, at_place(sheet, past));
	}
	return failed;
}

/* The path is a descriptor of the tracing process. Once that has gone, it may name anything. */
static struct ledger *join(const char *path)
{
	static const char expected[] = "/memfd:" LEDGER_FILE " ";
	char target[sizeof expected] = "";
	struct ledger *ledger = NULL;
	uint64_t head[2]; /* the layout and the length */

	if (!path || readlink(path, target, sizeof target - 1) < 0 || strcmp(target, expected) != 0)
		return NULL;
	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	if (pread(fd, head, sizeof head, 0) == sizeof head && head[0] == LAYOUT &&
	    !(ledger = map(fd, head[1])))
		(void)!pwrite(fd, &(uint32_t){ 1 }, sizeof(uint32_t), offsetof(struct ledger, overflowed));
	close(fd);
	return ledger && reach_what_is_used(ledger) ? ledger : NULL;
}

static void give_back(void *unused)
{
	struct sheet *sheet = held;

	(void)unused;
	self.forget();
	held = NULL;
	if (sheet)
		__atomic_store_n(&sheet->owner, self.owner, __ATOMIC_RELEASE);
}

static void become_an_owner(void)
{
	uint32_t number = __atomic_add_fetch(&self.ledger->owners, 2, __ATOMIC_RELAXED);

	self.owner = (uint64_t)getpid() << 32 | number;
	self.forget();
	held = NULL;
}

struct ledger *ledger_open(bool if_alone, void (*forget)(void))
{
	struct ledger *ledger = join(secure_getenv(LEDGER_VARIABLE));
	struct rdmm_clock clock;

	if (!ledger && if_alone && rdmm_clock_init(&clock, RDMM_CLOCK_AUTO) == 0)
		ledger = ledger_create(-1, &clock);
	if (!ledger || pthread_key_create(&self.key, give_back))
		return NULL;
	self.ledger = ledger;
	self.forget = forget;
	become_an_owner();
	pthread_atfork(NULL, NULL, become_an_owner);
	return ledger;
}

/* This code may be part of a plug-in that is unloaded while threads still hold sheets. */
__attribute__((destructor)) static void unload(void)
{
	if (self.ledger)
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

uint32_t ledger_slot(enum slot_kind kind, const char *name)
{
	uint64_t hash = name_hash(kind, name);

	for (uint32_t tried = 0; tried < LEDGER_SLOTS - 1; tried++) {
		uint32_t number = 1 + (hash % (LEDGER_SLOTS - 1) + tried) % (LEDGER_SLOTS - 1);
		struct slot *slot = &self.ledger->slots[number];
		uint64_t found = 0;

		if (__atomic_compare_exchange_n(&slot->hash, &found, hash, false, __ATOMIC_RELAXED,
						__ATOMIC_RELAXED)) {
			memcpy(slot->name, name, strnlen(name, sizeof slot->name - 1));
			__atomic_store_n(&slot->kind, kind, __ATOMIC_RELEASE);
		}
		if (!found || found == hash)
			return number;
	}
	__atomic_store_n(&self.ledger->overflowed, 1, __ATOMIC_RELAXED);
	return 0;
}

/* A program that reads its sites must not see those of the process that had the sheet before. */
static void retire_sites(struct sheet *sheet)
{
	for (uint32_t slot = 1; slot < LEDGER_SLOTS; slot++) {
		if (!sheet->live[slot] || self.ledger->slots[slot].kind != SLOT_SITE)
			continue;
		const struct cell *cell = at_place(sheet, sheet->live[slot]);
		place_t past =
			sheet->past[slot]
				?: ledger_allocate(self.ledger, sheet, rdmm_hist_bytes(SPREAD_PRECISION));

		__atomic_store_n(&sheet->live[slot], 0, __ATOMIC_RELAXED);
		if (!past)
			continue;
		if (!sheet->past[slot])
			rdmm_hist_init(at_place(sheet, past), SPREAD_PRECISION);
		__atomic_store_n(&sheet->past[slot], past, __ATOMIC_RELEASE);
		spread_fold(at_place(sheet, past), &cell->ticks);
	}
}

static bool take(struct sheet *sheet, uint64_t from, uint64_t to)
{
	return __atomic_compare_exchange_n(&sheet->owner, &from, to, false, __ATOMIC_ACQ_REL,
					   __ATOMIC_RELAXED);
}

static struct sheet *reuse_a_sheet(void)
{
	struct sheet *sheet = NULL;

	while ((sheet = ledger_next(self.ledger, sheet)))
		if (take(sheet, self.owner, self.owner | HELD))
			return sheet;
	while ((sheet = ledger_next(self.ledger, sheet))) {
		uint64_t owner = __atomic_load_n(&sheet->owner, __ATOMIC_RELAXED);

		/* Under the bare pid it is taken, but not yet among this process's own. */
		if (is_mine(sheet) || living(owner) || !take(sheet, owner, self.owner >> 32 << 32))
			continue;
		if (!reach_what_is_used(self.ledger))
			return NULL;
		retire_sites(sheet);
		__atomic_store_n(&sheet->owner, self.owner | HELD, __ATOMIC_RELEASE);
		return sheet;
	}
	return NULL;
}

static struct sheet *add_a_sheet(void)
{
	struct ledger *ledger = self.ledger;
	place_t place = ledger_allocate(ledger, ledger, sizeof(struct sheet));
	struct sheet *sheet = at_place(ledger, place);

	if (!place)
		return NULL;
	sheet->owner = self.owner | HELD;
	while (!__atomic_compare_exchange_n(&ledger->sheets, &sheet->next, place, false, __ATOMIC_ACQ_REL,
					    __ATOMIC_ACQUIRE))
		;
	return sheet;
}

struct sheet *ledger_sheet(void)
{
	if (!held && !refused && self.ledger) {
		held = reuse_a_sheet() ?: add_a_sheet();
		refused = !held;
		pthread_setspecific(self.key, held);
	}
	return held;
}

struct cell *ledger_cell(uint32_t slot)
{
	struct sheet *sheet = slot ? ledger_sheet() : NULL;

	if (!sheet)
		return NULL;
	if (!sheet->home[slot])
		sheet->home[slot] = ledger_allocate(self.ledger, sheet, sizeof(struct cell));
	if (!sheet->home[slot])
		return NULL;
	struct cell *cell = at_place(sheet, sheet->home[slot]);

	if (!__atomic_load_n(&sheet->live[slot], __ATOMIC_RELAXED)) {
		spread_clear(&cell->ticks);
		__atomic_store_n(&sheet->live[slot], sheet->home[slot], __ATOMIC_RELEASE);
	}
	return cell;
}

/* A cell is only hidden here. Its own thread empties it, so recording needs no lock. */
void ledger_reset(uint32_t slot)
{
	for (struct sheet *sheet = NULL; (sheet = ledger_next(self.ledger, sheet));)
		if (is_mine(sheet))
			__atomic_store_n(&sheet->live[slot], 0, __ATOMIC_RELAXED);
}
