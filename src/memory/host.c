/* SPDX-License-Identifier: BSD-2-Clause */
/* Host memory: ordinary pages, huge pages, or a mapped file. */
#include "memory/ops.h"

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

static bool map(struct buffer *buffer, uint64_t bytes, int flags, int fd, uint64_t offset)
{
	void *base = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, fd, (off_t)offset);

	buffer->base = base == MAP_FAILED ? NULL : base;
	buffer->bytes = bytes;
	return buffer->base;
}

static void unmap(struct buffer *buffer)
{
	if (buffer->base)
		munmap(buffer->base, buffer->bytes);
}

/* Maps whole pages, and touches each. Returns false, with errno set, if there are not enough. */
static bool map_pages(struct buffer *buffer, const struct buffer_request *request, uint64_t page_bytes,
		      int flags)
{
	if (!map(buffer, roundup(request->bytes, page_bytes), MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0))
		return false;
	prefer_node(buffer, request->numa_node);
	for (size_t at = 0; at < buffer->bytes; at += page_bytes) {
		buffer->base[at] = 0;
		*request->progress += at % CHUNK_BYTES == 0;
	}
	return true;
}

static int open_host(struct buffer *buffer, const struct buffer_request *request, struct error *err)
{
	uint64_t bytes = roundup(request->bytes, (uint64_t)getpagesize());

	/* Touching more than there is would get this process, or another, killed without a word. */
	if (bytes > CHUNK_BYTES && bytes > MIN(meminfo("MemAvailable:", UNSET), SIZE_MAX / 2))
		return fail(err, "memory", "lower --size or --queues",
			    "a buffer of %s is more than the memory that is available",
			    show_bytes(bytes).text);
	if (!map_pages(buffer, request, getpagesize(), 0))
		return fail(err, "memory", "lower --size or --queues", "cannot get %s of memory: %m",
			    show_bytes(bytes).text);
	return 0;
}

static int open_huge(struct buffer *buffer, const struct buffer_request *request, struct error *err)
{
	if (request->bytes > SIZE_MAX / 2)
		return fail_memory(err);
	if (!map_pages(buffer, request, meminfo("Hugepagesize:", 2 * MIB), MAP_HUGETLB))
		return fail(err, "memory", "reserve more in /proc/sys/vm/nr_hugepages",
			    "cannot get %s of huge pages: %m", show_bytes(buffer->bytes).text);
	return 0;
}

static int open_file(struct buffer *buffer, const struct buffer_request *request, struct error *err)
{
	int fd = open(request->path, O_RDWR | O_CLOEXEC);
	uint64_t end = request->offset + request->bytes;
	struct stat file;

	if (fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && (uint64_t)file.st_size < end)
		error_set(err, "memory", NULL, "%.500s must be at least %s long", request->path,
			  show_bytes(end).text);
	else if (fd < 0 || !map(buffer, request->bytes, MAP_SHARED, fd, request->offset))
		error_set(err, "memory", NULL, "cannot map %s of %.500s: %m", show_bytes(request->bytes).text,
			  request->path);
	if (fd >= 0)
		close(fd);
	return buffer->base ? 0 : -1;
}

const struct memory_ops host_memory = { open_host, unmap, NULL }, huge_memory = { open_huge, unmap, NULL },
			file_memory = { open_file, unmap, NULL };
