/* SPDX-License-Identifier: BSD-2-Clause */
/* What one thread's QPs tell their counterparts. Each driver carries it in its own way. */
#pragma once

#include "util/error.h"

enum { NAME_BYTES = 128 };

struct queue_address {
	uint32_t number, psn;		    /* verbs */
	uint32_t target_number, srq_number; /* XRC: the QP that receives, while @number sends */
	uint8_t name[NAME_BYTES];	    /* libfabric */
	uint32_t name_bytes;
	uint64_t memory, key; /* where the peer aims its operations, or its credits */
};

struct address {
	uint32_t reads;	   /* outstanding reads and atomics that this end will serve */
	uint32_t receives; /* messages that each QP has room for, with credits */
	uint32_t cm_port;  /* where it listens, with rdma_cm */
	uint32_t queue_count;
	uint32_t key_count; /* where QPs' memory is registered in pieces: a key for each piece of each */
	uint64_t *keys;
	struct queue_address queues[];
};

/* Zeroed; NULL when out of memory. Release it with free(). */
struct address *address_new(uint32_t queue_count, uint32_t key_count);

/*
 * The two halves travel apart, so that a server gives out its memory keys only once the client has
 * proved its address. Reading fails unless the peer has as many QPs as @address.
 */
json_t *address_queues_to_json(const struct address *address);
int address_queues_from_json(struct address *address, json_t *json, struct error *err);
json_t *address_memory_to_json(const struct address *address);
int address_memory_from_json(struct address *address, json_t *json, struct error *err);
