/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A stand-in for libcuda.so.1, preloaded so that it is also in front of libibverbs.
 *
 * A "GPU" allocation is a range of addresses that faults when touched. Its bytes live in a second
 * mapping, which copies use and which is what gets registered, under the first one's addresses.
 * STAND_IN_CUDA lists what works: "export" (the GPU's driver gives a dma-buf), "import" (it is taken
 * even if the adapter's driver cannot) and "peermem". With "slow" the driver takes two seconds to start.
 */
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_reg_mr
#define EXPORT __attribute__((visibility("default")))
#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum {
	GPUS = 2,
	MAX_ALLOCATIONS = 1024,
	INVALID_VALUE = 1,
	INVALID_DEVICE = 101,
	INVALID_CONTEXT = 201,
	NOT_SUPPORTED = 801
};

static struct allocation {
	uintptr_t pointer;
	size_t bytes;
	char *real;
} allocations[MAX_ALLOCATIONS];
static _Atomic size_t allocation_count;
static _Thread_local void *current;

static bool works(const char *feature)
{
	return strstr(getenv("STAND_IN_CUDA") ?: "", feature);
}

static char *real(uintptr_t pointer, size_t bytes)
{
	for (const struct allocation *at = allocations; at < allocations + allocation_count; at++)
		if (pointer >= at->pointer && pointer + bytes <= at->pointer + at->bytes)
			return at->real + (pointer - at->pointer);
	return NULL;
}

EXPORT int cuInit(unsigned flags)
{
	if (works("slow"))
		sleep(2);
	return flags || strcmp(getenv("MLX5_SCATTER_TO_CQE") ?: "0", "0") != 0 ? INVALID_VALUE : 0;
}

EXPORT int cuGetErrorString(int status, const char **text)
{
	*text = status == INVALID_DEVICE ? "invalid device ordinal" : "another error";
	return 0;
}

EXPORT int cuDeviceGet(int *device, int ordinal)
{
	*device = ordinal;
	return ordinal < GPUS ? 0 : INVALID_DEVICE;
}

EXPORT int cuDeviceGetByPCIBusId(int *device, const char *bus_id)
{
	return cuDeviceGet(device, strcasestr(bus_id, "3b:00") ? 1 : GPUS);
}

EXPORT int cuDevicePrimaryCtxRetain(void **context, int device)
{
	*context = &allocations[device];
	return 0;
}

EXPORT int cuCtxSetCurrent(void *context)
{
	current = context;
	return 0;
}

EXPORT int cuCtxSynchronize(void)
{
	return current ? 0 : INVALID_CONTEXT;
}

EXPORT int cuMemAlloc_v2(uintptr_t *pointer, size_t bytes)
{
	if (!getenv("MLX5_SCATTER_TO_CQE") || allocation_count == MAX_ALLOCATIONS)
		return INVALID_VALUE;
	*pointer = (uintptr_t)mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	allocations[allocation_count++] = (struct allocation){
		*pointer, bytes,
		memset(mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0x5a,
		       bytes)
	};
	return cuCtxSynchronize();
}

EXPORT int cuMemFree_v2(uintptr_t pointer)
{
	return real(pointer, 1) ? 0 : INVALID_VALUE;
}

EXPORT int cuMemsetD8_v2(uintptr_t pointer, unsigned char value, size_t bytes)
{
	memset(real(pointer, bytes), value, bytes); // NOLINT(clang-analyzer-core.NonNullParamChecker)
	return cuCtxSynchronize();
}

EXPORT int cuMemcpyHtoD_v2(uintptr_t to, const void *from, size_t bytes)
{
	memcpy(real(to, bytes), from, bytes); // NOLINT(clang-analyzer-core.NonNullParamChecker)
	return cuCtxSynchronize();
}

EXPORT int cuMemcpyDtoH_v2(void *to, uintptr_t from, size_t bytes)
{
	memcpy(to, real(from, bytes), bytes); // NOLINT(clang-analyzer-core.NonNullParamChecker)
	return cuCtxSynchronize();
}

EXPORT int cuPointerSetAttribute(const void *value, int attribute, uintptr_t pointer)
{
	return value && attribute && real(pointer, 1) ? 0 : INVALID_VALUE;
}

EXPORT int cuMemGetHandleForAddressRange(void *handle, uintptr_t pointer, size_t bytes, int type,
					 unsigned long long flags)
{
	if (!works("export") || type != 1 || flags || !real(pointer, bytes))
		return NOT_SUPPORTED;
	/* The bytes move into a file, which stands for the dma-buf. */
	int fd = *(int *)handle = memfd_create("dma-buf", MFD_CLOEXEC);

	if (write(fd, real(pointer, bytes), bytes) != (ssize_t)bytes ||
	    mmap(real(pointer, bytes), bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
		    MAP_FAILED)
		return INVALID_VALUE;
	return 0;
}

static struct ibv_mr *register_real(struct ibv_pd *pd, void *address, size_t length, uint64_t iova,
				    unsigned access)
{
	typeof(ibv_reg_mr_iova2) *next = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");

	return next(pd, real((uintptr_t)address, length) ?: address, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				       unsigned access)
{
	errno = EFAULT;
	return real((uintptr_t)addr, length) && !works("peermem")
		       ? NULL
		       : register_real(pd, addr, length, iova, access);
}

EXPORT struct ibv_mr *ibv_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
					int fd, int access)
{
	typeof(ibv_reg_dmabuf_mr) *next = dlsym(RTLD_NEXT, "ibv_reg_dmabuf_mr");

	errno = EOPNOTSUPP;
	if (!works("import"))
		return next ? next(pd, offset, length, iova, fd, access) : NULL;
	return fd >= 0 && real(iova - offset, offset + length)
		       ? register_real(pd, (void *)(uintptr_t)iova, length, iova, access)
		       : NULL;
}
