/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory on an NVIDIA GPU, through the CUDA driver, which is loaded when first needed. */
#pragma once

#include "memory/buffer.h"

/* Fills in @buffer, zeroed and aligned for an adapter, with a dma-buf descriptor if the driver gives one. */
int cuda_allocate(struct buffer *buffer, uint64_t bytes, int gpu, struct error *err);
void cuda_release(struct buffer *buffer);

/* Copies between the host and @buffer, and returns once that is done. */
int cuda_copy(const struct buffer *buffer, void *to, const void *from, size_t bytes, bool to_gpu,
	      struct error *err);

/*
 * Rises while a thread waits for the driver to start or to open a GPU, for up to two minutes. That can take
 * longer than any stall, on a host with many GPUs and no persistence daemon.
 */
uint64_t cuda_progress(void);

/* The index of the GPU at a PCI address such as 0000:3b:00.0, or -1. */
int cuda_find(const char *bus_id, struct error *err);
