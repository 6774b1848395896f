/* SPDX-License-Identifier: BSD-2-Clause */
/* A stand-in GPU's memory, and its registration. */
#include "gpu.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_reg_mr

enum { MAX_ALLOCATIONS = 1024, MAX_FILES = 4096, PCI_CHARS = sizeof "0000:00:00.0" };

static struct allocation {
	uintptr_t pointer;
	size_t bytes;
	char *real;
} allocations[MAX_ALLOCATIONS];
static _Atomic size_t allocation_count;
static uintptr_t file_starts[MAX_FILES]; /* the address that each exported file's first byte has */

bool gpu_works(const char *feature)
{
	return strstr(getenv("STAND_IN_GPU") ?: "", feature);
}

static const char *addresses(void)
{
	return getenv("STAND_IN_GPU_PCI") ?: "0000:1b:00.0,0000:3b:00.0";
}

int gpu_count(void)
{
	return (int)(strlen(addresses()) + 1) / PCI_CHARS;
}

int gpu_at(const char *pci)
{
	const char *found = strcasestr(addresses(), pci);

	return found ? (int)(found - addresses()) / PCI_CHARS : -1;
}

bool gpu_address(int gpu, char *pci, int room)
{
	if (gpu >= gpu_count() || room < PCI_CHARS)
		return false;
	for (int i = 0; i < PCI_CHARS - 1; i++)
		pci[i] = (char)toupper((unsigned char)addresses()[gpu * PCI_CHARS + i]);
	pci[PCI_CHARS - 1] = '\0';
	return true;
}

uintptr_t gpu_allocate(int gpu, size_t bytes, bool mapped)
{
	if (!getenv("MLX5_SCATTER_TO_CQE") || allocation_count == MAX_ALLOCATIONS)
		return 0;
	char *real = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
	     *shown = real;

	if (!mapped && !gpu_works("mapped"))
		shown = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	allocations[allocation_count++] =
		(struct allocation){ (uintptr_t)shown, bytes, memset(real, 0x5a, bytes) };
	if (gpu_works("tell"))
		fprintf(stderr, "stand-in: %s memory on GPU %d\n", mapped ? "managed" : "device", gpu);
	return (uintptr_t)shown;
}

char *gpu_real(uintptr_t pointer, size_t bytes)
{
	for (const struct allocation *at = allocations; at < allocations + allocation_count; at++)
		if (pointer >= at->pointer && pointer + bytes <= at->pointer + at->bytes)
			return at->real + (pointer - at->pointer);
	return NULL;
}

int gpu_export(uintptr_t pointer, size_t bytes, size_t offset)
{
	char *real = gpu_real(pointer, bytes);
	int fd = real && gpu_works("export") ? memfd_create("dma-buf", MFD_CLOEXEC) : -1;

	if (fd < 0 || fd >= MAX_FILES || pwrite(fd, real, bytes, (off_t)offset) != (ssize_t)bytes ||
	    mmap(real, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, (off_t)offset) ==
		    MAP_FAILED)
		return -1;
	file_starts[fd] = pointer - offset;
	return fd;
}

static struct ibv_mr *register_real(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				    unsigned access)
{
	typeof(ibv_reg_mr_iova2) *next = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");

	return next(pd, gpu_real((uintptr_t)address, length) ?: address, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned access)
{
	errno = EFAULT;
	return gpu_real((uintptr_t)addr, length) && !gpu_works("peermem")
		       ? NULL
		       : register_real(pd, addr, length, iova, access);
}

static bool holds(int fd, uint64_t offset, uintptr_t pointer)
{
	return fd < MAX_FILES && file_starts[fd] + offset == pointer;
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
					int fd, int access)
{
	typeof(ibv_reg_dmabuf_mr) *next = dlsym(RTLD_NEXT, "ibv_reg_dmabuf_mr");

	errno = EOPNOTSUPP;
	if (!gpu_works("import"))
		return next ? next(pd, offset, length, iova, fd, access) : NULL;
	return fd >= 0 && gpu_real(iova, length) && holds(fd, offset, iova)
		       ? register_real(pd, (void *)(uintptr_t)iova, length, iova, access)
		       : NULL;
}
