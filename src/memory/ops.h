/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer, and the operations that each kind of memory provides for it. */
#pragma once

#include "util/error.h"
#include "util/quantity.h"

#include <stdatomic.h>

#define GPU_PAGE_BYTES (64 * KIB)

enum { PCI_VENDOR_AMD = 0x1002, PCI_VENDOR_NVIDIA = 0x10de };

struct gpu_memory {
	int index;
	void *context;
	uintptr_t allocation;	/* 0 if the buffer is the host's */
	int dmabuf_fd;		/* or -1 */
	uint64_t dmabuf_offset; /* of the buffer's base */
};

/*
 * It owns whole pages, so registering it exposes nothing else. They are present and zero, unless they are a
 * file's. The CPU may touch a GPU's buffer only through buffer.h.
 */
struct buffer {
	uint8_t *base; /* NULL while there is none */
	size_t bytes;
	const struct memory_ops *ops;
	struct gpu_memory gpu;
};

/* Each kind reads the fields that concern it. */
struct buffer_request {
	uint64_t bytes;
	int numa_node; /* preferred, unless it is -1 or the user has set a policy */
	bool managed, pcie_mapping;
	const char *path;
	uint64_t offset;
	_Atomic uint64_t *progress; /* counted up as it goes */
};

/* What a GPU's memory has beyond the host's. */
struct gpu_ops {
	uint16_t pci_vendor;
	const char *registration_remedy; /* what to try if an adapter cannot register it */
	/* Loads and starts the driver. Nothing else is called until that has worked. */
	int (*load)(struct error *err);
	/* The driver's index of the GPU at a PCI address, or -1. */
	int (*find)(const char *pci, struct error *err);
	/* The other way round. */
	int (*locate)(int index, char *pci, int room, struct error *err);
	/* Copies between the host and @buffer, and returns once that is done. */
	int (*copy)(const struct buffer *buffer, void *to, const void *from, size_t bytes, bool to_gpu,
		    struct error *err);
};

struct memory_ops {
	int (*open)(struct buffer *buffer, const struct buffer_request *request, struct error *err);
	void (*close)(struct buffer *buffer); /* also after a failed open */
	const struct gpu_ops *gpu;	      /* NULL for the host's */
};
