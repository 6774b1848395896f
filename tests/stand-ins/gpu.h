/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What the stand-ins for CUDA and HIP share. They are preloaded, so that they are also in front of
 * libibverbs.
 *
 * A "GPU" allocation is a range of addresses that faults when touched. Its bytes live in a second
 * mapping, which copies use and which is what gets registered, under the first one's addresses.
 * STAND_IN_GPU lists what works: "export" (the GPU's driver gives a dma-buf), "import" (it is taken
 * even if the adapter's driver cannot), "pcie" (only mapped through PCIe) and "peermem". With "slow" the
 * driver takes two seconds to start, with "mapped" the CPU may touch the memory, and "tell" prints each
 * allocation. STAND_IN_GPU_PCI has the GPUs' addresses, with commas, in the driver's order.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

bool gpu_works(const char *feature);
int gpu_count(void);
int gpu_at(const char *pci);			/* or -1 */
bool gpu_address(int gpu, char *pci, int room); /* in capitals, as CUDA writes it */

/* Returns 0 on failure. */
uintptr_t gpu_allocate(int gpu, size_t bytes, bool mapped);

/* Where those bytes really are, or NULL. */
char *gpu_real(uintptr_t pointer, size_t bytes);

/* A file that stands for a dma-buf and has those bytes from @offset on, or -1. */
int gpu_export(uintptr_t pointer, size_t bytes, size_t offset);
