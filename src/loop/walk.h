/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * For a configuration that varies: where each message lies and how long it is, as a function of its number
 * on its QP, so that a sender and a checker agree without talking.
 */
#pragma once

#include "loop/worker.h"

enum { MIX_CYCLE = 1024 };

struct msg_slot {
	uint64_t offset; /* in the QP's area */
	uint32_t bytes;
	uint32_t region; /* which of the QP's registrations holds it */
};

/* Slots are scattered over, to defeat an adapter's prefetching, unless a checker needs them in turn. */
static inline struct msg_slot walk_slot(const struct worker *worker, uint64_t number)
{
	const uint32_t golden_ratio = 0x9e3779b9;
	const struct test_config *cfg = &worker->cfg;
	uint64_t scatter = (uint32_t)(number * golden_ratio) * (uint64_t)MAX(cfg->regions, 1);
	uint32_t region = scatter >> 32, slot = (uint32_t)scatter * (uint64_t)cfg->region_slots >> 32;

	if (cfg->verifies) {
		region = number % MAX(cfg->regions, 1);
		slot = number / MAX(cfg->regions, 1) % cfg->region_slots;
	}
	return (struct msg_slot){
		.offset = region * cfg->region_bytes + (uint64_t)slot * worker->stride_bytes,
		.bytes = worker->mix ? (uint32_t)(worker->mix[number % MIX_CYCLE + 1] -
						  worker->mix[number % MIX_CYCLE])
				     : cfg->size_bytes,
		.region = region,
	};
}

/* What a compare-and-swap expects to find, and a fetch-and-add to get back, when they are checked. */
static inline uint64_t walk_lap(const struct worker *worker, uint64_t number)
{
	return number / MAX(worker->cfg.regions, 1) / worker->cfg.region_slots;
}

/* Deals the sizes of --mix over a cycle of messages, as running totals in worker->mix. */
int walk_deal_mix(struct worker *worker);

/* The payload of all that the worker has completed, if it has a mix; otherwise 0. */
double walk_bytes_completed(const struct worker *worker);
