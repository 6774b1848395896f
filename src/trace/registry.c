/* SPDX-License-Identifier: BSD-2-Clause */
/* Records of the program's objects. */
#include "trace/registry.h"

#include "trace/tracer.h"

#include <errno.h>
#include <stdlib.h>

void registry_pad(struct registry *registry, struct entry *padding)
{
	padding->key = UINT64_MAX;
	for (size_t i = 0; i < REGISTRY_CHAINS; i++)
		__atomic_store_n(&registry->chains[i], padding, __ATOMIC_RELEASE);
}

void *registry_add(struct registry *registry, uint64_t key, size_t bytes)
{
	struct entry **chain = &registry->chains[registry_chain(key)], *entry = registry_find(registry, key);
	int saved = errno;

	for (struct entry *other = *chain; other && !entry; other = other->next)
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
	errno = saved;
	return entry;
}

struct claim registry_claim(const struct registry *registry, uint64_t key)
{
	tracer_lock();
	struct entry *entry = registry_find(registry, key);
	struct claim claim = { entry, entry ? entry->generation : 0 };

	tracer_unlock();
	return claim;
}

void claim_drop(struct claim claim)
{
	tracer_lock();
	if (claim_holds(claim))
		registry_drop(claim.entry);
	tracer_unlock();
}
