/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls and constants of ROCm that we use, so that the build needs none. A test compares them with HIP's.
 */
#pragma once

#include <stddef.h>

enum { HIP_HOST_TO_DEVICE = 1, HIP_DEVICE_TO_HOST = 2 };

/* Each is a name, a result and parameters. HIP's enums are unsigned. */
#define HIP_CALLS(CALL)                                                                                      \
	CALL(hipInit, unsigned, unsigned flags)                                                              \
	CALL(hipGetErrorString, const char *, unsigned status)                                               \
	CALL(hipDeviceGetByPCIBusId, unsigned, int *device, const char *pci)                                 \
	CALL(hipDeviceGetPCIBusId, unsigned, char *pci, int room, int device)                                \
	CALL(hipSetDevice, unsigned, int device)                                                             \
	CALL(hipDeviceSynchronize, unsigned, void)                                                           \
	CALL(hipMalloc, unsigned, void **pointer, size_t bytes)                                              \
	CALL(hipFree, unsigned, void *pointer)                                                               \
	CALL(hipMemset, unsigned, void *pointer, int value, size_t bytes)                                    \
	CALL(hipMemcpy, unsigned, void *to, const void *from, size_t bytes, unsigned direction)
