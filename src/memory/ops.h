/* SPDX-License-Identifier: BSD-2-Clause */
/* A buffer, and the operations that each kind of memory provides for it. */
#pragma once

#include "util/error.h"
#include "util/quantity.h"

#include <stdatomic.h>

struct gpu_memory {
	void *context;
	uintptr_t allocation; /* 0 if the buffer is the host's */
	int dmabuf_fd;	      /* or -1 */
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
	int numa_node, gpu;
	const char *path;
	uint64_t offset;
	_Atomic uint64_t *progress;
};

struct memory_ops {
	int (*open)(struct buffer *buffer, const struct buffer_request *request, struct error *err);
	void (*close)(struct buffer *buffer); /* also after a failed open */
	/* Only for a GPU. Copies between the host and @buffer, and returns once that is done. */
	int (*copy)(const struct buffer *buffer, void *to, const void *from, size_t bytes, bool to_gpu,
		    struct error *err);
	const char *registration_remedy; /* only for a GPU: what to try if an adapter cannot register it */
};
