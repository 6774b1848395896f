/* SPDX-License-Identifier: BSD-2-Clause */
/* Records of the program's objects. */
#include "trace/registry.h"

#include "lib/keep_errno.h"
#include "trace/tracer.h"

#include <stdlib.h>

void registry_pad(struct object_registry *registry, struct registry_entry *padding)
{
	padding->key = UINT64_MAX;
	for (size_t i = 0; i < REGISTRY_CHAINS; i++)
		__atomic_store_n(&registry->chains[i], padding, __ATOMIC_RELEASE);
}

void *registry_add(struct object_registry *registry, uint64_t key, size_t bytes)
{
	struct registry_entry **chain = &registry->chains[registry_chain(key)],
			      *entry = registry_find(registry, key);
	KEEP_ERRNO;

	for (struct registry_entry *other = *chain; other && !entry; other = other->next)
		if (!other->key)
			entry = other;
	if (!entry && (entry = calloc(1, bytes))) {
		entry->next = *chain;
		__atomic_store_n(chain, entry, __ATOMIC_RELEASE);
	}
	if (entry) {
		entry->generation++;
		__atomic_store_n(&entry->key, key, __ATOMIC_RELEASE);
	}
	return entry;
}

struct entry_ref registry_ref(const struct object_registry *registry, uint64_t key)
{
	HOLD_TRACER_LOCK;
	struct registry_entry *entry = registry_find(registry, key);

	return (struct entry_ref){ entry, entry ? entry->generation : 0 };
}

void ref_drop(struct entry_ref ref)
{
	HOLD_TRACER_LOCK;
	if (ref_is_valid(ref))
		registry_drop(ref.entry);
}
