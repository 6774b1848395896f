/* SPDX-License-Identifier: BSD-2-Clause */
/* The memory that messages come from and go to. */
#pragma once

#include "memory/ops.h"

enum { MAX_GPUS = 16 };

/* A place in memory_names. Each kind of GPU has one for each index, and then one for an adapter's nearest. */
enum memory_kind { MEMORY_HOST, MEMORY_HUGE, MEMORY_CUDA, MEMORY_ROCM = MEMORY_CUDA + MAX_GPUS + 1 };

/* The second list has "same" where the first has its NULL. */
extern const char *const memory_names[], *const peer_memory_names[], memory_help[];

static inline bool memory_is_gpu(enum memory_kind kind)
{
	return kind > MEMORY_HUGE;
}

/* The GPU's index in its driver, or MAX_GPUS for the nearest. */
static inline int memory_gpu_index(enum memory_kind kind)
{
	return ((int)kind - MEMORY_CUDA) % (MAX_GPUS + 1);
}

static inline bool memory_is_nearest(enum memory_kind kind)
{
	return memory_is_gpu(kind) && memory_gpu_index(kind) == MAX_GPUS;
}

/* MEMORY_CUDA for any of NVIDIA's GPUs, and so on. */
static inline enum memory_kind memory_family(enum memory_kind kind)
{
	return memory_is_gpu(kind) ? kind - memory_gpu_index(kind) : kind;
}

/* The PCI vendor of that family of GPUs. */
uint16_t memory_pci_vendor(enum memory_kind kind);

/* Makes *@kind that GPU of its family which is at a PCI address such as 0000:3b:00.0. */
int memory_find_gpu(enum memory_kind *kind, const char *pci, struct error *err);

/* Writes the PCI address of a GPU that @kind names by its index. */
int memory_locate_gpu(enum memory_kind kind, char *pci, size_t room, struct error *err);

/* @kind is not a nearest GPU. */
int buffer_open(struct buffer *buffer, enum memory_kind kind, const struct buffer_request *request,
		struct error *err);

/* The file's own bytes from @offset, shared with whoever else maps it. */
int buffer_map(struct buffer *buffer, uint64_t bytes, const char *path, uint64_t offset, struct error *err);

/* Copies @bytes to @place, which is in the buffer. */
int buffer_put(const struct buffer *buffer, uint8_t *place, const void *from, size_t bytes,
	       struct error *err);

/* The bytes at @place, where the CPU may read them: there, or copied to @spare. NULL on failure. */
const uint8_t *buffer_view(const struct buffer *buffer, const uint8_t *place, size_t bytes, uint8_t *spare,
			   struct error *err);

/* Repeats @pattern through it, or with no bytes a pattern of our own that does not compress. */
int buffer_fill(struct buffer *buffer, const uint8_t *pattern, size_t pattern_bytes,
		_Atomic uint64_t *progress, struct error *err);

/* The NUMA node that holds its first page, or -1. */
int buffer_node(const struct buffer *buffer);

void buffer_close(struct buffer *buffer);

/*
 * Rises while a thread waits for a GPU's driver to start, for up to two minutes. That can take longer than
 * any stall, on a host with many GPUs and no persistence daemon.
 */
uint64_t memory_progress(void);
