/* SPDX-License-Identifier: BSD-2-Clause */
/* The table of memory kinds, and what is done with a buffer of any kind. */
#include "memory/buffer.h"

#include <ctype.h>
#include <numaif.h>
#include <pthread.h>
#include <rdmameter.h>
#include <stdlib.h>
#include <string.h>

/* A new kind of GPU is a file with its operations, a place in enum memory_kind, and an entry in each of the
 * next four. */
extern const struct memory_ops host_memory, huge_memory, file_memory, cuda_memory, rocm_memory;
static const struct memory_ops *const gpu_kinds[] = { &cuda_memory, &rocm_memory };
const char memory_help[] = "Where the buffers are: host, huge, cuda or rocm (each adapter's nearest GPU), "
			   "cuda:N, or a GPU for each adapter";
#define MEMORY_NAMES "host", "huge", EACH_GPU("cuda"), EACH_GPU("rocm")

#define EACH_GPU(kind)                                                                                       \
	kind ":0", kind ":1", kind ":2", kind ":3", kind ":4", kind ":5", kind ":6", kind ":7", kind ":8",   \
		kind ":9", kind ":10", kind ":11", kind ":12", kind ":13", kind ":14", kind ":15", kind

const char *const memory_names[] = { MEMORY_NAMES, NULL };
const char *const peer_memory_names[] = { MEMORY_NAMES, "same", NULL };

#define LONGEST_OPENING_NS (120 * SECOND)
static _Atomic unsigned opening_threads;
static _Atomic uint64_t opening_since_ns;

uint64_t memory_progress(void)
{
	return opening_threads ? MIN(rdmm_monotonic_ns() - opening_since_ns, LONGEST_OPENING_NS) : 0;
}

static size_t gpu_kind_of(enum memory_kind kind)
{
	return (kind - MEMORY_CUDA) / (MAX_GPUS + 1);
}

static const struct memory_ops *ops_of(enum memory_kind kind)
{
	if (memory_is_gpu(kind))
		return gpu_kinds[gpu_kind_of(kind)];
	return kind == MEMORY_HUGE ? &huge_memory : &host_memory;
}

/* Loads the GPU's driver if that is still to do. On success the caller counts opening_threads down again. */
static int begin_opening(enum memory_kind kind, struct error *err)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static bool loaded[ARRAY_SIZE(gpu_kinds)];

	opening_since_ns = rdmm_monotonic_ns();
	opening_threads++;
	pthread_mutex_lock(&lock);
	int rc = loaded[gpu_kind_of(kind)] ? 0 : ops_of(kind)->gpu->load(err);

	loaded[gpu_kind_of(kind)] = !rc;
	pthread_mutex_unlock(&lock);
	if (rc)
		opening_threads--;
	return rc;
}

uint16_t memory_pci_vendor(enum memory_kind kind)
{
	return ops_of(kind)->gpu->pci_vendor;
}

int memory_find_gpu(enum memory_kind *kind, const char *pci, struct error *err)
{
	if (begin_opening(*kind, err))
		return -1;
	int index = ops_of(*kind)->gpu->find(pci, err);

	opening_threads--;
	if (index < 0)
		return -1;
	if (index >= MAX_GPUS)
		return fail(err, "gpu", NULL, "only the first %d GPUs can be used", MAX_GPUS);
	*kind = memory_family(*kind) + index;
	return 0;
}

int memory_locate_gpu(enum memory_kind kind, char *pci, size_t room, struct error *err)
{
	if (begin_opening(kind, err))
		return -1;
	int rc = ops_of(kind)->gpu->locate(memory_gpu_index(kind), pci, (int)room, err);

	opening_threads--;
	for (char *at = pci; !rc && *at; at++)
		*at = (char)tolower((unsigned char)*at); /* as sysfs has it */
	return rc;
}

int buffer_open(struct buffer *buffer, enum memory_kind kind, const struct buffer_request *request,
		struct error *err)
{
	*buffer = (struct buffer){ .ops = ops_of(kind) };
	if (!memory_is_gpu(kind))
		return buffer->ops->open(buffer, request, err);
	buffer->gpu.index = memory_gpu_index(kind);
	if (begin_opening(kind, err))
		return -1;
	int rc = buffer->ops->open(buffer, request, err);

	opening_threads--;
	return rc;
}

int buffer_map(struct buffer *buffer, uint64_t bytes, const char *path, uint64_t offset, struct error *err)
{
	*buffer = (struct buffer){ .ops = &file_memory };
	return file_memory.open(buffer, &(struct buffer_request){ bytes, .path = path, .offset = offset },
				err);
}

int buffer_put(const struct buffer *buffer, uint8_t *place, const void *from, size_t bytes, struct error *err)
{
	if (buffer->ops->gpu)
		return buffer->ops->gpu->copy(buffer, place, from, bytes, true, err);
	memcpy(place, from, bytes);
	return 0;
}

const uint8_t *buffer_view(const struct buffer *buffer, const uint8_t *place, size_t bytes, uint8_t *spare,
			   struct error *err)
{
	if (!buffer->ops->gpu)
		return place;
	return buffer->ops->gpu->copy(buffer, spare, place, bytes, false, err) ? NULL : spare;
}

int buffer_fill(struct buffer *buffer, const uint8_t *pattern, size_t pattern_bytes,
		_Atomic uint64_t *progress, struct error *err)
{
	const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
	size_t bytes = MIN(roundup(MIB, MAX(pattern_bytes, 1)), buffer->bytes);
	uint64_t *block = malloc(bytes + sizeof *block);
	int rc = block ? 0 : fail_memory(err);

	for (size_t i = 0; block && !pattern_bytes && i < howmany(bytes, sizeof *block); i++)
		block[i] = (i + 1) * golden_ratio;
	for (size_t i = 0; block && pattern_bytes && i < bytes; i++)
		((uint8_t *)block)[i] = pattern[i % pattern_bytes];
	for (size_t at = 0; !rc && at < buffer->bytes; at += bytes, ++*progress)
		rc = buffer_put(buffer, buffer->base + at, block, MIN(bytes, buffer->bytes - at), err);
	free(block);
	return rc;
}

int buffer_node(const struct buffer *buffer)
{
	int node = -1;

	if (buffer->base && !buffer->ops->gpu)
		get_mempolicy(&node, NULL, 0, buffer->base, MPOL_F_NODE | MPOL_F_ADDR);
	return node;
}

void buffer_close(struct buffer *buffer)
{
	if (buffer->ops)
		buffer->ops->close(buffer);
	*buffer = (struct buffer){ 0 };
}
