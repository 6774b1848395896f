/* SPDX-License-Identifier: BSD-2-Clause */
/* A stand-in for libamdhip64.so. It is built with HIP's own headers, and checks the product's declarations
 * against them. */
#include "memory/hip.h"
#include "gpu.h"

#define __HIP_PLATFORM_AMD__ // NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
#include <hip/hip_runtime_api.h>
#include <string.h>

#define AGREES(name, result, ...)                                                                            \
	_Static_assert(__builtin_types_compatible_p(__typeof__(name), result(__VA_ARGS__)),                  \
		       #name " is not as HIP has it");
HIP_CALLS(AGREES)
_Static_assert(HIP_HOST_TO_DEVICE == (int)hipMemcpyHostToDevice &&
		       HIP_DEVICE_TO_HOST == (int)hipMemcpyDeviceToHost && !hipSuccess,
	       "a constant is not as HIP has it");

/* A small allocation is a part of a larger buffer object, whose dma-buf starts before it. */
enum { EXPORT_OFFSET = 1 << 16 };

static _Thread_local int current = -1;

EXPORT hipError_t hipInit(unsigned flags)
{
	return flags ? hipErrorInvalidValue : hipSuccess;
}

EXPORT const char *hipGetErrorString(hipError_t hipError)
{
	return hipError == hipErrorInvalidDevice ? "invalid device ordinal" : "another error";
}

EXPORT hipError_t hipDeviceGetByPCIBusId(int *device, const char *pciBusId)
{
	*device = gpu_at(pciBusId);
	return *device < 0 ? hipErrorInvalidValue : hipSuccess;
}

EXPORT hipError_t hipDeviceGetPCIBusId(char *pciBusId, int len, int device)
{
	return gpu_address(device, pciBusId, len) ? hipSuccess : hipErrorInvalidDevice;
}

EXPORT hipError_t hipSetDevice(int deviceId)
{
	current = deviceId < gpu_count() ? deviceId : -1;
	return hipDeviceSynchronize();
}

EXPORT hipError_t hipDeviceSynchronize(void)
{
	return current < 0 ? hipErrorInvalidDevice : hipSuccess;
}

EXPORT hipError_t hipMalloc(void **ptr, size_t size)
{
	*ptr = (void *)gpu_allocate(current, size, false);
	return *ptr ? hipDeviceSynchronize() : hipErrorOutOfMemory;
}

EXPORT hipError_t hipFree(void *ptr)
{
	return gpu_real((uintptr_t)ptr, 1) ? hipSuccess : hipErrorInvalidValue;
}

EXPORT hipError_t hipMemset(void *dst, int value, size_t sizeBytes)
{
	char *real = gpu_real((uintptr_t)dst, sizeBytes);

	if (!real)
		return hipErrorInvalidValue;
	memset(real, value, sizeBytes);
	return hipDeviceSynchronize();
}

EXPORT hipError_t hipMemcpy(void *dst, const void *src, size_t sizeBytes, hipMemcpyKind kind)
{
	void *to = kind == hipMemcpyHostToDevice ? gpu_real((uintptr_t)dst, sizeBytes) : dst;
	const void *from = kind == hipMemcpyDeviceToHost ? gpu_real((uintptr_t)src, sizeBytes) : src;

	if (!to || !from)
		return hipErrorInvalidValue;
	memcpy(to, from, sizeBytes);
	return hipDeviceSynchronize();
}

/* Of ROCm 5.6, and so not in Debian 12's headers. */
EXPORT unsigned hsa_amd_portable_export_dmabuf(const void *pointer, size_t bytes, int *fd, uint64_t *offset);
unsigned hsa_amd_portable_export_dmabuf(const void *pointer, size_t bytes, int *fd, uint64_t *offset)
{
	*offset = EXPORT_OFFSET;
	*fd = gpu_export((uintptr_t)pointer, bytes, EXPORT_OFFSET);
	return *fd < 0;
}
