/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Finds our record of one of the program's objects, with no lock. A record is never freed or
 * unlinked, only emptied and used again, so a reader that races with a change stays on good memory.
 */
#pragma once

#include "util/base.h"

enum { REGISTRY_BITS = 14, REGISTRY_CHAINS = 1 << REGISTRY_BITS };

/* The start of every record. */
struct registry_entry {
	_Alignas(8) uint64_t key; /* 0 while it is free */
	struct registry_entry *next;
	uint64_t generation; /* how often it has been filled */
};

struct object_registry {
	struct registry_entry *chains[REGISTRY_CHAINS];
};

#define KEY(pointer) ((uint64_t)(uintptr_t)(pointer))

static inline uint32_t registry_chain(uint64_t key)
{
	return (uint32_t)key * 0x61c88647U >> (32 - REGISTRY_BITS);
}

static ALWAYS_INLINE void *registry_find(const struct object_registry *registry, uint64_t key)
{
	struct registry_entry *entry =
		__atomic_load_n(&registry->chains[registry_chain(key)], __ATOMIC_ACQUIRE);

	while (likely(entry) && unlikely(__atomic_load_n(&entry->key, __ATOMIC_ACQUIRE) != key))
		entry = entry->next;
	return entry;
}

/* For a key that is certain to be there, as that of an object that has called a hook is. */
static ALWAYS_INLINE void *registry_get(const struct object_registry *registry, uint64_t key)
{
	struct registry_entry *entry =
		__atomic_load_n(&registry->chains[registry_chain(key)], __ATOMIC_ACQUIRE);

	while (unlikely(__atomic_load_n(&entry->key, __ATOMIC_ACQUIRE) != key))
		entry = entry->next;
	return entry;
}

/* The likeliest record for @key, to be checked with entry_is(). Only after registry_pad(). */
static ALWAYS_INLINE void *registry_guess(const struct object_registry *registry, uint64_t key)
{
	return __atomic_load_n(&registry->chains[registry_chain(key)], __ATOMIC_ACQUIRE);
}

static ALWAYS_INLINE bool entry_is(const struct registry_entry *entry, uint64_t key)
{
	return __atomic_load_n(&entry->key, __ATOMIC_ACQUIRE) == key;
}

/* Starts each chain of an empty registry with @padding, a zeroed record that then matches nothing. */
void registry_pad(struct object_registry *registry, struct registry_entry *padding);

/* The record for @key: a free or zeroed one of @bytes if there was none, or NULL. Needs tracer_lock(). */
void *registry_add(struct object_registry *registry, uint64_t key, size_t bytes);

static inline void registry_drop(struct registry_entry *entry)
{
	__atomic_store_n(&entry->key, 0, __ATOMIC_RELEASE);
}

/*
 * Taken before an object is destroyed. By the time that call returns, another thread may have a new
 * object at the same address, and the record is then no longer the destroyer's to drop.
 */
struct entry_ref {
	struct registry_entry *entry;
	uint64_t generation;
};

struct entry_ref registry_ref(const struct object_registry *registry, uint64_t key);

static inline bool ref_is_valid(struct entry_ref ref)
{
	return ref.entry && ref.entry->generation == ref.generation;
}

/* Drops the record if @ref is still valid. */
void ref_drop(struct entry_ref ref);
