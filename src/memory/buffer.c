/* SPDX-License-Identifier: BSD-2-Clause */
/* Buffers in ordinary or huge pages, near the adapter. */
#include "memory/buffer.h"

#include "memory/cuda.h"

#include <fcntl.h>
#include <numaif.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CHUNK_BYTES (64 * MIB)

/* A size that /proc/meminfo gives, in bytes; @otherwise if it has no such @key. */
static uint64_t meminfo(const char *key, uint64_t otherwise)
{
	FILE *file = fopen("/proc/meminfo", "re");
	char line[128];

	while (file && fgets(line, sizeof line, file))
		if (strncmp(line, key, strlen(key)) == 0)
			otherwise = strtoull(line + strlen(key), NULL, 10) * KIB;
	if (file)
		fclose(file);
	return otherwise;
}

static void prefer_node(const struct buffer *buffer, int node)
{
	enum { WORD_BITS = 8 * sizeof(long), MAX_NODES = 1024 };
	unsigned long mask[MAX_NODES / WORD_BITS] = { 0 };
	int policy;

	if (node < 0 || node >= MAX_NODES || get_mempolicy(&policy, NULL, 0, NULL, 0) ||
	    policy != MPOL_DEFAULT)
		return;
	mask[node / WORD_BITS] = 1UL << node % WORD_BITS;
	mbind(buffer->base, buffer->bytes, MPOL_PREFERRED, mask, MAX_NODES, 0);
}

int buffer_open(struct buffer *buffer, uint64_t bytes, enum memory_kind kind, int node,
		_Atomic uint64_t *progress, struct error *err)
{
	if (memory_is_gpu(kind))
		return cuda_allocate(buffer, bytes, (int)kind - MEMORY_CUDA, err);
	bool huge = kind == MEMORY_HUGE;
	uint64_t page_bytes = huge ? meminfo("Hugepagesize:", 2 * MIB) : (uint64_t)getpagesize();

	bytes = roundup(bytes, page_bytes);
	/* Touching more than there is would get this process, or another, killed without a word. */
	if (bytes > SIZE_MAX / 2 || (!huge && bytes > CHUNK_BYTES && bytes > meminfo("MemAvailable:", UNSET)))
		return fail(err, "memory", "lower --size or --queues",
			    "a buffer of %s is more than the memory that is available",
			    show_bytes(bytes).text);
	void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | (huge ? MAP_HUGETLB : 0), -1, 0);

	if (base == MAP_FAILED)
		return fail(err, "memory",
			    huge ? "reserve more in /proc/sys/vm/nr_hugepages" : "lower --size or --queues",
			    "cannot get %s of %s: %m", show_bytes(bytes).text,
			    huge ? "huge pages" : "memory");
	*buffer = (struct buffer){ base, bytes };
	prefer_node(buffer, node);
	for (size_t at = 0; at < bytes; at += page_bytes) {
		buffer->base[at] = 0;
		*progress += at % CHUNK_BYTES == 0;
	}
	return 0;
}

int buffer_map(struct buffer *buffer, uint64_t bytes, const char *path, uint64_t offset, struct error *err)
{
	int fd = open(path, O_RDWR | O_CLOEXEC), rc = 0;
	void *base = MAP_FAILED;
	struct stat file;

	if (fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
	    (uint64_t)file.st_size < offset + bytes)
		rc = fail(err, "memory", NULL, "%.500s must be at least %s long", path,
			  show_bytes(offset + bytes).text);
	else if (fd < 0 || (base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
					(off_t)offset)) == MAP_FAILED)
		rc = fail(err, "memory", NULL, "cannot map %s of %.500s: %m", show_bytes(bytes).text, path);
	else
		*buffer = (struct buffer){ base, bytes };
	if (fd >= 0)
		close(fd);
	return rc;
}

int buffer_put(const struct buffer *buffer, uint8_t *place, const void *from, size_t bytes, struct error *err)
{
	if (buffer->gpu.allocation)
		return cuda_copy(buffer, place, from, bytes, true, err);
	memcpy(place, from, bytes);
	return 0;
}

const uint8_t *buffer_view(const struct buffer *buffer, const uint8_t *place, size_t bytes, uint8_t *spare,
			   struct error *err)
{
	if (!buffer->gpu.allocation)
		return place;
	return cuda_copy(buffer, spare, place, bytes, false, err) ? NULL : spare;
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

	if (buffer->base && !buffer->gpu.allocation)
		get_mempolicy(&node, NULL, 0, buffer->base, MPOL_F_NODE | MPOL_F_ADDR);
	return node;
}

void buffer_close(struct buffer *buffer)
{
	if (buffer->gpu.allocation)
		cuda_release(buffer);
	else if (buffer->base)
		munmap(buffer->base, buffer->bytes);
	*buffer = (struct buffer){ 0 };
}

uint64_t memory_progress(void)
{
	return cuda_progress();
}
