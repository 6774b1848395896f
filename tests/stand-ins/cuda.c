/* SPDX-License-Identifier: BSD-2-Clause */
/* A stand-in for libcuda.so.1. */
#include "gpu.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"

enum { MAX_GPUS = 64, INVALID_VALUE = 1, INVALID_DEVICE = 101, INVALID_CONTEXT = 201, NOT_SUPPORTED = 801 };

static char contexts[MAX_GPUS];
static _Thread_local char *current;

EXPORT int cuInit(unsigned flags)
{
	if (gpu_works("slow"))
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
	return ordinal >= 0 && ordinal < gpu_count() ? 0 : INVALID_DEVICE;
}

EXPORT int cuDeviceGetByPCIBusId(int *device, const char *bus_id)
{
	return cuDeviceGet(device, gpu_at(bus_id));
}

EXPORT int cuDeviceGetPCIBusId(char *bus_id, int room, int device)
{
	return gpu_address(device, bus_id, room) ? 0 : INVALID_DEVICE;
}

EXPORT int cuDevicePrimaryCtxRetain(void **context, int device)
{
	*context = &contexts[device];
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
	*pointer = current ? gpu_allocate((int)(current - contexts), bytes, false) : 0;
	return *pointer ? 0 : INVALID_VALUE;
}

EXPORT int cuMemAllocManaged(uintptr_t *pointer, size_t bytes, unsigned flags)
{
	*pointer = current && flags == 1 ? gpu_allocate((int)(current - contexts), bytes, true) : 0;
	return *pointer ? 0 : INVALID_VALUE;
}

EXPORT int cuMemFree_v2(uintptr_t pointer)
{
	return gpu_real(pointer, 1) ? 0 : INVALID_VALUE;
}

EXPORT int cuMemsetD8_v2(uintptr_t pointer, unsigned char value, size_t bytes)
{
	memset(gpu_real(pointer, bytes), value, bytes); // NOLINT(clang-analyzer-core.NonNullParamChecker)
	return cuCtxSynchronize();
}

EXPORT int cuMemcpyHtoD_v2(uintptr_t to, const void *from, size_t bytes)
{
	memcpy(gpu_real(to, bytes), from, bytes); // NOLINT(clang-analyzer-core.NonNullParamChecker)
	return cuCtxSynchronize();
}

EXPORT int cuMemcpyDtoH_v2(void *to, uintptr_t from, size_t bytes)
{
	memcpy(to, gpu_real(from, bytes), bytes); // NOLINT(clang-analyzer-core.NonNullParamChecker)
	return cuCtxSynchronize();
}

EXPORT int cuPointerSetAttribute(const void *value, int attribute, uintptr_t pointer)
{
	return value && attribute && gpu_real(pointer, 1) ? 0 : INVALID_VALUE;
}

EXPORT int cuMemGetHandleForAddressRange(void *handle, uintptr_t pointer, size_t bytes, int type,
					 unsigned long long flags)
{
	if (type != 1 || flags != gpu_works("pcie"))
		return NOT_SUPPORTED;
	*(int *)handle = gpu_export(pointer, bytes, 0);
	return *(int *)handle < 0 ? NOT_SUPPORTED : 0;
}
