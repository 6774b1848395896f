/* SPDX-License-Identifier: BSD-2-Clause */
/* Memory on an NVIDIA GPU, through the CUDA driver, which is loaded when first needed. */
#pragma once

#include "memory/ops.h"

/* The index of the GPU at a PCI address such as 0000:3b:00.0, or -1. */
int cuda_find(const char *bus_id, struct error *err);
